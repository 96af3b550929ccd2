"""Jobs for other machines. A broker or a cluster carries only the name of a session.

A session is the jobs that one process must do: one Python task, or all of a notebook's. It has its
first job's key, and that row says who holds it.
"""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.model.messages import Job, Outcome
from nbflow.store.columns import records
from nbflow.store.tables import remote_jobs

_jobs = remote_jobs.c


class RemoteJob(Record):
    key: str
    session: str
    holder: str | None = None
    beats: int = 0
    idle: bool = False
    stop: str | None = None
    outcome: Outcome | None = None


_STATUS = sa.select(*(_jobs[name] for name in RemoteJob.__struct_fields__))


def add(db: sa.Connection, added: list[tuple[str, str, Job]]) -> None:
    """Takes keys, sessions and jobs."""
    rows = [
        {"key": key, "session": session, "run": job.run.id, "job": job}
        for key, session, job in added
    ]
    if rows:
        db.execute(remote_jobs.insert(), rows)


def find(db: sa.Connection, keys: Collection[str]) -> dict[str, RemoteJob]:
    found = records(RemoteJob, db.execute(_STATUS.where(_jobs.key.in_(keys))))
    return {each.key: each for each in found}


def open_in(db: sa.Connection, session: str) -> list[tuple[str, Job, str | None]]:
    """The key, the job and any reason to stop it, for each job of the session that hasn't ended."""
    select = sa.select(_jobs.key, _jobs.job, _jobs.stop).filter_by(session=session, outcome=None)
    return list(db.execute(select).tuples())


def claim(db: sa.Connection, session: str, holder: str) -> bool:
    """True for just one caller, however often the session's name is delivered."""
    unclaimed = remote_jobs.update().filter_by(key=session, holder=None, outcome=None)
    return db.execute(unclaimed.values(holder=holder)).rowcount == 1


def beat(db: sa.Connection, session: str, holder: str) -> bool:
    """False if the session is no longer the holder's."""
    held = remote_jobs.update().filter_by(key=session, holder=holder)
    return db.execute(held.values(beats=_jobs.beats + 1)).rowcount == 1


def change(db: sa.Connection, key: str, **fields: Any) -> None:
    """Only a job that has no outcome yet changes."""
    db.execute(remote_jobs.update().filter_by(key=key, outcome=None).values(**fields))


def revoke(db: sa.Connection, session: str, outcome: Outcome) -> None:
    """Ends its open jobs. Whoever holds it finds that out at its next beat, and stops."""
    db.execute(
        remote_jobs.update().filter_by(session=session, outcome=None).values(outcome=outcome)
    )
    db.execute(remote_jobs.update().filter_by(key=session).values(holder=""))


def forget(db: sa.Connection, runs: Collection[int]) -> None:
    db.execute(remote_jobs.delete().where(_jobs.run.in_(runs)))
