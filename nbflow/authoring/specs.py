"""Turns a `DAG` into the `DagSpec` that the scheduler and the views work from."""

from __future__ import annotations

import linecache
import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from nbflow.authoring.assets import Asset, AssetAlias
from nbflow.authoring.dag import DAG
from nbflow.authoring.dates import to_pendulum, to_seconds, to_timedelta, to_utc
from nbflow.authoring.operator import BaseOperator, arguments_of, checked_trigger_rule
from nbflow.authoring.params import NOTSET, Param
from nbflow.authoring.timetables import Timetable, schedule_of
from nbflow.model.base import Json, utcnow
from nbflow.model.errors import InputError
from nbflow.model.manifests import is_model, manifest
from nbflow.model.params import kind_of, to_json
from nbflow.model.spec import (
    RETURN_KEY,
    AlertSpec,
    CombinedWidth,
    DagSpec,
    GroupSpec,
    ParamSpec,
    TaskSpec,
    XComWidth,
)

_EVENTS = ("execute", "success", "failure", "retry", "skipped")
_FROM_THE_CLOCK = r"(?m)^[^#\n]*start_date\W? *[=:] *[\w.]*\b(days_ago|today|yesterday|now)\("
_SCHEMA_KINDS = {
    "string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list",
    "object": "dict",
}  # fmt: skip


def dag_spec(dag: DAG, file: str) -> DagSpec:
    for task in dag.tasks:
        task.set_xcomargs_dependencies()  # A field may have been set after the task was made.
    setups = _setups_by_task(dag)
    tasks = tuple(_task_spec(task, setups.get(task.task_id, [])) for task in dag.topological_sort())
    callbacks: dict[Any, Any] = {
        "success": dag.on_success_callback,
        "failure": dag.on_failure_callback,
        "sla": dag.rules.has_sla and (dag.sla_miss_callback or any(t.sla for t in dag.tasks)),
    }
    return DagSpec(
        dag_id=dag.dag_id,
        file=file,
        source_file=file,
        dialect=dag.dialect,
        tasks=tasks,
        groups=tuple(
            GroupSpec(
                group_id,
                group.label or group_id,
                group.parent_group.group_id if group.parent_group else None,
                group.tooltip,
                bool(group.expansion),
            )
            for group_id, group in dag.task_group_dict.items()
        ),
        schedule=schedule_of(dag),
        params=tuple(_param_spec(name, param) for name, param in dag.params.declared.items()),
        max_active_runs=dag.max_active_runs,
        max_active_tasks=dag.max_active_tasks,
        max_consecutive_failures=dag.max_consecutive_failed_dag_runs,
        run_timeout=to_seconds(to_timedelta("dagrun_timeout", dag.dagrun_timeout)),
        deadline=to_seconds(dag.deadline),
        fail_fast=bool(dag.fail_fast),
        paused_at_first=dag.is_paused_upon_creation is not False,
        callbacks=tuple(event for event, callback in callbacks.items() if callback),
        alerts=tuple(_alert(each, dag) for each in dag.alerts),
        keep_days=dag.keep_days,
        parent_dag_id=dag.parent_dag.dag_id if dag.parent_dag else None,
        is_imported=dag.is_imported,
        description=str(dag.description or ""),
        doc=_document(dag),
        tags=tuple(sorted(map(str, dag.tags))),
        owners=tuple(sorted({task.owner for task in tasks if task.owner})),
        options=dag.options | ({"expanded_over": ids} if (ids := _expanded_over(tasks)) else {}),
        warnings=tuple(_warnings(dag)),
    )


def _task_spec(task: BaseOperator, setups: list[str]) -> TaskSpec:
    def seconds(name: str) -> float | None:
        return to_seconds(to_timedelta(name, getattr(task, name)))

    def own_date(name: str) -> datetime | None:
        moment = to_pendulum(getattr(task, name), task.dag.timezone)
        return None if moment == getattr(task.dag, name) else to_utc(moment)

    group, backoff = task.mapped_group, task.retry_exponential_backoff
    has_callback = any(getattr(task, f"on_{event}_callback") for event in _EVENTS)
    has_hook = task._pre_execute_hook or task._post_execute_hook
    mails = task.email and (task.email_on_failure or task.email_on_retry)
    spec = TaskSpec(
        task_id=task.task_id,
        operator=task.operator_name,
        upstream=tuple(sorted(task.upstream_task_ids)),
        labels=task.edge_labels,
        group=task.task_group.group_id if task.task_group else None,
        trigger_rule=checked_trigger_rule(task.trigger_rule),
        retries=max(task.retries or 0, 0),
        retry_delay=seconds("retry_delay") or 0,
        retry_backoff=2 if backoff is True else float(backoff or 1),
        max_retry_delay=seconds("max_retry_delay"),
        timeout=seconds("execution_timeout"),
        sla=seconds("sla") if task.dialect_rules.has_sla else None,
        pool=task.pool,
        pool_slots=task.pool_slots,
        priority_weight=task.priority_weight,
        weight_rule=task.weight_rule,
        max_active=task.max_active_tis_per_dag,
        max_active_per_run=task.max_active_tis_per_dagrun,
        depends_on_past=bool(task.depends_on_past),
        wait_for_downstream=bool(task.wait_for_downstream),
        start_date=own_date("start_date"),
        end_date=own_date("end_date"),
        is_setup=task.is_setup,
        is_teardown=task.is_teardown,
        counts_for_run=not task.is_teardown or task.on_failure_fail_dagrun,
        setups=tuple(setups),
        width=task.map_source.width() if task.map_source else None,
        map_scope=group.group_id if group else None,
        is_empty=bool(
            task.inherits_from_empty_operator and not (has_callback or has_hook or task.outlets)
        ),
        has_failure_callback=bool(task.on_failure_callback or task.on_retry_callback or mails),
        outlets=tuple(
            each.uri
            for each in task.outlets
            if isinstance(each, Asset) and not isinstance(each, AssetAlias)
        ),
        queue=task.queue,
        resources=_plain(task.resources or {}),
        executor_config=_plain(task.executor_config),
        owner=str(task.owner),
        doc=task.first_doc(),
    )
    return task.amend_spec(spec)


