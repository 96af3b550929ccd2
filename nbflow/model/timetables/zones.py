"""Time zones, named as a `Schedule` stores them: an IANA name, or an offset such as +02:00."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from nbflow.model.errors import InputError
from nbflow.model.pasted import plain

_OFFSET = re.compile(r"(?:utc|gmt)?\s*([+-])\s*(\d{1,2})(?::?([0-5]\d))?", re.IGNORECASE)
_AREA_AND_CITY = re.compile(r"[A-Z][a-z]+/[A-Z][a-z]+(_[A-Z][a-z]+)*")
# Abbreviations name one half of the year, so they are never taken as a zone.
_ABBREVIATIONS = {
    "America/Los_Angeles": ("pst", "pdt", "pt", "pacific"),
    "America/Denver": ("mdt", "mt", "mountain"),
    "America/Chicago": ("cst", "cdt", "ct", "central"),
    "America/New_York": ("edt", "et", "eastern"),
    "Europe/London": ("bst",),
    "Europe/Paris": ("cest",),
    "Asia/Kolkata": ("ist",),
    "Asia/Tokyo": ("jst",),
    "Australia/Sydney": ("aest", "aedt"),
}


def parse_zone(text: str) -> str:
    """The proper name of a zone as people type it: `europe/madrid`, `New York` or `UTC+2`."""
    typed = plain(str(text))
    key = re.sub(r"\s*/\s*", "/", typed).replace(" ", "_").lower()
    if key in ("utc", "z"):
        return "UTC"
    if key == "local":
        return local_zone()
    if offset := _offset(typed):
        return zone_name(offset)
    if _AREA_AND_CITY.fullmatch(typed) and _exists(typed):
        return typed  # The usual case, which needn't list every zone.
    if found := _names().get(key):
        return found
    raise InputError(f"There is no time zone {typed[:80]!r}. {_advice(key[:80])}")


@cache
def tzinfo_of(zone: str) -> tzinfo:
    name = parse_zone(zone)
    return UTC if name == "UTC" else _offset(name) or ZoneInfo(name)


def zone_name(zone: tzinfo | str | None) -> str:
    """The name of a zone from zoneinfo, pendulum, pytz or dateutil, or of a fixed offset."""
    if zone is None or isinstance(zone, str):
        return parse_zone(zone or "UTC")
    for attribute in ("key", "zone", "_filename"):
        name = str(getattr(zone, attribute, None) or "").rpartition("zoneinfo/")[2]
        if name and _exists(name):
            return name
    offset = zone.utcoffset(None)
    if offset is None:
        return local_zone()
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset < timedelta() else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def local_zone() -> str:
    import tzlocal

    try:
        name = tzlocal.get_localzone_name()
    except (LookupError, ValueError, OSError):
        name = None
    if name and _exists(name):
        return "UTC" if name == "Etc/UTC" else name
    return zone_name(datetime.now().astimezone().tzinfo)


def _offset(text: str) -> timezone | None:
    match = _OFFSET.fullmatch(text)
    if not match or int(match[2]) > 23:
        return None
    size = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return timezone(-size if match[1] == "-" else size)


def _exists(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return False
    return True


@cache
def _names() -> dict[str, str]:
    """Zones by their name in lower case, and by their city alone."""
    zones = sorted(available_timezones(), key=lambda name: (-len(name), name))
    places = [name for name in zones if not name.startswith(("US/", "Canada/", "Etc/"))]
    cities = {name.rpartition("/")[2].lower(): name for name in places}
    return cities | {name.lower(): name for name in zones}


def _advice(key: str) -> str:
    from difflib import get_close_matches

    close = [zone for zone, short in _ABBREVIATIONS.items() if key in short]
    close += [_names()[name] for name in get_close_matches(key, _names(), n=1, cutoff=0.75)]
    if close:
        return f"Did you mean {close[0]!r}?"
    return "Give a name such as 'Europe/Madrid', or an offset such as '+02:00'."
