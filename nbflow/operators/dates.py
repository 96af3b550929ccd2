"""Branching and waiting by the weekday, the time or a run's age."""

from collections.abc import Iterable
from datetime import datetime, time
from enum import IntEnum
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.sensors import StatelessSensor
from nbflow.model.base import utcnow
from nbflow.operators.branch import BaseBranchOperator, Choice


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def convert(cls, day: "str | WeekDay") -> "WeekDay":
        try:
            return day if isinstance(day, cls) else cls[str(day).strip().upper()]
        except KeyError:
            raise AirflowException(f"{day!r} isn't a weekday. Write it like 'Monday'.") from None

    get_weekday_number = convert

    @classmethod
    def validate_week_day(cls, week_day: "Days") -> "set[WeekDay]":
        one = isinstance(week_day, str) or not isinstance(week_day, Iterable)
        return {cls.convert(day) for day in ([week_day] if one else week_day)}  # type: ignore[arg-type, union-attr]


Days = str | WeekDay | Iterable[str | WeekDay]


def _run_date(context: Context) -> datetime:
    return context.get("logical_date") or context["dag_run"].run_after  # type: ignore[no-any-return]


class _DateBranch(BaseBranchOperator):
    """Tests the present moment or the run's date, in the DAG's zone."""

    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.use_task_logical_date = (
            use_task_logical_date or use_task_execution_date or use_task_execution_day
        )

    def holds_at(self, moment: datetime) -> bool:
        raise NotImplementedError

    def choose_branch(self, context: Context) -> Choice:
        moment = _run_date(context) if self.use_task_logical_date else utcnow()
        holds = self.holds_at(moment.astimezone(self.dag.timezone))
        return self.follow_task_ids_if_true if holds else self.follow_task_ids_if_false


class BranchDayOfWeekOperator(_DateBranch):
    def __init__(self, *, week_day: Days, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.week_day = WeekDay.validate_week_day(week_day)

    def holds_at(self, moment: datetime) -> bool:
        return moment.isoweekday() in self.week_day


class BranchDateTimeOperator(_DateBranch):
    """Tests for a range, ends included. A range of times of day may span midnight."""

    def __init__(
        self,
        *,
        target_lower: datetime | time | None,
        target_upper: datetime | time | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            raise AirflowException("Give target_lower, target_upper or both.")
        self.target_lower = target_lower
        self.target_upper = target_upper

    def holds_at(self, moment: datetime) -> bool:
        lower, upper = (_on_day_of(moment, end) for end in (self.target_lower, self.target_upper))
        are_times = isinstance(self.target_lower, time) and isinstance(self.target_upper, time)
        if are_times and upper < lower:
            return moment >= lower or moment <= upper
        return lower <= moment <= upper


def _on_day_of(moment: datetime, bound: datetime | time | None) -> datetime:
    if bound is None:
        return moment
    whole = datetime.combine(moment.date(), bound) if isinstance(bound, time) else bound
    return whole if whole.tzinfo else whole.replace(tzinfo=moment.tzinfo)


class DayOfWeekSensor(StatelessSensor):
    """Waits until the present day in UTC, or the run's date, is one of the given weekdays."""

    def __init__(
        self,
        *,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = WeekDay.validate_week_day(week_day)
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day

    def poke(self, context: Context) -> bool:
        moment = _run_date(context) if self.use_task_logical_date else utcnow()
        return moment.isoweekday() in self.week_day
