"""`airflow.api`: how Airflow 1 and 2 start a run from a task's own code."""

import json
from datetime import datetime
from typing import Any

from nbflow.authoring import bridge
from nbflow.authoring.dag_run import DagRun
from nbflow.authoring.dates import to_pendulum, to_utc
from nbflow.authoring.exceptions import DagNotFound, DagRunAlreadyExists
from nbflow.model.base import utcnow
from nbflow.model.errors import Conflict, NotFound
from nbflow.model.services import RunRequest


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: dict[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
) -> DagRun:
    date = to_utc(to_pendulum(execution_date)) or utcnow()
    date = date.replace(microsecond=0) if replace_microseconds else date
    given = json.loads(conf if isinstance(conf, str) else json.dumps(conf))
    try:
        run = bridge.services().trigger_run(RunRequest(dag_id, run_id, date, given or {}))
    except Conflict as error:
        raise DagRunAlreadyExists(str(error)) from None
    except NotFound as error:
        raise DagNotFound(str(error)) from None
    return DagRun.of(run)


class Client:
    def __init__(self, api_base_url: Any = None, auth: Any = None) -> None:
        """A local client uses neither."""

    def trigger_dag(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        run = trigger_dag(*args, **kwargs)
        names = ("dag_id", "conf", "state", "run_type", "logical_date", "external_trigger")
        return {"dag_run_id": run.run_id} | {name: getattr(run, name) for name in names}
