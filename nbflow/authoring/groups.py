"""Task groups."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, Any, Self

from nbflow.authoring import scope
from nbflow.authoring.arguments import checked_id
from nbflow.authoring.exceptions import AirflowException, DuplicateTaskIdFound
from nbflow.authoring.links import Linkable, link

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.expansion import Expansion
    from nbflow.authoring.operator import BaseOperator


class TaskGroup(Linkable):
    """Tasks that fold into one box, share `default_args`, and are linked as one."""

    expansion: Expansion | None = None

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: dict[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "",
        ui_fgcolor: str = "",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        dag = dag or (parent_group.dag if parent_group else scope.current_dag())
        if dag is None:
            raise AirflowException(f"Make the group {group_id!r} inside a `with DAG(...)` block.")
        self.dag: DAG = dag
        self.prefix_group_id, self.tooltip = prefix_group_id, tooltip or doc_md or ""
        self.ui_color, self.ui_fgcolor = ui_color, ui_fgcolor
        self.group_display_name = group_display_name
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.passed_through: list[BaseOperator] = []
        self.group_id, self.label = group_id, group_display_name or group_id
        self.parent_group: TaskGroup | None = None
        self.default_args = dict(default_args or {})
        if group_id is not None:
            parent = parent_group or scope.current_group(dag)
            self._join(parent, checked_id("group id", group_id), add_suffix_on_collision)

    def _join(self, parent: TaskGroup, name: str, number_if_taken: bool) -> None:
        if number_if_taken:
            name = parent.free_name(name)
        self.group_id = parent.child_id(name)
        if self.dag.has_node(self.group_id):
            raise DuplicateTaskIdFound(f"The id {self.group_id!r} is used twice. Rename one.")
        self.parent_group = parent
        self.default_args = parent.default_args | self.default_args
        parent.children[self.group_id] = self.dag.task_group_dict[self.group_id] = self

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.group_id and self.prefix_group_id else label

    def free_name(self, name: str) -> str:
        """`name`, or the next of `name__1`, `name__2`... if that is taken."""
        if not self.dag.has_node(self.child_id(name)):
            return name
        stem = re.sub(r"__\d+$", "", name)
        number = self.dag.last_numbers.get(self.child_id(stem), 0) + 1
        while self.dag.has_node(self.child_id(f"{stem}__{number}")):
            number += 1
        self.dag.last_numbers[self.child_id(stem)] = number
        return f"{stem}__{number}"

    def add(self, task: BaseOperator) -> BaseOperator:
        """Takes in a task that is in no group yet."""
        task.dag = self.dag
        if task.task_group is self.dag.task_group:
            del self.dag.task_group.children[task.task_id]
            task.task_group, self.children[task.task_id] = self, task
        elif task.task_group is not self:
            raise AirflowException(f"{task.task_id!r} is in another group already.")
        return task

    def get_child_by_label(self, label: str) -> BaseOperator | TaskGroup:
        return self.children[self.child_id(label)]

    __getitem__ = get_child_by_label

    def has_task(self, task: BaseOperator) -> bool:
        return task in self.iter_tasks()

    def iter_tasks(self) -> Iterator[BaseOperator]:
        for child in self.children.values():
            yield from child.iter_tasks() if isinstance(child, TaskGroup) else [child]

    __iter__ = iter_tasks

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def task_group(self) -> TaskGroup | None:
        return self.parent_group

    def get_task_group_dict(self) -> dict[str | None, TaskGroup]:
        """This group and all those within it."""
        inner = [child for child in self.children.values() if isinstance(child, TaskGroup)]
        found = {id_: group for each in inner for id_, group in each.get_task_group_dict().items()}
        return {self.group_id: self} | found

    @property
    def upstream_task_ids(self) -> set[str]:
        return {up for root in self.roots for up in root.upstream_task_ids}

    @property
    def downstream_task_ids(self) -> set[str]:
        below = {down for leaf in self.leaves for down in leaf.downstream_task_ids}
        return below.difference(task.task_id for task in self)

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return list(map(self.dag.get_task, sorted(self.upstream_task_ids)))

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return list(map(self.dag.get_task, sorted(self.downstream_task_ids)))

    @property
    def mapped_group(self) -> TaskGroup | None:
        """This group or the one around it, whichever is mapped."""
        return self if self.expansion else self.parent_group and self.parent_group.mapped_group

    @property
    def roots(self) -> list[BaseOperator]:
        ids = {task.task_id for task in self}
        return [task for task in self if not task.upstream_task_ids & ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        """What follows a group waits for its work, not for its teardowns."""
        ids = {task.task_id for task in self}
        ends = [task for task in self if not task.downstream_task_ids & ids]
        return [work for end in ends for work in _last_work(end, ids)] or self.passed_through

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    def __enter__(self) -> Self:
        scope.open_groups.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.open_groups.pop()

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"


def _last_work(task: BaseOperator, inside: Container[str]) -> Iterator[BaseOperator]:
    if not task.is_teardown:
        yield task
        return
    for above in task.upstream_list:
        if above.task_id in inside and not above.is_setup:
            yield from _last_work(above, inside)


class MappedTaskGroup(TaskGroup):
    """A group that runs once for each item, as `@task_group`'s `expand` makes it."""

    expansion: Expansion

    def __init__(self, expansion: Expansion, **arguments: Any) -> None:
        super().__init__(**arguments)
        refuse_nested_mapping(self.group_id, self.parent_group)
        self.expansion = expansion

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        link(self.expansion.sources(), self)


def refuse_nested_mapping(name: str | None, group: TaskGroup | None) -> None:
    if group and (outer := group.mapped_group):
        raise AirflowException(
            f"{name!r} can't be expanded inside the expanded group {outer.group_id!r}. "
            "Expand the group over the combinations instead."
        )
