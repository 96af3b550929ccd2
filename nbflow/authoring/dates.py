"""Dates and durations, from the forms in which users give them."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any, overload

from nbflow.model.errors import InputError

if TYPE_CHECKING:
    from pendulum import DateTime


def to_zone(zone: str | tzinfo) -> tzinfo:
    return _zone_named(zone) if isinstance(zone, str) else zone


def to_pendulum_zone(zone: str | tzinfo) -> tzinfo:
    """Templates use its `convert` and `name`, and a date's pytz zone is tied to one offset."""
    if isinstance(zone, str) or type(zone).__module__.startswith("pendulum."):
        return to_zone(zone)
    from nbflow.model.timetables import zone_name

    return to_zone(zone_name(zone))


@cache
def _zone_named(zone: str) -> tzinfo:
    import pendulum

    from nbflow.model.timetables import tzinfo_of

    found = tzinfo_of(zone)
    if offset := found.utcoffset(None):
        return pendulum.FixedTimezone(int(offset.total_seconds()))
    return pendulum.timezone(getattr(found, "key", "UTC"))


@overload
def to_pendulum(moment: None, zone: str | tzinfo = UTC) -> None: ...
@overload
def to_pendulum(moment: date | str, zone: str | tzinfo = UTC) -> DateTime: ...
def to_pendulum(moment: date | str | None, zone: str | tzinfo = UTC) -> DateTime | None:
    """`moment` with a zone: its own if it has one, else `zone`."""
    if moment is None:
        return None
    import pendulum

    if isinstance(moment, pendulum.DateTime) and moment.tz:
        return moment
    try:
        given = datetime.fromisoformat(moment.strip()) if isinstance(moment, str) else moment
        if not isinstance(given, datetime):
            given = datetime(given.year, given.month, given.day)
    except (ValueError, AttributeError):
        raise InputError(f"{moment!r} isn't a date. Write datetime(2024, 3, 15).") from None
    return pendulum.instance(given, tz=to_zone(zone))


@overload
def to_utc(moment: datetime) -> datetime: ...
@overload
def to_utc(moment: None) -> None: ...
def to_utc(moment: datetime | None) -> datetime | None:
    """A plain datetime, which is all that records may hold."""
    if moment is None:
        return None
    utc = moment.astimezone(UTC) if moment.tzinfo else moment
    return datetime(*utc.timetuple()[:6], utc.microsecond, UTC)


def to_timedelta(name: str, duration: Any) -> timedelta | None:
    if duration is None or isinstance(duration, timedelta):
        return duration
    if isinstance(duration, int | float):
        return timedelta(seconds=duration)
    raise InputError(f"{name} can't be {duration!r}. Give a timedelta, or a number of seconds.")


def to_seconds(duration: timedelta | None) -> float | None:
    return None if duration is None else duration.total_seconds()
