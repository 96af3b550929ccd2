"""Hands tasks to other machines through the store, and collects what they record there."""

import os
import queue
import select
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from nbflow.model.errors import InputError, NbflowError, StoreError
from nbflow.model.messages import Idle, Job, JobKind, Outcome, Waiting
from nbflow.model.records import Failure, TaskDetail
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.store import remote_jobs, signals
from nbflow.store.remote_jobs import RemoteJob
from nbflow.worker.executor import Executor, Progress, Report
from nbflow.worker.processes import Supervisor
from nbflow.worker.remote.transport import Transport

LOST_SECONDS = 20  # A worker that can't beat gives up well before this.
_CHECK_SECONDS = 2


@dataclass
class _Sent:
    job: Job
    task: TaskSpec
    key: str
    session: str = ""  # Until it is in the store.
    stop: str | None = None
    stop_is_stored: bool = False
    is_idle: bool = False
    waits: str = ""


@dataclass
class _Session:
    first: _Sent
    beats: int = 0
    heard_at: float = field(default_factory=time.monotonic)
    is_sent: bool = False
    waits: str = ""


class RemoteExecutor:
    """Triggers, callbacks and alerts stay with `local`. The rest happens on a thread of its own."""

    def __init__(
        self, supervisor: Supervisor, transport: Transport, local: Executor, report: Report
    ) -> None:
        self._database, self._transport, self._local = (
            supervisor.services.database,
            transport,
            local,
        )
        self._loop, self._report = supervisor.loop, report
        self._orders: queue.SimpleQueue[_Sent | tuple[int, str] | int | None] = queue.SimpleQueue()
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)
        self._jobs: dict[int, _Sent] = {}
        self._sessions: dict[str, _Session] = {}
        self._notebooks: dict[tuple[int, str, str | None, int], str] = {}
        self._released: set[int] = set()
        self._checked_at = 0.0
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        if task and job.task and job.kind is JobKind.EXECUTE:
            # The same in every driver, so that the next one finds an attempt that is under way.
            place = job.run.id, *job.task.key, job.task.try_number, job.task.detail.resumptions
            self._order(_Sent(job, task, "/".join(map(str, place))))
        elif task and job.kind is JobKind.CLOSE_NOTEBOOK:
            self._order(_Sent(job, task, os.urandom(12).hex()))
        else:
            self._local.start(job, dag, task)

    def stop(self, job: int, reason: str) -> None:
        self._local.stop(job, reason)
        self._order((job, reason))

    def release(self, run: int) -> None:
        self._local.release(run)
        self._order(run)

    def close(self) -> None:
        self._local.close()
        self._order(None)
        self._thread.join(5)

    def _order(self, order: _Sent | tuple[int, str] | int | None) -> None:
        self._orders.put(order)
        with suppress(BlockingIOError):
            os.write(self._ringer, b".")

    def _tell(self, progress: Progress) -> None:
        self._loop.call_soon_threadsafe(self._report, progress)

    def _work(self) -> None:
        listener: signals.Listener | None = None
        try:
            while self._take_orders():
                try:
                    listener = listener or self._database.listen()
                    listener.drain()
                    self._record()
                    self._collect()
                except StoreError:
                    if listener:
                        listener.close()
                    listener = None
                    for session in self._sessions.values():  # They couldn't beat either.
                        session.heard_at = time.monotonic()
                waited = [self._bell, *([listener.fileno()] if listener else [])]
                if self._bell in select.select(waited, [], [], _CHECK_SECONDS)[0]:
                    os.read(self._bell, 1 << 16)
            with suppress(StoreError):
                self._record()
        except Exception as fault:
            self._loop.call_soon_threadsafe(
                self._loop.call_exception_handler,
                {"message": "Remote executor", "exception": fault},
            )

    def _take_orders(self) -> bool:
        while not self._orders.empty():
            match order := self._orders.get():
                case None:
                    return False
                case _Sent():
                    self._jobs[order.job.id] = order
                case (job, reason) if job in self._jobs:
                    self._jobs[job].stop = reason
                case int():
                    self._released.add(order)
        return True

    def _record(self) -> None:
        """Stores new jobs and stops, and forgets released runs."""
        new = [sent for sent in self._jobs.values() if not sent.session]
        stops = [sent for sent in self._jobs.values() if sent.stop and not sent.stop_is_stored]
        if not (new or stops or self._released):
            return
        with self._database.write(signals.JOBS) as db:
            remote_jobs.forget(db, self._released)
            known = remote_jobs.find(db, [sent.key for sent in new])
            sessions = {sent.key: self._session_for(sent, known.get(sent.key)) for sent in new}
            remote_jobs.add(
                db,
                [
                    (s.key, sessions[s.key], s.job)
                    for s in new
                    if s.key not in known and s.job.run.id not in self._released
                ],
            )
            for sent in stops:
                remote_jobs.change(db, sent.key, stop=sent.stop)
        for sent in stops:
            sent.stop_is_stored = True
        for sent in new:
            sent.session = sessions[sent.key]
            self._sessions.setdefault(sent.session, _Session(sent, is_sent=sent.key in known))
        for name, session in list(self._sessions.items()):
            if session.first.job.run.id in self._released:
                self._finish(name)
        self._released.clear()

    def _session_for(self, sent: _Sent, known: RemoteJob | None) -> str:
        if sent.task.notebook is None or sent.job.task is None:
            return sent.key
        unit = sent.job.run.id, sent.job.run.version, sent.task.notebook, sent.job.task.map_index
        if known:
            self._notebooks[unit] = known.session
        return self._notebooks.setdefault(unit, sent.key)

    def _collect(self) -> None:
        if not self._sessions:
            return
        for name, session in list(self._sessions.items()):
            if not session.is_sent:
                self._send(name, session)
        with self._database.read() as db:
            rows = remote_jobs.find(
                db, {*self._sessions, *(sent.key for sent in self._jobs.values())}
            )
        for sent in [sent for sent in self._jobs.values() if sent.session]:
            self._follow(sent, rows.get(sent.key), rows.get(sent.session))
        if time.monotonic() - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self._check(rows)

    def _send(self, name: str, session: _Session) -> None:
        try:
            self._transport.send(name, session.first.job, session.first.task)
            session.is_sent = True
        except InputError as error:
            self._revoke(name, str(error))
        except NbflowError as error:
            session.waits = str(error)

    def _follow(self, sent: _Sent, row: RemoteJob | None, head: RemoteJob | None) -> None:
        job = sent.job
        if row is None or row.outcome:
            outcome = row and row.outcome
            del self._jobs[job.id]
            self._tell(
                replace(outcome, job=job.id)
                if outcome
                else Outcome(job.id, TaskState.FAILED, "Deleted")
            )
            if sent.task.notebook is None or job.kind is JobKind.CLOSE_NOTEBOOK:
                self._finish(sent.session)
        elif head is None or head.holder == "":
            self._revoke(sent.session, "Its worker was lost")
        elif sent.stop and head.holder is None:
            self._revoke(sent.session, sent.stop)
        elif row.idle and not sent.is_idle:
            sent.is_idle = True
            self._tell(Idle(job.id))
        elif session := self._sessions.get(sent.session):
            waits = session.waits if head.holder is None else ""
            if waits != sent.waits:
                sent.waits = waits
                self._tell(Waiting(job.id, waits))

    def _check(self, rows: dict[str, RemoteJob]) -> None:
        now, failures = time.monotonic(), {}
        with suppress(NbflowError):
            failures = self._transport.failures(
                [name for name, each in self._sessions.items() if each.is_sent]
            )
        for name, session in list(self._sessions.items()):
            if not (head := rows.get(name)):
                continue
            if name in failures:
                self._revoke(name, failures[name])
            elif (
                head.holder is None and session.is_sent and now - session.heard_at > _CHECK_SECONDS
            ):
                try:
                    session.waits = self._transport.waiting(
                        name, session.first.job, session.first.task
                    )
                except NbflowError as error:
                    session.waits = str(error)
            elif head.holder is not None and head.beats + 1 != session.beats:
                session.beats, session.heard_at = head.beats + 1, now
            elif head.holder is not None and now - session.heard_at > LOST_SECONDS:
                self._revoke(
                    name, f"Its worker, {head.holder}, was lost: silent for {LOST_SECONDS} s"
                )

    def _revoke(self, name: str, reason: str) -> None:
        detail = TaskDetail(failure=Failure(reason))
        lost = Outcome(0, TaskState.FAILED, reason, detail=detail, died=True, retry_at_once=True)
        with self._database.write(signals.JOBS) as db:
            remote_jobs.revoke(db, name, lost)
        self._finish(name)

    def _finish(self, name: str) -> None:
        if self._sessions.pop(name, None):
            self._notebooks = {unit: each for unit, each in self._notebooks.items() if each != name}
            with suppress(NbflowError):
                self._transport.finish(name)
