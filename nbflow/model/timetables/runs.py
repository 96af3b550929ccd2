"""Which runs a schedule gives.

`last` is the latest scheduled run. `active_since` is when the DAG was last unpaused or given this
schedule, and defaults to now.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

from nbflow.model.errors import InputError
from nbflow.model.limits import BACKFILL_RUNS
from nbflow.model.schedule import Continuous, Cron, Dating, Every, Listed, Once, RunDates, Schedule
from nbflow.model.timetables.series import FIRST, INSTANT, NEVER, Series, series_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SAMPLE = 5_000
_HOPELESS = 2 * BACKFILL_RUNS / _SAMPLE


def next_run(
    schedule: Schedule, last: RunDates | None, now: datetime, active_since: datetime | None = None
) -> RunDates | None:
    """The run to make next. It is due if its `run_after` isn't after `now`."""
    since = active_since or now
    run: RunDates | None
    match schedule.ticks:
        case Cron() | Every() if schedule.dating is Dating.INTERVAL:
            run = _next_interval(schedule, last, now, since)
        case Cron() | Every():
            run = _next_tick(schedule, last, now, since)
        case Listed(runs=listed):
            run = _next_listed(schedule, listed, last, now, since)
        case Once() if last is None:
            run = _instant(schedule.start_date or since)
        case Continuous():
            start = last.run_after if last else schedule.start_date or now
            end = max(now, start + INSTANT if last else start)
            run = RunDates(end, end if schedule.dating is Dating.TICK else start, start, end)
        case _:
            run = None
    return run if run and run.run_after < NEVER and _before_end(schedule, run) else None


def upcoming_runs(
    schedule: Schedule,
    last: RunDates | None,
    now: datetime,
    count: int = 5,
    active_since: datetime | None = None,
) -> list[RunDates]:
    """The next runs, starting with any that are owed."""
    most = min(count, 1) if isinstance(schedule.ticks, Continuous) else count
    return list(islice(_runs_from(schedule, last, now, active_since), most))


def owed_runs(
    schedule: Schedule,
    last: RunDates | None,
    now: datetime,
    active_since: datetime | None = None,
    limit: int = 10_000,
) -> list[RunDates]:
    """The runs that are due already, as far as `limit`."""
    runs = _runs_from(schedule, last, now, active_since)
    return list(islice(takewhile(lambda run: run.run_after <= now, runs), limit))


def runs_between(schedule: Schedule, start: datetime, end: datetime) -> list[RunDates]:
    """The runs whose logical date is from `start` to `end`, both included: a backfill's."""
    if end < start:
        raise InputError(f"The end, {end:%Y-%m-%d %H:%M} UTC, is before the start. Swap them.")
    match schedule.ticks:
        case Cron() | Every():
            runs = takewhile(lambda run: _date(run) <= end, _runs_dated_from(schedule, start))
            found = list(islice(runs, _SAMPLE))
            # Far too many are refused by their pace, without the seconds that listing them takes.
            if len(found) == _SAMPLE and (end - start) / (_date(found[-1]) - start) > _HOPELESS:
                raise _too_many()
            found += islice(runs, BACKFILL_RUNS)
        case Listed(runs=listed):
            found = [run for run in listed if start <= _date(run) <= end]
        case _:
            found = [_instant(start)]
    if len(found) > BACKFILL_RUNS:
        raise _too_many()
    return found


def missed_runs(
    schedule: Schedule,
    last: RunDates | None,
    chosen: RunDates,
    active_since: datetime | None = None,
    limit: int = 1_000,
) -> list[RunDates]:
    """The latest `limit` runs passed over between `last` and `chosen`, oldest first."""
    floor = max(last.run_after if last else FIRST, active_since or FIRST)

    def counts(run: RunDates) -> bool:
        return run.run_after > floor and _after_start(schedule, run)

    earlier: Iterator[RunDates]
    if isinstance(schedule.ticks, Listed):
        earlier = (run for run in schedule.ticks.runs[::-1] if run.run_after < chosen.run_after)
    elif isinstance(schedule.ticks, Cron | Every):
        earlier = _runs_before(schedule, chosen.run_after)
    else:
        return []
    return list(islice(takewhile(counts, earlier), limit))[::-1]


def rewound(schedule: Schedule, last: RunDates | None, now: datetime) -> RunDates | None:
    """What to go on from if the clock was set back to before `last`: the latest tick until now."""
    if last is None or last.run_after <= now or isinstance(schedule.ticks, Once | None):
        return last
    if not isinstance(schedule.ticks, Cron | Every):
        return _instant(now)
    series = _continued(schedule, last)
    return _run_at(schedule, series, series.at_or_before(now))


def _too_many() -> InputError:
    return InputError(f"That is more than {BACKFILL_RUNS:,} runs. Backfill a shorter period.")


def _runs_from(
    schedule: Schedule, last: RunDates | None, now: datetime, active_since: datetime | None
) -> Iterator[RunDates]:
    while last := next_run(schedule, last, now, active_since):
        yield last


