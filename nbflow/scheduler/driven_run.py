"""One run in a driver's hands: its rules, and the jobs that they call for."""

import itertools
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from nbflow.model.messages import Idle, Job, JobKind, Waiting
from nbflow.model.records import UNMAPPED, AssetEvent, RunRecord, TaskKey, TaskRecord, XComRecord
from nbflow.model.spec import RETURN_KEY, PinnedDag
from nbflow.model.states import FINISHED_STATES, RunState, TaskState
from nbflow.scheduler import saving
from nbflow.scheduler.admission import WAITS_FOR_PAST
from nbflow.scheduler.facts import StoreFacts
from nbflow.scheduler.jobs import TASK_JOBS, Jobs, is_wanted
from nbflow.scheduler.notebook_states import NotebookStates
from nbflow.scheduler.rules import attempts, lateness
from nbflow.scheduler.rules.graph import Graph
from nbflow.scheduler.rules.queue import Lane
from nbflow.scheduler.rules.run import RunRules
from nbflow.store import runs, signals, tasks, xcoms
from nbflow.worker.executor import Progress

_job_ids = itertools.count(1)


@dataclass
class Effects:
    """What a turn does once it has committed."""

    starts: list[tuple[Job, "DrivenRun"]] = field(default_factory=list)
    stops: list[tuple[int, str]] = field(default_factory=list)
    topics: set[str] = field(default_factory=set)
    changes: list[tuple[RunRecord, list[TaskRecord]]] = field(default_factory=list)


