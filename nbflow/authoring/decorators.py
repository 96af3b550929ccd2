"""TaskFlow: `@task`, `@task_group`, `@dag`, `@setup` and `@teardown`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, Self

from nbflow.authoring import scope
from nbflow.authoring.arguments import as_list, refuse_unknown
from nbflow.authoring.context import CONTEXT_NAMES, refuse_missing_context
from nbflow.authoring.dag import DAG
from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.authoring.expansion import Expansion, MappedArgument, Product, Rows
from nbflow.authoring.groups import MappedTaskGroup, TaskGroup
from nbflow.authoring.mapping import map_operator, refuse_repeated
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.xcom_arg import XComArg
from nbflow.model import signatures

Function = Callable[..., Any]

# Each takes `python_callable`, `op_args` and `op_kwargs`. They are a layer above this one.
KINDS = {
    "python": "nbflow.operators.python:PythonOperator",
    "branch": "nbflow.operators.python:BranchPythonOperator",
    "short_circuit": "nbflow.operators.python:ShortCircuitOperator",
    "sensor": "nbflow.operators.python:PythonSensor",
    "bash": "nbflow.operators.bash:BashFunctionOperator",
    "virtualenv": "nbflow.operators.virtualenv:PythonVirtualenvOperator",
    "external_python": "nbflow.operators.virtualenv:ExternalPythonOperator",
    "docker": "nbflow.operators.container_functions:DockerFunctionOperator",
    "kubernetes": "nbflow.operators.container_functions:PodFunctionOperator",
    "branch_virtualenv": "nbflow.operators.virtualenv:BranchPythonVirtualenvOperator",
    "branch_external_python": "nbflow.operators.virtualenv:BranchExternalPythonOperator",
}
_MAPPING_TYPE = re.compile(r"(\w+\.)*(dict|Dict|(Mutable)?Mapping|OrderedDict)(\[.*\])?")


class _Decorated:
    """A function, the options that it was decorated with, and the arguments fixed so far."""

    def __init__(self, function: Function, options: dict[str, Any]) -> None:
        if not callable(function):
            raise TypeError(f"Give options by name, such as task_id={function!r}.")
        refuse_missing_context(function)
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self.function, self.options = function, options
        self.name = getattr(function, "__name__", type(function).__name__)
        self.signature = signatures.signature(function)
        self.fixed: dict[str, Any] = {}

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def override(self, **options: Any) -> Self:
        return self._with(options=self.options | options)

    def partial(self, **fixed: Any) -> Self:
        self._check_names(fixed)
        return self._with(fixed=self.fixed | fixed)

    def expand(self, **columns: Any) -> Any:
        self._check_names(columns)
        refuse_repeated(self.fixed, columns)
        return self._expand(Product(columns), strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Any:
        return self._expand(Rows(kwargs), strict)

    def _expand(self, expansion: Expansion, strict: bool) -> Any:
        raise NotImplementedError

    def _check_names(self, arguments: dict[str, Any]) -> None:
        parameters = self.signature.parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            refuse_unknown(f"{self.name}()", arguments, parameters)


class DecoratedTask(_Decorated):
    """Calling it adds a task to the DAG. `.function` is the plain function, for tests."""

    is_setup = is_teardown = False
    on_failure_fail_dagrun = False

    def __init__(self, function: Function, options: dict[str, Any], kind: str) -> None:
        super().__init__(function, options)
        self.kind = kind
        self.conditions: tuple[Function, ...] = ()

    @property
    def operator_class(self) -> type[BaseOperator]:
        module, _, name = KINDS[self.kind].partition(":")
        found: type[BaseOperator] = getattr(import_module(module), name)
        return found

    def __call__(self, /, *args: Any, **kwargs: Any) -> XComArg:
        kwargs = self.fixed | kwargs
        self._check_call(args, kwargs)
        return self._finish(self.operator_class(op_args=args, op_kwargs=kwargs, **self._options()))

    def _expand(self, expansion: Expansion, strict: bool) -> XComArg:
        arguments = self._options() | {"op_kwargs": self.fixed}
        mapped = map_operator(self.operator_class, arguments, expansion)
        mapped.calls_function, mapped.strict = True, strict
        return self._finish(mapped)

    def _check_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        try:
            given = self.signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        for name, each in self.signature.parameters.items():
            required = each.default is each.empty and "VAR" not in each.kind.name
            if required and name not in given and name not in CONTEXT_NAMES:
                raise TypeError(f"{self.name}() is missing its argument {name!r}.")

    def _options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"python_callable": self.function, "task_id": self.name}
        options |= self.options
        dag = options.get("dag") or scope.current_dag()
        if group := options.get("task_group") or (dag and scope.current_group(dag)):
            options["task_id"] = group.free_name(options["task_id"])
        if options.get("multiple_outputs") is None:
            options["multiple_outputs"] = _returns_mapping(self.function)
        if self.conditions:
            hooks = [*self.conditions, *as_list(options.get("pre_execute"))]
            options["pre_execute"] = lambda context: [hook(context) for hook in hooks]
        return options

    def _finish(self, task: BaseOperator) -> XComArg:
        suffix = "" if self.kind == "python" else f".{self.kind}"
        vars(task)["custom_operator_name"] = f"@task{suffix}"
        if not task.first_doc() and self.function.__doc__:
            task.doc_md = inspect.cleandoc(self.function.__doc__)
        if self.is_setup:
            task.as_setup()
        if self.is_teardown:
            task.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        return task.output

    def override(self, **options: Any) -> Self:
        fails = options.pop("on_failure_fail_dagrun", self.on_failure_fail_dagrun)
        return super().override(**options)._with(on_failure_fail_dagrun=fails)


def _returns_mapping(function: Function) -> bool:
    hint = signatures.annotations(function).get("return")
    if isinstance(hint, str):
        hint = getattr(function, "__globals__", {}).get(hint, hint)
    if isinstance(hint, type) and issubclass(hint, dict):
        return True
    return hint is not None and bool(_MAPPING_TYPE.fullmatch(str(hint)))


class TaskDecorators:
    """`@task`, `@task(...)` and `@task.<kind>(...)`."""

    def __init__(self, **options: Any) -> None:
        self._options = options

    def __call__(self, python_callable: Function | None = None, **options: Any) -> Any:
        return self._decorate("python", python_callable, **options)

    def __getattr__(self, kind: str) -> Function:
        if kind not in KINDS:
            raise AttributeError(f"nbflow has no @task.{kind}. It has: {', '.join(KINDS)}.")
        return functools.partial(self._decorate, kind)

    def _decorate(
        self, kind: str, /, python_callable: Function | None = None, **options: Any
    ) -> Any:
        if python_callable is None:
            return functools.partial(self._decorate, kind, **options)
        return DecoratedTask(python_callable, self._options | options, kind)

    def skip_if(self, condition: Function, skip_message: str | None = None) -> Function:
        """Above `@task`: skips it when `condition(context)` is true."""

        def check(context: Any) -> None:
            if condition(context):
                raise AirflowSkipException(skip_message or "Its condition says to skip it.")

        return lambda decorated: decorated._with(conditions=(check, *decorated.conditions))

    def run_if(self, condition: Function, skip_message: str | None = None) -> Function:
        return self.skip_if(lambda context: not condition(context), skip_message)


task = TaskDecorators()


def _as_task(function: Any) -> DecoratedTask:
    if isinstance(function, DecoratedGroup):
        raise AirflowException("A group can't be a setup or a teardown. Mark its tasks instead.")
    return function if isinstance(function, DecoratedTask) else task(function)


def setup(function: Function) -> DecoratedTask:
    return _as_task(function)._with(is_setup=True)


def teardown(function: Function | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    if function is None:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    return _as_task(function)._with(is_teardown=True, on_failure_fail_dagrun=on_failure_fail_dagrun)


class DecoratedGroup(_Decorated):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._fill(TaskGroup(**self._options()), args, kwargs)

    def _expand(self, expansion: Expansion, strict: bool) -> Any:
        parameters = self.signature.parameters
        names = (
            expansion.value if isinstance(expansion, Product) else parameters.keys() - self.fixed
        )
        defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        varying = {name: MappedArgument(expansion, name, defaults.get(name)) for name in names}
        return self._fill(MappedTaskGroup(expansion, **self._options()), (), varying)

    def _options(self) -> dict[str, Any]:
        tooltip = inspect.cleandoc(self.function.__doc__ or "")
        options = {"tooltip": tooltip, "add_suffix_on_collision": True} | self.options
        return options | {"group_id": options.get("group_id") or self.name}

    def _fill(self, group: TaskGroup, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with group:
            result = self.function(*args, **self.fixed | kwargs)
        return group if result is None else result


def task_group(python_callable: Function | str | None = None, **options: Any) -> Any:
    if callable(python_callable):
        return DecoratedGroup(python_callable, options)
    return functools.partial(task_group, **{"group_id": python_callable} | options)


def dag(dag_id: Function | str | None = None, **options: Any) -> Any:
    """Calling the function makes the DAG. Its arguments become the DAG's params."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> DAG:
            call = signatures.signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            name = dag_id if isinstance(dag_id, str) and dag_id else function.__name__
            with DAG(name, **options) as made:
                made.doc_md = made.doc_md or inspect.getdoc(function)
                for key, value in call.arguments.items():
                    if "VAR" not in call.signature.parameters[key].kind.name:
                        call.arguments[key] = made.param(key, value)
                function(*call.args, **call.kwargs)
            return made

        vars(make)["makes_dag"] = True  # So that `%nbflow run NAME` may call it.
        return make

    return decorate(dag_id) if callable(dag_id) else decorate
