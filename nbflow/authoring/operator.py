"""`BaseOperator`, which every kind of task extends."""

from __future__ import annotations

import copy
import logging
from abc import ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn, cast

from nbflow.authoring import scope
from nbflow.authoring.arguments import (
    UNSUPPORTED,
    accepted_arguments,
    as_list,
    checked_choice,
    checked_count,
    checked_id,
    filling_defaults,
    looks_into_kwargs,
    refuse_unknown,
)
from nbflow.authoring.dates import to_timedelta
from nbflow.authoring.exceptions import TaskDeferred
from nbflow.authoring.nodes import Node
from nbflow.authoring.params import ParamsDict
from nbflow.authoring.templates import Language, Renderer, read_template_files
from nbflow.authoring.triggers import BaseTaskEndEvent, StartTriggerArgs
from nbflow.authoring.xcom_arg import PlainXComArg, XComArg, sources_in
from nbflow.model.spec import DEFAULT_POOL, RETURN_KEY, TaskSpec
from nbflow.model.states import Dialect, TriggerRule

if TYPE_CHECKING:
    from jinja2 import Environment

    from nbflow.authoring.context import Context
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.groups import TaskGroup
    from nbflow.authoring.mapping import OperatorPartial
    from nbflow.authoring.retry_policies import RetryPolicy

Callbacks = Callable[..., Any] | Sequence[Callable[..., Any]] | None

_OLD_RULES = {"dummy": "always", "none_failed_or_skipped": "none_failed_min_one_success"}
_DOCS = ("doc_md", "doc", "doc_rst", "doc_json", "doc_yaml")
_WEIGHT_RULES = ("downstream", "upstream", "absolute")
_COSMETIC = (*_DOCS, "logger_name", "allow_nested_operators")


class OperatorType(ABCMeta):
    """Gives a new task its `default_args`, and makes it wait for the outputs that it was given."""

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        task: Any = object.__new__(cls)  # type: ignore[arg-type]
        task._default_arguments = defaults_for(cls, kwargs)
        if looks_into_kwargs(type(task).__init__):
            kwargs |= _shown_to_subclass(task._default_arguments, kwargs)
        elif "default_args" not in accepted_arguments(cls) - accepted_arguments(BaseOperator):
            kwargs.pop("default_args", None)
        task.__init__(*args, **kwargs)
        if "task_id" not in vars(task):
            raise TypeError(f"{cls.__name__}.__init__ must call super().__init__(**kwargs).")
        task.set_xcomargs_dependencies()
        return task


