"""Drives runs: hears reports, applies the rules, commits once, and only then starts jobs.

The background scheduler keeps a driver that outlives it. `nbflow run` is its own run's driver.
"""

import logging
from asyncio import Handle
from collections.abc import Callable
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from nbflow.model.base import utcnow
from nbflow.model.errors import StoreError, summary
from nbflow.model.messages import Outcome
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.states import Dialect, RunState, TaskState
from nbflow.scheduler import admission, dispatch, recovery
from nbflow.scheduler.driven_run import DrivenRun, Effects
from nbflow.scheduler.facts import StoreFacts
from nbflow.scheduler.listening import Listening
from nbflow.scheduler.rules.queue import Capacity, Usage
from nbflow.store import dialects, pools, presence, processes, run_edits, signals, tables
from nbflow.store import runs as stored_runs
from nbflow.worker.executor import Executor, Progress, Report
from nbflow.worker.processes import Supervisor

log = logging.getLogger(__name__)

SWEEP_SECONDS = 4
_PROGRESS_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_ADMITTED_AT_ONCE = 32

_runs = tables.runs.c
_OWNED = sa.select(_runs.id, _runs.revision, _runs.state, _runs.owner).where(
    (_runs.owner == sa.bindparam("me")) & (_runs.state != RunState.QUEUED)
    | (_runs.state == RunState.RUNNING)
)


