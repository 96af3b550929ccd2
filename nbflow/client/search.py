"""Pages of runs and tasks from any of the DAGs, filtered and counted by the database."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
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

_FEW = 1_000  # Runs that are quick to sort.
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
            rows, total = _page(look.db, runs, wanted)
            return [look.run_view(run) for run in records(RunRecord, rows)], total

    def tasks(self, wanted: Filter) -> tuple[list[tuple[RunView, TaskView, TaskSpec]], int]:
        with reading(self._database) as look:
            rows, total = _page(look.db, tasks, wanted)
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


def _page(db: sa.Connection, table: sa.Table, wanted: Filter) -> tuple[list[sa.Row[Any]], int]:
    own = _conditions(wanted, table, table.c.keys())
    of_runs = _of_their_runs(wanted) if table is tasks else []
    matches = [*own, tasks.c.run.in_(_run_ids(of_runs))] if of_runs else own
    total = db.scalar(sa.select(sa.func.count()).select_from(table).where(*matches)) or 0
    if not total:
        return [], 0
    name = wanted.order_by.removeprefix("-")
    if name not in table.c:
        always = runs.c.dated >= datetime.min.replace(tzinfo=UTC)  # It leads SQLite to that index.
        select, first = sa.select(tasks).join(runs).where(*own, *of_runs, always), runs.c[name]
    elif table is runs and total < _FEW:
        select, first = runs.select().where(runs.c.id.in_(_run_ids(own))), runs.c[name]
    else:
        select, first = table.select().where(*matches), table.c[name]
    order = (first.desc() if wanted.order_by.startswith("-") else first, *table.primary_key)
    page = select.order_by(*order).limit(wanted.limit).offset(wanted.offset)
    return list(db.execute(page)), total


def _run_ids(conditions: list[sa.ColumnElement[bool]]) -> sa.Select[Any]:
    """A query of its own. Else SQLite would go through all of history to spare itself a sort."""
    return sa.select(runs.c.id).where(*conditions).correlate(None)


def _of_their_runs(wanted: Filter) -> list[sa.ColumnElement[bool]]:
    found = _conditions(wanted, runs, [each.name for each in runs.c if each.name not in tasks.c])
    states = wanted.among.get("state", ())
    if states and _UNDER_WAY.issuperset(states):  # Spares a look at every task in history.
        found.append(runs.c.state.in_(ACTIVE_RUN_STATES))
    return found


def _conditions(
    wanted: Filter, table: sa.Table, names: Collection[str]
) -> list[sa.ColumnElement[bool]]:
    found: list[sa.ColumnElement[bool]] = []
    for name in names:
        low, high = wanted.between.get(name, (None, None))
        found += [table.c[name].in_(among)] if (among := wanted.among.get(name)) else []
        found += [table.c[name] >= low] if low else []
        found += [table.c[name] <= high] if high else []
    return found
