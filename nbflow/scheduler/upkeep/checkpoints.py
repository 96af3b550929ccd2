"""Prunes the checkpoints of old successful runs. What a resume needs always stays."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.model.limits import MEGABYTE
from nbflow.model.states import RunState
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
    run: int
    dag_id: str
    size: int


class _Ledger(Record):
    """Spares each pruning a walk through all of history. Without it, the next makes that walk."""

    looked_at: datetime | None = None
    holders: tuple[int, ...] = ()


def surplus(newest_first: Iterable[Held], budget: float) -> list[int]:
    kept: Counter[str] = Counter()
    doomed = []
    for run, dag_id, size in newest_first:
        if kept[dag_id] < OLDER_RUNS_KEPT and size <= budget:
            kept[dag_id] += 1
            budget -= size
        else:
            doomed.append(run)
    return doomed


def prune(database: Database, now: datetime) -> int:
    """Returns the bytes freed."""
    project, ledger = database.project, _read_ledger(database.project)
    ended = sa.select(runs.c.id).where(_SUCCEEDED)
    if ledger.looked_at:
        ended = ended.where(runs.c.ended_at >= min(ledger.looked_at, now) - _OVERLAP)
    with database.read() as db:
        candidates = {*ledger.holders, *db.scalars(ended)}
        holders = sorted(run for run in candidates if _folder(project, run).exists())
        spare = [row for batch in _batches(holders) for row in db.execute(_spare(batch))]
        kinds = {each: versions.spec(db, each).kind for each in {row.version for row in spare}}
    paths = {row.id: _prunable(project, row.id, kinds[row.version]) for row in spare}
    held = (Held(run, dag, sum(map(size_of, paths[run]))) for run, dag, _ in sorted(spare)[::-1])
    for batch in _batches(surplus(held, project.settings.checkpoint_budget_mb * MEGABYTE)):
        with database.write() as db:  # So that none is cleared or resumed just now.
            for run in db.scalars(_spare(batch)).all():
                trash.discard(project, *paths[run])
    freed = trash.empty(project)
    left = tuple(run for run in holders if _folder(project, run).exists())
    if candidates or ledger.looked_at is None:
        with replacing(_ledger_path(project)) as file:
            file.write(msgspec.json.encode(_Ledger(now, left)))
    return freed


def forget_ledger(project: Project) -> None:
    _ledger_path(project).unlink(missing_ok=True)


def _prunable(project: Project, run: int, kind: str) -> list[Path]:
    """A notebook's large variables are stored once, for its XComs too, so they go as well.

    In a Python DAG they stay, since a task that is cleared reads them again.
    """
    stored = values.folder_of(project, run).glob("*") if kind == "notebook" else ()
    return [*(path for path in stored if not path.suffix), _folder(project, run)]


def _spare(ids: list[int]) -> sa.Select[int, str, str]:
    select = sa.select(runs.c.id, runs.c.dag_id, runs.c.version).where(runs.c.id.in_(ids))
    return select.where(_SUCCEEDED, is_superseded())


def _batches(ids: list[int]) -> list[list[int]]:
    return [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]


def _folder(project: Project, run: int) -> Path:
    return project.run_folder(run) / "checkpoints"


def _ledger_path(project: Project) -> Path:
    return project.state / "pruning.json"


def _read_ledger(project: Project) -> _Ledger:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_ledger_path(project).read_bytes(), type=_Ledger)
    return _Ledger()
