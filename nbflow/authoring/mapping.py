"""Mapped tasks: `Operator.partial(...).expand(...)`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbflow.authoring.arguments import refuse_unknown
from nbflow.authoring.expansion import Expansion, Product, Rows
from nbflow.authoring.groups import TaskGroup, refuse_nested_mapping
from nbflow.authoring.operator import BaseOperator, arguments_of, defaults_for
from nbflow.authoring.templates import Renderer, Resolvable

if TYPE_CHECKING:
    from nbflow.authoring.context import Context

_PLACEMENT = ("dag", "task_group", "default_args")
_SHARED_WITH_INDEXES = (
    "task_id",
    "task_group",
    "upstream_task_ids",
    "downstream_task_ids",
    "is_setup",
    "is_teardown",
    "custom_operator_name",
)


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        refuse_unknown(operator_class.__name__, kwargs, arguments_of(operator_class))
        self.operator_class, self.kwargs = operator_class, kwargs

    def expand(self, **columns: Any) -> MappedOperator:
        refuse_unknown(self.operator_class.__name__, columns, arguments_of(self.operator_class))
        refuse_repeated(self.kwargs, columns)
        if scheduling := sorted(columns.keys() & arguments_of(BaseOperator) - {"params"}):
            raise ValueError(f"{scheduling[0]} can't be expanded. Give it to partial() instead.")
        return map_operator(self.operator_class, self.kwargs, Product(columns))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        mapped = map_operator(self.operator_class, self.kwargs, Rows(kwargs))
        mapped.strict = strict
        return mapped


def refuse_repeated(fixed: dict[str, Any], varying: dict[str, Any]) -> None:
    if repeated := sorted(fixed.keys() & varying):
        raise TypeError(f"{repeated[0]} is given both to partial() and to expand(). Remove one.")


def map_operator(
    operator_class: type[BaseOperator], fixed: dict[str, Any], expansion: Expansion
) -> MappedOperator:
    common = {name: fixed[name] for name in fixed.keys() & arguments_of(BaseOperator)}
    mapped = MappedOperator(operator_class, fixed, expansion, **common)
    mapped.unmapped_defaults = defaults_for(operator_class, fixed)
    return mapped


class MappedOperator(BaseOperator):
    """Stands for all of a task's indexes. Each is built in its own process, by `unmap`."""

    strict = True
    calls_function = False  # The expanded arguments are an `@task` function's.
    expanded_over: Expansion
    _built_ahead: BaseOperator | None = None
    unmapped_defaults: dict[str, Any]

    def __init__(
        self,
        operator_class: type[BaseOperator],
        partial_kwargs: dict[str, Any],
        expansion: Expansion,
        /,
        **common: Any,
    ) -> None:
        self.operator_class, self.expanded_over = operator_class, expansion
        self.partial_kwargs = {k: v for k, v in partial_kwargs.items() if k not in _PLACEMENT}
        self.template_fields = operator_class.template_fields
        self.template_ext = operator_class.template_ext
        super().__init__(**common)
        refuse_nested_mapping(self.task_id, self.task_group)
        self._as_made = dict(vars(self))

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    def __getattr__(self, name: str) -> Any:
        """What was given to `partial`, as it would be on the operator."""
        if name not in vars(self).get("partial_kwargs", ()):
            raise AttributeError(f"A mapped task has no attribute {name!r}.")
        return self.partial_kwargs[name]

    def resolve_template_files(self) -> None:
        """Each index reads its own."""

    def template_field_values(self) -> list[Any]:
        return [self.partial_kwargs, self.expanded_over.value]

    def build_ahead(self) -> None:
        """Before forking: the indexes of a `@task` function differ only in its arguments."""
        given = self.partial_kwargs.values()
        if self.calls_function and not any(isinstance(each, Resolvable) for each in given):
            self._built_ahead = self._build(self.partial_kwargs)

    def unmap(self, context: Context) -> BaseOperator:
        arguments, varying = dict(self.partial_kwargs), self.expanded_over.arguments(context)
        if self.calls_function:
            fixed = arguments.get("op_kwargs", {})
            arguments["op_kwargs"] = fixed | varying
        else:
            fixed, arguments = arguments, arguments | varying
        if self.strict:
            refuse_repeated(fixed, varying)
        if task := self._built_ahead:
            self._built_ahead, vars(task)["op_kwargs"] = None, arguments["op_kwargs"]
            return task
        # A constructor may look into its arguments, so it gets the real values.
        renderer, resolved = Renderer(context, self), set()
        for name, value in arguments.items():
            if isinstance(value, Resolvable):
                language = renderer.language_of(self.operator_class, name)
                arguments[name] = renderer.render(value, language)
                resolved.add(name)
        task = self._build(arguments)
        vars(task)["rendered_already"] = resolved
        return task

    def _build(self, arguments: dict[str, Any]) -> BaseOperator:
        from nbflow.authoring.dag import DAG

        # It is built in a scratch DAG, and then takes this task's place in the real one.
        scratch = DAG.__new__(DAG)
        vars(scratch).update(vars(self.dag), task_dict={}, task_group_dict={}, default_args={})
        scratch.task_group, scratch.is_scratch = TaskGroup(None, dag=scratch), True
        with scratch:
            task = self.operator_class(**arguments, default_args=self.unmapped_defaults)
        own = vars(self)
        arguments_now = own.keys() & arguments_of(BaseOperator)
        set_later = [name for name in arguments_now if own[name] is not self._as_made.get(name)]
        shared = own.keys() & {*_SHARED_WITH_INDEXES, *set_later}
        vars(task).update({name: own[name] for name in shared})
        return task
