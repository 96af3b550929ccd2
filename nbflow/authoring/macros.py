"""What templates find under `macros`, and the filters that format dates."""

from collections.abc import Callable
from datetime import datetime, timedelta
from importlib import import_module
from typing import Any

_MODULES = ("dateutil", "json", "time", "uuid", "yaml")


def __getattr__(name: str) -> Any:
    if name == "random":
        return import_module("random").random
    if name in _MODULES:
        if name == "dateutil":
            import_module("dateutil.relativedelta")
        return import_module(name)
    if not name.startswith("_"):
        plugins = import_module("nbflow.airflow.plugins")
        if found := plugins.added_to("airflow.macros", name):
            return found
    raise AttributeError(f"There is no macro {name!r}.")


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days)).strftime("%Y-%m-%d")


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(
    ds: str, input_format: str, output_format: str, locale: str | None = None
) -> str:
    """Needs the package `babel`, whose patterns `output_format` follows."""
    moment = datetime.strptime(str(ds), input_format)
    formatter = import_module("babel.dates").format_datetime
    return str(formatter(moment, format=output_format, locale=locale or "en_US"))


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    import pendulum

    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)


def _formatting(pattern: str) -> Callable[[Any], str | None]:
    return lambda moment: None if moment is None else moment.strftime(pattern)


FILTERS: dict[str, Callable[[Any], str | None]] = {
    "ds": _formatting("%Y-%m-%d"),
    "ds_nodash": _formatting("%Y%m%d"),
    "ts": lambda moment: None if moment is None else moment.isoformat(),
    "ts_nodash": _formatting("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": _formatting("%Y%m%dT%H%M%S%z"),
}
