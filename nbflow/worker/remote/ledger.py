"""A driver's side of `store.remote_jobs`: it stores orders, and collects what workers record."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.messages import Idle, Job, JobKind, Outcome, Waiting
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.store import remote_jobs, signals
from nbflow.store.database import Database
from nbflow.store.remote_jobs import NewJob
from nbflow.worker.executor import Progress
from nbflow.worker.remote.sessions import CHECK_SECONDS, Sessions
from nbflow.worker.remote.transport import Session


@dataclass
class Start:
    key: str
    job: Job
    dag: PinnedDag
    task: TaskSpec
    session: str = ""
    is_idle: bool = False
    waits: str = ""

    @property
    def notebook(self) -> str | None:
        """Names the kernels that it shares with other jobs of its run."""
        if self.task.notebook is None or self.job.task is None:
            return None
        return f"{self.job.run.version}/{self.task.notebook}/{self.job.task.map_index}"

    @property
    def ends_session(self) -> bool:
        return self.task.notebook is None or self.job.kind is JobKind.CLOSE_NOTEBOOK


class Stop(NamedTuple):
    job: int
    reason: str


class Release(NamedTuple):
    run: int


Order = Start | Stop | Release


class Ledger:
    """After a `StoreError`, call it again: nothing is forgotten until it is committed."""

    def __init__(self, database: Database, driver: str, sessions: Sessions) -> None:
        self._database, self._driver, self._sessions = database, driver, sessions
        self._orders: list[Order] = []
        self._out: dict[str, Start] = {}  # By key.
        self._reports: list[Progress] = []
        self._returned: list[Start] = []
        self._checked_at = 0.0

    @property
    def jobs_out(self) -> int:
        return len(self._out)

    def take_results(self) -> tuple[list[Progress], list[Start]]:
        """Reports, and the jobs that no worker is needed for."""
        results = self._reports, self._returned
        self._reports, self._returned = [], []
        return results

    def store(self, orders: Iterable[Order]) -> None:
        self._orders += orders
        for _, alike in groupby(self._orders.copy(), type):
            batch = list(alike)
            self._start([each for each in batch if isinstance(each, Start)])
            self._stop([each for each in batch if isinstance(each, Stop)])
            self._release([each.run for each in batch if isinstance(each, Release)])
            del self._orders[: len(batch)]

    def collect(self) -> None:
        self._end(self._sessions.send())
        self._read_news()
        if time.monotonic() - self._checked_at >= CHECK_SECONDS:
            self._check()
            self._checked_at = time.monotonic()

    def _read_news(self) -> None:
        if not self._out:
            return
        with self._database.autocommit() as db:
            news = remote_jobs.news(db, self._out)
        for key, outcome in news.items():
            start = self._out[key]
            if outcome:
                self._settle(start, outcome)
                if start.ends_session:
                    self._sessions.finish(start.session)
            elif not start.is_idle:
                start.is_idle = True
                self._reports.append(Idle(start.job.id))

    def _settle(self, start: Start, outcome: Outcome) -> None:
        del self._out[start.key]
        self._reports.append(replace(outcome, job=start.job.id))

    def _start(self, starts: list[Start]) -> None:
        if not starts:
            return
        topics = [signals.JOBS] if any(each.notebook for each in starts) else []
        with self._database.write(*topics) as db:
            adopted = remote_jobs.statuses(db, [each.key for each in starts])
            new = []
            for start in starts:
                if start.key in adopted:
                    start.session = adopted[start.key].session
                elif start.notebook:
                    start.session = self._join_notebook(db, start, start.notebook)
                else:
                    start.session = start.key
                    new.append(NewJob(start.key, start.key, start.job, None))
            remote_jobs.add(db, new)
            heads = remote_jobs.statuses(db, {s.session for s in starts if s.key in adopted})
        for start in starts:
            if not start.session:
                self._returned.append(start)
                continue
            self._out[start.key] = start
            is_claimed = start.session in heads and heads[start.session].holder is not None
            self._sessions.watch(Session(start.session, start.job, start.task), is_claimed)

    @staticmethod
    def _join_notebook(db: sa.Connection, start: Start, notebook: str) -> str:
        """Its session; or nothing if it only closes a notebook that no worker has open."""
        session = remote_jobs.session_of(db, start.job.run.id, notebook)
        if session:
            remote_jobs.add(db, [NewJob(start.key, session, start.job, None)])
            if start.ends_session:
                remote_jobs.seal(db, session)
            return session
        if start.ends_session:
            return ""
        remote_jobs.add(db, [NewJob(start.key, start.key, start.job, notebook)])
        return start.key

    def _stop(self, stops: list[Stop]) -> None:
        reasons = dict(stops)
        starts = [each for each in self._out.values() if each.job.id in reasons] if stops else []
        if not starts:
            return
        with self._database.write(signals.JOBS) as db:
            # If the store still wants a job, this driver has lost the run and another adopts it.
            passed_on = remote_jobs.wanted(db, [each.key for each in starts])
            emptied = [
                each.session
                for each in starts
                if each.key not in passed_on
                and remote_jobs.withdraw(db, each.session, each.key, reasons[each.job.id])
            ]
        for name in emptied:
            self._sessions.finish(name)
        for start in starts:
            if start.key in passed_on:
                self._sessions.drop(start.session)
                self._settle(start, Outcome(0, TaskState.FAILED, reasons[start.job.id]))

    def _release(self, runs: list[int]) -> None:
        if not runs:
            return
        with self._database.write(signals.JOBS) as db:
            cut_off = [name for run in runs for name in remote_jobs.forget(db, run, self._driver)]
        for run in runs:
            self._sessions.drop_run(run)
        for name in cut_off:
            self._sessions.finish(name)

    def _check(self) -> None:
        keys, statuses = {*self._sessions.names(), *self._out}, {}
        if keys:
            with self._database.autocommit() as db:
                statuses = remote_jobs.statuses(db, keys)
        self._end(self._sessions.check(statuses))
        for start in list(self._out.values()):
            if start.key not in statuses:
                self._settle(start, Outcome(0, TaskState.FAILED, "Its run was deleted"))
            elif (waits := self._sessions.waits(start.session)) != start.waits:
                start.waits = waits
                self._reports.append(Waiting(start.job.id, waits))

    def _end(self, reasons: dict[str, str]) -> None:
        if reasons:
            with self._database.write(signals.JOBS) as db:
                for name, reason in reasons.items():
                    remote_jobs.end(db, name, reason)
            for name in reasons:
                self._sessions.finish(name)
            self._read_news()
