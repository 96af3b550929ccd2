"""One run as a state machine: reports and time go in, changed task records come out."""

import heapq
from collections.abc import Iterable
from datetime import datetime
from typing import Protocol

from msgspec.structs import replace

from nbflow.model.messages import Outcome
from nbflow.model.records import UNMAPPED, RunRecord, TaskKey, TaskRecord
from nbflow.model.spec import TaskSpec, XComWidth
from nbflow.model.states import (
    FAILED_STATES,
    FINISHED_STATES,
    RunState,
    RunType,
    TaskState,
    TriggerRule,
)
from nbflow.scheduler.rules import attempts, mapping
from nbflow.scheduler.rules.board import EVERY_INDEX, Board
from nbflow.scheduler.rules.graph import Graph, sources
from nbflow.scheduler.rules.queue import Lane, lane_name
from nbflow.scheduler.rules.triggers import BLOCK, RUN, SKIP, WAIT, Tally, decide

TIMED_OUT = "The run timed out"
_WAKING = (TaskState.UP_FOR_RETRY, *attempts.CONTINUED)


class Facts(Protocol):
    """The little that a run must know from beyond its own tasks' states."""

    max_width: int

    def length(self, run: RunRecord, width: XComWidth, mapped: bool) -> int | None: ...

    def past_obstacle(self, run: RunRecord, graph: Graph, task: TaskRecord) -> str | None: ...


