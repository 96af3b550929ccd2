"""Hands tasks to other machines, on a thread of its own, so that the driver never waits."""

import os
import threading
import time
from contextlib import suppress

from nbflow.model.errors import StoreError
from nbflow.model.messages import Job, JobKind
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.store import signals
from nbflow.worker.executor import Executor, Progress, Report
from nbflow.worker.processes import Supervisor
from nbflow.worker.remote.handshake import Handshake
from nbflow.worker.remote.inbox import Inbox
from nbflow.worker.remote.ledger import Ledger, Order, Release, Start, Stop
from nbflow.worker.remote.sessions import CHECK_SECONDS, Sessions
from nbflow.worker.remote.transport import Transport

# A turn costs about as much for one outcome as for twenty, so while many jobs are out, outcomes
# are left to gather. A chain, with none out, never waits.
_REST_PER_JOB_SECONDS = 0.002
_LONGEST_REST_SECONDS = 0.03


class RemoteExecutor:
    """Triggers, callbacks and alerts stay with `local`."""

    def __init__(
        self, supervisor: Supervisor, transport: Transport, local: Executor, report: Report
    ) -> None:
        database = supervisor.services.database
        self._loop, self._local, self._report = supervisor.loop, local, report
        self._sessions = Sessions(transport, Handshake(supervisor.project).offer)
        self._ledger = Ledger(database, supervisor.id, self._sessions)
        self._inbox: Inbox[Order | None] = Inbox(database)
        self._batch: list[Order] = []
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        if task and (record := job.task) and job.kind is JobKind.EXECUTE:
            # The same in every driver, so that the next one finds an attempt that is under way.
            began = record.started_at and record.started_at.timestamp()
            parts = job.run.id, *record.key, record.try_number, record.detail.resumptions, began
            self._order(Start("/".join(map(str, parts)), job, dag, task))
        elif task and job.kind is JobKind.CLOSE_NOTEBOOK:
            self._order(Start(os.urandom(12).hex(), job, dag, task))
        else:
            self._local.start(job, dag, task)

    def stop(self, job: int, reason: str) -> None:
        self._local.stop(job, reason)
        self._order(Stop(job, reason))

    def release(self, run: int) -> None:
        self._local.release(run)
        self._order(Release(run))

    def close(self) -> None:
        self._local.close()
        self._hand_over()
        self._inbox.put(None)
        self._thread.join(5)

    def _order(self, order: Order) -> None:
        # A whole turn's orders go together, to be stored in one commit.
        if not self._batch:
            self._loop.call_soon(self._hand_over)
        self._batch.append(order)

    def _hand_over(self) -> None:
        orders, self._batch = self._batch, []
        self._inbox.put(*orders)

    def _deliver(self, reports: list[Progress], returned: list[Start]) -> None:
        for report in reports:
            self._report(report)
        for each in returned:
            self._local.start(each.job, each.dag, each.task)

    def _work(self) -> None:
        try:
            while None not in (orders := self._inbox.take(CHECK_SECONDS, signals.OUTCOMES)):
                self._turn(orders)
            with suppress(StoreError):
                self._ledger.store(filter(None, orders))
        except Exception as fault:
            context = {"message": "The remote executor failed", "exception": fault}
            self._loop.call_soon_threadsafe(self._loop.call_exception_handler, context)
        finally:
            self._inbox.stop_listening()

    def _turn(self, orders: list[Order | None]) -> None:
        try:
            self._ledger.store(filter(None, orders))
            self._ledger.collect()
        except StoreError:
            self._sessions.excuse_silence()
        reports, returned = self._ledger.take_results()
        self._loop.call_soon_threadsafe(self._deliver, reports, returned)
        self._sessions.clean_up()
        if reports:
            time.sleep(min(self._ledger.jobs_out * _REST_PER_JOB_SECONDS, _LONGEST_REST_SECONDS))