class DrivenRun:
    dag: PinnedDag
    graph: Graph

    def __init__(self, run: int, owner: str, facts: StoreFacts, is_remote: bool) -> None:
        self.id, self._owner, self._facts, self._is_remote = run, owner, facts, is_remote
        self.rules: RunRules | None = None  # None until read, and once it is no longer ours.
        self.stored: RunRecord | None = None
        self.jobs = Jobs()
        self.alarm: datetime | None = None
        self.is_open = False  # In this turn.
        self.draining = False

    def open(self, effects: Effects, now: datetime, revision: int | None = None) -> bool:
        """Joins this turn. Returns whether it had to read the run afresh.

        `revision` is the stored one, if this transaction has read it already.
        """
        if self.is_open:
            return False
        self.is_open, self._effects, self._before = True, effects, self.jobs.copy()
        self._events: dict[TaskKey, tuple[AssetEvent, ...]] = {}
        self._returned: dict[str, XComRecord] = {}  # By unmapped tasks, in this turn.
        self._raised = False
        if self.rules and self.stored:
            if revision == self.stored.revision:
                return False
            if revision is None and self._write_run():
                return False
        self._read(now)
        return True

    def roll_back(self) -> None:
        self.is_open, self.jobs, self.rules = False, self._before, None

    def hear(self, report: Progress, now: datetime) -> None:
        job, rules = self.jobs.live[report.job], self.rules
        task = rules.board.get(job.task.key) if rules and job.task else None
        counts = job.kind in TASK_JOBS and job.id not in self.jobs.stopping
        if isinstance(report, Waiting):
            if rules and task and counts:
                rules.board.put(replace(task, reason=report.reason))
            return
        if job.id in self.jobs.holding:
            self.jobs.holding.discard(job.id)
            self._effects.topics.add(signals.SLOTS)
        if isinstance(report, Idle):
            if rules and task and counts:
                rules.board.put(replace(task, slots=0, reason="Pokes until its condition holds"))
            return
        self.jobs.remove(job)
        if rules and task and counts:
            pushed = [XComRecord(self.id, *task.key, *each, now) for each in report.xcoms.items()]
            xcoms.put(self._facts.db, pushed)
            for each in pushed:
                if (each.key, each.map_index) == (RETURN_KEY, UNMAPPED):
                    self._returned[each.task_id] = each
            self._events[task.key] = report.asset_events
            rules.report(task, report, now)
        elif (
            rules
            and report.state is TaskState.FAILED
            and job.kind in (JobKind.ALERT, JobKind.CLOSE_NOTEBOOK)
        ):
            rules.run = replace(rules.run, reason=f"{rules.run.reason}\n{report.reason}".strip())

    def advance(self, now: datetime) -> None:
        rules = self.rules
        if rules is None or rules.run.state is not RunState.RUNNING:
            return
        rules.advance(now)
        if rules.run.cancel and not rules.aborted:  # A failure just now, under `fail_fast`.
            rules.advance(now)
        settled, rules.settled = rules.settled, []
        for key in dict.fromkeys(task.key for task in settled):
            if task := rules.board.get(key):
                self._follow_up(rules, task)
        self._mind_lateness(rules, now)

    def start(self, lane: Lane, now: datetime) -> None:
        assert self.rules
        self._execute(self.rules.start(lane, now))

    def _execute(self, task: TaskRecord) -> None:
        spec = self.graph.tasks[task.task_id]
        job = self._send(JobKind.EXECUTE, task, will_retry=attempts.will_retry(task, spec))
        self.jobs.holding.add(job.id)
        self.jobs.closed_notebooks.discard((spec.notebook or "", task.map_index))

    def obstacle(self) -> str | None:
        """Why none of its tasks may start."""
        if self.jobs.stopping:
            return "Waits for an earlier attempt to stop"
        if self.draining and self.dag.spec.kind != "notebook" and not self.jobs.is_poking:
            # A kernel's state is worth finishing for, and a sensor may be waiting for this task.
            return "The scheduler was stopped or restarted, so its running tasks must end first"
        if self.stored and self.dag.spec.kind == "notebook":
            for job in self.jobs.live.values():
                if job.run.version != self.stored.version or job.kind is JobKind.CLOSE_NOTEBOOK:
                    return "Waits for the notebook's running cells to end"
        return None

    def give_up_on_the_past(self, now: datetime) -> None:
        """A command can't wait for ever on an earlier run that has ended without succeeding."""
        rules = self.rules
        if not rules or not rules.past_waiters or self.jobs.live:
            return
        rules.recheck_past()  # News of that run's success may still be on its way.
        self.advance(now)
        if rules.waits_only_for_past and not self.jobs.live:
            earlier = runs.before(self._facts.db, rules.run, self.dag.spec.schedule.catchup)
            if earlier and earlier.ended_at:
                obstacle = next(iter(rules.past_waiters.values()))
                reason = f"{obstacle}, but that run has ended. Resume or clear it first"
                rules.run = replace(rules.run, cancel=reason)
                self.advance(now)

    def hand_back(self) -> None:
        """Leaves the run to another driver, as soon as it has nothing in flight."""
        if self.rules and self.rules.run.state is RunState.RUNNING and self.rules.board.unfinished:
            for job in list(self.jobs.live.values()):
                if job.kind is JobKind.WATCH:
                    self._stop(job.id, "The scheduler stopped")
            if not self.jobs.live:
                reason = "The scheduler was stopped; the run goes on when it starts again"
                self.rules.run = replace(
                    self.rules.run, state=RunState.QUEUED, owner=None, reason=reason
                )

    def save(self, now: datetime) -> None:
        if rules := self.rules:
            self._conclude(rules, now)
            self._write(rules, now)
            moments = (rules.next_alarm(), lateness.next_check(rules, self.jobs.deadline_missed))
            running = rules.run.state is RunState.RUNNING
            self.alarm = min(filter(None, moments), default=None) if running else None
            if rules.run.owner is None:
                self.rules = None

    def _read(self, now: datetime) -> None:
        db = self._facts.db
        run = self.stored = runs.get(db, self.id)
        self.rules = self.alarm = None
        rows: dict[TaskKey, TaskRecord] = {}
        if run and run.owner == self._owner and run.state is not RunState.QUEUED:
            self.dag, self.graph = self._facts.version(run.version)
            rows = {task.key: task for task in tasks.find(db, self.id)}
            self.rules = RunRules(run, self.graph, rows.values(), self._facts, now)
            self._notebook_states = NotebookStates(self.rules.board, self._owner)
        for key, job in self.jobs.by_task.items():
            if not (self.rules and is_wanted(job, self.rules.board.get(key))):
                changed = rows.get(key) or run
                self._stop(job.id, (changed and changed.reason) or "Cleared or deleted")
        if rules := self.rules:
            if rules.run.ended_at and not self.jobs.live:  # Taken over from a driver that died.
                self._announce_end(rules.run)
            for task in list(rules.board):
                if task.state is not TaskState.RUNNING or task.key in self.jobs.by_task:
                    continue
                if self._is_remote:  # The executor finds the attempt, which has gone on meanwhile.
                    self._execute(task)
                else:
                    rules.update(attempts.lost(task, rules.graph.tasks[task.task_id], now))

    def _follow_up(self, rules: RunRules, task: TaskRecord) -> None:
        job = self.jobs.by_task.get(task.key)
        if job and not is_wanted(job, task):
            self._stop(job.id, task.reason)
        elif job is None and attempts.is_watched(task):
            self._send(JobKind.WATCH, task)
        if task.detail.callback_due:
            rules.board.put(replace(task, detail=replace(task.detail, callback_due=False)))
            retrying = task.state is TaskState.UP_FOR_RETRY
            self._send(JobKind.TASK_DIED, task, reason=task.reason, will_retry=retrying)
        if rules.graph.tasks[task.task_id].notebook is not None:
            self._close_notebook(rules, task)

    def _close_notebook(self, rules: RunRules, task: TaskRecord) -> None:
        name = rules.graph.tasks[task.task_id].notebook or ""
        if (
            task.state not in FINISHED_STATES
            or (name, task.map_index) in self.jobs.closed_notebooks
        ):
            return
        members, ran = rules.graph.notebooks[name], False
        for member in reversed(members):
            each = rules.board.get((member, task.map_index))
            if each is None or each.state not in FINISHED_STATES:
                return
            ran = ran or each.try_number > 0
        if ran:
            self.jobs.closed_notebooks.add((name, task.map_index))
            ending = replace(rules.run, state=rules.verdict()[0])
            self._send(
                JobKind.CLOSE_NOTEBOOK, rules.board.get((members[-1], task.map_index)), ending
            )

    def _mind_lateness(self, rules: RunRules, now: datetime) -> None:
        for task in lateness.missed_slas(rules, now):
            rules.board.put(task := replace(task, detail=replace(task.detail, sla_missed=True)))
            if "sla" in self.dag.spec.callbacks:
                self._send(JobKind.SLA_MISSED, task)
        if not self.jobs.deadline_missed and lateness.missed_deadline(rules, now):
            self.jobs.deadline_missed = True
            self._alert("deadline")

    def _conclude(self, rules: RunRules, now: datetime) -> None:
        run = rules.run
        if run.state is RunState.RUNNING and rules.board.unfinished:
            held = rules.waits_only_for_past and not self.jobs.live
            reason = WAITS_FOR_PAST + next(iter(rules.past_waiters.values())) if held else ""
            if held or run.reason.startswith(WAITS_FOR_PAST):
                rules.run = replace(run, reason=reason)
        elif run.state is RunState.RUNNING and not self.jobs.live:
            state, reason = rules.verdict()
            reason = (
                f"{reason}\n{run.reason}".strip()
                if not run.reason.startswith(WAITS_FOR_PAST)
                else reason
            )
            rules.run = replace(run, state=state, reason=reason, ended_at=now, cancel=None)
            self._announce_end(rules.run)
        if rules.run.ended_at and not self.jobs.live:
            rules.run = replace(rules.run, owner=None)

    def _announce_end(self, run: RunRecord) -> None:
        event = "success" if run.state is RunState.SUCCESS else "failure"
        if event in self.dag.spec.callbacks:
            self._send(JobKind.RUN_ENDED, reason=run.reason)
        self._alert(event)

    def _alert(self, event: str) -> None:
        if any(event in alert.on for alert in self.dag.spec.alerts):
            self._send(JobKind.ALERT, reason=event)

    def _write(self, rules: RunRules, now: datetime) -> None:
        assert self.stored
        db, board, effects = self._facts.db, rules.board, self._effects
        fields = saving.changed_fields(self.stored, rules.run)
        if fields or ((board.changed or board.dropped) and not self._raised):
            self._write_run(**fields)
        if fields:
            effects.topics |= {signals.RUNS, *saving.pause_if_failing(db, rules, fields)}
        self._notebook_states.note(board.changed)
        changed = saving.save_tasks(db, rules)
        effects.topics |= saving.save_asset_events(db, rules, changed, self._events, now)
        if fields or changed:
            effects.changes.append((rules.run, changed))

    def _write_run(self, **fields: object) -> bool:
        assert self.stored
        self._raised = runs.change(self._facts.db, self.stored, **fields)
        if self._raised:
            self.stored = replace(self.stored, revision=self.stored.revision + 1, **fields)
        return self._raised

    def _send(
        self,
        kind: JobKind,
        task: TaskRecord | None = None,
        run: RunRecord | None = None,
        *,
        reason: str = "",
        will_retry: bool = False,
    ) -> Job:
        assert self.rules
        job = Job(next(_job_ids), kind, run or self.rules.run, task, will_retry, reason)
        if task:
            upstream = self.graph.tasks[task.task_id].upstream
            inputs = tuple(each for name, each in self._returned.items() if name in upstream)
            job = self._notebook_states.added_to(replace(job, inputs=inputs))
        self.jobs.add(job)
        self._effects.starts.append((job, self))
        return job

    def _stop(self, job_id: int, reason: str) -> None:
        if job_id not in self.jobs.stopping:
            self.jobs.stopping.add(job_id)
            self._effects.stops.append((job_id, reason))
