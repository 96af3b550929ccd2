"""Cron lines and intervals, as one kind of thing: an ordered series of instants."""

from abc import ABC, abstractmethod
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from nbflow.model.schedule import Cron, Dating, Every, Schedule
from nbflow.model.timetables import cron
from nbflow.model.timetables.zones import tzinfo_of

FIRST = datetime(1000, 1, 1, tzinfo=UTC)
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
INSTANT = timedelta(microseconds=1)

_DAY = 86_400
_MONTH = 30.436875 * _DAY
_A_MONDAY_AND_NEW_YEAR = datetime(2001, 1, 1)


class Series(ABC):
    """A series that has no such tick answers `NEVER` or `FIRST`."""

    @abstractmethod
    def after(self, moment: datetime) -> datetime: ...

    @abstractmethod
    def at_or_before(self, moment: datetime) -> datetime: ...

    def at_or_after(self, moment: datetime) -> datetime:
        return self.after(moment - INSTANT)

    def before(self, moment: datetime) -> datetime:
        return self.at_or_before(moment - INSTANT)


def series_of(schedule: Schedule, anchor: datetime | None = None) -> Series:
    """The ticks of a cron or interval schedule. An interval's pass through `anchor`."""
    ticks, zone = schedule.ticks, tzinfo_of(schedule.timezone)
    if isinstance(ticks, Cron):
        return _CronSeries(ticks.expressions, zone)
    assert isinstance(ticks, Every)
    anchor = anchor or schedule.start_date or _A_MONDAY_AND_NEW_YEAR.replace(tzinfo=zone)
    # Our own whole days keep their time of day when clocks change; Airflow's last 24 hours.
    by_wall_clock = schedule.dating is Dating.TICK and ticks.seconds % _DAY == 0
    return _IntervalSeries(ticks, anchor.astimezone(zone if by_wall_clock else UTC))


@dataclass(frozen=True)
class _CronSeries(Series):
    expressions: tuple[str, ...]
    zone: tzinfo

    def after(self, moment: datetime) -> datetime:
        start = moment.astimezone(UTC).replace(microsecond=0)
        return min(cron.nearest(line, self.zone, start, 1) or NEVER for line in self.expressions)

    def at_or_before(self, moment: datetime) -> datetime:
        start = moment.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
        return max(cron.nearest(line, self.zone, start, -1) or FIRST for line in self.expressions)


@dataclass(frozen=True)
class _IntervalSeries(Series):
    step: Every
    anchor: datetime

    def after(self, moment: datetime) -> datetime:
        return self._tick(self._index(moment) + 1)

    def at_or_before(self, moment: datetime) -> datetime:
        return self._tick(self._index(moment))

    def _index(self, moment: datetime) -> int:
        length = self.step.seconds + self.step.months * _MONTH
        index = int((moment.timestamp() - self.anchor.timestamp()) // length)
        while self._tick(index) > moment:
            index -= 1
        while self._tick(index + 1) <= moment:
            index += 1
        return index

    def _tick(self, index: int) -> datetime:
        start = self.anchor
        year, month = divmod(start.year * 12 + start.month - 1 + index * self.step.months, 12)
        try:
            day = min(start.day, monthrange(year, month + 1)[1])
            tick = start.replace(year, month + 1, day) + index * timedelta(
                seconds=self.step.seconds
            )
            return tick.astimezone(UTC)
        except (OverflowError, ValueError):
            return (datetime.max if index > 0 else datetime.min).replace(tzinfo=UTC)
