"""Dates and times, as people type them."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from nbflow.model.base import utcnow
from nbflow.model.errors import InputError
from nbflow.model.pasted import plain
from nbflow.model.timetables.zones import tzinfo_of

_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_REMEDY = "Write it like 2024-03-15, 2024-03-15T08:30 or 2024-03-15T08:30+01:00."


def parse_moment(text: str | date, zone: str = "UTC", now: datetime | None = None) -> datetime:
    """An instant in UTC. One that gives no offset is read in `zone`; a bare day is its midnight."""
    local = tzinfo_of(zone)
    moment = text if isinstance(text, date) else _read(str(text), local, now or utcnow())
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if not 1000 <= moment.year <= 9998:
        raise InputError(f"The year {moment.year} is out of range. {_REMEDY}")
    moment = (moment if moment.tzinfo else moment.replace(tzinfo=local)).astimezone(UTC)
    return datetime.combine(moment.date(), moment.time(), UTC)  # Never a subclass.


def _read(text: str, local: tzinfo, now: datetime) -> date:
    # Python would read the 30 of `08.30` as a fraction of a second.
    typed = re.sub(r"(?<=\d[ T])(\d\d?)\.(\d\d)\b(?:\.(\d\d)\b)?", _with_colons, plain(text))
    if typed.lower() == "now":
        return now
    if typed.lower() in _DAYS_FROM_TODAY:
        return now.astimezone(local).date() + timedelta(_DAYS_FROM_TODAY[typed.lower()])
    try:
        return datetime.fromisoformat(typed.upper())
    except ValueError:
        return _read_other_spelling(typed[:100])


def _with_colons(clock: re.Match[str]) -> str:
    return ":".join(filter(None, clock.groups()))


def _read_other_spelling(typed: str) -> datetime:
    from dateutil import parser

    def zone_for(name: str | None, offset: int | None) -> tzinfo | None:
        if name and offset is None:
            raise InputError(f"{name} in {typed!r} could be several time zones. {_REMEDY}")
        return None if offset is None else timezone(timedelta(seconds=offset))

    def read(default: datetime, day_first: bool) -> datetime:
        # dateutil would read UTC+2 as POSIX does, two hours behind.
        bare = re.sub(r"(?i)(UTC|GMT)(?=[+-])", "", typed)
        return parser.parse(bare, default=default, dayfirst=day_first, tzinfos=zone_for)

    year_first = re.match(r"\d{4}", typed) is not None
    try:
        moment = read(datetime(2000, 1, 1), False)
        other_default = read(datetime(2004, 3, 3), False)
        other_order = read(datetime(2000, 1, 1), not year_first)
    except (ValueError, OverflowError):
        raise InputError(f"{typed!r} isn't a date. {_REMEDY}") from None
    if moment != other_default or str(moment.year) not in typed:
        raise InputError(f"{typed!r} needs a day, a month and a four-digit year. {_REMEDY}")
    if moment != other_order:
        raise InputError(
            f"{typed!r} could be {moment:%B} {moment.day} or {other_order:%B} {other_order.day}. "
            f"Write {moment:%Y-%m-%d} or {other_order:%Y-%m-%d}."
        )
    named = map(parser.parserinfo().weekday, re.findall(r"[A-Za-z]+", typed))
    if any(day not in (None, moment.weekday()) for day in named):
        raise InputError(f"{typed!r} names the wrong day: {moment:%Y-%m-%d} is a {moment:%A}.")
    return moment
