"""`airflow.utils.timezone`. A moment without a zone is in the configured default, UTC."""

import datetime as dt
from typing import Any, cast

import pendulum

from nbflow.airflow import settings
from nbflow.authoring.dates import to_pendulum, to_zone

utc = pendulum.UTC
parse_timezone = to_zone


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def utc_epoch() -> dt.datetime:
    return dt.datetime(1970, 1, 1, tzinfo=utc)


def is_naive(value: dt.datetime) -> bool:
    return value.utcoffset() is None


def is_localized(value: dt.datetime) -> bool:
    return not is_naive(value)


def datetime(*parts: Any, tzinfo: dt.tzinfo | None = None, **named: Any) -> dt.datetime:
    return dt.datetime(*parts, **named).replace(tzinfo=tzinfo or settings.TIMEZONE)


def coerce_datetime(v: dt.datetime | None, tz: dt.tzinfo | None = None) -> dt.datetime | None:
    return to_pendulum(v, tz or settings.TIMEZONE)


def convert_to_utc(value: dt.datetime | None) -> dt.datetime | None:
    return value and to_pendulum(value, settings.TIMEZONE).in_timezone(utc)


def make_aware(value: dt.datetime | None, timezone: dt.tzinfo | None = None) -> dt.datetime | None:
    if value and is_localized(value):
        raise ValueError(f"{value} has a time zone already.")
    return value and value.replace(tzinfo=timezone or settings.TIMEZONE, fold=1)


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"{value} has no time zone to convert from.")
    local = value.astimezone(timezone or settings.TIMEZONE)
    return dt.datetime(*local.timetuple()[:6], local.microsecond)


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> dt.datetime:
    zone = timezone or settings.TIMEZONE
    return cast(dt.datetime, pendulum.parse(string, tz=zone, strict=strict))


def from_timestamp(timestamp: float, tz: Any = utc) -> dt.datetime:
    return pendulum.from_timestamp(timestamp, tz)


def days_ago(
    n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0
) -> dt.datetime:
    now = dt.datetime.now(settings.TIMEZONE)
    today = now.replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
    return today - dt.timedelta(days=n)
