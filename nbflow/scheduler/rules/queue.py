"""Tasks that are ready, and the limits on starting them."""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from nbflow.model.records import TaskKey
from nbflow.model.spec import DagSpec, TaskSpec
from nbflow.model.states import Dialect

Entry = tuple[int, int, int, str]  # Negated priority, map index, position, task id.


@dataclass
class Lane:
    """Ready tasks under the same limits: if the first can't start, none can."""

    entries: list[Entry] = field(default_factory=list)
    unexplained: list[TaskKey] = field(default_factory=list)
    reason: str = ""

    def push(self, entry: Entry) -> None:
        heapq.heappush(self.entries, entry)
        self.unexplained.append((entry[3], entry[1]))

    def pop(self) -> None:
        heapq.heappop(self.entries)

    @property
    def first(self) -> TaskKey:
        return self.entries[0][3], self.entries[0][1]

    def explain(self, reason: str) -> list[TaskKey]:
        """The tasks that should now be given `reason`."""
        keys, self.unexplained = self.unexplained, []
        if reason != self.reason:
            self.reason = reason
            # A long queue may alternate between two limits, so only its front is rewritten.
            keys += [(entry[3], entry[1]) for entry in self.entries[:100]]
        return keys


def lane_name(task: TaskSpec) -> tuple[str, int, str]:
    limited = task.max_active is not None or task.max_active_per_run is not None
    return task.pool, task.pool_slots, task.task_id if limited else ""


class Usage:
    """What running tasks hold, by pool, DAG, run and task."""

    def __init__(self) -> None:
        self.held: Counter[tuple[object, ...]] = Counter()

    def add(
        self, run: int, dag_id: str, task_id: str, pool: str, slots: int, instances: int
    ) -> None:
        self.held["pool", pool] += slots
        for key in (
            ("all",),
            ("dag", dag_id),
            ("run", run),
            ("dag", dag_id, task_id),
            ("run", run, task_id),
        ):
            self.held[key] += instances
            if not self.held[key]:
                del self.held[key]


@dataclass
class Capacity:
    parallelism: int
    pools: Mapping[str, int]  # Negative for no limit.
    own: Usage
    others: Usage  # Other drivers'.

    @property
    def is_full(self) -> bool:
        return self.own.held["all",] >= self.parallelism

    def obstacle(self, run: int, dag: DagSpec, task: TaskSpec) -> str | None:
        """Why the task can't start now."""
        size = self.pools.get(task.pool)
        if size is None:
            return (
                f"Waits for the pool {task.pool!r}, which doesn't exist. "
                f"Create it with: nbflow pools set {task.pool} 1"
            )
        if 0 <= size < task.pool_slots:
            return (
                f"Needs {task.pool_slots} slots, but the pool {task.pool!r} has {size}. Enlarge it."
            )
        if size >= 0 and self._held("pool", task.pool) + task.pool_slots > size:
            return f"Waits for a slot in the pool {task.pool!r}, which has {size}"
        scope = ("dag", dag.dag_id) if dag.dialect is Dialect.AIRFLOW_2 else ("run", run)
        limits = (
            ("max_active_tis_per_dag", task.max_active, ("dag", dag.dag_id, task.task_id)),
            ("max_active_tis_per_dagrun", task.max_active_per_run, ("run", run, task.task_id)),
            ("max_active_tasks", dag.max_active_tasks, scope),
        )
        for name, limit, key in limits:
            if limit is not None and self._held(*key) >= limit:
                return f"Waits for another task to end ({name} is {limit})"
        if self.is_full:
            return f"Waits for another task to end (parallelism is {self.parallelism})"
        return None

    def _held(self, *key: object) -> int:
        return self.own.held[key] + self.others.held[key]
