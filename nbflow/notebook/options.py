"""A task's options as users write them, turned into the fields of a `TaskSpec`."""

import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from nbflow.model.errors import InputError, NotFound
from nbflow.model.params import from_text
from nbflow.model.schedule import asset_uri
from nbflow.model.states import TriggerRule
from nbflow.model.timetables import parse_duration


def seconds(value: Any) -> float:
    try:
        return value.total_seconds() if isinstance(value, timedelta) else parse_duration(value)
    except InputError:
        raise ValueError("a number of seconds, or a time such as 90s, 5m or 2h") from None


def time_limit(value: Any) -> float:
    if (limit := seconds(value)) <= 0:
        raise ValueError("more than 0 seconds")
    return limit


def whole(least: int | None) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        text = str(value).strip()
        if not re.fullmatch(r"[+-]?\d{1,9}", text) or (least is not None and int(text) < least):
            raise ValueError("a whole number" + ("" if least is None else f", {least} or more"))
        return int(text)

    return read


def flag(value: Any) -> bool:
    return bool(from_text("bool", str(value)))


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("some text")
    return value.strip()


def prose(value: Any) -> str:
    return text(value) if value != "" else ""


def assets(value: Any) -> tuple[str, ...]:
    return tuple(map(asset_uri, names(value)))


def names(value: Any) -> tuple[str, ...]:
    listed = value.split(",") if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str) for each in listed):
        raise ValueError("a list of names")
    return tuple(each.strip() for each in listed if each.strip())


def table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("a table of names and values")
    return value


def one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if (choice := key_name(str(value))) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choice

    return read


def key_name(written: str) -> str:
    return re.sub(r"[-\s]+", "_", written.strip().lower())


def read_value(key: str, value: Any, read: Callable[[Any], Any]) -> Any:
    try:
        return read(value)
    except ValueError as wanted:
        raise InputError(f"{key} must be {wanted}, not {value!r}.") from None


def _trigger_rule(value: Any) -> TriggerRule:
    return TriggerRule(one_of(*TriggerRule)(value))


def _backoff(value: Any) -> float:
    return 2 if flag(value) else 1


# What users write: the field that it sets, and how to read it.
TASK_OPTIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "retries": ("retries", whole(0)),
    "retry_delay": ("retry_delay", seconds),
    "retry_exponential_backoff": ("retry_backoff", _backoff),
    "max_retry_delay": ("max_retry_delay", seconds),
    "timeout": ("timeout", time_limit),
    "execution_timeout": ("timeout", time_limit),
    "sla": ("sla", time_limit),
    "trigger_rule": ("trigger_rule", _trigger_rule),
    "pool": ("pool", text),
    "pool_slots": ("pool_slots", whole(1)),
    "priority_weight": ("priority_weight", whole(None)),
    "weight_rule": ("weight_rule", one_of("downstream", "upstream", "absolute")),
    "max_active_tis_per_dag": ("max_active", whole(1)),
    "depends_on_past": ("depends_on_past", flag),
    "wait_for_downstream": ("wait_for_downstream", flag),
    "outlets": ("outlets", assets),
    "queue": ("queue", text),
    "resources": ("resources", table),
    "executor_config": ("executor_config", table),
    "owner": ("owner", text),
    "doc": ("doc", prose),
    "doc_md": ("doc", prose),
}


def task_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = {}
    for written, value in options.items():
        if (key := key_name(written)) not in TASK_OPTIONS:
            known = ", ".join(TASK_OPTIONS)
            raise NotFound.among("task option", written, TASK_OPTIONS, f"There are: {known}.")
        field, read = TASK_OPTIONS[key]
        if value is not None:
            fields[field] = read_value(key, value, read)
    return fields
