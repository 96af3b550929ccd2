"""Prunes the checkpoints of old successful runs. What a resume needs always stays.

A notebook's large variables are stored once, as checkpoint and as XCom, so they go together. In a
Python DAG every XCom stays, since a task that is cleared reads them again.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.model.limits import MEGABYTE
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, RunType
from nbflow.scheduler.upkeep import trash
from nbflow.scheduler.upkeep.cleaning import is_superseded
from nbflow.scheduler.upkeep.usage import size_of
from nbflow.store import values, versions
from nbflow.store.database import Database
from nbflow.store.history import ended_as
from nbflow.store.tables import runs
from nbflow.system.files import replacing
from nbflow.system.project import Project

OLDER_RUNS_KEPT = 10

_OVERLAP = timedelta(minutes=1)
_BATCH = 200
_SUCCEEDED = ended_as(RunState.SUCCESS)


class Held(NamedTuple):
    dag_id: str
    size: int
    has_xcoms: bool


class _Ledger(Record):
    """Spares each pruning a walk through all of history. Without it, the next makes that walk."""

    looked_at: datetime | None
    held: dict[int, Held]  # By run.


def surplus(held: Mapping[int, Held], budget: float) -> list[int]:
    """XComs may yet be read, so only the budget takes them, never their number."""
    kept: Counter[str] = Counter()
    doomed = []
    for run, (dag_id, size, has_xcoms) in sorted(held.items(), reverse=True):
        if size <= budget and (has_xcoms or kept[dag_id] < OLDER_RUNS_KEPT):
            kept[dag_id] += 1
            budget -= size
        else:
            doomed.append(run)
    return doomed


def prune(database: Database, now: datetime) -> int:
    """Returns the bytes freed."""
    project, ledger = database.project, _read_ledger(database.project)
    since = ledger.looked_at and min(ledger.looked_at, now) - _OVERLAP
    with database.read() as db:
        held = ledger.held | _measured(db, project, since)
        spare = {run: held[run] for ids in _batches([*held]) for run in db.scalars(_spare(ids))}
    for batch in _batches(surplus(spare, project.settings.checkpoint_budget_mb * MEGABYTE)):
        with database.write() as db:  # So that none is cleared or resumed just now.
            for run in db.scalars(_spare(batch).where(~_is_awaited())).all():
                xcoms = _large_variables(project, run) if spare.pop(run).has_xcoms else []
                trash.discard(project, *xcoms, _folder(project, run))
    freed = trash.empty(project)
    left = {
        run: each for run, each in held.items() if run in spare or _folder(project, run).exists()
    }
    if held or ledger.looked_at is None:
        with replacing(_ledger_path(project)) as file:
            file.write(msgspec.json.encode(_Ledger(now, left)))
    return freed


def forget_ledger(project: Project) -> None:
    _ledger_path(project).unlink(missing_ok=True)


def _measured(db: sa.Connection, project: Project, since: datetime | None) -> dict[int, Held]:
    ended = sa.select(runs.c.id, runs.c.dag_id, runs.c.version).where(_SUCCEEDED)
    rows = db.execute(ended.where(runs.c.ended_at >= since) if since else ended)
    holders = [row for row in rows if _folder(project, row.id).exists()]
    kinds = {each: versions.spec(db, each).kind for each in {row.version for row in holders}}
    held = {}
    for run, dag_id, version in holders:
        xcoms = _large_variables(project, run) if kinds[version] == "notebook" else []
        held[run] = Held(dag_id, sum(map(size_of, (*xcoms, _folder(project, run)))), bool(xcoms))
    return held


def _large_variables(project: Project, run: int) -> list[Path]:
    return [path for path in values.folder_of(project, run).glob("*") if not path.suffix]


def _spare(ids: list[int]) -> sa.Select[int]:
    """The latest success stays too, since a later run reads it with `include_prior_dates`."""
    superseded = is_superseded(by=RunState.SUCCESS)
    return sa.select(runs.c.id).where(runs.c.id.in_(ids), _SUCCEEDED, superseded)


def _is_awaited() -> sa.ColumnElement[bool]:
    """Whether an unfinished run may yet pull from it: one of its date, or one that triggered it."""
    other = runs.alias()
    dates = sa.select(other.c.dated).where(other.c.state.in_(ACTIVE_RUN_STATES))
    under_way = sa.exists().where(
        other.c.state == RunState.RUNNING, other.c.started_at <= runs.c.queued_at
    )
    return runs.c.dated.in_(dates) | (runs.c.run_type == RunType.MANUAL) & under_way


def _batches(ids: list[int]) -> list[list[int]]:
    return [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]


def _folder(project: Project, run: int) -> Path:
    return project.run_folder(run) / "checkpoints"


def _ledger_path(project: Project) -> Path:
    return project.state / "pruning.json"


def _read_ledger(project: Project) -> _Ledger:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_ledger_path(project).read_bytes(), type=_Ledger)
    return _Ledger(None, {})
