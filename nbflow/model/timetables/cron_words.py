"""A valid cron line in English.

The libraries for this load locale data, which would take a fifth of a short command's time.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ORDINALS = {"1": "first", "2": "second", "3": "third", "4": "fourth", "5": "fifth", "": "last"}
_MOST_TIMES = 6


@lru_cache(maxsize=1024)
def in_words(line: str) -> str:
    """Such as `at 08:00, Monday through Friday`."""
    fields = [re.sub(r"^(\?|\*/1)$", "*", field) for field in line.upper().split()]
    minute, hour, day, month, weekday, second, year = fields + ["0", "*"][len(fields) - 5 :]
    time = _time(hour, minute, second)
    months = _field(month, "months", "only in {}", _month)
    years = _field(year, "years", "only in {}")
    # Cron fires when either the day of the month or that of the week matches.
    days = [words for words in (_days(day), _weekdays(weekday)) if words]
    if "*/1" in line.split()[2:5:2] and "#" not in weekday and "L" not in weekday:
        days = []  # Unlike `*`, it counts as one of the two, and it always matches.
    if hour.isdigit() and not (days or months or years):
        return f"{time} every day"
    return ", or ".join(_with_commas(time, each, months, years) for each in days or [""])


def _time(hour: str, minute: str, second: str) -> str:
    hours, minutes, seconds = (field.split(",") for field in (hour, minute, second))
    is_few = len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES
    if is_few and all(map(str.isdigit, hours + minutes + seconds)):
        times = ("{:0>2}:{:0>2}:{:0>2}".format(*each) for each in product(hours, minutes, seconds))
        return f"at {_listed(sorted(each.removesuffix(':00') for each in times))}"
    in_minute = _field(second, "seconds", "at {} seconds past the minute") or "every second"
    in_hour = _field(minute, "minutes", "at {} minutes past the hour")
    if not second.strip("0"):
        in_minute, in_hour = "", in_hour or "every minute"
        if not minute.strip("0"):
            in_hour = "" if all("/" in each for each in hours) else "every hour"
    return _with_commas(in_minute, in_hour, _listed([_hours(each) for each in hours]))


def _hours(item: str) -> str:
    if "/" in item or item == "*":
        return _field(item, "hours", "", "{:0>2}:00".format)
    first, _, last = item.partition("-")
    return f"between {first:0>2}:00 and {last or first:0>2}:59"


def _days(field: str) -> str:
    def name(day: str) -> str:
        return "the last" if day == "L" else _number(day)

    items = field.split(",")
    numbered = ",".join(each for each in items if each != "L" and "W" not in each)
    nearest = [each.strip("W") for each in items if "W" in each]
    words = [_field(numbered, "days", "on day {} of the month", name)]
    words += [f"on the weekday nearest day {day} of the month" for day in nearest]
    return _listed([*words, "on the last day of the month" if "L" in items else ""])


def _weekdays(field: str) -> str:
    weekly, monthly = [], []
    for item in field.split(","):
        days, _, nth = item.removeprefix("L").partition("#")
        if days == item:
            weekly.append(item)
        else:
            ordinal = _ORDINALS[nth.lstrip("0")]
            monthly.append(f"on the {ordinal} {_span(days, _weekday)} of the month")
    frame = "{}" if len(weekly) == 1 and "-" in weekly[0] else "on {}"
    return _listed([_field(",".join(weekly), "days of the week", frame, _weekday), *monthly])


def _number(text: str) -> str:
    return text.lstrip("0") or "0"


def _field(field: str, units: str, frame: str, name: Callable[[str], str] = _number) -> str:
    """Nothing for `*`. Values and ranges go in `frame`, and each step is a phrase of its own."""
    plain, stepped = [], []
    for item in filter(None, field.split(",")):
        span, _, step = item.partition("/")
        if item == "*":
            return ""
        if step:
            start = "" if span == "*" else f" from {_span(span, name)}"
            stepped.append(f"every {step} {units}{start}")
        else:
            plain.append(_span(span, name))
    return _listed([frame.format(_listed(plain)) if plain else "", *stepped])


def _span(text: str, name: Callable[[str], str]) -> str:
    return " through ".join(map(name, text.split("-")))


def _month(text: str) -> str:
    return _named(text, _MONTHS)


def _weekday(text: str) -> str:
    return _named(text, _WEEKDAYS)


def _named(text: str, names: Sequence[str]) -> str:
    if text.isdigit():
        return names[(int(text) - 1) % len(names)]
    return next((name for name in names if name.upper().startswith(text)), text)


def _listed(parts: Sequence[str]) -> str:
    *others, last = [part for part in parts if part] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _with_commas(*parts: str) -> str:
    return ", ".join(filter(None, parts))
