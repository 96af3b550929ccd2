"""Jobs for other machines. A broker or a cluster carries only the name of a session.

A session is the jobs that one process must do: one Python task, or a notebook's. It has its first
job's key, and that row says who holds it. A job is wanted while its task's row shows that attempt
as running, so a clear or a cancel reaches a worker even when no driver is alive.
"""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.records import Failure, TaskDetail
from nbflow.model.states import TaskState
from nbflow.store import dialects
from nbflow.store.tables import remote_jobs, runs, tasks

ENDED = ""  # The holder of a session that nobody may hold again.

_jobs, _tasks = remote_jobs.c, tasks.c
_ITS_TASK = (
    (_tasks.run == _jobs.run)
    & (_tasks.task_id == _jobs.task_id)
    & (_tasks.map_index == _jobs.map_index)
)
_IS_WANTED = _jobs.try_number.is_(None) | sa.exists().where(
    _ITS_TASK, _tasks.state == TaskState.RUNNING, _tasks.try_number == _jobs.try_number
)
_WHY_UNWANTED = sa.func.coalesce(
    sa.select(sa.func.nullif(_tasks.reason, "")).where(_ITS_TASK).scalar_subquery(),
    "Cleared or deleted",
)
_OPEN = sa.select(_jobs.key, _jobs.job, sa.case((_IS_WANTED, None), else_=_WHY_UNWANTED)).where(
    _jobs.session == sa.bindparam("name"), _jobs.outcome.is_(None)
)
_HOLD = (
    remote_jobs.update()
    .where(_jobs.key == sa.bindparam("name"))
    .where(_jobs.holder.is_(None) | (_jobs.holder == sa.bindparam("me")))
    .values(holder=sa.bindparam("me"), beats=_jobs.beats + 1)
)
_UNFINISHED = remote_jobs.update().where(_jobs.key == sa.bindparam("name"), _jobs.outcome.is_(None))


class NewJob(NamedTuple):
    key: str
    session: str
    job: Job
    notebook: str | None  # On a session's first job: the notebook whose further jobs it takes.


class OpenJob(NamedTuple):
    key: str
    job: Job
    stop: str | None  # Why it is no longer wanted.


class Status(NamedTuple):
    session: str
    holder: str | None
    beats: int


def lost(reason: str) -> Outcome:
    """A machine's fault uses a retry, but without the delay."""
    detail = TaskDetail(failure=Failure(reason))
    return Outcome(0, TaskState.FAILED, reason, detail=detail, died=True, retry_at_once=True)


def add(db: sa.Connection, added: Collection[NewJob]) -> None:
    rows = [
        each._asdict()
        | {
            "run": each.job.run.id,
            "task_id": task.task_id,
            "map_index": task.map_index,
            "try_number": task.try_number if each.job.kind is JobKind.EXECUTE else None,
        }
        for each in added
        if (task := each.job.task)
    ]
    dialects.upsert(db, remote_jobs, rows)


def statuses(db: sa.Connection, keys: Collection[str]) -> dict[str, Status]:
    select = sa.select(_jobs.key, _jobs.session, _jobs.holder, _jobs.beats)
    rows = db.execute(select.where(dialects.among(db, _jobs.key, keys))) if keys else ()
    return {key: Status(*rest) for key, *rest in rows}


def news(db: sa.Connection, keys: Collection[str]) -> dict[str, Outcome | None]:
    """The jobs that have ended, with their outcomes, and those that have gone idle."""
    select = sa.select(_jobs.key, _jobs.outcome).where(_jobs.outcome.is_not(None) | _jobs.idle)
    rows = db.execute(select.where(dialects.among(db, _jobs.key, keys)))
    return {row.key: row.outcome for row in rows}


def wanted(db: sa.Connection, keys: Collection[str]) -> set[str]:
    select = sa.select(_jobs.key).where(dialects.among(db, _jobs.key, keys), _IS_WANTED)
    return set(db.scalars(select))


def open_in(db: sa.Connection, session: str) -> list[OpenJob]:
    return [OpenJob(*row) for row in db.execute(_OPEN, {"name": session})]


def session_of(db: sa.Connection, run: int, notebook: str) -> str | None:
    key: str | None = db.scalar(sa.select(_jobs.key).filter_by(run=run, notebook=notebook))
    return key


def any_unclaimed(db: sa.Connection) -> bool:
    unclaimed = sa.select(_jobs.key).filter_by(holder=None, outcome=None, key=_jobs.session)
    return db.scalar(unclaimed.limit(1)) is not None


def hold(db: sa.Connection, session: str, holder: str) -> bool:
    """Claims it, or shows that its holder lives. Only one holder ever gets True."""
    return db.execute(_HOLD, {"name": session, "me": holder}).rowcount == 1


def record(db: sa.Connection, key: str, outcome: Outcome) -> None:
    """The first outcome stands."""
    db.execute(_UNFINISHED, {"name": key, "outcome": outcome})


def mark_idle(db: sa.Connection, key: str) -> None:
    db.execute(_UNFINISHED, {"name": key, "idle": True})


def seal(db: sa.Connection, session: str) -> None:
    """It takes no further jobs."""
    db.execute(remote_jobs.update().filter_by(key=session).values(notebook=None))


def withdraw(db: sa.Connection, session: str, key: str, reason: str) -> bool:
    """Ends a job if nobody has claimed its session. Returns whether that ended the session too."""
    head = sa.select(_jobs.holder).filter_by(key=session).with_for_update()
    if db.scalar(head) is not None:
        return False
    record(db, key, Outcome(0, TaskState.FAILED, reason))
    if is_empty := not open_in(db, session):
        end(db, session, reason)
    return is_empty


def end(db: sa.Connection, session: str, reason: str) -> None:
    """Its open jobs are lost. Whoever holds it finds that out at its next beat, and stops."""
    db.execute(remote_jobs.update().filter_by(key=session).values(holder=ENDED, notebook=None))
    unfinished = remote_jobs.update().filter_by(session=session, outcome=None)
    db.execute(unfinished.values(outcome=lost(reason)))


def forget(db: sa.Connection, run: int, driver: str) -> set[str]:
    """Deletes a run's jobs, unless it goes on elsewhere. Returns the sessions that it cuts off."""
    taken = sa.exists().where(runs.c.id == run, runs.c.owner != driver)
    running = sa.exists().where(_tasks.run == run, _tasks.state == TaskState.RUNNING)
    if db.scalar(sa.select(taken | running)):
        return set()
    is_open = _jobs.outcome.is_(None) | _jobs.notebook.is_not(None)
    cut_off = set(db.scalars(sa.select(_jobs.session).filter_by(run=run).where(is_open)))
    db.execute(remote_jobs.delete().filter_by(run=run))
    return cut_off
