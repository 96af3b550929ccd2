"""Sensors that wait for a moment."""

import math
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.sensors import StatelessSensor
from nbflow.authoring.triggers import DateTimeTrigger
from nbflow.model.base import utcnow
from nbflow.model.timetables import parse_moment


class AlwaysDeferred:
    """Marks the sensors whose names end in `Async`."""


class MomentSensor(StatelessSensor):
    """Sleeps on the scheduler's clock, so it wakes on time and holds no process until then."""

    def __init__(
        self,
        *,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        # Those three only save processes in Airflow; here processes cost little.
        super().__init__(**kwargs)
        self.deferrable = self.deferrable or isinstance(self, AlwaysDeferred)
        if self.deferrable and not self.times_out_when_deferred():
            self.timeout = math.inf

    def times_out_when_deferred(self) -> bool:
        return self.dialect_rules.deferred_clocks_time_out

    def moment(self, context: Context) -> datetime:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        return utcnow() >= self.moment(context)

    def execute(self, context: Context) -> None:
        has_own_poke = type(self).poke is not MomentSensor.poke
        if has_own_poke or not (self.own_instance(context) and self.leaves_between_pokes()):
            super().execute(context)
        else:
            self.sleep_until(context, self.moment(context).timestamp())

    def sleep_until(self, context: Context, timestamp: float, event: Any = None) -> None:
        """The moment is carried along, since working it out again might move it."""
        now = utcnow()
        if (ahead := timestamp - now.timestamp()) <= 0:
            return
        left = self.time_left((now - self.waiting_since(context)).total_seconds())
        self.log.info("Waiting until %s", now + timedelta(seconds=ahead))
        self.defer(
            trigger=DateTimeTrigger(now + timedelta(seconds=min(ahead, left))),
            method_name="sleep_until",
            kwargs={"timestamp": timestamp},
        )


class DateTimeSensor(MomentSensor):
    """Waits until a date and time, which is in UTC unless it names a zone."""

    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: str | datetime, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Context) -> datetime:
        return parse_moment(self.target_time, "UTC")


class TimeSensor(MomentSensor):
    """Waits until a time of day, today, in the DAG's zone."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise AirflowException(f"target_time must be a datetime.time, not {target_time!r}.")
        self.target_time = target_time

    def moment(self, context: Context) -> datetime:
        zone = self.target_time.tzinfo or self.dag.timezone
        today = self.waiting_since(context).astimezone(zone).date()
        return datetime.combine(today, self.target_time, zone)


class TimeDeltaSensor(MomentSensor):
    """Waits until a timedelta, or a number of minutes, after the end of the run's data interval."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(self, *, delta: timedelta | float | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def times_out_when_deferred(self) -> bool:
        return self.dialect_rules.deferred_deltas_time_out

    def moment(self, context: Context) -> datetime:
        base: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return base + _duration(self.delta)


class WaitSensor(MomentSensor):
    """Waits for a timedelta, or a number of minutes, from its own start."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(self, *, time_to_wait: timedelta | float | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait
        self._began: datetime | None = None

    def moment(self, context: Context) -> datetime:
        self._began = self._began or self.waiting_since(context)
        return self._began + _duration(self.time_to_wait)


def _duration(given: timedelta | float | str) -> timedelta:
    return timedelta(minutes=float(given)) if isinstance(given, int | float | str) else given


class DateTimeSensorAsync(DateTimeSensor, AlwaysDeferred): ...


class TimeSensorAsync(TimeSensor, AlwaysDeferred): ...


class TimeDeltaSensorAsync(TimeDeltaSensor, AlwaysDeferred): ...
