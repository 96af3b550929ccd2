"""The instants at which a cron line fires.

croniter only ever sees wall-clock times, since it fires some of them twice when clocks go back.
"""

import re
from collections.abc import Iterator
from copy import copy
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

from nbflow.model.errors import InputError

_FIELDS = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day of the month": "1 to 31, or L for the last",
    "month": "1 to 12, or JAN to DEC",
    "day of the week": "0 to 7, or SUN to SAT",
    "second": "0 to 59",
    "year": "1970 to 2099",
}
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


def check(expression: str) -> None:
    """Raises an `InputError` that names the field at fault."""
    fields = expression.split()
    if not 5 <= len(fields) <= len(_FIELDS):
        raise InputError(
            f"The cron line {expression!r} has {len(fields)} fields, and needs five: minute, hour, "
            "day of the month, month and day of the week, as in '0 8 * * 1-5'."
        )
    for position, (field, (name, allowed)) in enumerate(zip(fields, _FIELDS.items(), strict=False)):
        alone = ["*"] * len(fields)
        alone[position] = field
        # A random or hashed field would give other ticks in each process.
        if re.match(r"(?i)[rh]($|[(/])", field) or not _is_valid(" ".join(alone)):
            raise InputError(
                f"In the cron line {expression!r}, the {name} can't be {field!r}. Use {allowed}."
            )
    if not _is_valid(expression) or not next(_wall_times(expression, datetime(2000, 1, 1), 1), 0):
        raise InputError(
            f"The cron line {expression!r} never comes round. Check its day and month."
        )


@lru_cache(maxsize=4096)  # Each list of DAGs asks the same again, until their next ticks.
def nearest(expression: str, zone: tzinfo, moment: datetime, direction: int) -> datetime | None:
    """The first tick after `moment` (direction 1), or the last before it (direction -1)."""
    every_hour = _parsed(expression).expanded[1] == ["*"]
    nearer, further = (min, max) if direction > 0 else (max, min)
    # Around a clock change, the order of wall-clock times isn't the order of instants.
    start = moment.replace(tzinfo=None) + nearer(_offsets_around(moment, zone))
    best: datetime | None = None
    for wall in _wall_times(expression, start, direction):
        for instant in _instants(wall, zone, every_hour):
            if (instant - moment) * direction > timedelta():
                best = nearer(instant, best or instant)
        if best:
            limit = wall.replace(tzinfo=UTC) - further(_offsets_around(best, zone))
            if (limit - best) * direction >= timedelta():
                break
    return best


def _instants(wall: datetime, zone: tzinfo, every_hour: bool) -> tuple[datetime, ...]:
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if every_hour:  # It follows the clock: nothing in a skipped hour, twice in a repeated one.
        return (first, second) if first <= second else ()
    return (max(first, second),)


def _offsets_around(moment: datetime, zone: tzinfo) -> list[timedelta]:
    ends = (moment - _LONGEST_CLOCK_CHANGE, moment + _LONGEST_CLOCK_CHANGE)
    return [end.astimezone(zone).utcoffset() or timedelta() for end in ends]


def _wall_times(expression: str, start: datetime, direction: int) -> Iterator[datetime]:
    from croniter import CroniterBadDateError

    cursor = copy(_parsed(expression))
    cursor.set_current(start, force=True)
    step = cursor.get_next if direction > 0 else cursor.get_prev
    while True:
        try:
            yield step(datetime)
        except (CroniterBadDateError, OverflowError):
            return


def _is_valid(expression: str) -> bool:
    try:
        _parsed(expression)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=4096)
def _parsed(expression: str) -> Any:
    from croniter import croniter

    return croniter(expression, datetime(2000, 1, 1))
