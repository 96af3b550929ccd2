"""Edges: `>>`, `<<`, labels, and the functions that draw many at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

from nbflow.authoring import scope
from nbflow.authoring.exceptions import AirflowException
from nbflow.model.states import TriggerRule

if TYPE_CHECKING:
    from nbflow.authoring.operator import BaseOperator


class Linkable:
    """Anything that can stand beside `>>`: a task, its output, a group or a label."""

    @property
    def roots(self) -> list[BaseOperator]:
        """The tasks that an edge to this arrives at."""
        raise NotImplementedError

    @property
    def leaves(self) -> list[BaseOperator]:
        """The tasks that an edge from this starts at."""
        return self.roots

    def set_downstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        link(self, task_or_task_list, edge_modifier.label if edge_modifier else None)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        link(task_or_task_list, self, edge_modifier.label if edge_modifier else None)

    def __rshift__(self, other: Any) -> Any:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Any) -> Any:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Any) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Any) -> Self:
        self.set_downstream(other)
        return self


class Label(Linkable):
    """Names an edge: `check >> Label("no errors") >> publish`."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.above: list[Linkable] = []
        self.below: list[Linkable] = []


EdgeModifier = Label


def link(above: Any, below: Any, label: str | None = None) -> None:
    uppers, lowers = _linkables(above), _linkables(below)
    for upper in uppers:
        for lower in lowers:
            if isinstance(lower, Label):
                lower.above.append(upper)
                link(upper, lower.below, lower.label)
            elif isinstance(upper, Label):
                upper.below.append(lower)
                link(upper.above, lower, upper.label)
            else:
                roots = lower.roots
                for leaf in upper.leaves:
                    for root in roots:
                        _connect(leaf, root, label)
                _bridge_empty_groups(upper, lower)


def _linkables(given: Any) -> list[Linkable]:
    several = isinstance(given, Iterable) and not isinstance(given, Linkable | str)
    items = list(given) if several else [given]
    for item in items:
        if not isinstance(item, Linkable):
            hint = " Call it first, to make its task." if callable(item) else ""
            raise AirflowException(f"Only tasks and groups can be linked, not {item!r}.{hint}")
    return items


def _connect(upper: BaseOperator, lower: BaseOperator, label: str | None) -> None:
    dags = {task.dag for task in (upper, lower) if task.has_dag()}
    if len(dags) != 1:
        raise AirflowException(
            f"Can't link {upper.task_id!r} and {lower.task_id!r}: they must be in one DAG. "
            "Make both inside the same `with DAG(...)` block."
        )
    upper.dag = lower.dag = dags.pop()
    upper.downstream_task_ids.add(lower.task_id)
    lower.upstream_task_ids.add(upper.task_id)
    if label:
        lower.edge_labels[upper.task_id] = label


def _bridge_empty_groups(upper: Linkable, lower: Linkable) -> None:
    from nbflow.authoring.groups import TaskGroup

    if isinstance(lower, TaskGroup) and not lower.children and lower.dag.rules.bridges_empty_groups:
        lower.passed_through.extend(upper.leaves)


def chain(*tasks: Any) -> None:
    """Each after the one before. Neighbouring lists pair up, so they must be equally long."""
    for above, below in pairwise(tasks):
        if isinstance(above, Linkable) or isinstance(below, Linkable):
            link(above, below)
        elif len(above) != len(below):
            raise AirflowException(
                f"chain can't pair {len(above)} tasks with {len(below)}. "
                "Use chain_linear to link each of them to all of the next."
            )
        else:
            for upper, lower in zip(above, below, strict=True):
                link(upper, lower)


def chain_linear(*elements: Any) -> None:
    """All of each element before all of the next."""
    for above, below in pairwise(elements):
        link(above, below)


def cross_downstream(from_tasks: Sequence[Linkable], to_tasks: Any) -> None:
    link(from_tasks, to_tasks)


class SetupBlock:
    """`with create >> delete.as_teardown():` puts the block's tasks between the two."""

    def __init__(self, ends: Iterable[Linkable]) -> None:
        self._ends = [task for end in ends for task in end.roots]
        if not all(task.is_setup or task.is_teardown for task in self._ends):
            raise AirflowException("Only setup and teardown tasks can open a `with` block.")

    def __enter__(self) -> Self:
        scope.open_setups.append([])
        return self

    def add_task(self, task: Linkable) -> None:
        scope.open_setups[-1].extend(task.roots)

    def __exit__(self, *error: object) -> None:
        inside = scope.open_setups.pop()
        if scope.open_setups:
            scope.open_setups[-1].extend(inside)
        setups = [task for task in self._ends if task.is_setup]
        teardowns = [task for task in self._ends if task.is_teardown]
        paired = [task for end in setups for task in end.downstream_list if task.is_teardown]
        setups += [task for end in teardowns for task in end.upstream_list if task.is_setup]
        ids = {task.task_id for task in inside}
        for task in (*setups, *teardowns, *paired):
            task.opens_block = True
        # As in Airflow, an inner pair is enclosed only if it opened a block of its own.
        work = [t for t in inside if t.opens_block or not (t.is_setup or t.is_teardown)]
        link(setups, [task for task in work if not task.upstream_task_ids & ids] or work[:1])
        last = [task for task in work if not task.downstream_task_ids & ids] or work[-1:]
        link(last, teardowns + paired)


class SetupList(list[Linkable]):
    """What `setup >> [teardowns]` gives, so that it can open a `with` block too."""

    def __enter__(self) -> SetupBlock:
        return SetupBlock(self).__enter__()

    def __exit__(self, *error: object) -> None:
        SetupBlock(self).__exit__()


class TaskLike(Linkable):
    """A task or its output: what can be made a setup or a teardown."""

    def as_setup(self) -> Self:
        for task in self.roots:
            task.is_setup = True
        return self

    def as_teardown(self, *, setups: Any = (), on_failure_fail_dagrun: bool | None = None) -> Self:
        for task in self.roots:
            task.is_teardown = True
            task.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in _linkables(setups or ()):
            for task in setup.roots:
                link(task.as_setup(), self)
        return self

    def __enter__(self) -> SetupBlock:
        return SetupBlock([self]).__enter__()

    def __exit__(self, *error: object) -> None:
        SetupBlock([self]).__exit__()
