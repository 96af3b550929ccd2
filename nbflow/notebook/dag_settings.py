"""The settings of `metadata.nbflow` and of a `.dag.toml`, checked and typed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from nbflow.model import timetables
from nbflow.model.errors import InputError, NotFound
from nbflow.model.schedule import AssetCondition, Schedule
from nbflow.model.spec import AlertSpec
from nbflow.notebook import options
from nbflow.notebook.options import TASK_OPTIONS, read_value, task_fields

Reader = Callable[[Any], Any]


def _days(value: Any) -> float:
    text = str(value).strip()
    if timetables.may_mean_months(text):
        raise ValueError("a number of days, since m could be minutes or months")
    try:
        return options.time_limit(text if text[-1:].isalpha() else f"{text}d") / 86400
    except ValueError:
        raise ValueError("a number of days above 0, or a time such as 12h") from None


# What users write: the field of `DagSpec` that it sets, and how to read it.
_SPEC_FIELDS: dict[str, tuple[str, Reader]] = {
    "max_active_runs": ("max_active_runs", options.whole(1)),
    "max_active_tasks": ("max_active_tasks", options.whole(1)),
    "max_consecutive_failed_dag_runs": ("max_consecutive_failures", options.whole(0)),
    "dagrun_timeout": ("run_timeout", options.time_limit),
    "deadline": ("deadline", options.time_limit),
    "fail_fast": ("fail_fast", options.flag),
    "keep_days": ("keep_days", _days),
    "description": ("description", options.prose),
    "tags": ("tags", options.names),
}
_RUN_OPTIONS: dict[str, Reader] = {
    "kernel": options.text,
    "checkpoints": options.flag,
    "output": options.text,
    "report": options.text,
    "report_code": options.flag,
}
_SCHEDULE_KEYS = ("schedule", "timezone", "catchup", "start_date", "end_date", "assets")
_OTHER_KEYS = ("notebook", "dag_id", "params", "alert", "alert_on")
KEYS = (*_SPEC_FIELDS, *_RUN_OPTIONS, *_SCHEDULE_KEYS, *_OTHER_KEYS, *TASK_OPTIONS)


@dataclass(frozen=True)
class DagSettings:
    dag_id: str | None
    spec_fields: dict[str, Any]
    task_fields: dict[str, Any]
    run_options: dict[str, Any]
    params: dict[str, Any]


def read_dag_settings(written: Mapping[str, Any]) -> DagSettings:
    given = {key: value for key, value in written.items() if value is not None}
    for key in given.keys() - KEYS:
        raise NotFound.among("setting", key, KEYS, "A parameter belongs under [params].")

    def read(key: str, reader: Reader) -> Any:
        return read_value(key, given[key], reader) if key in given else None

    fields = {field: read(key, how) for key, (field, how) in _SPEC_FIELDS.items() if key in given}
    fields |= {"schedule": _schedule(given), "alerts": _alerts(given)}
    return DagSettings(
        dag_id=read("dag_id", options.text),
        spec_fields={"max_active_runs": 1} | fields,
        task_fields=task_fields({key: given[key] for key in given.keys() & TASK_OPTIONS}),
        run_options={key: read(key, how) for key, how in _RUN_OPTIONS.items() if key in given},
        params=read("params", options.table) or {},
    )


def _schedule(given: Mapping[str, Any]) -> Schedule:
    text = read_value("schedule", given.get("schedule", ""), options.prose)
    zone = timetables.local_zone()
    if "timezone" in given:
        zone = timetables.parse_zone(read_value("timezone", given["timezone"], options.text))

    def moment(key: str) -> datetime | None:
        value = given.get(key)
        written = value.isoformat() if isinstance(value, date) else str(value)
        return timetables.parse_moment(written, zone) if value else None

    start, end = moment("start_date"), moment("end_date")
    if start and end and end < start:
        raise InputError("end_date is before start_date, so it would never run.")
    return Schedule(
        ticks=timetables.parse_ticks(text) if text else None,
        assets=_assets(given["assets"]) if given.get("assets") else None,
        text=text,
        timezone=zone,
        catchup=read_value("catchup", given.get("catchup", False), options.flag),
        start_date=start,
        end_date=end,
    )


def _assets(value: Any) -> AssetCondition:
    if isinstance(value, dict) and value.keys() == {"any"}:
        return AssetCondition("any", read_value("assets", value["any"], options.assets))
    return AssetCondition("all", read_value("assets", value, options.assets))


def _alerts(given: Mapping[str, Any]) -> tuple[AlertSpec, ...]:
    usual = ["failure", "deadline"] if "deadline" in given else ["failure"]
    listed = given.get("alert") or []
    alerts = []
    for each in listed if isinstance(listed, list) else [listed]:
        entry = each if isinstance(each, dict) else {"to": each}
        if entry.keys() - {"to", "on"}:
            raise InputError('An alert has just "to" and "on": {to = "...", on = ["failure"]}.')
        to = read_value("alert", entry.get("to"), _address)
        events = read_value("alert_on", entry.get("on", given.get("alert_on", usual)), _events)
        alerts.append(AlertSpec(to, events))
    return tuple(alerts)


def _address(value: Any) -> str:
    address = value.strip() if isinstance(value, str) else ""
    if "@" not in address and ":" not in address:
        raise ValueError("a mail address, a webhook's URL or slack:#channel")
    return address


def _events(value: Any) -> Any:
    read = options.one_of("failure", "success", "deadline")
    return tuple(map(read, options.names(value)))