class RunRules:
    def __init__(
        self,
        run: RunRecord,
        graph: Graph,
        stored: Iterable[TaskRecord],
        facts: Facts,
        now: datetime,
    ) -> None:
        self.run, self.graph, self._facts = run, graph, facts
        stored = list(stored)
        self.board = board = Board(graph, [task for task in stored if task.task_id in graph.tasks])
        self.lanes: dict[tuple[str, int, str], Lane] = {}
        self.replaced: list[TaskRecord] = []  # Attempts to archive.
        self.restarted: list[TaskKey] = []  # Tasks whose XComs must go.
        self.settled: list[TaskRecord] = []  # Tasks that finished, deferred or died.
        self.past_waiters: dict[TaskKey, str] = {}
        self.aborted = False
        self._queued: set[TaskKey] = set()
        self._alarms: list[tuple[datetime, TaskKey]] = []
        self._widths: dict[str, int | None] = {}
        for task in stored:
            if task.task_id not in graph.tasks and task.state is not TaskState.REMOVED:
                board.changed[task.key] = _ended(
                    task, TaskState.REMOVED, "No longer in the DAG", now
                )
        for spec in graph.spec.tasks:
            self._lay_out(spec, now)
        for task in list(board):
            self._track(task)

    def advance(self, now: datetime) -> None:
        """Decides everything that can be decided."""
        limit = self.graph.spec.run_timeout
        if (
            limit
            and not self.run.cancel
            and self.board.unfinished
            and now >= self._after_start(limit)
        ):
            self.run = replace(self.run, cancel=f"{TIMED_OUT} after {limit:g} s (dagrun_timeout)")
        if self.run.cancel and not self.aborted:
            self._abort(self.run.cancel, now)
        while self._alarms and self._alarms[0][0] <= now:
            self._wake(heapq.heappop(self._alarms)[1], now)
        for task in self.board.take_undecided():
            self._consider(task, now)

    def next_alarm(self) -> datetime | None:
        moments = [self._alarms[0][0]] if self._alarms else []
        if (limit := self.graph.spec.run_timeout) and self.board.unfinished and not self.aborted:
            moments.append(self._after_start(limit))
        return min(moments, default=None)

    def first_ready(self, lane: Lane) -> TaskRecord | None:
        while lane.entries:
            task = self.board.get(lane.first)
            if task and task.state not in FINISHED_STATES:
                return task
            self._queued.discard(lane.first)
            lane.pop()
        return None

    def start(self, lane: Lane, now: datetime) -> TaskRecord:
        """Starts the task that `first_ready` gave."""
        task = self.board.instances[lane.first[0]][lane.first[1]]
        lane.pop()
        self._queued.discard(task.key)
        if task.state is TaskState.UP_FOR_RETRY:
            self.replaced.append(replace(task, state=TaskState.FAILED, wake_at=None))
        if task.try_number and task.state is not TaskState.DEFERRED:
            self.restarted.append(task.key)
        running = attempts.begun(task, self.graph.tasks[task.task_id], now)
        self.board.put(running)
        return running

    def explain(self, lane: Lane, reason: str) -> None:
        for key in lane.explain(reason):
            task = self.board.get(key)
            if task and task.state is TaskState.SCHEDULED and task.reason != reason:
                self.board.put(replace(task, reason=reason))

    def report(self, task: TaskRecord, outcome: Outcome, now: datetime) -> None:
        if task.state is TaskState.DEFERRED and outcome.state is TaskState.FAILED and outcome.died:
            self.update(attempts.trigger_ended(task, outcome.reason))
        else:
            self.update(attempts.reported(task, self.graph.tasks[task.task_id], outcome, now))

    def update(self, task: TaskRecord) -> None:
        self.board.put(task)
        self._track(task)

    def recheck_past(self) -> None:
        for key in self.past_waiters:
            self.board.reconsider(*key)

    @property
    def has_ready(self) -> bool:
        return bool(self._queued) and self.run.state is RunState.RUNNING

    @property
    def waits_only_for_past(self) -> bool:
        return bool(self.past_waiters) and not self._queued and not self._alarms

    def verdict(self) -> tuple[RunState, str]:
        """The state and the reason that the run ends with, if its tasks stay as they are."""
        if self.run.cancel:
            return RunState.FAILED, self.run.cancel
        deciding = (self.board.own[task_id] for task_id in self.graph.deciding_tasks())
        if not any(tally.failed or tally.blocked for tally in deciding):
            return RunState.SUCCESS, ""
        failed = [task for task in self.board if task.state in FAILED_STATES]
        first = next((task for task in failed if task.state is TaskState.FAILED), failed[0])
        return RunState.FAILED, f"{first.task_id} failed: {first.reason}".removesuffix(": ")

    def _after_start(self, seconds: float) -> datetime:
        return attempts.after(self.run.started_at or self.run.queued_at, seconds)

    def _lay_out(self, spec: TaskSpec, now: datetime) -> None:
        """Brings the rows that a clear or an edit left into line with the spec."""
        board, rows = self.board, self.board.instances[spec.task_id]
        for task in list(rows.values()):
            if task.map_index != UNMAPPED and spec.width is None:
                board.drop(task)
            elif task.map_index == UNMAPPED and task.state is TaskState.REMOVED:
                board.put(replace(task, state=TaskState.NONE, reason="", ended_at=None))
        if not rows:
            board.put(TaskRecord(self.run.id, spec.task_id, pool=spec.pool))

    def _track(self, task: TaskRecord) -> None:
        if task.state in _WAKING:
            timeout_at = task.detail.deferral and task.detail.deferral.timeout_at
            for moment in (task.wake_at, timeout_at):
                if isinstance(moment, datetime):
                    heapq.heappush(self._alarms, (moment, task.key))
            if task.wake_at is None and not attempts.is_watched(task):
                self._enqueue(task)
        if task.state in FINISHED_STATES or task.state in _WAKING:
            self.past_waiters.pop(task.key, None)
            self.settled.append(task)
        if task.state is TaskState.FAILED and self.graph.spec.fail_fast and not self.run.cancel:
            reason = f"Stopped because {task.task_id} failed (fail_fast): {task.reason}"
            self.run = replace(self.run, cancel=reason)

    def _wake(self, key: TaskKey, now: datetime) -> None:
        task = self.board.get(key)
        if task is None or task.state not in _WAKING or key in self._queued:
            return
        timeout_at = task.detail.deferral and task.detail.deferral.timeout_at
        if task.wake_at and task.wake_at <= now and not (timeout_at and timeout_at < task.wake_at):
            self._enqueue(task)
        elif timeout_at and timeout_at <= now and task.state is TaskState.DEFERRED:
            self.board.put(task := attempts.trigger_ended(task, "The trigger timed out"))
            self.settled.append(task)
            self._enqueue(task)

    def _enqueue(self, task: TaskRecord) -> None:
        if task.key not in self._queued:
            self._queued.add(task.key)
            graph, task_id = self.graph, task.task_id
            lane = self.lanes.setdefault(lane_name(graph.tasks[task_id]), Lane())
            lane.push((-graph.priority[task_id], task.map_index, graph.position[task_id], task_id))

    def _abort(self, reason: str, now: datetime) -> None:
        self.aborted = True
        timed_out = reason.startswith(TIMED_OUT)
        for task in list(self.board):
            spared = self.graph.tasks[task.task_id].is_teardown and not timed_out
            if task.state not in FINISHED_STATES and not spared:
                state = TaskState.FAILED if task.started_at and not timed_out else SKIP
                self.update(_ended(task, state, reason, now))

    def _consider(self, task: TaskRecord, now: datetime) -> None:
        spec = self.graph.tasks[task.task_id]
        state, reason = self._fate(task, spec)
        if (
            spec.width is not None
            and state in (RUN, WAIT)
            and self._widths.get(task.task_id) is None
        ):
            # A literal width, or a group's, is known before the task's own upstream has ended.
            early = spec.map_scope is not None or not sources(spec.width)
            if (state is RUN or early) and self._expand(task, spec, now):
                return
            state = WAIT
        if state is RUN and (spec.depends_on_past or spec.wait_for_downstream):
            if obstacle := self._facts.past_obstacle(self.run, self.graph, task):
                self.past_waiters[task.key] = obstacle
                if task.reason != obstacle:
                    self.board.put(replace(task, reason=obstacle))
                return
            self.past_waiters.pop(task.key, None)
        if state is WAIT:
            if task.state is TaskState.SCHEDULED and task.key not in self._queued:
                self.board.put(replace(task, state=WAIT, reason=""))
        elif state is not RUN:
            self.update(_ended(task, state, reason, now))
        elif spec.is_empty:
            self.update(_ended(attempts.begun(task, spec, now), TaskState.SUCCESS, "", now))
        elif task.key not in self._queued:
            self.board.put(replace(task, state=RUN, reason=""))
            self._enqueue(task)

    def _fate(self, task: TaskRecord, spec: TaskSpec) -> tuple[TaskState, str]:
        board = self.board
        if by := board.skipped_by.get(task.key) or board.skipped_by.get(
            (task.task_id, EVERY_INDEX)
        ):
            return SKIP, f"Skipped by {by}"
        if self._is_out_of_dates(spec):
            return TaskState.REMOVED, "The run's date is outside this task's start and end dates"
        upstream = board.upstream[task.task_id]
        if spec.map_scope is not None:
            upstream = upstream.plus(board.followed(task))
        rule, setups = spec.trigger_rule, None
        if rule is TriggerRule.ALL_DONE_SETUP_SUCCESS:
            setups = self._tally(
                [up for up in spec.upstream if self.graph.tasks[up].is_setup], task
            )
        state = decide(rule, upstream, setups)
        if state is RUN and spec.setups and not spec.is_teardown and rule is not TriggerRule.ALWAYS:
            state = decide(TriggerRule.ALL_SUCCESS, self._tally(spec.setups, task))
            return state, "Its setup task did not succeed"
        return state, f"Its trigger rule, {rule}, can't be met"

    def _tally(self, task_ids: Iterable[str], task: TaskRecord) -> Tally:
        spec, states = self.graph.tasks[task.task_id], []
        for task_id in task_ids:
            if self.graph.follows_index(spec, task_id):
                states.append(self.board.state_at(task_id, task.map_index))
            else:
                states += [each.state for each in self.board.instances[task_id].values()]
        return Tally.of(states)

    def _is_out_of_dates(self, spec: TaskSpec) -> bool:
        date = self.run.logical_date
        if date is None or self.run.run_type is RunType.MANUAL:
            return False
        return (spec.start_date or date) > date or (spec.end_date or date) < date

    def _expand(self, task: TaskRecord, spec: TaskSpec, now: datetime) -> bool:
        """Gives the task its instances or ends it. False while its width isn't known yet."""
        assert spec.width is not None
        board, needed = self.board, sources(spec.width)
        if any(board.own[source].pending for source in needed):
            return False
        count = mapping.count(spec.width, self._length)
        if count is None:
            skipped = all(
                not (board.own[s].failed or board.own[s].blocked or board.own[s].success)
                for s in needed
            )
            reason = f"{' and '.join(needed)} gave no list or dict to map over"
            self.update(_ended(task, SKIP if skipped else BLOCK, reason, now))
        elif count > self._facts.max_width:
            most = self._facts.max_width
            reason = f"It would have {count} instances; the setting `max_map_length` is {most}"
            self.update(_ended(task, TaskState.FAILED, reason, now))
        else:
            self._widths[task.task_id] = count
            self._resize(task, count, now)
        return True

    def _length(self, width: XComWidth) -> int | None:
        return self._facts.length(
            self.run, width, self.graph.tasks[width.task_id].width is not None
        )

    def _resize(self, task: TaskRecord, count: int, now: datetime) -> None:
        board, rows = self.board, self.board.instances[task.task_id]
        for index in range(count):
            if index not in rows:
                board.put(TaskRecord(task.run, task.task_id, index, pool=task.pool))
            elif rows[index].state is TaskState.REMOVED:
                board.put(replace(rows[index], state=TaskState.NONE, reason="", ended_at=None))
        if not count:
            placeholder = TaskRecord(task.run, task.task_id, pool=task.pool)
            self.update(_ended(placeholder, SKIP, "There is nothing to map over", now))
        elif UNMAPPED in rows:
            board.drop(rows[UNMAPPED])
        for each in [each for index, each in rows.items() if index >= count]:
            self.restarted.append(each.key)
            self.update(
                _ended(each, TaskState.REMOVED, "What it was mapped over is shorter now", now)
            )
        board.reconsider(task.task_id)


def _ended(task: TaskRecord, state: TaskState, reason: str, now: datetime) -> TaskRecord:
    return replace(task, state=state, reason=reason, slots=0, wake_at=None, ended_at=now)
