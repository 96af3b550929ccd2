"""`NotebookGroup`: a tagged notebook's tasks, inside a Python DAG."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from nbflow.authoring import bridge, scope
from nbflow.authoring.exceptions import XComNotFound
from nbflow.authoring.expansion import Expansion, MappedArgument, Product, Rows
from nbflow.authoring.groups import TaskGroup, refuse_nested_mapping
from nbflow.authoring.links import link
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.templates import render_value
from nbflow.authoring.xcom_arg import XComArg, sources_in
from nbflow.model.base import Json
from nbflow.model.errors import InputError
from nbflow.model.params import checked_value, from_json, is_template, to_json, unknown_parameter
from nbflow.model.records import UNMAPPED
from nbflow.model.spec import TaskSpec, Width
from nbflow.model.states import TriggerRule
from nbflow.notebook.document import CellError, Notebook, parse_notebook, read_notebook
from nbflow.notebook.edges import can_branch, with_edges
from nbflow.notebook.kernelspecs import choose_kernel
from nbflow.notebook.parameters import declared_parameters
from nbflow.notebook.plan import plan_notebook
from nbflow.notebook.specs import RETRY_DELAY, early_imports, task_specs
from nbflow.operators.papermill import find_notebook

if TYPE_CHECKING:
    from nbflow.authoring.context import Context

# A cell that cleans up or alerts must not make a failed run count as a success.
_AFTER_FAILURE = (TriggerRule.ALL_DONE, TriggerRule.ONE_FAILED, TriggerRule.ALL_FAILED)


class NotebookTask(BaseOperator):
    """Stands for some cells in the DAG. The notebook's kernel runs them, not `execute`."""

    def __init__(self, *, planned: TaskSpec, fields: Mapping[str, Any], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._planned, self._fields = planned, fields

    def amend_spec(self, spec: TaskSpec) -> TaskSpec:
        group, planned = self.task_group, self._planned
        assert group
        return replace(
            spec,
            **self._fields,
            notebook=group.group_id,
            cells=planned.cells,
            counts_for_run=spec.trigger_rule not in _AFTER_FAILURE,
            fingerprint=planned.fingerprint,
        )


class NotebookGroup(TaskGroup):
    """`parameters` may hold templates and other tasks' outputs. `output` gives a variable."""

    def __init__(
        self,
        group_id: str,
        notebook: str | Path,
        parameters: Mapping[str, Any] | None = None,
        *,
        kernel_name: str | None = None,
        expansion: Expansion | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(group_id, **arguments)
        self.parameters, self.expansion = dict(parameters or {}), expansion
        if expansion:
            refuse_nested_mapping(self.group_id, self.parent_group)
        try:
            self._add_tasks(self._read(notebook), kernel_name)
        except CellError as error:
            raise InputError(f"{self.path.name}: {error}") from None
        self._check_names([*self.parameters, *_names_in(expansion)])
        sources = [*sources_in(self.parameters), *(expansion.sources() if expansion else ())]
        link(sources, self)

    @classmethod
    def partial(
        cls,
        group_id: str,
        notebook: str | Path,
        parameters: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> PartialNotebook:
        """The parameters that stay the same; `expand` gives those that vary."""
        return PartialNotebook(group_id, notebook, parameters, arguments)

    def output(self, variable: str) -> XComArg:
        """The variable as the last task that set it left it; when expanded, a list of those."""
        return NotebookVariable(self, variable)

    @property
    def leaves(self) -> list[BaseOperator]:
        """What follows waits as one more cell would: not for an alert, nor just for a clean-up."""
        return [self.dag.get_task(self.child_id(name)) for name in self._plan.ends]

    def parameters_for(self, context: Context) -> dict[str, Any]:
        given = dict(render_value(self.parameters, context))
        for param in self.declared:  # A template gives text, which takes the default's type.
            text = given.get(param.name)
            if isinstance(text, str) and is_template(self.parameters[param.name]):
                given[param.name] = from_json(checked_value(param, text, True), param.kind)
        if self.expansion:
            for name in self.expansion.arguments(context):
                given[name] = MappedArgument(self.expansion, name).resolve(context)
        self._check_names(list(given))
        return given

    def _read(self, given: str | Path) -> Notebook:
        """A run keeps the notebook that it began with, as it keeps the DAG's file."""
        spec = scope.loading.pinned if scope.loading else None
        if spec and spec.dag_id == self.dag.dag_id:
            pinned = spec.options["notebooks"][self.group_id]
            self.path = bridge.project().root / pinned["file"]
            return parse_notebook(pinned["source"])
        self.path = find_notebook(given, self.dag.fileloc)
        return read_notebook(self.path)

    def _add_tasks(self, notebook: Notebook, kernel_name: str | None) -> None:
        kernel = choose_kernel(notebook, kernel_name)
        side_by_side = can_branch(kernel, bridge.project().settings.checkpoints)
        plan = plan_notebook(notebook, kernel.language)
        plan = self._plan = with_edges(plan, self.path.parent, side_by_side)
        self.declared = declared_parameters(plan)
        delay = (self.dag.default_args | self.default_args).get("retry_delay", RETRY_DELAY)
        given = _as_written([self.parameters, self.expansion and self.expansion.value])
        specs = task_specs(plan, len(notebook["cells"]), {}, given)
        for task, planned in zip(plan.tasks, specs, strict=True):
            made = NotebookTask(
                task_id=task.name,
                task_group=self,
                planned=planned,
                fields=task.fields,
                retry_delay=delay,
                trigger_rule=task.trigger_rule,
            )
            for above in planned.upstream:
                link(self[above], made, planned.labels.get(above))
        self.dag.options.setdefault("notebooks", {})[self.group_id] = {
            "file": bridge.project().relative(self.path),
            "source": json.dumps(notebook),
            "kernel": kernel.name,
            "imports": early_imports(plan, self.path.parent),
            "task_ids": [self.child_id(task.name) for task in plan.tasks],
        }

    def _check_names(self, names: list[str]) -> None:
        for name in set(names) - {param.name for param in self.declared}:
            raise unknown_parameter(name, self.declared, self.path.name)


class NotebookVariable(XComArg):
    def __init__(self, group: NotebookGroup, name: str) -> None:
        self.group, self.name = group, name

    @property
    def roots(self) -> list[BaseOperator]:
        return self.group.leaves

    def width(self) -> Width:
        if self.group.expansion:
            return self.group.expansion.width()
        raise InputError(
            f"To expand over {self.name!r}, name the task that sets it: "
            f"{self.group.label}['TASK'].output[{self.name!r}]."
        )

    def resolve(self, context: Context) -> Any:
        mapped, ti = self.group.mapped_group, context["ti"]
        beside = mapped is not None and mapped is context["task"].mapped_group
        index = ti.map_index if beside else None if mapped else UNMAPPED
        for task in reversed(list(self.group)):
            if found := ti.xcoms.values(task.task_id, self.name, index):
                return found if index is None else found[0]
        raise XComNotFound(f"No task of {self.group.path.name} set {self.name!r}.")


@dataclass(frozen=True)
class PartialNotebook:
    group_id: str
    notebook: str | Path
    parameters: Mapping[str, Any] | None
    arguments: dict[str, Any]

    def expand(self, **columns: Any) -> NotebookGroup:
        """Runs the notebook once for each combination of these parameters' values."""
        return self._group(Product(columns))

    def expand_kwargs(self, rows: Any) -> NotebookGroup:
        """Runs the notebook once for each dict of parameters."""
        return self._group(Rows(rows))

    def _group(self, expansion: Expansion) -> NotebookGroup:
        return NotebookGroup(
            self.group_id, self.notebook, self.parameters, expansion=expansion, **self.arguments
        )


def _as_written(value: Any) -> Json:
    """What can be compared of parameters before a run, so that a resume notices an edit."""
    if isinstance(value, Mapping):
        return {str(key): _as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_written(item) for item in value]
    try:
        return to_json(value)
    except ValueError:
        return type(value).__name__


def _names_in(expansion: Expansion | None) -> list[str]:
    """Those that are known before the run."""
    if isinstance(expansion, Rows) and isinstance(expansion.value, list):
        return [name for row in expansion.value if isinstance(row, Mapping) for name in row]
    return list(expansion.value) if isinstance(expansion, Product) else []
