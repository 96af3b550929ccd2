"""Emptying a project's database."""

import shutil

from nbflow.client.reading import editing, refuse_if_running
from nbflow.model.errors import Conflict
from nbflow.model.services import RunQuery
from nbflow.model.states import RunState
from nbflow.store import runs, signals, tables
from nbflow.store.database import Database


def reset(database: Database) -> None:
    topics = (signals.DAGS, signals.RUNS, signals.SECRETS, signals.SLOTS)
    with editing(database, *topics, create=True) as look:
        if look.scheduler.running:
            raise Conflict("The scheduler is running. Stop it first, with `nbflow stop`.")
        refuse_if_running(runs.find(look.db, RunQuery(states=(RunState.RUNNING,), limit=1)))
        for table in reversed(tables.metadata.sorted_tables):
            look.db.execute(table.delete())
    shutil.rmtree(database.project.state / "runs", ignore_errors=True)
