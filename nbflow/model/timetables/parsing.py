"""Schedules and lengths of time, as people type them."""

import math
import re

from nbflow.model.errors import InputError
from nbflow.model.pasted import plain
from nbflow.model.schedule import Continuous, Cron, Every, Once, Ticks
from nbflow.model.timetables import cron

_PRESETS = {
    "minutely": "* * * * *",
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "nightly": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "quarterly": "0 0 1 */3 *",
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
}
_WORDS: dict[str, Ticks | None] = {
    **dict.fromkeys(("", "none", "null", "never", "manual", "manually")),
    "once": Once(),
    "continuous": Continuous(),
    **{name: Cron((line,)) for name, line in _PRESETS.items()},
}
_UNITS = {
    name: size
    for names, size in {
        "ms millisecond milliseconds": Every(0.001),
        "s sec secs second seconds": Every(1),
        "m min mins minute minutes": Every(60),
        "h hr hrs hour hours": Every(3_600),
        "d day days": Every(86_400),
        "w wk wks week weeks": Every(604_800),
        "mo month months": Every(months=1),
        "quarter quarters": Every(months=3),
        "y yr yrs year years": Every(months=12),
    }.items()
    for name in names.split()
}
_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {"day": "*", "daily": "*", "weekday": "1-5", "weekend": "0,6"} | {
    name[:length]: str(number) for number, name in enumerate(_WEEK) for length in (3, 4, 9)
}
_AMOUNT = r"(\d+(?:\.\d+)?) ?([a-z]+)"
_TIME_OF_DAY = re.compile(r"(?:at )?\b(\d{1,2})(?:[:.]([0-5]\d))? ?(am|pm)?\b")
_LONGEST = 1_000


def parse_ticks(text: str | None) -> Ticks | None:
    """Reads `0 8 * * 1-5`, `@daily`, `@once`, `15m`, `every 2 hours` or `weekdays at 8:00`."""
    typed = plain(str(text or "")).partition(" # ")[0]
    if len(typed) > _LONGEST:
        raise InputError(f"A schedule can't be longer than {_LONGEST:,} characters.")
    if unclear := re.fullmatch(r"(?i:every )?(\d+) ?M", typed):
        raise InputError(
            f"{typed!r} could be minutes or months. Write '{unclear[1]}min' or '{unclear[1]}mo'."
        )
    words = typed.lower().removeprefix("@")
    if words in _WORDS:
        return _WORDS[words]
    if interval := _interval(re.sub(r"^(every|each) ", "", words)):
        if interval.seconds < 1 and not interval.months:
            raise InputError(f"The schedule {typed!r} is too frequent. The least is one second.")
        return interval
    line = _days_and_time(words) or _cron_line(typed)
    if line is None:
        raise InputError(f"{typed!r} isn't a schedule. {_advice(words)}")
    cron.check(line)
    return Cron((line,))


def parse_duration(text: str | float) -> float:
    """Seconds, from a number of them or from text such as `90s`, `1h30m` or `2 days`."""
    try:
        seconds = float(text)
    except (TypeError, ValueError):
        interval = _interval(" ".join(str(text).lower().split())[:_LONGEST])
        seconds = interval.seconds if interval and not interval.months else math.nan
    if isinstance(text, bool) or not 0 <= seconds < math.inf:
        raise InputError(f"{text!r} isn't a length of time. Write it like 90, '15m' or '2 hours'.")
    return seconds


def may_mean_months(text: str) -> bool:
    """`6m` is read as minutes, which is no safe guess for how long history is kept."""
    return re.fullmatch(r"[\d.]+ ?m", text.strip(), re.IGNORECASE) is not None


def _interval(words: str) -> Every | None:
    if words in _UNITS and len(words) > 2:
        return _UNITS[words]
    if clock := re.fullmatch(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d)", words):  # str(timedelta)
        words = "{}d{}h{}m{}s".format(*clock.groups("0"))
    elif iso := re.fullmatch(r"p(\d[\dymwd]*)?(?:t([\d.hms]+))?", words):
        words = (iso[1] or "").replace("m", "mo") + (iso[2] or "")
    amounts = re.findall(_AMOUNT, words)
    leftover = re.sub(rf"{_AMOUNT}|\band\b|[ ,]", "", words)
    if not amounts or leftover or any(unit not in _UNITS for _, unit in amounts):
        return None
    seconds = sum(float(count) * _UNITS[unit].seconds for count, unit in amounts)
    months = sum(float(count) * _UNITS[unit].months for count, unit in amounts)
    if months % 1 or not seconds + months * 31 * 86_400 < 100 * 366 * 86_400:
        return None
    return Every(seconds, int(months))


def _days_and_time(words: str) -> str | None:
    """The cron line for `every monday`, `daily at 8am` or `mon-fri 17:30`."""
    words = words.replace("noon", "12:00").replace("midnight", "0:00")
    hour = minute = 0
    if clock := _TIME_OF_DAY.search(words):
        hour, minute = int(clock[1]), int(clock[2] or 0)
        if clock[0].strip().isdigit() or hour > (12 if clock[3] else 23):
            return None
        if clock[3]:
            hour = hour % 12 + (12 if clock[3] == "pm" else 0)
        words = words.replace(clock[0], " ", 1)
    words = re.sub(r" ?(-|\bto\b) ?", "-", words)
    spans = [
        [_DAYS.get(name) or _DAYS.get(name.removesuffix("s"), "") for name in span.split("-")]
        for span in re.findall(r"[^ ,]+", words)
        if span not in ("every", "each", "on", "and")
    ]
    if not (spans or clock) or not all(map(all, spans)):
        return None
    return f"{minute} {hour} * * {','.join(map('-'.join, spans)) or '*'}"


def _cron_line(typed: str) -> str | None:
    line = re.sub(r" ?, ?", ",", typed)
    for name in _WEEK:
        line = re.sub(name, name[:3], line, flags=re.IGNORECASE)
    return line if " " in line and re.fullmatch(r"[\d*/,-]+", line.split()[0]) else None


def _advice(words: str) -> str:
    from difflib import get_close_matches

    if words.isdigit():
        return f"Give it a unit, as in '{words}m' or '{words} hours'."
    if close := get_close_matches(words, [*_PRESETS, "once", "continuous"], n=1, cutoff=0.7):
        return f"Did you mean '@{close[0]}'?"
    return (
        "Give a cron line in quotes ('0 8 * * 1-5'), a preset ('@daily'), an interval ('15m'), "
        "or days and a time ('weekdays at 08:00')."
    )
