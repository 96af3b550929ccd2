"""Runs that one task starts in another DAG."""

from datetime import datetime

import sqlalchemy as sa

from nbflow.model.errors import Conflict, InputError
from nbflow.model.params import checked_conf
from nbflow.model.records import RunRecord
from nbflow.model.services import RunQuery, RunRequest
from nbflow.model.states import RunType
from nbflow.store import dags, run_edits, runs, tasks, versions


def trigger(db: sa.Connection, request: RunRequest, now: datetime, owner: str | None) -> RunRecord:
    from nbflow.model.timetables import manual_dates, run_id_for

    dag = dags.require(db, request.dag_id)
    if dag.problem:
        raise InputError(dag.problem)
    if dag.paused and request.unless_paused:
        raise InputError(f"{dag.dag_id} is paused. Unpause it, or remove fail_when_dag_is_paused.")
    version = dag.version
    spec = versions.spec(db, version)
    conf = checked_conf(spec, request.conf, {})
    dates = manual_dates(spec.schedule, spec.dialect, now, request.logical_date or now)
    run_id = request.run_id or run_id_for(spec.dialect, RunType.MANUAL, dates)
    same_date = RunQuery((spec.dag_id,), logical_dates=(dates.logical_date or now,))
    if found := runs.find(db, RunQuery((spec.dag_id,), (run_id,))) or runs.find(db, same_date):
        if not request.reset:
            raise Conflict(f"{spec.dag_id} has a run with that id or date: {found[0].run_id}.")
        every_task = tasks.find(db, found[0].id)
        run_edits.clear(db, found[0], every_task, now, version=version, conf=conf, owner=owner)
        return runs.get(db, found[0].id) or found[0]
    return runs.create(
        db,
        dag_id=spec.dag_id,
        version=version,
        run_id=run_id,
        run_type=RunType.MANUAL,
        dates=dates,
        now=now,
        conf=conf,
        owner=owner,
    )
