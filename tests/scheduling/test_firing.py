"""Runs are made from ticks and assets, on a real store with a clock that the test moves."""

import random
from datetime import timedelta

import pytest

from nbflow.model.records import AssetEvent
from nbflow.model.schedule import AssetCondition, Dating, Listed, RunDates, Schedule
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, Dialect, RunType
from nbflow.model.timetables import parse_moment, parse_ticks
from nbflow.scheduler.agenda import Agenda
from nbflow.store import assets, dags, run_edits, runs, tables
from tests.support.history import add_run, dag_of, define, runs_of, spec_of


def at(time):
    return parse_moment(f"2024-03-15 {time}")


class Bench:
    def __init__(self, database):
        self.database = database

    def define(self, ticks, now="08:30", *, dialect=Dialect.NBFLOW, most=16, **fields):
        ticks = parse_ticks(ticks) if isinstance(ticks, str) else ticks
        schedule = Schedule(ticks, **fields)
        spec = spec_of(
            schedule=schedule, dialect=dialect, max_active_runs=most, paused_at_first=False
        )
        define(self.database, spec, at(now))

    def turn(self, now):
        """A new scheduler's first turn. Returns the dates of the runs that it made."""
        now, self.agenda = at(now) if isinstance(now, str) else now, Agenda()
        with self.database.write() as db:
            self.agenda.read(db, now)
            return [f"{run.logical_date:%H:%M}" for run in self.agenda.fire_due(db, now, ())]

    def finish(self):
        with self.database.write() as db:
            db.execute(tables.runs.update().values(state="success"))

    def missed(self):
        with self.database.read() as db:
            return [f"{dates.logical_date:%H:%M}" for dates in dags.missed(db, "a")]

    def pause(self, paused, now):
        with self.database.write() as db:
            dags.set_paused(db, "a", paused, at(now))

    def update(self, *names):
        with self.database.write() as db:
            assets.add(db, [AssetEvent(name, at=at("08:00")) for name in names])


@pytest.fixture
def bench(database):
    return Bench(database)


def test_a_tick_fires_once_and_not_early(bench):
    bench.define("@hourly")
    assert bench.turn("08:59:59.999") == []
    assert bench.agenda.next_wake(()) == at("09:00")
    assert [bench.turn("09:00"), bench.turn("09:00")] == [["09:00"], []]


def test_after_downtime_the_latest_tick_runs_and_the_rest_show_until_backfilled(bench):
    bench.define("@hourly")
    assert bench.turn("11:30") == ["11:00"]
    assert bench.missed() == ["10:00", "09:00"]
    add_run(bench.database, at("10:00"))
    assert bench.missed() == ["09:00"]


def test_ticks_during_a_pause_are_neither_owed_nor_missed(bench):
    bench.define("@hourly")
    bench.pause(True, "08:40")
    assert bench.turn("10:00") == []
    bench.pause(False, "11:30")
    assert [bench.turn("11:30"), bench.turn("12:00"), bench.missed()] == [[], ["12:00"], []]


def test_catch_up_is_bounded_by_max_active_runs_and_says_so(bench):
    bench.define("@hourly", most=2, catchup=True, start_date=at("04:00"))
    assert [bench.turn("08:30"), bench.turn("08:30")] == [["04:00", "05:00"], []]
    assert "06:00 is due" in dag_of(bench.database).reason
    bench.finish()
    assert bench.turn("08:30") == ["06:00", "07:00"]
    bench.finish()
    assert bench.turn("08:30") == ["08:00"]
    assert dag_of(bench.database).reason == ""


def test_one_overlapping_tick_queues_and_no_backlog_grows(bench):
    bench.define("@hourly", most=1)
    assert [bench.turn(f"{hour}:00") for hour in (9, 10, 11, 12)] == [["09:00"], ["10:00"], [], []]
    assert "max_active_runs is 1" in dag_of(bench.database).reason
    bench.finish()
    assert [bench.turn("12:30"), bench.missed()] == [["12:00"], ["11:00"]]


def test_a_clock_set_back_repeats_no_tick(bench):
    bench.define("@hourly")
    assert [bench.turn("09:00"), bench.turn("10:00")] == [["09:00"], ["10:00"]]
    assert [bench.turn(time) for time in ("08:45", "09:00", "10:00")] == [[], [], []]
    assert bench.turn("11:00") == ["11:00"]


def test_a_clock_that_was_a_year_ahead_stalls_nothing(bench):
    bench.define("@hourly")
    assert bench.turn(at("20:00") + timedelta(days=365)) == ["20:00"]
    assert [bench.turn("08:45"), bench.turn("09:00"), bench.missed()] == [[], ["09:00"], []]


@pytest.mark.parametrize(("dated", "made"), [("09:00", []), ("03:00", ["09:00"])])
def test_a_manual_run_that_took_the_ticks_id(bench, dated, made):
    bench.define("@hourly")
    add_run(bench.database, at(dated), run_id="scheduled__2024-03-15T09:00:00+00:00")
    assert [bench.turn("09:00"), bench.turn("10:00")] == [made, ["10:00"]]