def _runs_dated_from(schedule: Schedule, start: datetime) -> Iterator[RunDates]:
    series = series_of(schedule, schedule.start_date if schedule.dating is Dating.TICK else start)
    tick = series.at_or_after(start + timedelta(seconds=schedule.lookback))
    previous = series.before(tick)
    if schedule.dating is Dating.INTERVAL:
        previous, tick = tick, series.after(tick)
    while tick < NEVER:
        yield _run_at(schedule, series, tick, previous)
        previous, tick = tick, series.after(tick)


def _runs_before(schedule: Schedule, tick: datetime) -> Iterator[RunDates]:
    series = _continued(schedule, _instant(tick))
    while (tick := series.before(tick)) > FIRST:
        yield _run_at(schedule, series, tick)


def _continued(schedule: Schedule, last: RunDates | None) -> Series:
    """Airflow counts an interval from the last run; we count from the start date."""
    return series_of(schedule, last.run_after if last and schedule.dating != Dating.TICK else None)


def _next_tick(
    schedule: Schedule, last: RunDates | None, now: datetime, since: datetime
) -> RunDates:
    start, ours = schedule.start_date, schedule.dating is Dating.TICK
    if isinstance(schedule.ticks, Every) and not (ours or last or (start and schedule.catchup)):
        return _run_at(schedule, series_of(schedule), max(now, start or now))
    series = _continued(schedule, last)
    floors = [series.after(last.run_after)] if last else []
    if last and start and last.run_after < start <= now:
        # A start date of now() moves with every load, and must not set off a run each time.
        floors.append(series_of(schedule, last.run_after).after(last.run_after))
    if start:
        floors.append(series.at_or_after(start))
    elif ours and not (last and schedule.catchup):
        floors.append(series.after(since))
    elif not last:
        floors.append(_first_trigger(series, since, schedule.grace))
    tick = max(floors)
    if tick < now and not schedule.catchup:
        tick = max(tick, series.at_or_before(now))
    return _run_at(schedule, series, tick)


def _first_trigger(series: Series, since: datetime, grace: float | None) -> datetime:
    """Airflow 3 still runs a tick that a new DAG only just missed."""
    previous, following = series.at_or_before(since), series.at_or_after(since)
    if grace is None:
        grace = max(300, (following - previous).total_seconds() / 10)
    return previous if (since - previous).total_seconds() <= grace else following


def _next_interval(
    schedule: Schedule, last: RunDates | None, now: datetime, since: datetime
) -> RunDates:
    ticks, earliest = schedule.ticks, schedule.start_date
    floors = []
    if earliest:
        floors.append(series_of(schedule).at_or_after(earliest))
    if last:
        series = _continued(schedule, last)
        start = series.at_or_before(last.interval_end or last.run_after)
        # After a change of schedule, the interval that holds the last run is covered already.
        floors.append(start if start > (last.interval_start or FIRST) else series.after(start))
    if not (floors and schedule.catchup):
        grid = series_of(
            schedule, _EPOCH if isinstance(ticks, Every) and not ticks.months else None
        )
        floors.append(grid.before(grid.at_or_before(since if schedule.catchup else now)))
    start = max(floors)
    end = series_of(schedule, start).after(start)
    return RunDates(end, start, start, end)


def _next_listed(
    schedule: Schedule,
    listed: tuple[RunDates, ...],
    last: RunDates | None,
    now: datetime,
    since: datetime,
) -> RunDates | None:
    floor = last.run_after if last else FIRST
    runs = [run for run in listed if run.run_after > floor and _after_start(schedule, run)]
    if not schedule.catchup:
        # An event from before the DAG was active is past; an interval's data is still owed.
        runs = [run for run in runs if run.run_after >= since or _date(run) < run.run_after]
        runs = runs[max(0, sum(run.run_after <= now for run in runs) - 1) :]
    return runs[0] if runs else None


def _run_at(
    schedule: Schedule, series: Series, tick: datetime, previous: datetime | None = None
) -> RunDates:
    if schedule.dating is Dating.TRIGGER:
        start = tick - timedelta(seconds=schedule.lookback)
    else:
        start = previous or series.before(tick)
    return RunDates(tick, tick if schedule.dating is Dating.TICK else start, start, tick)


def _instant(moment: datetime) -> RunDates:
    return RunDates(moment, moment, moment, moment)


def _date(run: RunDates) -> datetime:
    return run.logical_date or run.run_after


def _bounded_date(schedule: Schedule, run: RunDates) -> datetime:
    return run.run_after if schedule.lookback else _date(run)


def _after_start(schedule: Schedule, run: RunDates) -> bool:
    return _bounded_date(schedule, run) >= (schedule.start_date or FIRST)


def _before_end(schedule: Schedule, run: RunDates) -> bool:
    return _bounded_date(schedule, run) <= (schedule.end_date or NEVER)
