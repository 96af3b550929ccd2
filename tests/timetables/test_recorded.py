"""Every timetable recorded from real Airflow gives the same runs here."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from nbflow.model.schedule import Dating, Every, Listed, RunDates, Schedule
from nbflow.model.states import Dialect
from nbflow.model.timetables import manual_dates, parse_moment, parse_ticks, upcoming_runs

CASES = json.loads((Path(__file__).parents[1] / "conformance/timetables.json").read_text())
DIALECTS = {"2.11.2": Dialect.AIRFLOW_2, "3.3.2": Dialect.AIRFLOW_3}


def schedule_of(given, dialect):
    def moment(text):
        return text and parse_moment(text, given["timezone"])

    dating = Dating.INTERVAL if dialect is Dialect.AIRFLOW_2 else Dating.TRIGGER
    lookback = 0
    match given["schedule"]:
        case {"timedelta": length}:
            ticks = Every(timedelta(**length).total_seconds())
        case {"DeltaDataIntervalTimetable": length}:
            ticks, dating = Every(timedelta(**length).total_seconds()), Dating.INTERVAL
        case {"CronDataIntervalTimetable": line}:
            ticks, dating = parse_ticks(line), Dating.INTERVAL
        case {"CronTriggerTimetable": line, **rest}:
            ticks, dating = parse_ticks(line), Dating.TRIGGER
            lookback = timedelta(**rest.get("interval", {})).total_seconds()
        case {"EventsTimetable": dates, **rest}:
            runs = tuple(RunDates(*[moment(date)] * 4) for date in sorted(dates))
            ticks = Listed(runs, manual_uses_last=rest.get("restrict_to_events", False))
        case text:
            ticks = parse_ticks(text)
    return Schedule(
        ticks,
        timezone=given["timezone"],
        dating=dating,
        lookback=lookback,
        catchup=given.get("catchup", dialect is Dialect.AIRFLOW_2),
        start_date=moment(given["start_date"]),
        end_date=moment(given.get("end_date")),
    )


@pytest.mark.parametrize("version", DIALECTS)
@pytest.mark.parametrize("name", CASES)
def test_recorded_timetable(name, version):
    given, recorded = CASES[name]["given"], CASES[name][version]
    schedule = schedule_of(given, DIALECTS[version])
    now = parse_moment(given["now"], given["timezone"])

    runs = upcoming_runs(schedule, None, now)
    manual = manual_dates(schedule, DIALECTS[version], now, now)

    assert [[r.logical_date, r.interval_start, r.interval_end, r.run_after] for r in runs] == [
        list(map(datetime.fromisoformat, run)) for run in recorded["runs"]
    ]
    assert [manual.interval_start, manual.interval_end] == list(
        map(datetime.fromisoformat, recorded["manual"])
    )
