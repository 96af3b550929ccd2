"""`DAG`: tasks, and when they run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from datetime import MAXYEAR, MINYEAR, datetime, timedelta, tzinfo
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nbflow.authoring import bridge, scope
from nbflow.authoring.airflow_defaults import configured_defaults
from nbflow.authoring.arguments import (
    accepted_arguments,
    as_list,
    checked_count,
    checked_id,
    refuse_unknown,
)
from nbflow.authoring.dag_history import DagHistory
from nbflow.authoring.dates import to_pendulum, to_pendulum_zone, to_timedelta
from nbflow.authoring.dialects import RULES, Rules
from nbflow.authoring.exceptions import (
    AirflowDagCycleException,
    AirflowException,
    DuplicateTaskIdFound,
    TaskNotFound,
)
from nbflow.authoring.groups import TaskGroup
from nbflow.authoring.links import link
from nbflow.authoring.params import NOTSET, DagParam, ParamsDict
from nbflow.authoring.templates import Templating
from nbflow.authoring.timetables import Timetable, to_timetable
from nbflow.model.errors import InputError
from nbflow.model.limits import TASKS_PER_DAG

if TYPE_CHECKING:
    from jinja2 import Environment

    from nbflow.authoring.operator import BaseOperator, Callbacks

_COSMETIC: dict[str, Any] = {
    "default_view": "grid",
    "orientation": "LR",
    "owner_links": None,
    "disable_bundle_versioning": False,
}
_UNSUPPORTED = ("allowed_run_types",)
_NOT_APPLIED = {
    "access_control": "whoever can use the project can use this DAG",
    "rerun_with_latest_version": "a cleared run always moves to the file as it is now",
}


class DAG(DagHistory):
    """Use it as `with DAG(...):`, or pass it to each task as `dag=`."""

    is_scratch = False  # A copy, in which one index of a mapped task is built.

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        *,
        schedule_interval: Any = NOTSET,
        timetable: Timetable | None = None,
        start_date: datetime | str | None = None,
        end_date: datetime | str | None = None,
        timezone: str | tzinfo | None = None,
        catchup: bool | None = None,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        max_active_runs: int | None = None,
        max_active_tasks: int | None = None,
        concurrency: int | None = None,
        max_consecutive_failed_dag_runs: int | None = None,
        dagrun_timeout: timedelta | None = None,
        deadline: timedelta | None = None,
        fail_fast: bool = False,
        fail_stop: bool = False,
        on_success_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        sla_miss_callback: Callbacks = None,
        alerts: Any = None,
        keep_days: float | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        template_undefined: type | None = None,
        user_defined_macros: Mapping[str, Any] | None = None,
        user_defined_filters: Mapping[str, Callable[..., Any]] | None = None,
        jinja_environment_kwargs: Mapping[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        is_paused_upon_creation: bool | None = None,
        auto_register: bool = True,
        tags: Iterable[str] | None = None,
        doc_md: str | None = None,
        dag_display_name: str | None = None,
        **others: Any,
    ) -> None:
        self.dag_id = checked_id("DAG id", dag_id)
        self.warnings: list[str] = []
        self._take_others(others)
        self.dialect = scope.dialect_of_new_dag()
        self.configured = configured = configured_defaults(self.dialect)
        self.defined_at, self.is_imported = scope.user_line(), scope.is_in_import()
        self.fileloc = scope.loading.path if scope.loading else self.defined_at[0]
        self.description, self.doc_md, self.tags = description, doc_md, as_list(tags)
        self.dag_display_name = dag_display_name or dag_id
        self.default_args = dict(default_args or {})
        self.params = ParamsDict(params)
        self.params.update(self.default_args.pop("params", None) or {})
        self._take_dates(start_date, end_date, timezone)
        self.catchup = bool(_first(catchup, configured.catchup, self.rules.default_catchup))
        self._take_schedule(schedule, schedule_interval, timetable or NOTSET)
        runs = _first(max_active_runs, configured.max_active_runs)
        tasks = _first(concurrency, max_active_tasks, configured.max_active_tasks)
        self.max_active_runs = checked_count("max_active_runs", runs)
        self.max_active_tasks = checked_count("max_active_tasks", tasks)
        failures = _first(max_consecutive_failed_dag_runs, configured.max_failures)
        self.max_consecutive_failed_dag_runs = failures
        self.dagrun_timeout = to_timedelta("dagrun_timeout", dagrun_timeout)
        self.deadline = to_timedelta("deadline", deadline)
        self.fail_fast = self.fail_stop = fail_fast or fail_stop
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.sla_miss_callback = sla_miss_callback
        if isinstance(keep_days, int | float) and not keep_days > 0:
            raise InputError(
                f"keep_days must be more than 0, not {keep_days}. Leave it out to set no limit."
            )
        self.alerts, self.keep_days = as_list(alerts), keep_days
        self.template_searchpath = as_list(template_searchpath)
        self.template_undefined = template_undefined
        self.user_defined_macros = dict(user_defined_macros or {})
        self.user_defined_filters = dict(user_defined_filters or {})
        self.jinja_environment_kwargs = dict(jinja_environment_kwargs or {})
        self.render_template_as_native_obj = render_template_as_native_obj
        self.is_paused_upon_creation = _first(is_paused_upon_creation, configured.paused)
        self.auto_register = auto_register
        self.runs_by_hand = []
        self.parent_dag: DAG | None = None
        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.task_group = TaskGroup(None, dag=self)
        self.last_numbers: dict[str, int] = {}  # Of ids that end in `__1`, `__2`...
        self.options: dict[str, Any] = {}  # Pinned with each run, such as a notebook's source.
        self.operator_classes: set[type] = set()
        self.templating = Templating(self)

    def _take_others(self, others: dict[str, Any]) -> None:
        known = accepted_arguments(DAG).union(
            _COSMETIC, _UNSUPPORTED, _NOT_APPLIED, ["full_filepath"]
        )
        refuse_unknown(f"The DAG {self.dag_id!r}", others, known)
        kept = _COSMETIC | dict.fromkeys(_NOT_APPLIED)
        vars(self).update({name: others.get(name, usual) for name, usual in kept.items()})
        for name in [name for name, value in others.items() if value]:
            if name in _UNSUPPORTED:
                raise TypeError(f"nbflow doesn't support a DAG's {name}. Remove it.")
            if name in _NOT_APPLIED:
                self.warnings.append(f"{name} isn't applied: {_NOT_APPLIED[name]}.")

    def _take_dates(self, start: Any, end: Any, zone: str | tzinfo | None) -> None:
        start = start or self.default_args.get("start_date")
        dated = to_pendulum(start, zone or self.configured.zone)
        own = getattr(start, "tzinfo", None) or (dated and dated.tzinfo)
        self.timezone = to_pendulum_zone(zone or own or self.configured.zone)
        self.start_date = self._dated(dated)
        self.end_date = self._dated(end or self.default_args.get("end_date"))

    def _dated(self, given: Any) -> Any:
        moment = to_pendulum(given, self.timezone)
        can_convert = moment and moment.utcoffset() and MINYEAR < moment.year < MAXYEAR
        return (
            moment.in_timezone("UTC")
            if moment and can_convert and self.rules.dates_in_utc
            else moment
        )

    def _take_schedule(self, *spellings: Any) -> None:
        given = [each for each in spellings if each is not NOTSET]
        if len(given) > 1:
            raise InputError("Give only one of schedule, schedule_interval and timetable.")
        self.schedule = self.schedule_interval = given[0] if given else self.rules.default_schedule
        dating = self.configured.dating(self.rules.dating, self.schedule)
        self.timetable = to_timetable(self.schedule, self.timezone, dating)
        needed = self.catchup or self.rules.start_date_needed == "with a schedule"
        if given and needed and self.timetable.needs_start_date and self.start_date is None:
            raise InputError(
                f"The DAG {self.dag_id!r} needs a start_date {self.rules.start_date_needed}. "
                "Add one, such as start_date=datetime(2024, 1, 1)."
            )

    def __enter__(self) -> Self:
        scope.open_groups.append(self.task_group)
        return self

    def __exit__(self, *error: object) -> None:
        scope.open_groups.pop()
        if self.auto_register and scope.loading and not scope.open_groups:
            scope.loading.dags.append(self)

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def __rshift__(self, tasks: Any) -> Any:
        """`dag >> task` is Airflow 1's way to put a task in a DAG."""
        self.add_tasks(as_list(tasks))
        return tasks

    @property
    def rules(self) -> Rules:
        return RULES[self.dialect]

    @property
    def folder(self) -> str:
        return str(Path(self.fileloc).parent)

    @property
    def relative_fileloc(self) -> Path:
        path, folder = Path(self.fileloc), bridge.project().dags
        return path.relative_to(folder) if path.is_relative_to(folder) else path

    full_filepath = property(lambda self: self.fileloc)
    filepath = property(lambda self: str(self.relative_fileloc))
    safe_dag_id = property(lambda self: self.dag_id.replace(".", "__dot__"))

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @property
    def is_subdag(self) -> bool:
        return self.parent_dag is not None

    @property
    def concurrency(self) -> int:
        return self.max_active_tasks

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @property
    def owner(self) -> str:
        return ", ".join(sorted({task.owner for task in self.tasks if task.owner}))

    @property
    def subdags(self) -> list[DAG]:
        return [child for task in self.tasks if (child := getattr(task, "subdag", None))]

    @property
    def task(self) -> Any:
        """`@dag.task`, for a DAG that isn't used in a `with` block."""
        from nbflow.authoring.decorators import TaskDecorators

        return TaskDecorators(dag=self)

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def has_node(self, node_id: str) -> bool:
        return node_id in self.task_dict or node_id in self.task_group_dict

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            raise TaskNotFound(f"The DAG {self.dag_id!r} has no task {task_id!r}.")
        return self.task_dict[task_id]

    def add_task(self, task: BaseOperator) -> None:
        if self.task_dict.get(task.task_id) is task:
            return
        if task.has_dag() and task.dag is not self:
            raise AirflowException(f"{task.task_id!r} is in the DAG {task.dag_id!r} already.")
        if self.has_node(task.task_id):
            raise DuplicateTaskIdFound(
                f"The task id {task.task_id!r} is used twice in {self.dag_id!r}. Rename one."
            )
        if len(self.task_dict) >= TASKS_PER_DAG:
            raise InputError(f"A DAG can have {TASKS_PER_DAG:,} tasks. Split it, or use expand().")
        stem, _, number = task.task_id.rpartition("__")
        if number.isdecimal():
            self.last_numbers[stem] = max(int(number), self.last_numbers.get(stem, 0))
        task.task_group = task.task_group or self.task_group
        task.params.declared = self.params.declared | task.params.declared
        task.start_date = self._dated(task.start_date) or self.start_date
        task.end_date = self._dated(task.end_date) or self.end_date
        self.task_dict[task.task_id] = task.task_group.children[task.task_id] = task

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        link(self.get_task(upstream_task_id), self.get_task(downstream_task_id))

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, str]:
        label = self.get_task(downstream_task_id).edge_labels.get(upstream_task_id)
        return {"label": label} if label else {}

    def topological_sort(self) -> list[BaseOperator]:
        """Each task after those that it waits for. Raises if there is a cycle."""
        from graphlib import CycleError, TopologicalSorter

        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(self.task_dict, ()))
        for task in self.tasks:
            sorter.add(task.task_id, *sorted(task.upstream_task_ids))
        try:
            return [self.task_dict[task_id] for task_id in sorter.static_order()]
        except CycleError as error:
            raise AirflowDagCycleException(
                f"The DAG {self.dag_id!r} has a cycle: {' >> '.join(error.args[1])}. "
                "Remove one of these edges."
            ) from None

    def check_cycle(self) -> None:
        # Tasks are mostly written in order, and then there can be no cycle.
        seen: set[str] = set()
        for task_id, task in self.task_dict.items():
            if not task.upstream_task_ids <= seen:
                self.topological_sort()
                return
            seen.add(task_id)

    validate = check_cycle

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    def resolve_template_files(self) -> None:
        for task in self.tasks:
            task.resolve_template_files()

    def get_template_env(self) -> Environment:
        return self.templating.environment(self.render_template_as_native_obj)

    def test(self, *args: Any, **options: Any) -> Any:
        """Runs the DAG once, to its end, and returns the run."""
        return import_module("nbflow.client.dag_test").run_dag(self, *args, **options)


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
