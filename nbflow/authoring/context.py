"""The context: what a task and its templates can ask about their run. Each name is lazy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any

from msgspec.structs import replace

from nbflow.authoring import by_hand, macros, scope
from nbflow.authoring.arguments import as_list
from nbflow.authoring.assets import InletEvents, OutletEvents, triggering_events
from nbflow.authoring.dag_run import DagRun
from nbflow.authoring.dates import to_utc
from nbflow.authoring.dialects import RULES
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.instances import TaskInstance
from nbflow.authoring.params import NOTSET, Param, ParamsDict
from nbflow.authoring.variable import Variable
from nbflow.model import signatures
from nbflow.model.base import utcnow
from nbflow.model.params import from_json, kind_of
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.schedule import Schedule
from nbflow.model.spec import DagSpec
from nbflow.model.states import RunState, RunType

Maker = Callable[["Context"], Any]

_INTERACTIVE_RUN = by_hand.new_run_number()
_JSON_KINDS = ("any", "bool", "dict", "float", "int", "list", "str")


class Context(MutableMapping[str, Any]):
    def __init__(self, source: TaskInstance | Mapping[str, Any] | None = None, /, **given: Any):
        self._values: dict[str, Any] = given
        self._makers: Mapping[str, Maker] = {}
        if not isinstance(source, TaskInstance):
            self._values.update(source or {})
        else:
            self._values.update(ti=source, task_instance=source)
            run = source.dag_run
            self._makers = _MAKERS[run.record.logical_date is not None, run.rules.legacy_context]

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._makers[name](self)
        return self._values[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        self._makers = {key: maker for key, maker in self._makers.items() if key != name}
        self._values.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter({**self._makers, **self._values})

    def __len__(self) -> int:
        return len(self._makers.keys() | self._values)

    def __repr__(self) -> str:
        return f"<Context: {', '.join(sorted(self))}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"The context has no {name!r}.")
        return self[name]

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def copy(self) -> Context:
        copied = Context(**self._values)
        copied._makers = self._makers
        return copied

    def set_task(self, task: Any) -> None:
        """A mapped task's index takes its place, with any params that it was expanded over."""
        self["task"] = self["ti"].task = task
        self._values.pop("params", None)
        vars(self).pop("declared_params", None)

    @cached_property
    def declared_params(self) -> dict[str, Param]:
        """The DAG's params, and the task's over them."""
        holders = (getattr(self.get(name), "params", None) for name in ("dag", "task"))
        merged = ParamsDict()
        for params in holders:
            if isinstance(params, tuple):  # A spec's.
                merged.update({each.name: each.default for each in params})
            else:
                merged.update(params or {})
        return merged.declared

    @cached_property
    def previous_success(self) -> DagRun | None:
        run: DagRun = self["dag_run"]
        return run.get_previous_dagrun(RunState.SUCCESS) if run.id > 0 else None