class Driver:
    """Use it only from its supervisor's loop. The role "run" drives only runs made in its name."""

    def __init__(
        self,
        supervisor: Supervisor,
        make_executor: Callable[[Report], Executor],
        role: Literal["driver", "run"],
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self.id = supervisor.id
        self.runs: dict[int, DrivenRun] = {}
        self.on_change: Callable[[RunRecord, list[TaskRecord]], None] = lambda run, tasks: None
        self.on_turn: Callable[[], None] = lambda: None
        self.on_topics: Callable[[set[str]], None] = lambda topics: None
        self.on_store_error: Callable[[StoreError], None] = lambda error: log.warning("%s", error)
        self.on_fault: Callable[[Exception], None] = lambda error: None
        self.draining = False
        self.executor = make_executor(self._hear)
        self._supervisor, self._loop, self._clock = supervisor, supervisor.loop, clock
        self._database = supervisor.services.database
        settings = supervisor.project.settings
        self._parallelism = 1 if settings.executor == "sequential" else settings.parallelism
        self._process = processes.this_process(role, clock(), self.id)
        self._facts = StoreFacts(settings.max_map_length)
        self._is_remote = role == "driver" and settings.is_remote
        self._silence = processes.Silence()
        self._reports: list[Progress] = []
        self._job_runs: dict[int, DrivenRun] = {}
        self._pools: dict[str, int] = {}
        self._survey_due = self._beat_due = True
        self._others_run = self._is_full = self._more_to_admit = False
        self._handles: dict[str, Handle] = {}
        self._in_hand: DrivenRun | Progress | None = None  # What a fault now would be due to.
        self._condemned: dict[int, str] = {}  # Reasons, by run.
        self._is_retrying = False

    def start(self) -> None:
        self._note = presence.announce(self._supervisor.project, self._process)
        with self._database.write(signals.PROCESSES) as db:
            processes.beat(db, self._process, self._clock())
        self._supervisor.services.refresh_secrets()  # Later, the database may be down.
        self._listening = Listening(self._database, self._loop, self._woken)
        self._sweep()

    def drain(self) -> None:
        """Finishes what is running, and leaves the rest to the next driver."""
        self.draining = True
        self.look_around()

    def look_around(self) -> None:
        self._survey_due = True
        self._wake()

    def close(self) -> None:
        for handle in self._handles.values():
            handle.cancel()
        self._listening.close()
        self.executor.close()
        with self._note:
            recovery.settle(self._database, self.id, self._process.role)

    def _hear(self, report: Progress) -> None:
        self._reports.append(report)
        self._wake()

    def _woken(self, topics: set[str]) -> None:
        if signals.SECRETS in topics:
            self._supervisor.services.refresh_secrets()
        if signals.PROGRESS in topics and any(
            run.rules and run.rules.past_waiters for run in self.runs.values()
        ):
            topics.add(signals.RUNS)
        if not topics.isdisjoint((signals.RUNS, signals.DAGS, signals.SLOTS)):
            self.look_around()
        self.on_topics(topics)

    def _wake(self) -> None:
        if "turn" not in self._handles:
            self._handles["turn"] = self._loop.call_soon(self._turn)

    def _sweep(self) -> None:
        """Repairs lost wake-ups and clock jumps, and takes over from dead drivers."""
        # On SQLite no other machine waits to be taken over from, so an idle driver can rest.
        rests = self._database.is_sqlite and not self.runs
        pause = SWEEP_SECONDS * (3 if rests else 1)
        self._handles["sweep"] = self._loop.call_later(pause, self._sweep)
        self._beat_due = True
        self.look_around()
        try:
            recovery.settle_dead(self._database, self._silence)
        except StoreError as error:
            self.on_store_error(error)
        except OSError as error:
            log.warning("Can't look for dead drivers now: %s", error)

    def _turn(self) -> None:
        del self._handles["turn"]
        effects, now = Effects(), self._clock()
        try:
            with self._database.write() as db:
                self._decide(db, effects, now)
        except StoreError as error:
            self._try_again(_RETRY_SECONDS)
            self.on_store_error(error)
        except Exception as error:
            if not self._contain(error):
                raise
            self._try_again(0)
            self.on_fault(error)
        else:
            self._beat_due = self._is_retrying = False
            self._condemned.clear()
            self._act(effects, now)

    def _try_again(self, seconds: float) -> None:
        """Nothing was recorded, so nothing happens: the reports wait for the next try."""
        for run in self.runs.values():
            if run.is_open:
                run.roll_back()
        self._survey_due = self._is_retrying = True
        self._in_hand = None
        self._handles["turn"] = self._loop.call_later(seconds, self._turn)

    def _contain(self, error: Exception) -> bool:
        """Fails the one task or run that can't be dealt with. It would end each successor too."""
        culprit, cause = self._in_hand, summary(error)
        cause = self._supervisor.services.masker.mask(cause)
        if isinstance(culprit, Outcome) and not culprit.died:
            reason = f"Its result can't be recorded. {cause}"
            failure = Outcome(culprit.job, TaskState.FAILED, reason, died=True)
            self._reports[self._reports.index(culprit)] = failure
            return True
        run = self._job_runs[culprit.job] if isinstance(culprit, Progress) else culprit
        if run is None or run.id in self._condemned:
            return False
        self._condemned[run.id] = f"nbflow can't go on with this run. {cause}"
        return True

    def _join(
        self, run: DrivenRun, effects: Effects, now: datetime, revision: int | None = None
    ) -> bool:
        self._in_hand = run
        return run.open(effects, now, revision)

    def _decide(self, db: sa.Connection, effects: Effects, now: datetime) -> None:
        self._facts.db, self._in_hand = db, None
        if self._is_retrying:  # The last try may have been cut off for thinking too long.
            dialects.allow_pauses(db)
        for run_id, reason in self._condemned.items():
            if (stored := stored_runs.get(db, run_id)) and not stored.ended_at:
                run_edits.end(db, stored, reason, now)
                effects.topics.add(signals.RUNS)
        if self._beat_due:
            processes.beat(db, self._process, now)
        if self._survey_due:
            self._survey(db, effects, now)
        for report in self._reports:
            run = self._job_runs[report.job]
            self._join(run, effects, now)
            self._in_hand = report
            run.hear(report, now)
        for run in self.runs.values():
            if run.is_open or (run.alarm and run.alarm <= now):
                self._join(run, effects, now)
                run.advance(now)
                if self._process.role == "run":
                    run.give_up_on_the_past(now)
        self._in_hand = None
        self._dispatch(db, effects, now)
        for run in self.runs.values():
            self._in_hand = run
            if self.draining and not run.jobs.holding:
                run.open(effects, now)
                run.hand_back()
            if run.is_open:
                run.save(now)
        self._in_hand = None

    def _survey(self, db: sa.Connection, effects: Effects, now: datetime) -> None:
        """Looks at what others may have changed."""
        self._survey_due = False
        self._pools = {name: pool.slots for name, pool in pools.find(db).items()}
        # A thousand runs that come due at once must not each start a server or a kernel.
        crowded = self._is_full and len(self.runs) >= _ADMITTED_AT_ONCE
        self._more_to_admit = crowded
        room = 0 if crowded or self.draining else _ADMITTED_AT_ONCE
        if room and admission.admit(db, self.id, self._process.role == "driver", room, now):
            effects.topics.add(signals.RUNS)
        rows = db.execute(_OWNED, {"me": self.id}).all()
        revisions = {row.id: row.revision for row in rows if row.owner == self.id}
        self._others_run = len(revisions) < len(rows)
        for run_id in revisions.keys() - self.runs.keys():
            self.runs[run_id] = DrivenRun(run_id, self.id, self._facts, self._is_remote)
        for run in self.runs.values():
            run.draining = self.draining
            revision, rules = revisions.get(run.id, -1), run.rules
            if not rules or not run.stored or run.stored.revision != revision or rules.past_waiters:
                self._join(run, effects, now, revision)
                if run.rules:
                    run.rules.recheck_past()

    def _dispatch(self, db: sa.Connection, effects: Effects, now: datetime) -> None:
        runs = [run for run in self.runs.values() if run.rules and run.rules.has_ready]
        self._is_full = False
        if not runs:
            return
        capacity = Capacity(
            self._parallelism, self._pools, dispatch.own_usage(self.runs.values()), Usage()
        )
        limited = any(slots >= 0 for slots in self._pools.values())
        if (
            limited
            or any(run.rules and run.rules.graph.has_task_limits for run in runs)
            or (self._others_run and any(run.dag.spec.dialect is Dialect.AIRFLOW_2 for run in runs))
        ):
            for held in pools.holdings(db, other_than=list(self.runs)):
                capacity.others.add(
                    held.run, held.dag_id, held.task_id, held.pool, held.slots, held.instances
                )

        def join(run: DrivenRun) -> bool:
            if reread := self._join(run, effects, now):
                run.advance(now)
            return reread

        while not dispatch.dispatch(runs, capacity, join, now):
            pass
        self._is_full = capacity.is_full

    def _act(self, effects: Effects, now: datetime) -> None:
        for report in self._reports:
            if isinstance(report, Outcome):
                del self._job_runs[report.job]
        self._reports = []
        for job_id, reason in effects.stops:
            self.executor.stop(job_id, reason)
        for job, run in effects.starts:
            self._job_runs[job.id] = run
            task = run.graph.tasks[job.task.task_id] if job.task else None
            self.executor.start(job, run.dag, task)
        for run in [run for run in self.runs.values() if run.is_open]:
            run.is_open = False
            if run.rules is None and not run.jobs.live:
                del self.runs[run.id]
                self.executor.release(run.id)
        self._announce(effects)
        self._set_alarm(now)
        if self._more_to_admit and not self._is_full:
            self.look_around()
        self.on_turn()

    def _announce(self, effects: Effects) -> None:
        if not self._others_run:
            effects.topics.discard(signals.SLOTS)
        if signals.RUNS in effects.topics:
            effects.topics.add(signals.PROGRESS)
        elif effects.changes and "progress" not in self._handles:
            self._handles["progress"] = self._loop.call_later(
                _PROGRESS_SECONDS, self._show_progress
            )
        self._database.notify(*effects.topics)
        for run, tasks in effects.changes:
            self.on_change(run, tasks)

    def _show_progress(self) -> None:
        del self._handles["progress"]
        self._database.notify(signals.PROGRESS)

    def _set_alarm(self, now: datetime) -> None:
        if handle := self._handles.pop("alarm", None):
            handle.cancel()
        if alarm := min((run.alarm for run in self.runs.values() if run.alarm), default=None):
            self._handles["alarm"] = self._loop.call_later(
                (alarm - now).total_seconds(), self._wake
            )
