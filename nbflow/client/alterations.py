"""A DAG as one test or one backfill runs it. Nothing here does I/O."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from msgspec.structs import replace

from nbflow.client.reruns import upstream_of
from nbflow.model.errors import InputError, NotFound
from nbflow.model.spec import DagSpec, PinnedDag, TaskSpec


@dataclass(frozen=True, kw_only=True)
class Alterations:
    task_regex: str | None = None  # Only the tasks that it matches, and those before them.
    ignore_dependencies: bool = False  # Not even those before them.
    mark_success: bool = False  # Records the tasks as successes, and runs none.
    pool: str | None = None
    disable_retry: bool = False
    run_backwards: bool = False

    def chosen(self, spec: DagSpec) -> set[str]:
        task_ids = [task.task_id for task in spec.tasks]
        if self.task_regex is None:
            return set(task_ids)
        found = set(filter(_compiled(self.task_regex).search, task_ids))
        if not found:
            raise NotFound.among("task that matches", self.task_regex, task_ids)
        chosen = found if self.ignore_dependencies else upstream_of(spec, found)
        _refuse_part_of_a_notebook(spec, chosen)
        return chosen

    def applied_to(self, dag: PinnedDag) -> PinnedDag:
        spec, chosen = dag.spec, self.chosen(dag.spec)
        if self.run_backwards and any(task.depends_on_past for task in spec.tasks):
            raise InputError(f"{spec.dag_id} can't run backwards: a task depends on its past.")

        def altered(task: TaskSpec) -> TaskSpec:
            def on_its_side(others: tuple[str, ...]) -> tuple[str, ...]:
                return tuple(id_ for id_ in others if (id_ in chosen) == (task.task_id in chosen))

            # With no edge between them, the tasks left out neither stop nor outvote the others.
            return replace(
                task,
                upstream=on_its_side(task.upstream),
                setups=on_its_side(task.setups),
                pool=self.pool or task.pool,
                retries=0 if self.disable_retry else task.retries,
            )

        options = spec.options | ({"newest_first": True} if self.run_backwards else {})
        return _with_tasks(replace(dag, spec=replace(spec, options=options)), altered)


def with_successes(dag: PinnedDag, pattern: str | re.Pattern[str]) -> PinnedDag:
    """The tasks whose whole id matches succeed when their turn comes, without running."""
    marked = set(filter(_compiled(pattern).fullmatch, (task.task_id for task in dag.spec.tasks)))
    _refuse_part_of_a_notebook(dag.spec, marked)

    def altered(task: TaskSpec) -> TaskSpec:
        return replace(task, is_empty=True, notebook=None) if task.task_id in marked else task

    return _with_tasks(dag, altered)


def without_past(dag: PinnedDag) -> PinnedDag:
    """For a backfill's first date, which is where its history starts."""
    return _with_tasks(dag, lambda t: replace(t, depends_on_past=False, wait_for_downstream=False))


def _with_tasks(dag: PinnedDag, altered: Callable[[TaskSpec], TaskSpec]) -> PinnedDag:
    return replace(dag, spec=replace(dag.spec, tasks=tuple(map(altered, dag.spec.tasks))))


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"{pattern!r} isn't a regular expression: {error}.") from None


def _refuse_part_of_a_notebook(spec: DagSpec, task_ids: Collection[str]) -> None:
    touched = {task.notebook for task in spec.tasks if task.task_id in task_ids} - {None}
    for task in spec.tasks:
        if task.notebook in touched and task.task_id not in task_ids:
            raise InputError(
                "A notebook's tasks share their variables, so choose all of them or none. "
                f"The pattern leaves out {task.task_id}."
            )