def _expanded_over(tasks: tuple[TaskSpec, ...]) -> list[str]:
    """The tasks whose result must be a list or a dict."""
    widths, found = [task.width for task in tasks], set()
    while widths:
        width = widths.pop()
        if isinstance(width, CombinedWidth):
            widths += width.parts
        elif isinstance(width, XComWidth) and width.key == RETURN_KEY:
            found.add(width.task_id)
    return [task.task_id for task in tasks if task.task_id in found and not task.width]


def _setups_by_task(dag: DAG) -> dict[str, list[str]]:
    """A setup's scope runs down to its teardowns or, if it has none, to the DAG's end."""
    found: dict[str, list[str]] = {}
    for setup in (task for task in dag.tasks if task.is_setup):
        within = setup.get_flat_relative_ids()
        if teardowns := [task for task in setup.downstream_list if task.is_teardown]:
            within &= set().union(*(t.get_flat_relative_ids(upstream=True) for t in teardowns))
        for task_id in within - setup.downstream_task_ids:
            if not dag.task_dict[task_id].is_teardown:
                found.setdefault(task_id, []).append(setup.task_id)
    return found


def _param_spec(name: str, param: Param) -> ParamSpec:
    default = None if param.value is NOTSET else param.value
    types = param.schema.get("type", [])
    named = [each for each in ([types] if isinstance(types, str) else types) if each != "null"]
    kind = _SCHEMA_KINDS.get(named[0], "any") if len(named) == 1 else kind_of(default)
    problem = param.problem(param.value)
    if problem and param.has_value:
        raise InputError(f"The default of the param {name!r} is wrong: {problem}.")
    schema = _plain(param.schema)
    return ParamSpec(name, kind, _plain(default), bool(problem), param.description or "", schema)


def _plain(value: Any) -> Json:
    """The JSON form, or else only the type's name: a `repr` may differ from load to load."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    try:
        return to_json(value, keep_types=False)
    except ValueError:
        return _plain(manifest(value)) if is_model(value) else f"<{type(value).__name__}>"


def _alert(given: Any, dag: DAG) -> AlertSpec:
    import msgspec

    usual = ["failure", "deadline"] if dag.deadline else ["failure"]
    try:
        entry = given if isinstance(given, dict) else {"to": given}
        return msgspec.convert({"on": usual} | entry, AlertSpec)
    except msgspec.ValidationError:
        raise InputError(
            'An alert is an address, or {"to": address, "on": ["failure", "success", "deadline"]}.'
        ) from None


def _document(dag: DAG) -> str:
    text = str(dag.doc_md or "")
    if text.endswith(".md") and "\n" not in text and (path := Path(dag.folder, text)).is_file():
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return text


def _start_moves(dag: DAG) -> bool:
    start = dag.start_date
    if not start or start < utcnow() - timedelta(days=3650):
        return False
    source = "".join(linecache.getlines(dag.fileloc))
    return bool(start.microsecond or re.search(_FROM_THE_CLOCK, source))


def _warnings(dag: DAG) -> list[str]:
    found = [*dag.warnings, *(text for task in dag.tasks for text in task.load_warnings)]
    taken = arguments_of(BaseOperator).union(*map(arguments_of, dag.operator_classes))
    if unused := sorted(dag.default_args.keys() - taken):
        found.append(f"No task takes these default_args, so they do nothing: {', '.join(unused)}.")
    if not dag.rules.has_sla and (dag.sla_miss_callback or any(task.sla for task in dag.tasks)):
        found.append("Airflow 3 has no SLAs, so `sla` does nothing. Give the DAG a `deadline`.")
    if type(dag.timetable).generate_run_id is not Timetable.generate_run_id:
        found.append("The timetable's generate_run_id isn't used: runs get their usual ids.")
    if _start_moves(dag):
        found.append("start_date seems to move with the clock, so runs may never come due. Fix it.")
    return found