def defaults_for(operator_class: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The task's own `default_args`, over its group's, over its DAG's."""
    dag, group = _place(arguments.get("dag"), arguments.get("task_group"))
    own: dict[str, Any] = arguments.get("default_args") or {}
    if dag is None or group is None:
        return own
    dag.operator_classes.add(operator_class)
    return dag.configured.task_arguments | dag.default_args | group.default_args | own


def _shown_to_subclass(defaults: dict[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow adds these to an operator's `**kwargs`, and its users' operators read them."""
    dag, _ = _place(arguments.get("dag"), arguments.get("task_group"))
    if dag is None or dag.dialect is Dialect.NBFLOW:
        return {}
    params = ParamsDict(dag.params)
    params.update(defaults.get("params") or {})
    params.update(arguments.get("params") or {})
    return {"default_args": defaults} | ({"params": params} if params else {})


def _place(dag: DAG | None, group: TaskGroup | None) -> tuple[DAG | None, TaskGroup | None]:
    dag = dag or (group.dag if group else scope.current_dag())
    return dag, group or (scope.current_group(dag) if dag else None)


class BaseOperator(Node, metaclass=OperatorType):
    """One task. A subclass takes its own arguments, and does its work in `execute`.

    Subclasses name their attributes freely, so those that Airflow lacks have unlikely names.
    """

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()  # A field that ends in one of these names a template file.
    # Template fields that hold code, in which a value given at trigger time must stay text.
    shell_fields: Sequence[str] = ()
    sql_fields: Sequence[str] = ()
    escapes_with_backslash = False  # Its SQL writes a quote as \', as Hive's and BigQuery's do.
    template_fields_renderers: Mapping[str, str] = {}
    operator_extra_links: Sequence[Any] = ()
    ui_color, ui_fgcolor = "#fff", "#000"
    inherits_from_empty_operator = False  # It needs no process, unless it has callbacks.
    opens_block = False  # It is a setup or teardown that a `with` block was opened on.
    start_from_trigger = False  # It begins by deferring, as `start_trigger_args` says.
    start_trigger_args: StartTriggerArgs | None = None
    run_as_user = executor = None  # Only the scheduler's own are taken.
    _has_read_templates = False
    doc = doc_md = doc_rst = doc_json = doc_yaml = cast("str | None", None)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            cls.__init__ = filling_defaults(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):
            cls.template_fields = (cls.template_fields,)

    @filling_defaults
    def __init__(
        self,
        task_id: str,
        *,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        owner: str | None = None,
        email: str | Sequence[str] | None = None,
        email_on_retry: bool = True,
        email_on_failure: bool = True,
        retries: int | None = 0,
        retry_delay: timedelta | float = timedelta(seconds=300),
        retry_exponential_backoff: float = False,
        max_retry_delay: timedelta | float | None = None,
        retry_policy: RetryPolicy | None = None,
        execution_timeout: timedelta | float | None = None,
        sla: timedelta | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        depends_on_past: bool = False,
        wait_for_downstream: bool = False,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        params: Mapping[str, Any] | None = None,
        priority_weight: int = 1,
        weight_rule: str = "downstream",
        queue: str = "default",
        pool: str | None = None,
        pool_slots: int = 1,
        task_concurrency: int | None = None,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        resources: Mapping[str, Any] | None = None,
        executor_config: Mapping[str, Any] | None = None,
        on_execute_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        pre_execute: Callable[..., Any] | None = None,
        post_execute: Callable[..., Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        map_index_template: str | None = None,
        render_template_as_native_obj: bool | None = None,
        task_display_name: str | None = None,
        **others: Any,
    ) -> None:
        self._take_others(task_id, others, depends_on_past or wait_for_downstream)
        dag, group = _place(dag, task_group)
        self.label = checked_id("task id", task_id)
        super().__init__(group.child_id(self.label) if group else self.label, group)
        self.task_display_name = task_display_name or self.task_id
        self.owner = owner or (dag.rules if dag else scope.current_rules()).default_owner
        self.email, self.email_on_retry = email, email_on_retry
        self.email_on_failure = email_on_failure
        self.retries = checked_count("retries", retries or 0, None)
        self.retry_delay = to_timedelta("retry_delay", retry_delay) or timedelta()
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = to_timedelta("max_retry_delay", max_retry_delay)
        self.retry_policy = retry_policy
        self.execution_timeout = to_timedelta("execution_timeout", execution_timeout)
        self.sla = to_timedelta("sla", sla)
        self.start_date, self.end_date = start_date, end_date
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.wait_for_downstream = wait_for_downstream
        self.trigger_rule = checked_trigger_rule(trigger_rule)
        self.params = ParamsDict(getattr(self, "_default_arguments", {}).get("params"))
        self.params.update(params or {})
        self.priority_weight = checked_count("priority_weight", priority_weight, None)
        self.weight_rule = checked_choice("weight_rule", weight_rule, _WEIGHT_RULES)
        self.queue, self.pool = queue or "default", pool or DEFAULT_POOL
        self.pool_slots = checked_count("pool_slots", pool_slots, 1)
        self.max_active_tis_per_dag = max_active_tis_per_dag or task_concurrency
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.resources, self.executor_config = resources, dict(executor_config or {})
        self.on_execute_callback = on_execute_callback
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.on_retry_callback = on_retry_callback
        self.on_skipped_callback = on_skipped_callback
        self._pre_execute_hook, self._post_execute_hook = pre_execute, post_execute
        self.do_xcom_push, self.multiple_outputs = do_xcom_push, multiple_outputs
        self.inlets, self.outlets = as_list(inlets), as_list(outlets)
        self.map_index_template = map_index_template
        self.render_template_as_native_obj = render_template_as_native_obj
        if dag:
            dag.add_task(self)
        if scope.open_setups:
            scope.open_setups[-1].append(self)

    def _take_others(self, task_id: str, others: dict[str, Any], depends_on_past: bool) -> None:
        name = f"{self.task_type} {task_id!r}"
        if others:
            refuse_unknown(name, others, arguments_of(type(self)))
        given = getattr(self, "_default_arguments", {}) | others
        for key in given.keys() & UNSUPPORTED:
            if given[key] is not None and not UNSUPPORTED[key](given[key], depends_on_past):
                raise TypeError(f"{name}: nbflow doesn't support {key}={given[key]!r}. Remove it.")
        vars(self).update({key: given[key] for key in _DOCS if given.get(key)})

    @classmethod
    def partial(cls, **arguments: Any) -> OperatorPartial:
        """The arguments that stay the same; `expand` gives those that vary."""
        from nbflow.authoring.mapping import OperatorPartial

        return OperatorPartial(cls, arguments)

    def execute(self, context: Context) -> Any:
        raise NotImplementedError(f"{self.task_type} needs an `execute(self, context)` method.")

    def pre_execute(self, context: Context) -> None:
        if self._pre_execute_hook:
            self._pre_execute_hook(context)

    def post_execute(self, context: Context, result: Any = None) -> None:
        if self._post_execute_hook:
            self._post_execute_hook(context, result)

    def prepare_template(self) -> None:
        """Called once template files are read into their fields, and before those are rendered."""

    def resolve_template_files(self) -> None:
        if not self._has_read_templates:
            self._has_read_templates = True
            read_template_files(self)
            self.prepare_template()

    def on_kill(self) -> None:
        """Called on a timeout or a cancel, to stop whatever `execute` started elsewhere."""

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str = "execute_complete",
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        """Goes on after a deferral. The method `__fail__` stands for a trigger that failed."""
        arguments = next_kwargs or {}
        if next_method == "__fail__":
            raise arguments["error"]
        if isinstance(event := arguments.get("event"), BaseTaskEndEvent):
            return event.end_task(context["ti"])
        return getattr(self, next_method)(context, **arguments)

    def run(self, start_date: Any = None, end_date: Any = None, **options: Any) -> None:
        """For unit tests: runs the task here, for each scheduled date of a period or its start."""
        from nbflow.authoring.instances import TaskInstance

        dates = self.dag.get_run_dates(start_date, end_date) if start_date and end_date else []
        for date in dates or [start_date]:
            TaskInstance(self, date).run(**options)

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets.extend(outlets)

    def amend_spec(self, spec: TaskSpec) -> TaskSpec:
        """Override this to amend what the scheduler is told of the task."""
        return spec

    def warn_at_load(self, text: str) -> None:
        """Adds a warning to those that `nbflow check` shows."""
        self.load_warnings.append(f"{self.task_id}: {text}")

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger(f"airflow.task.operators.{self.task_type}")

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return getattr(self, "custom_operator_name", None) or self.task_type

    def first_doc(self) -> str:
        return next((str(text) for name in _DOCS if (text := getattr(self, name))), "")

    @property
    def output(self) -> XComArg:
        return PlainXComArg(self)

    def xcom_push(self, context: Context, key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    def xcom_pull(
        self,
        context: Context,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str = RETURN_KEY,
        include_prior_dates: bool = False,
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, include_prior_dates)

    def template_field_values(self) -> list[Any]:
        return [getattr(self, name, None) for name in self.template_fields]

    def set_xcomargs_dependencies(self) -> None:
        is_index = self.has_dag() and self.dag.is_scratch  # Its mapped task has the edges.
        if not is_index and (sources := sources_in(self.template_field_values())):
            self.set_upstream(sources)

    def get_template_env(self, dag: DAG | None = None) -> Environment:
        return (dag or self.dag).get_template_env()

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: Environment | None = None,
        seen_oids: set[int] | None = None,
        *,
        language: Language | None = None,
    ) -> Any:
        """Renders text that was built at run time. Give its `language` if it is code."""
        return Renderer(context, self, jinja_env).render_built(content, language)

    def render_template_fields(
        self, context: Context, jinja_env: Environment | None = None
    ) -> None:
        if type(self).prepare_template is not BaseOperator.prepare_template:
            self.resolve_template_files()
        Renderer(context, self, jinja_env).render_fields(self)

    def prepare_for_execution(self) -> BaseOperator:
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {getattr(self, 'task_id', '')}>"


def arguments_of(operator_class: type) -> frozenset[str]:
    return accepted_arguments(operator_class).union(UNSUPPORTED, _COSMETIC, ["default_args"])


def checked_trigger_rule(rule: str) -> TriggerRule:
    return TriggerRule(checked_choice("trigger_rule", _OLD_RULES.get(rule, rule), TriggerRule))
