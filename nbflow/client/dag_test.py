"""`dag.test()`: one run of a DAG object, under the real rules, in the caller's process."""

import json
import linecache
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from nbflow.authoring import bridge
from nbflow.authoring.dag import DAG
from nbflow.authoring.dag_run import DagRun
from nbflow.authoring.dates import to_pendulum, to_utc
from nbflow.authoring.specs import dag_spec
from nbflow.client import starting
from nbflow.client.alterations import with_successes
from nbflow.client.reading import editing, reading
from nbflow.model.errors import InputError
from nbflow.model.params import checked_conf
from nbflow.model.spec import PinnedDag
from nbflow.scheduler import catalog
from nbflow.scheduler.foreground import Foreground
from nbflow.store import dags, signals
from nbflow.store.database import Database
from nbflow.store.services import StoreServices
from nbflow.worker.in_caller import CallerExecutor

_QUIET_SECONDS = 0.05


def run_dag(
    dag: DAG,
    execution_date: datetime | None = None,
    run_conf: Mapping[str, Any] | None = None,
    conn_file_path: str | None = None,
    variable_file_path: str | None = None,
    use_executor: bool = False,  # The rules are the scheduler's either way.
    mark_success_pattern: str | re.Pattern[str] | None = None,
    *,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
) -> DagRun:
    logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
    project, pinned = bridge.project(), _pinned(dag)
    conf = checked_conf(pinned.spec, run_conf or {}, {})
    date = to_utc(to_pendulum(logical_date or execution_date or run_after))
    given = _read("AIRFLOW_VAR_", variable_file_path) | _read("AIRFLOW_CONN_", conn_file_path)
    executor = CallerExecutor(dag)
    altered = with_successes(pinned, mark_success_pattern) if mark_success_pattern else None
    with patch.dict(os.environ, given), Foreground(project) as foreground:
        database, owner = foreground.database, foreground.own(make_executor=executor.attach)
        with editing(database, signals.RUNS, signals.DAGS, create=True) as look:
            run = starting.manual(look, pinned, conf, date, None, owner, altered)
            for child in dag.subdags:
                dags.register(look.db, _pinned(child), run.queued_at)
        with _owning_triggered_runs(database, owner):
            for _ in foreground.changes(_QUIET_SECONDS):
                executor.work()
        with reading(database) as look:
            return DagRun.of(look.run(run.dag_id, run.run_id), dag.rules, dag=dag)


def _pinned(dag: DAG) -> PinnedDag:
    spec = dag_spec(dag, bridge.project().relative(Path(dag.fileloc)))
    return PinnedDag(spec, "".join(linecache.getlines(dag.fileloc)))


@contextmanager
def _owning_triggered_runs(database: Database, owner: str) -> Iterator[None]:
    services = StoreServices(database)
    services.owner, services.find_unknown_dag = owner, lambda _: catalog.refresh(database)
    with bridge.bound(database.project, services):
        yield


def _read(prefix: str, file: str | None) -> dict[str, str]:
    """A JSON, YAML or .env file of variables or connections, as environment variables."""
    if file is None:
        return {}
    import yaml

    try:
        text = Path(file).read_text(encoding="utf-8-sig")
        if Path(file).name.lower().endswith(".env"):
            entries = dict(re.findall(r"^[ \t]*([^#=\s]+)[ \t]*=[ \t]*(.*?)\s*$", text, re.M))
        else:
            entries = dict(yaml.safe_load(text) or {})
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        cause = getattr(error, "strerror", "it isn't a mapping in JSON, YAML or .env form")
        raise InputError(f"Can't read {file}: {cause}.") from None
    return {
        f"{prefix}{key}".upper(): value
        if isinstance(value, str)
        else json.dumps(value, default=str)
        for key, value in entries.items()
    }
