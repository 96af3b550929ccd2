"""What a deferred task waits for. Triggers run side by side, in the triggerer's event loop."""

import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from nbflow.authoring.exceptions import AirflowFailException, AirflowSkipException, TaskDeferred
from nbflow.model.base import utcnow
from nbflow.model.states import TaskState


@dataclass
class TriggerEvent:
    """Resumes the task, whose method gets the payload as `event`."""

    payload: Any


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task, without calling the method that it named."""

    task_instance_state: TaskState

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(self.task_instance_state)
        self.xcoms = xcoms or {}

    def end_task(self, ti: Any) -> None:
        for key, value in self.xcoms.items():
            ti.xcom_push(key, value)
        if self.task_instance_state is TaskState.SKIPPED:
            raise AirflowSkipException("The trigger skipped the task.")
        if self.task_instance_state is TaskState.FAILED:
            raise AirflowFailException("The trigger failed the task.")


class TaskSuccessEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.SUCCESS


class TaskFailedEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.FAILED


class TaskSkippedEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.SKIPPED


@dataclass
class StartTriggerArgs:
    """The deferral that an operator with `start_from_trigger` makes in place of `execute`."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return self.trigger_cls, self.trigger_kwargs or {}

    def deferral(self) -> TaskDeferred:
        return TaskDeferred(
            trigger=self,
            method_name=self.next_method,
            kwargs=self.next_kwargs,
            timeout=self.timeout,
        )


class BaseTrigger:
    """Write `serialize`, and `run` as an async generator that yields one `TriggerEvent`."""

    log = logging.getLogger("airflow.task.trigger")

    def __init__(self, **kwargs: Any) -> None:
        pass

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """The class's dotted name, and the arguments that make this trigger again."""
        raise NotImplementedError(f"{type(self).__name__} needs a serialize method.")

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} needs a run method.")

    async def cleanup(self) -> None:
        """Called when the trigger has fired, failed or been cancelled."""


class PlainTrigger(BaseTrigger):
    """A trigger whose attributes are its arguments."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__qualname__}", dict(vars(self))


class DateTimeTrigger(BaseTrigger):
    """Fires at a moment, which is its payload."""

    def __init__(self, moment: datetime, *, end_from_trigger: bool = False) -> None:
        if not isinstance(moment, datetime) or moment.tzinfo is None:
            raise ValueError(f"A trigger's moment needs a date and a time zone, unlike {moment!r}.")
        self.moment = moment
        self.end_from_trigger = end_from_trigger

    @property
    def wake_at(self) -> datetime | None:
        """Set if the scheduler's own clock can stand in for the trigger."""
        unchanged = type(self).run is DateTimeTrigger.run
        return self.moment if unchanged and not self.end_from_trigger else None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"moment": self.moment, "end_from_trigger": self.end_from_trigger}
        return f"{__name__}.DateTimeTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        # In short sleeps, because the event loop's clock stops while a laptop is shut.
        while (left := self.moment.timestamp() - utcnow().timestamp()) > 0:
            await asyncio.sleep(min(left, 30))
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(utcnow() + delta, end_from_trigger=end_from_trigger)
