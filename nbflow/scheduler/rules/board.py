"""A run's task instances, with counts that keep each decision cheap in a run of any size."""

from collections import deque
from collections.abc import Iterable, Iterator

from nbflow.model.records import UNMAPPED, TaskKey, TaskRecord
from nbflow.model.states import FINISHED_STATES, TaskState
from nbflow.scheduler.rules.graph import Graph
from nbflow.scheduler.rules.triggers import Tally

EVERY_INDEX = -2


class Board:
    def __init__(self, graph: Graph, stored: Iterable[TaskRecord]) -> None:
        self.graph = graph
        self.instances: dict[str, dict[int, TaskRecord]] = {task_id: {} for task_id in graph.tasks}
        self.own = {task_id: Tally() for task_id in graph.tasks}
        # Leaves out the upstream tasks that a task follows index by index.
        self.upstream = {task_id: Tally() for task_id in graph.tasks}
        self.unfinished = 0
        self.changed: dict[TaskKey, TaskRecord] = {}
        self.dropped: set[TaskKey] = set()
        self.skipped_by: dict[TaskKey, str] = {}
        self._undecided: deque[TaskKey] = deque()
        self._is_undecided: set[TaskKey] = set()
        for task_id in graph.tasks:
            self.reconsider(task_id)
        for task in stored:
            self.put(task)
        self.changed.clear()

    def __iter__(self) -> Iterator[TaskRecord]:
        return (task for each in self.instances.values() for task in each.values())

    def get(self, key: TaskKey) -> TaskRecord | None:
        return self.instances.get(key[0], {}).get(key[1])

    def put(self, task: TaskRecord) -> None:
        before = self.instances[task.task_id].get(task.map_index)
        self.instances[task.task_id][task.map_index] = self.changed[task.key] = task
        self.dropped.discard(task.key)
        if before is None or before.state in FINISHED_STATES or task.state in FINISHED_STATES:
            self._count(task, 1)
            if before:
                self._count(before, -1)
            self._note_skips(task)

    def drop(self, task: TaskRecord) -> None:
        del self.instances[task.task_id][task.map_index]
        self.changed.pop(task.key, None)
        self.dropped.add(task.key)
        self._count(task, -1)

    def reconsider(self, task_id: str, map_index: int = EVERY_INDEX) -> None:
        if (key := (task_id, map_index)) not in self._is_undecided:
            self._is_undecided.add(key)
            self._undecided.append(key)

    def take_undecided(self) -> Iterator[TaskRecord]:
        """Instances whose fate may have changed, until deciding them changes no more."""
        while self._undecided:
            task_id, map_index = key = self._undecided.popleft()
            self._is_undecided.discard(key)
            each = self.instances[task_id]
            for index in list(each) if map_index == EVERY_INDEX else (map_index,):
                if (task := each.get(index)) and task.state in (
                    TaskState.NONE,
                    TaskState.SCHEDULED,
                ):
                    yield task

    def followed(self, task: TaskRecord) -> list[TaskState]:
        """The states of its upstream tasks in its own mapped group, at its own index."""
        spec = self.graph.tasks[task.task_id]
        inside = [each for each in spec.upstream if self.graph.follows_index(spec, each)]
        return [self.state_at(each, task.map_index) for each in inside]

    def state_at(self, task_id: str, map_index: int) -> TaskState:
        each = self.instances[task_id]
        task = each.get(map_index) or each.get(UNMAPPED)
        return task.state if task else TaskState.NONE

    def _count(self, task: TaskRecord, change: int) -> None:
        self.unfinished += change * (task.state not in FINISHED_STATES)
        if self.own[task.task_id].count(task.state, change):
            for watcher in self.graph.watchers.get(task.task_id, ()):
                self.reconsider(watcher)
        for below in self.graph.downstream[task.task_id]:
            if self.graph.follows_index(self.graph.tasks[below], task.task_id):
                self.reconsider(
                    below, EVERY_INDEX if task.map_index == UNMAPPED else task.map_index
                )
            elif self.upstream[below].count(task.state, change):
                self.reconsider(below)

    def _note_skips(self, task: TaskRecord) -> None:
        if task.state not in FINISHED_STATES:
            return
        for task_id in task.detail.skips:
            if task_id in self.graph.tasks:
                # One index of a mapped task decides only for the same index of another.
                index = EVERY_INDEX if task.map_index == UNMAPPED else task.map_index
                self.skipped_by[task_id, index] = task.task_id
                self.reconsider(task_id, index)
