"""When a DAG runs, as data. `timetables` does the arithmetic."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from nbflow.model.base import Record


class Dating(StrEnum):
    TICK = "tick"  # Dated at the tick, with an interval that reaches back to the tick before.
    INTERVAL = "interval"  # Runs at the interval's end, dated at its start.
    TRIGGER = "trigger"  # Dated at the tick, with an interval of `Schedule.lookback`.


class RunDates(Record):
    run_after: datetime
    logical_date: datetime | None = None
    interval_start: datetime | None = None
    interval_end: datetime | None = None


class Cron(Record, tag=True):
    expressions: tuple[str, ...]


class Every(Record, tag=True):
    seconds: float = 0
    months: int = 0


class Once(Record, tag=True):
    pass


class Continuous(Record, tag=True):
    pass


class Listed(Record, tag=True):
    """Runs worked out on load, in order: an event list's, or a custom timetable's."""

    runs: tuple[RunDates, ...]
    complete: bool = True  # If not, loading the file again gives the runs that follow.
    manual_uses_last: bool = False


def asset_uri(given: str) -> str:
    """One spelling for each asset, with no password in it. A plain name stays as it is."""
    from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

    try:
        scheme, host, path, query, _ = urlsplit(given)
    except ValueError:
        return given
    if not scheme or scheme.startswith("x-") or not given[len(scheme) :].startswith(":/"):
        return given
    path, query = path.rstrip("/") or ("" if host else "/"), urlencode(sorted(parse_qsl(query)))
    return urlunsplit((scheme, host.rpartition("@")[2], path, query, ""))


class AssetCondition(Record):
    mode: Literal["all", "any"]
    assets: tuple[str, ...] = ()
    parts: tuple["AssetCondition", ...] = ()

    def all_assets(self) -> set[str]:
        return set(self.assets).union(*(part.all_assets() for part in self.parts))


Ticks = Cron | Every | Once | Continuous | Listed


class Schedule(Record):
    ticks: Ticks | None = None
    assets: AssetCondition | None = None
    text: str = ""  # As the user wrote it.
    timezone: str = "UTC"  # An IANA name, or a fixed offset such as +02:00.
    dating: Dating = Dating.TICK
    lookback: float = 0
    grace: float | None = None  # How old a tick a new TRIGGER schedule still runs; None for auto.
    catchup: bool = False
    start_date: datetime | None = None
    end_date: datetime | None = None
