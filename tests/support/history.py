"""Puts DAGs and runs straight into a store."""

from nbflow.model.catalog import Stamps
from nbflow.model.schedule import RunDates
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec, LoadedFile, PinnedDag
from nbflow.model.states import RunType
from nbflow.scheduler.recording import record
from nbflow.store import dags, runs


def spec_of(dag_id="a", file=None, **fields):
    file = file or f"dags/{dag_id}.py"
    return DagSpec(dag_id, file, fields.pop("source_file", file), **fields)


def define(database, spec, now):
    """As if its file had just been loaded."""
    with database.write() as db:
        record(db, [(LoadedFile(spec.file, "source", (spec,)), Stamps())], (), now)


def add_run(database, when, dag_id="a", state="success", *, run_id=None, files=None, **spec):
    """A manual run, made and dated at `when`. `files` are sizes, by path in its folder."""
    with database.write() as db:
        version = dags.register(db, PinnedDag(spec_of(dag_id, **spec), f"source of {when}"), when)
        run = runs.create(
            db,
            dag_id=dag_id,
            version=version,
            run_id=run_id or f"manual__{when.isoformat()}",
            run_type=RunType.MANUAL,
            dates=RunDates(when, when),
            now=when,
        )
        runs.change(db, run, state=state, ended_at=when if state in ("success", "failed") else None)
    for name, size in (files or {}).items():
        path = database.project.run_folder(run.id) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
    return run.id


def runs_of(database, *dag_ids):
    with database.read() as db:
        return runs.find(db, RunQuery(dag_ids))


def dag_of(database, dag_id="a"):
    with database.read() as db:
        return dags.get(db, dag_id)
