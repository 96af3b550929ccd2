"""Reading schedules, zones and dates, and working out when a DAG runs. Nothing here does I/O.

Every datetime that goes in must know its zone, and every one that comes out is in UTC.
"""

from nbflow.model.timetables.dating import asset_dates, manual_dates, run_id_for
from nbflow.model.timetables.moments import parse_moment
from nbflow.model.timetables.parsing import may_mean_months, parse_duration, parse_ticks
from nbflow.model.timetables.runs import (
    missed_runs,
    next_run,
    owed_runs,
    rewound,
    runs_between,
    upcoming_runs,
)
from nbflow.model.timetables.words import describe, describe_duration
from nbflow.model.timetables.zones import local_zone, parse_zone, tzinfo_of, zone_name

__all__ = [
    "asset_dates",
    "describe",
    "describe_duration",
    "local_zone",
    "manual_dates",
    "may_mean_months",
    "missed_runs",
    "next_run",
    "owed_runs",
    "parse_duration",
    "parse_moment",
    "parse_ticks",
    "parse_zone",
    "rewound",
    "run_id_for",
    "runs_between",
    "tzinfo_of",
    "upcoming_runs",
    "zone_name",
]