def test_an_edited_schedule_starts_with_its_next_tick(bench):
    bench.define("0 9 * * *")
    assert bench.turn("09:00") == ["09:00"]
    bench.define("0 12,18 * * *", now="15:00")
    assert [bench.turn("15:00"), bench.turn("18:00")] == [[], ["18:00"]]


def test_clearing_a_run_of_an_earlier_schedule_repeats_no_tick(bench):
    bench.define("@hourly")
    assert bench.turn("09:00") + bench.turn("10:00") == ["09:00", "10:00"]
    bench.finish()
    bench.define("0 9,18 * * *", now="10:30")
    oldest = runs_of(bench.database, "a")[0]
    with bench.database.write() as db:
        run_edits.clear(db, oldest, [], at("10:40"))
    assert [bench.turn("11:00"), bench.turn("18:00")] == [[], ["18:00"]]


def test_hourly_made_daily_goes_on_and_repeats_no_day_though_an_old_run_is_cleared(bench):
    airflow = {"dialect": Dialect.AIRFLOW_2, "dating": Dating.INTERVAL, "catchup": True}
    day, start = timedelta(days=1), at("00:00") - timedelta(days=2)
    bench.define("@hourly", most=99, start_date=start, **airflow)
    while bench.turn("08:30"):
        bench.finish()
    hourly = runs_of(bench.database)
    assert len(hourly) == 56

    bench.define("@daily", now="08:40", start_date=start, **airflow)
    with bench.database.write() as db:
        run_edits.clear(db, hourly[0], [], at("08:45"))
    for days in range(4):
        bench.turn(at("09:00") + days * day)
    daily = runs_of(bench.database)[len(hourly) :]
    assert [run.logical_date for run in daily] == [at("00:00") + day, at("00:00") + 2 * day]


def test_once_and_continuous(bench):
    bench.define("@once")
    assert [bench.turn("08:31"), bench.turn("08:32")] == [["08:30"], []]
    bench.define("@continuous")
    assert bench.turn("08:40") == []
    bench.finish()
    assert [bench.turn("08:41"), bench.turn("08:42")] == [["08:41"], []]


def test_a_used_up_list_has_its_file_loaded_again(bench):
    listed = Listed((RunDates(at("09:00"), at("08:00"), at("08:00"), at("09:00")),), complete=False)
    bench.define(listed, dating=Dating.INTERVAL, dialect=Dialect.AIRFLOW_2)
    assert [bench.turn("08:40"), bench.agenda.take_files_to_reload()] == [[], set()]
    assert [bench.turn("09:00"), bench.agenda.take_files_to_reload()] == [["08:00"], {"dags/a.py"}]


def test_asset_events_wait_for_room_and_then_share_one_run(bench):
    bench.update("x", "y")
    either = AssetCondition("any", ("y", "z"))
    bench.define(None, most=1, assets=AssetCondition("all", ("x",), (either,)))
    bench.update("x", "unrelated")
    assert bench.turn("09:00") == []
    bench.update("z")
    assert bench.turn("09:01") == ["09:01"]
    bench.update("x", "y", "x")
    assert bench.turn("09:02") == []
    assert "updated assets is due" in dag_of(bench.database).reason
    bench.finish()
    assert bench.turn("09:03") == ["09:03"]
    made = runs_of(bench.database)
    assert [[event.asset for event in run.asset_events] for run in made] == [
        ["x", "z"],
        ["x", "y", "x"],
    ]
    assert made[0].run_type is RunType.ASSET_TRIGGERED


@pytest.mark.parametrize("catchup", [False, True])
def test_no_tick_doubles_or_vanishes_under_crashes_sleep_and_clock_jumps(bench, catchup):
    chance, now = random.Random(7), at("08:30")
    bench.define("*/10 * * * *", most=2, catchup=catchup)
    for _ in range(150):
        now += timedelta(minutes=chance.choice([0, 1, 4, 10, 10, 35, -12]))
        now = max(now, at("08:30"))
        with bench.database.engine.connect() as db:
            db.exec_driver_sql("BEGIN" if bench.database.is_sqlite else "SELECT 1")
            agenda = Agenda()
            agenda.read(db, now)
            agenda.fire_due(db, now, ())
            assert len(runs.find(db, RunQuery(states=ACTIVE_RUN_STATES))) <= (2 if catchup else 3)
            (db.rollback if chance.random() < 0.3 else db.commit)()
        if chance.random() < 0.6:
            bench.finish()
    now += timedelta(hours=1)
    for _ in range(100 if catchup else 1):
        bench.finish()
        bench.turn(now)
    with bench.database.read() as db:
        missed = [dates.logical_date for dates in dags.missed(db, "a")]
    accounted = sorted([run.logical_date for run in runs_of(bench.database)] + missed)
    count = (now - at("08:30")) // timedelta(minutes=10)
    assert accounted == [at("08:30") + timedelta(minutes=10 * n) for n in range(1, count + 1)]
    assert bool(missed) != catchup
