"""Which runs a schedule gives, above all where clocks change."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from nbflow.model.errors import InputError
from nbflow.model.schedule import Dating, RunDates, Schedule
from nbflow.model.states import Dialect, RunType
from nbflow.model.timetables import (
    manual_dates,
    missed_runs,
    next_run,
    owed_runs,
    parse_moment,
    parse_ticks,
    run_id_for,
    runs_between,
    upcoming_runs,
)
from nbflow.model.timetables.series import series_of

at = parse_moment


def schedule(text, zone="UTC", **fields):
    return Schedule(parse_ticks(text), timezone=zone, **fields)


def local(runs, zone, form="%d %H:%M"):
    return [run.logical_date.astimezone(ZoneInfo(zone)).strftime(form) for run in runs]


# Airflow loses or doubles some of these ticks. Here each fires once, on purpose.
CLOCK_CHANGES = {
    "a skipped time runs an hour on": ("30 2 * * *", "2024-03-31", ["03:30"]),
    "a repeated time runs once": ("30 2 * * *", "2024-10-27", ["02:30"]),
    "two times in spring": ("0 7,9 * * *", "2024-03-31", ["07:00", "09:00"]),
    "two times in autumn": ("0 7,9 * * *", "2024-10-27", ["07:00", "09:00"]),
    "steps in spring": ("20 */4 * * *", "2024-03-31", [f"{h:02}:20" for h in range(0, 24, 4)]),
    "steps in autumn": ("20 */4 * * *", "2024-10-27", [f"{h:02}:20" for h in range(0, 24, 4)]),
    "a moved time keeps its order": ("10,40 2,3 * * *", "2024-03-31", ["03:10", "03:40"]),
    "hourly has 23 in spring": ("@hourly", "2024-03-31", 23),
    "hourly has 25 in autumn": ("@hourly", "2024-10-27", 25),
    "quarter hours of one weekday": ("*/15 * * * 0", "2024-10-27", 100),
    "every day keeps midnight": ("1d", "2024-10-27", ["00:00"]),
}


@pytest.mark.parametrize(("text", "day", "times"), CLOCK_CHANGES.values(), ids=list(CLOCK_CHANGES))
def test_the_day_that_clocks_change_in_madrid(text, day, times):
    zone = "Europe/Madrid"
    runs = runs_between(schedule(text, zone), at(day, zone), at(f"{day} 23:59", zone))
    assert times in (len(runs), local(runs, zone, "%H:%M"))


@pytest.mark.parametrize(
    "text",
    [
        "30 2 * * *",
        "0 7,9 * * *",
        "20 */4 * * *",
        "0 0 * * *",
        "*/20 * * * *",
        "15 1-3 * * *",
        "1d",
    ],
)
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Madrid", "2024-03-30"),
        ("Europe/Madrid", "2024-10-26"),
        ("America/Santiago", "2024-09-07"),  # At midnight.
        ("America/Santiago", "2024-04-06"),
        ("Australia/Lord_Howe", "2024-04-06"),  # By half an hour.
    ],
)
def test_ticks_are_the_same_from_any_moment_and_in_both_directions(text, zone, day):
    series, start = series_of(schedule(text, zone)), at(day, zone)
    ticks = [series.at_or_before(start)]
    while ticks[-1] < start + timedelta(days=2):
        ticks.append(series.after(ticks[-1]))
    assert ticks == sorted(set(ticks))
    for minutes in range(0, 48 * 60, 25):
        moment = start + timedelta(minutes=minutes)
        assert series.after(moment) == min(tick for tick in ticks if tick > moment)
        assert series.at_or_before(moment) == max(tick for tick in ticks if tick <= moment)


def test_weekday_mornings_in_sydney_are_dated_that_day_across_a_clock_change():
    zone = "Australia/Sydney"
    runs = upcoming_runs(schedule("0 8 * * 1-5", zone), None, at("2024-04-04T00:00Z"), 3)
    assert local(runs, zone, "%a %d %H:%M") == ["Fri 05 08:00", "Mon 08 08:00", "Tue 09 08:00"]
    assert runs[1] == RunDates(*[at("2024-04-07T22:00Z")] * 2, runs[0].run_after, runs[1].run_after)


def test_without_a_start_date_the_first_run_is_the_next_tick():
    daily, now = schedule("0 8 * * *"), at("2024-03-15 08:01")
    assert next_run(daily, None, now).run_after == at("2024-03-16 08:00")
    assert owed_runs(daily, None, now) == []


@pytest.mark.parametrize(("now", "day"), [("10:00", 15), ("11:00", 16)])
def test_airflow_3_still_runs_a_tick_that_a_new_dag_just_missed(now, day):
    daily = schedule("0 8 * * *", dating=Dating.TRIGGER)
    assert next_run(daily, None, at(f"2024-03-15 {now}")).run_after.day == day


@pytest.mark.parametrize("dating", Dating)
@pytest.mark.parametrize("text", ["@hourly", "1h"])
def test_after_downtime_the_latest_tick_runs_and_the_others_are_missed(text, dating):
    hourly = schedule(text, dating=dating, start_date=at("2024-03-01"))
    last = next_run(hourly, None, at("2024-03-15 08:00"))
    chosen = next_run(hourly, last, at("2024-03-15 11:30"))
    assert chosen.run_after.hour == 11
    assert [run.run_after.hour for run in missed_runs(hourly, last, chosen)] == [9, 10]


def test_changing_hourly_to_daily_repeats_no_covered_day():
    fields = {"dating": Dating.INTERVAL, "catchup": True, "start_date": at("2024-03-01")}
    now = at("2024-03-15 10:30")
    last = owed_runs(schedule("@hourly", **fields), None, now)[-1]
    following = upcoming_runs(schedule("@daily", **fields), last, now, 2)
    assert local(following, "UTC") == ["16 00:00", "17 00:00"]


def test_a_start_date_that_moves_with_each_load_keeps_the_interval():
    last = next_run(schedule("1d", start_date=at("2024-03-15 08:00")), None, at("2024-03-15 08:00"))
    now = at("2024-03-15 08:15")
    assert next_run(schedule("1d", start_date=now), last, now).run_after == at("2024-03-16 08:00")


def test_months_keep_their_day():
    monthly = schedule("every month", start_date=at("2024-01-31"), catchup=True)
    runs = upcoming_runs(monthly, None, at("2025-01-01"), 3)
    assert local(runs, "UTC", "%m-%d") == ["01-31", "02-29", "03-31"]


def test_a_cron_line_with_a_year_ends():
    runs = upcoming_runs(schedule("0 0 1 1 * 0 2030"), None, at("2029-06-01"))
    assert local(runs, "UTC", "%Y") == ["2030"]


@pytest.mark.parametrize("dating", Dating)
def test_a_backfill_includes_both_ends(dating):
    runs = runs_between(schedule("@daily", dating=dating), at("2024-03-01"), at("2024-03-03"))
    assert local(runs, "UTC", "%d") == ["01", "02", "03"]


def test_backfills_that_are_backwards_or_endless_are_refused():
    with pytest.raises(InputError, match="before the start"):
        runs_between(schedule("@daily"), at("2024-03-03"), at("2024-03-01"))
    with pytest.raises(InputError, match="more than 100,000"):
        runs_between(schedule("* * * * *"), at("1990-01-01"), at("2024-03-01"))


def test_manual_runs_in_each_dialect():
    now, date = datetime(2024, 3, 18, 9, tzinfo=UTC), at("2024-03-15")
    ours = manual_dates(schedule("0 8 * * *"), Dialect.NBFLOW, now)
    assert ours == RunDates(now, now, at("2024-03-18 08:00"), now)
    assert manual_dates(schedule(None), Dialect.AIRFLOW_3, now) == RunDates(now)
    dated = manual_dates(schedule(None), Dialect.AIRFLOW_2, now, date)
    assert {dialect: run_id_for(dialect, RunType.MANUAL, dated) for dialect in Dialect} == {
        Dialect.NBFLOW: "manual__2024-03-18T09:00:00+00:00",
        Dialect.AIRFLOW_2: "manual__2024-03-15T00:00:00+00:00",
        Dialect.AIRFLOW_3: "manual__2024-03-15T00:00:00+00:00",
    }
