"""Timetables as users write them. Each turns itself into the `Schedule` that is stored."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from nbflow.authoring import bridge
from nbflow.authoring.assets import AssetAll, BaseAsset
from nbflow.authoring.dates import to_pendulum, to_utc, to_zone
from nbflow.model import timetables
from nbflow.model.errors import InputError
from nbflow.model.schedule import Continuous, Cron, Dating, Every, Listed, Once, RunDates, Schedule
from nbflow.model.services import RunQuery
from nbflow.model.states import Dialect, RunType
from nbflow.model.timetables.series import Series, series_of

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG

_LISTED_AHEAD = 200
_ANY_AGE = 1e12
_INNER_STEPS = ("_get_next", "_get_prev", "_align_to_next", "_align_to_prev", "_skip_to_latest")


class DataInterval(NamedTuple):
    start: Any
    end: Any

    @classmethod
    def exact(cls, at: datetime) -> DataInterval:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    earliest: Any
    latest: Any
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: Any
    data_interval: DataInterval

    @classmethod
    def exact(cls, at: datetime) -> DagRunInfo:
        return cls(at, DataInterval.exact(at))

    @classmethod
    def interval(cls, start: datetime, end: datetime) -> DagRunInfo:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> Any:
        return self.data_interval.start


class Timetable:
    """Extend it with `next_dagrun_info`. Its runs are worked out when the file is loaded."""

    description = ""
    asset_condition = AssetAll()
    needs_start_date = can_be_scheduled = periodic = True

    @property
    def summary(self) -> str:
        return type(self).__name__

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        raise NotImplementedError(f"{type(self).__name__} needs a `next_dagrun_info` method.")

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        return DataInterval.exact(run_after)

    def generate_run_id(self, *, run_type: str, logical_date: datetime, **extra: Any) -> str:
        return f"{run_type}__{logical_date.isoformat()}"

    def validate(self) -> None:
        """Raise `AirflowTimetableInvalid` here to refuse the DAG."""

    def manual_interval(self, date: datetime) -> DataInterval | None:
        """A manual run's interval, if only the user's own code can tell it."""
        if type(self).__module__ == __name__:
            return None
        return self.infer_manual_data_interval(run_after=to_pendulum(date))

    def to_schedule(self, bounds: Schedule, dag_id: str) -> Schedule:
        query = RunQuery((dag_id,), run_types=(RunType.SCHEDULED,), newest_first=True, limit=1)
        earlier = bridge.services().find_runs(query)
        last = run_info(earlier[0].dates).data_interval if earlier else None
        limits = to_pendulum(bounds.start_date), to_pendulum(bounds.end_date), bounds.catchup
        runs: list[RunDates] = []
        while len(runs) < _LISTED_AHEAD and (
            info := self.next_dagrun_info(
                last_automated_data_interval=last, restriction=TimeRestriction(*limits)
            )
        ):
            last = info.data_interval
            dates = RunDates(*map(to_utc, (info.run_after, last.start, last.start, last.end)))
            if runs and dates == runs[-1]:
                break
            runs.append(dates)
        listed = Listed(tuple(runs), complete=len(runs) < _LISTED_AHEAD)
        return replace(bounds, ticks=listed, text=self.description or self.summary)


def run_info(dates: RunDates) -> DagRunInfo:
    interval = DataInterval(to_pendulum(dates.interval_start), to_pendulum(dates.interval_end))
    return DagRunInfo(to_pendulum(dates.run_after), interval)


class _Known(Timetable):
    """One that the scheduler can work out for itself, unless a subclass changes its runs."""

    def __init__(self, zone: str | tzinfo | None = None, **fields: Any) -> None:
        self._fields = fields | ({"timezone": timetables.zone_name(zone)} if zone else {})
        self.needs_start_date = fields.get("ticks") is not None

    @property
    def summary(self) -> str:
        return str(self._fields.get("text", "None"))

    def to_schedule(self, bounds: Schedule, dag_id: str) -> Schedule:
        for name in _INNER_STEPS:
            if getattr(type(self), name, None) is not getattr(_Known, name, None):
                raise InputError(
                    f"nbflow never calls {type(self).__name__}.{name}. "
                    "Override next_dagrun_info instead."
                )
        if type(self).next_dagrun_info is not _Known.next_dagrun_info:
            return super().to_schedule(bounds, dag_id)
        return replace(bounds, **self._fields)

    # Subclasses written for Airflow use these private names of its timetables.
    _expression = property(lambda self: self._fields.get("text"))
    _timezone = property(lambda self: to_zone(self._fields.get("timezone", "UTC")))

    def _get_next(self, current: datetime) -> Any:
        return to_pendulum(self._series(current).after(to_utc(current)))

    def _get_prev(self, current: datetime) -> Any:
        return to_pendulum(self._series(current).before(to_utc(current)))

    def _align_to_next(self, current: datetime) -> Any:
        return current if self._align_to_prev(current) == current else self._get_next(current)

    def _align_to_prev(self, current: datetime) -> Any:
        return to_pendulum(self._series(current).at_or_before(to_utc(current)))

    def _series(self, anchor: datetime) -> Series:
        return series_of(replace(Schedule(), **self._fields), to_utc(anchor))

    def infer_manual_data_interval(self, *, run_after: datetime) -> DataInterval:
        schedule, date = replace(Schedule(), **self._fields), to_utc(run_after)
        return run_info(timetables.manual_dates(schedule, Dialect.NBFLOW, date, date)).data_interval

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        from nbflow.model.base import utcnow

        start, end = to_utc(restriction.earliest), to_utc(restriction.latest)
        bounds = Schedule(start_date=start, end_date=end, catchup=restriction.catchup)
        last = None
        if interval := last_automated_data_interval:
            began, ended = to_utc(interval.start), to_utc(interval.end)
            last = RunDates(ended, began, began, ended)
        following = timetables.next_run(replace(bounds, **self._fields), last, utcnow(), None)
        return run_info(following) if following else None


def _cron(*lines: str) -> dict[str, Any]:
    parsed = [timetables.parse_ticks(line) for line in lines]
    expressions = [each for cron in parsed if isinstance(cron, Cron) for each in cron.expressions]
    if not lines or len(expressions) != len(lines):
        raise InputError(f"This timetable takes cron lines, not {', '.join(lines)!r}.")
    return {"ticks": Cron(tuple(expressions)), "text": ", ".join(lines)}


def _every(delta: Any) -> Every:
    if isinstance(delta, timedelta):
        return Every(delta.total_seconds())
    if any(getattr(delta, name) is not None for name in ("weekday", "day", "month", "hour")):
        raise InputError(f"nbflow can't repeat every {delta!r}. Write it as a cron line.")
    rest = timedelta(delta.days, delta.seconds, hours=delta.hours, minutes=delta.minutes)
    return Every(rest.total_seconds(), delta.years * 12 + delta.months)


def _delta(delta: Any) -> dict[str, Any]:
    every = _every(delta)
    if every.seconds <= 0 and every.months <= 0:
        raise InputError(f"A schedule's interval must be more than nothing, not {delta!r}.")
    return {"ticks": every, "text": str(delta)}


def _triggering(interval: Any, run_immediately: bool | timedelta = False) -> dict[str, Any]:
    if (lookback := _every(interval)).months:
        raise InputError("A trigger timetable's interval can't be in months. Give a timedelta.")
    grace = _ANY_AGE if run_immediately else None
    if isinstance(run_immediately, timedelta):
        grace = run_immediately.total_seconds()
    return {"dating": Dating.TRIGGER, "lookback": lookback.seconds, "grace": grace}


class NullTimetable(_Known):
    can_be_scheduled = periodic = False


class OnceTimetable(_Known):
    def __init__(self) -> None:
        super().__init__(ticks=Once(), text="@once")


class ContinuousTimetable(_Known):
    def __init__(self) -> None:
        super().__init__(ticks=Continuous(), text="@continuous")


class CronDataIntervalTimetable(_Known):
    def __init__(self, cron: str, timezone: str | tzinfo) -> None:
        super().__init__(timezone, dating=Dating.INTERVAL, **_cron(cron))


class DeltaDataIntervalTimetable(_Known):
    def __init__(self, delta: Any) -> None:
        super().__init__(dating=Dating.INTERVAL, **_delta(delta))


class MultipleCronTriggerTimetable(_Known):
    def __init__(
        self,
        *crons: str,
        timezone: str | tzinfo,
        interval: Any = timedelta(),
        run_immediately: bool | timedelta = False,
    ) -> None:
        super().__init__(timezone, **_cron(*crons), **_triggering(interval, run_immediately))


class CronTriggerTimetable(MultipleCronTriggerTimetable):
    def __init__(self, cron: str, **options: Any) -> None:
        super().__init__(cron, **options)


class DeltaTriggerTimetable(_Known):
    def __init__(self, delta: Any, *, interval: Any = timedelta()) -> None:
        super().__init__(**_delta(delta), **_triggering(interval))


class EventsTimetable(_Known):
    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        runs = tuple(RunDates(at, at, at, at) for at in sorted(set(map(to_utc, event_dates))))
        listed = Listed(runs, manual_uses_last=restrict_to_events)
        super().__init__(ticks=listed, text=description or f"{len(runs)} events")


def _all_of(assets: Any) -> AssetAll:
    return AssetAll(*([assets] if isinstance(assets, BaseAsset) else assets))


class AssetTriggeredTimetable(_Known):
    def __init__(self, assets: Any) -> None:
        self.asset_condition = _all_of(assets)
        super().__init__(assets=self.asset_condition.condition())


class AssetOrTimeSchedule(Timetable):
    def __init__(self, *, timetable: Timetable, assets: Any = None, datasets: Any = None) -> None:
        self.timetable, self.asset_condition = timetable, _all_of(assets or datasets)

    def manual_interval(self, date: datetime) -> DataInterval | None:
        return self.timetable.manual_interval(date)

    def to_schedule(self, bounds: Schedule, dag_id: str) -> Schedule:
        timed = self.timetable.to_schedule(bounds, dag_id)
        return replace(timed, assets=self.asset_condition.condition())


def to_timetable(schedule: Any, zone: tzinfo, dating: Dating) -> Timetable:
    if isinstance(schedule, Timetable):
        return schedule
    if schedule is None or schedule in ([], ()):
        return NullTimetable()
    if isinstance(schedule, str):
        return _Known(zone, ticks=timetables.parse_ticks(schedule), text=schedule, dating=dating)
    if isinstance(schedule, timedelta) or type(schedule).__name__ == "relativedelta":
        return _Known(zone, dating=dating, **_delta(schedule))
    if isinstance(schedule, BaseAsset | list | tuple | set):
        return AssetTriggeredTimetable(schedule)
    raise InputError(
        f"{schedule!r} isn't a schedule. Give a cron line, a timedelta, a timetable or assets."
    )


def schedule_of(dag: DAG) -> Schedule:
    bounds = Schedule(
        timezone=timetables.zone_name(dag.timezone),
        dating=dag.rules.dating,
        catchup=dag.catchup,
        start_date=_within_reach(dag.start_date or _earliest_task_start(dag)),
        end_date=_within_reach(dag.end_date),
    )
    dag.timetable.validate()
    return dag.timetable.to_schedule(bounds, dag.dag_id)


def _within_reach(moment: datetime | None) -> datetime | None:
    """People write `datetime.min` for "always", and no arithmetic works that near the edge."""
    if moment is None or 1900 <= moment.year < 9000:
        return to_utc(moment)
    return to_utc(datetime(1900 if moment.year < 1900 else 9000, 1, 1))


def _earliest_task_start(dag: DAG) -> datetime | None:
    starts = [to_pendulum(task.start_date, dag.timezone) for task in dag.tasks if task.start_date]
    return min(starts, default=None)


def tick_beside(dag: DAG, moment: datetime, following: bool) -> datetime | None:
    """The schedule's first tick after `moment`, or its last before it."""
    schedule, date = schedule_of(dag), to_utc(moment)
    if not isinstance(schedule.ticks, Cron | Every):
        return None
    series = series_of(schedule, date)
    return series.after(date) if following else series.before(date)


def runs_between(dag: DAG, earliest: datetime | None, latest: datetime) -> list[RunDates]:
    schedule = schedule_of(dag)
    since = to_utc(earliest or schedule.start_date or latest)
    return timetables.runs_between(schedule, since, to_utc(latest))
