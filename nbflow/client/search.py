"""Pages of runs and tasks from any of the DAGs, filtered and counted by the database."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from nbflow.client.reading import reading
from nbflow.client.views import RunView, TaskView
from nbflow.model.base import Record
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.spec import TaskSpec
from nbflow.model.states import ACTIVE_RUN_STATES, FINISHED_STATES, TaskState
from nbflow.store.columns import records
from nbflow.store.database import Database
from nbflow.store.tables import runs, tasks

Bounds = tuple[datetime | None, datetime | None]

_UNDER_WAY = frozenset(TaskState) - FINISHED_STATES - {TaskState.NONE}


class Filter(Record):
    """Names are the store's columns: the listed table's own, or else the run's."""

    among: Mapping[str, Collection[Any]] = {}  # An empty collection matches anything.
    between: Mapping[str, Bounds] = {}
    order_by: str = "id"  # With a `-` before it for the reverse.
    limit: int | None = None
    offset: int = 0


class Search:
    """Each method also gives how many match on all pages."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def runs(self, wanted: Filter) -> tuple[list[RunView], int]:
        with reading(self._database) as look:
            rows, total = _page(look.db, runs, runs, wanted)
            return [look.run_view(run) for run in records(RunRecord, rows)], total

    def tasks(self, wanted: Filter) -> tuple[list[tuple[RunView, TaskView, TaskSpec]], int]:
        with reading(self._database) as look:
            rows, total = _page(look.db, tasks, tasks.join(runs), wanted)
            found = records(TaskRecord, rows)
            owners = look.db.execute(runs.select().where(runs.c.id.in_({t.run for t in found})))
            views = {run.id: look.run_view(run) for run in records(RunRecord, owners)}
            specs = {
                version: {task.task_id: task for task in look.spec(version).tasks}
                for version in {run.version for run in views.values()}
            }
            return [
                (
                    run,
                    look.task_view(task),
                    specs[run.version].get(task.task_id) or TaskSpec(task.task_id),
                )
                for task in found
                if (run := views.get(task.run))
            ], total


def _page(
    db: sa.Connection, table: sa.Table, source: sa.FromClause, wanted: Filter
) -> tuple[list[sa.Row[Any]], int]:
    def column(name: str) -> sa.Column[Any]:
        return table.c[name] if name in table.c else runs.c[name]

    conditions: list[sa.ColumnElement[bool]] = [
        column(name).in_(each) for name, each in wanted.among.items() if each
    ]
    for name, (low, high) in wanted.between.items():
        conditions += [column(name) >= low] if low else []
        conditions += [column(name) <= high] if high else []
    states = wanted.among.get("state", ()) if table is tasks else ()
    if states and _UNDER_WAY.issuperset(states):  # Spares a look at every task in history.
        conditions.append(runs.c.state.in_(ACTIVE_RUN_STATES))
    counted = source if conditions else table  # A join makes counting several times slower.
    first = column(wanted.order_by.removeprefix("-"))
    order = (first.desc() if wanted.order_by.startswith("-") else first, *table.primary_key)
    select = sa.select(table).select_from(source).where(*conditions).order_by(*order)
    rows = db.execute(select.limit(wanted.limit).offset(wanted.offset)).all()
    total = db.scalar(sa.select(sa.func.count()).select_from(counted).where(*conditions))
    return list(rows), total or 0