class Lookup:
    """`var.value.name`, or `var.value.get("name", default)`."""

    def __init__(self, find: Callable[[str, Any], Any]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._find(name, NOTSET)

    def get(self, name: str, default: Any = NOTSET) -> Any:
        return self._find(name, default)


def _connection(conn_id: str, default: Any) -> Any:
    from nbflow.authoring.connection import Connection

    return Connection.get(conn_id) if default is NOTSET else Connection.find(conn_id) or default


def _params(context: Context) -> dict[str, Any]:
    """The run's conf over the declared defaults. Only a task's own have yet to be checked."""
    conf = context["dag_run"].conf
    params = ParamsDict(context.declared_params)
    params.update(conf)
    checked = getattr(getattr(context["dag"], "params", None), "declared", {})
    declared = getattr(getattr(context["task"], "params", None), "declared", {})
    own = [name for name, param in declared.items() if param is not checked.get(name)]
    ParamsDict({name: params.get_param(name) for name in own}).validate()
    resolved = params.dump()
    for name in conf.keys() & context.declared_params:
        # Conf is JSON, so a date or a path arrives as text.
        kind = kind_of(context.declared_params[name].value)
        if kind not in _JSON_KINDS and context["dag_run"].rules.params_keep_types:
            resolved[name] = from_json(conf[name], kind)
    return resolved


def _formatted(name: str, style: str) -> Maker:
    return lambda context: macros.FILTERS[style](context[name])


def _of_run(name: str) -> Maker:
    return lambda context: getattr(context["dag_run"], name)


def _of_previous_success(name: str) -> Maker:
    return lambda context: getattr(context.previous_success, name, None)


def _neighbour(context: Context, following: bool) -> Any:
    """The logical date of the scheduled run beside this one. A manual run is its own neighbour."""
    run: DagRun = context["dag_run"]
    if run.external_trigger:
        return run.logical_date
    if not following:
        return context["dag"].previous_schedule(run.logical_date)
    if run.data_interval_end != run.logical_date:
        return run.data_interval_end
    return context["dag"].following_schedule(run.logical_date)  # It is dated at its own tick.


def _key_text(context: Context) -> str:
    ti = context["ti"]
    return f"{ti.dag_id}__{ti.task_id}__{context.get('ds_nodash') or ti.run_id}"


def _triggering_events(context: Context) -> Any:
    timetable = getattr(context["dag"], "timetable", None)  # A notebook has only its spec.
    declared = list(timetable.asset_condition.assets()) if timetable else []
    return triggering_events(context["dag_run"].record, declared)


def _expanded_count(context: Context) -> int | None:
    task = getattr(context["dag"], "task_dict", {}).get(context["ti"].task_id)
    expansion = task and task.map_source
    return expansion.length(context) if expansion else None


def _configuration(context: Context) -> Any:
    from importlib import import_module

    return import_module("nbflow.airflow.configuration").conf


_ALWAYS: dict[str, Maker] = {
    "dag_run": lambda context: context["ti"].dag_run,
    "dag": _of_run("dag"),
    "run_id": _of_run("run_id"),
    "task": lambda context: context["ti"].task,
    "params": _params,
    "macros": lambda context: macros,
    "var": lambda context: {
        "value": Lookup(Variable.get),
        "json": Lookup(lambda name, default: Variable.get(name, default, deserialize_json=True)),
    },
    "conn": lambda context: Lookup(_connection),
    "test_mode": lambda context: context["ti"].test_mode,
    "task_instance_key_str": _key_text,
    "task_reschedule_count": lambda context: context["ti"].record.detail.reschedules,
    "map_index_template": lambda context: getattr(context["task"], "map_index_template", None),
    "inlets": lambda context: getattr(context["task"], "inlets", []),
    "outlets": lambda context: getattr(context["task"], "outlets", []),
    "inlet_events": lambda context: InletEvents(context["inlets"]),
    "outlet_events": lambda context: OutletEvents(),
    "triggering_asset_events": _triggering_events,
    "prev_start_date_success": _of_previous_success("start_date"),
    "prev_end_date_success": _of_previous_success("end_date"),
}
_DATED: dict[str, Maker] = {
    **{
        name: _of_run(name) for name in ("logical_date", "data_interval_start", "data_interval_end")
    },
    **{style: _formatted("logical_date", style) for style in macros.FILTERS},
    "prev_data_interval_start_success": _of_previous_success("data_interval_start"),
    "prev_data_interval_end_success": _of_previous_success("data_interval_end"),
}
_LEGACY: dict[str, Maker] = {
    "conf": _configuration,
    "expanded_ti_count": _expanded_count,
    "execution_date": _of_run("logical_date"),
    "next_execution_date": lambda context: _neighbour(context, following=True),
    "prev_execution_date": lambda context: _neighbour(context, following=False),
    "prev_execution_date_success": _of_previous_success("logical_date"),
    "triggering_dataset_events": lambda context: context["triggering_asset_events"],
    **{
        f"{side}_{style}": _formatted(f"{side}_execution_date", style)
        for side in ("next", "prev")
        for style in ("ds", "ds_nodash")
    },
    "yesterday_ds": lambda context: macros.ds_add(context["ds"], -1),
    "tomorrow_ds": lambda context: macros.ds_add(context["ds"], 1),
    "yesterday_ds_nodash": lambda context: context["yesterday_ds"].replace("-", ""),
    "tomorrow_ds_nodash": lambda context: context["tomorrow_ds"].replace("-", ""),
}
# By whether the run has a date, and whether its dialect has the older names.
_MAKERS = {
    (False, False): _ALWAYS,
    (False, True): _ALWAYS,
    (True, False): _ALWAYS | _DATED,
    (True, True): _ALWAYS | _DATED | _LEGACY,
}
CONTEXT_NAMES = frozenset({*_MAKERS[True, True], "ti", "task_instance", "templates_dict"})


def build_context(
    spec: DagSpec, run: RunRecord, task: TaskRecord | None, dag: Any = None
) -> Context:
    """Without the `DAG` object, `dag` and `task` are their specs."""
    rules, record = RULES[spec.dialect], task or TaskRecord(run.id, "")
    zone = "UTC" if rules.dates_in_utc else spec.schedule.timezone
    is_inferred = dag and run.run_type is RunType.MANUAL and run.logical_date
    if is_inferred and (interval := dag.timetable.manual_interval(run.logical_date)):
        run = replace(run, interval_start=to_utc(interval.start), interval_end=to_utc(interval.end))
    described = None if dag else next((t for t in spec.tasks if t.task_id == record.task_id), None)
    return Context(TaskInstance.of(DagRun.of(run, rules, zone, dag or spec), record, described))


def context_by_hand() -> Context:
    """What a manual run started now would see. Its XComs last as long as the process."""
    from nbflow.model.timetables import local_zone

    now, number = utcnow(), _INTERACTIVE_RUN
    spec = DagSpec("interactive", "", "", schedule=Schedule(timezone=local_zone()))
    run = RunRecord(
        number,
        spec.dag_id,
        "interactive",
        "",
        RunType.MANUAL,
        RunState.RUNNING,
        now,
        now,
        now,
        now,
        now,
    )
    return build_context(spec, run, TaskRecord(number, "interactive", try_number=1, started_at=now))


def context() -> Context:
    """The running task's context or, outside any run, that of a manual run started now."""
    return scope.context_maker() if scope.context_maker else context_by_hand()


def get_current_context() -> Context:
    if scope.context_maker is None:
        raise AirflowException("There is no context here. Ask for it inside a running task.")
    return scope.context_maker()


def refuse_missing_context(function: Callable[..., Any]) -> None:
    """Airflow would fill these parameters in, so leaving them unset would fail only in a run."""
    code = getattr(function, "__code__", None)
    asked = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
    for name in {"task_state_store", "asset_state_store"}.intersection(asked):
        raise AirflowException(f"nbflow doesn't support {name}. Keep that state in a Variable.")


def call_with_context(
    function: Callable[..., Any],
    args: Collection[Any],
    kwargs: Mapping[str, Any],
    context: Mapping[str, Any],
) -> Any:
    """Also passes the names in `context` that the function asks for."""
    return function(*args, **asked_for(function, args, context) | dict(kwargs))


def asked_for(
    function: Callable[..., Any], args: Collection[Any], offered: Mapping[str, Any]
) -> dict[str, Any]:
    """What the function takes of `offered`, by name, besides `args`."""
    positional, named, takes_any = _parameters(function)
    filled = positional[: len(args)]
    names = offered if takes_any else [name for name in named if name in offered]
    return {name: offered[name] for name in names if name not in filled}


def _parameters(function: Callable[..., Any]) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    """Those that can be given by position, those by name, and whether it takes any other."""
    if type(function) is MethodType:
        positional, named, takes_any = _parameters(function.__func__)
        return positional[1:], tuple(name for name in named if (name,) != positional[:1]), takes_any
    if type(function) is FunctionType and not vars(function):  # Far quicker than `inspect`.
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        return names[: code.co_argcount], names[code.co_posonlyargcount :], takes_any
    try:
        kinds = {p.name: p.kind.name for p in signatures.signature(function).parameters.values()}
    except ValueError:  # Some built-ins have no signature.
        kinds = {}
    positional = tuple(name for name, kind in kinds.items() if kind.startswith("POSITIONAL"))
    named = tuple(name for name, kind in kinds.items() if kind.endswith(("R_KEYWORD", "D_ONLY")))
    return positional, named, "VAR_KEYWORD" in kinds.values()


def context_environment(context: Context) -> dict[str, str]:
    ti: TaskInstance = context["ti"]
    date = ti.dag_run.record.logical_date
    variables = {
        "AIRFLOW_CTX_DAG_ID": ti.dag_id,
        "AIRFLOW_CTX_TASK_ID": ti.task_id,
        "AIRFLOW_CTX_DAG_RUN_ID": ti.run_id,
        "AIRFLOW_CTX_TRY_NUMBER": str(ti.try_number),
        "AIRFLOW_CTX_DAG_OWNER": getattr(ti.task, "owner", ""),
        "AIRFLOW_CTX_DAG_EMAIL": ",".join(as_list(getattr(ti.task, "email", None))),
        ti.dag_run.rules.date_variable: date.isoformat() if date else "",
    }
    return {name: value for name, value in variables.items() if value}
