"""The dates and ids of runs that no tick makes."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from nbflow.model.schedule import Cron, Dating, Every, Listed, RunDates, Schedule
from nbflow.model.states import Dialect, RunType
from nbflow.model.timetables.series import series_of


def manual_dates(
    schedule: Schedule, dialect: Dialect, now: datetime, logical_date: datetime | None = None
) -> RunDates:
    """Given no date, an Airflow 3 run has none, and any other is dated now."""
    if logical_date is None and dialect is Dialect.AIRFLOW_3:
        return RunDates(now)
    date = (logical_date or now).astimezone(UTC)
    return RunDates(now, date, *_interval_around(schedule, date))


def asset_dates(dialect: Dialect, now: datetime, producers: Sequence[RunDates] = ()) -> RunDates:
    """A run that assets set off covers the intervals of the runs that produced them."""
    if dialect is Dialect.AIRFLOW_3:
        return RunDates(now)
    start = min((run.interval_start for run in producers if run.interval_start), default=now)
    end = max((run.interval_end for run in producers if run.interval_end), default=now)
    return RunDates(now, now, start, end)


def run_id_for(dialect: Dialect, run_type: RunType, dates: RunDates) -> str:
    by_hand_in_3 = dialect is Dialect.AIRFLOW_3 and run_type is RunType.MANUAL
    moment = dates.logical_date if dialect is Dialect.AIRFLOW_2 or by_hand_in_3 else None
    return f"{run_type.value}__{(moment or dates.run_after).astimezone(UTC).isoformat()}"


def _interval_around(schedule: Schedule, date: datetime) -> tuple[datetime, datetime]:
    match schedule.ticks:
        case Cron() | Every() if schedule.dating is Dating.TRIGGER:
            return date - timedelta(seconds=schedule.lookback), date
        case Cron() | Every() if schedule.dating is Dating.TICK:
            return series_of(schedule).before(date), date
        case Cron() | Every():
            series = series_of(schedule, date)
            end = series.at_or_before(date)
            return series.before(end), end
        case Listed(runs=runs, manual_uses_last=True) if runs:
            run = next((run for run in reversed(runs) if run.run_after <= date), runs[0])
            return run.interval_start or run.run_after, run.interval_end or run.run_after
        case _:
            return date, date
