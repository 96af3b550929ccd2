"""A task's place in its DAG."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from nbflow.authoring import scope
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.links import TaskLike

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.dialects import Rules
    from nbflow.authoring.expansion import Expansion
    from nbflow.authoring.groups import TaskGroup
    from nbflow.authoring.operator import BaseOperator


class Node(TaskLike):
    """The half of `BaseOperator` that knows its neighbours."""

    is_setup = is_teardown = on_failure_fail_dagrun = False
    expanded_over: Expansion | None = None

    def __init__(self, task_id: str, group: TaskGroup | None) -> None:
        super().__init__()
        self.task_id, self.task_group = task_id, group
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        self.edge_labels: dict[str, str] = {}  # By upstream task.
        self.load_warnings: list[str] = []
        self.defined_at = scope.user_line()

    def has_dag(self) -> bool:
        return getattr(self, "task_group", None) is not None

    def get_dag(self) -> DAG | None:
        return self.dag if self.has_dag() else None

    @property
    def dag(self) -> DAG:
        if self.task_group is None:
            raise AirflowException(
                f"{self.task_id!r} is in no DAG. Make it inside `with DAG(...)`."
            )
        return self.task_group.dag

    @dag.setter
    def dag(self, dag: DAG) -> None:
        if self.task_group is None or self.task_group.dag is not dag:
            dag.add_task(self.roots[0])

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id if self.has_dag() else "adhoc"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def dialect_rules(self) -> Rules:
        return self.dag.rules if self.has_dag() else scope.current_rules()

    @property
    def mapped_group(self) -> TaskGroup | None:
        return self.task_group and self.task_group.mapped_group

    @property
    def map_source(self) -> Expansion | None:
        """What it is expanded over, itself or with its group."""
        group = self.mapped_group
        return group.expansion if group else self.expanded_over

    @property
    def is_mapped(self) -> bool:
        return self.map_source is not None

    @property
    def roots(self) -> list[BaseOperator]:
        return [cast("BaseOperator", self)]

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives()

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[each] for each in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        found: set[str] = set()
        waiting = list(self.get_direct_relative_ids(upstream))
        while waiting:
            if (task_id := waiting.pop()) not in found:
                found.add(task_id)
                waiting.extend(self.dag.task_dict[task_id].get_direct_relative_ids(upstream))
        return found

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[each] for each in sorted(self.get_flat_relative_ids(upstream))]
