"""A DAG's spec, indexed for scheduling. Runs of one version share it."""

from nbflow.model.spec import CombinedWidth, DagSpec, TaskSpec, Width, XComWidth


class Graph:
    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec
        self.tasks = {task.task_id: task for task in spec.tasks}
        self.position = {task_id: position for position, task_id in enumerate(self.tasks)}
        self.downstream: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        # Tasks that wait for a task without being directly below it: for a setup, or a width.
        self.watchers: dict[str, list[str]] = {}
        self.notebooks: dict[str, list[str]] = {}
        for task in spec.tasks:
            for upstream in task.upstream:
                self.downstream[upstream].append(task.task_id)
            for watched in (*task.setups, *sources(task.width)):
                self.watchers.setdefault(watched, []).append(task.task_id)
            if task.notebook is not None:
                self.notebooks.setdefault(task.notebook, []).append(task.task_id)
        self.slas = {task.task_id: task.sla for task in spec.tasks if task.sla is not None}
        self.has_task_limits = any(task.max_active is not None for task in spec.tasks)
        self.priority = self._priorities()

    def follows_index(self, task: TaskSpec, upstream: str) -> bool:
        return task.map_scope is not None and self.tasks[upstream].map_scope == task.map_scope

    def deciding_tasks(self) -> list[str]:
        """Those whose failure fails the run."""
        if self.spec.kind == "notebook":  # As in Run All: a clean-up cell doesn't undo a failure.
            return list(self.tasks)
        counted = {task_id for task_id, task in self.tasks.items() if task.counts_for_run}
        leaves = [each for each in counted if counted.isdisjoint(self.downstream[each])]
        return leaves or [each for each, below in self.downstream.items() if not below]

    def _priorities(self) -> dict[str, int]:
        rules = {task.weight_rule for task in self.spec.tasks}
        sums = {"absolute": dict.fromkeys(self.tasks, 0)}
        if "downstream" in rules:
            sums["downstream"] = self._reached_weight(dict(reversed(self.downstream.items())))
        if "upstream" in rules:
            sums["upstream"] = self._reached_weight(
                {t.task_id: list(t.upstream) for t in self.spec.tasks}
            )
        found = {
            t.task_id: t.priority_weight + sums[t.weight_rule][t.task_id] for t in self.spec.tasks
        }
        for name, members in self.notebooks.items():
            if name:  # Equal weights finish one index of a mapped notebook before the next starts.
                found |= dict.fromkeys(members, found[members[0]])
        return found

    def _reached_weight(self, edges: dict[str, list[str]]) -> dict[str, int]:
        """The weight of all that each task reaches. `edges` lists a task after those it reaches."""
        by_weight: dict[int, int] = {}  # Sets of tasks are bits in an integer.
        for task_id, task in self.tasks.items():
            by_weight[task.priority_weight] = (
                by_weight.get(task.priority_weight, 0) | 1 << self.position[task_id]
            )
        reached: dict[str, int] = {}
        sums: dict[str, int] = {}
        for task_id, neighbours in edges.items():
            bits = 0
            for each in neighbours:
                bits |= reached[each] | 1 << self.position[each]
            reached[task_id] = bits
            if len(neighbours) == 1:
                sums[task_id] = sums[neighbours[0]] + self.tasks[neighbours[0]].priority_weight
            else:
                sums[task_id] = sum(
                    weight * (bits & each).bit_count() for weight, each in by_weight.items()
                )
        return sums


def sources(width: Width | None) -> list[str]:
    """The tasks whose XComs decide a width."""
    if isinstance(width, XComWidth):
        return [width.task_id]
    if isinstance(width, CombinedWidth):
        return [source for part in width.parts for source in sources(part)]
    return []
