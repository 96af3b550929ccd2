"""`airflow.settings`. Each value is worked out when it is asked for, from the current project."""

import json
from collections.abc import Callable
from typing import Any

from nbflow.authoring import bridge, scope
from nbflow.authoring.airflow_defaults import configured_defaults
from nbflow.authoring.dates import to_zone
from nbflow.model.states import Dialect

_VALUES: dict[str, Callable[[], Any]] = {
    "AIRFLOW_HOME": lambda: str(bridge.project().root),
    "DAGS_FOLDER": lambda: str(bridge.project().dags),
    "PLUGINS_FOLDER": lambda: str(bridge.project().plugins),
    "TIMEZONE": lambda: to_zone(configured_defaults(Dialect.AIRFLOW_2).zone),
    "VERSION": lambda: "3.3.0" if scope.current_rules().dialect is Dialect.AIRFLOW_3 else "2.11.0",
    "json": lambda: json,
}


def __getattr__(name: str) -> Any:
    if name not in _VALUES:
        raise AttributeError(name)
    return _VALUES[name]()
