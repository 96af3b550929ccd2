"""Tasks that wait for something."""

import random
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)
from nbflow.authoring.instances import TaskInstance
from nbflow.authoring.operator import BaseOperator
from nbflow.model.base import utcnow
from nbflow.system.airflow_options import option

DEFAULT_TIMEOUT = timedelta(days=7).total_seconds()
S = TypeVar("S", bound="BaseSensorOperator")


@dataclass
class PokeReturnValue:
    """A poke's answer, with the XCom to leave if the wait is over."""

    is_done: bool
    xcom_value: Any = None

    def __bool__(self) -> bool:
        return bool(self.is_done)


class BaseSensorOperator(BaseOperator):
    """Calls `poke` until it returns something true.

    In `poke` mode the process stays, but gives up its slots. In `reschedule` mode each poke has a
    new process. A timeout fails the task without a retry, or skips it if `soft_fail` is set.
    """

    valid_modes: tuple[str, ...] = ("poke", "reschedule")
    waiting_for = ""  # A poke may say here why the wait goes on. It is shown with the task.

    def __init__(
        self,
        *,
        poke_interval: float | timedelta = 60,
        timeout: float | timedelta | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: float | timedelta | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if mode not in self.valid_modes:
            modes = " or ".join(map(repr, self.valid_modes))
            raise AirflowException(f"This sensor's mode is {modes}, not {mode!r}.")
        if soft_fail and never_fail:
            raise AirflowException("A sensor takes soft_fail or never_fail, but not both.")
        if timeout is None:
            timeout = option(bridge.project().root, "sensors", "default_timeout", DEFAULT_TIMEOUT)
        self.poke_interval = _seconds("poke_interval", poke_interval)
        self.timeout = _seconds("timeout", timeout)
        self.max_wait = timedelta(seconds=_seconds("max_wait", max_wait)) if max_wait else None
        self.soft_fail = soft_fail
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.silent_fail = silent_fail
        self.never_fail = never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Context) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a poke method.")

    def execute(self, context: Context) -> Any:
        ti = self.own_instance(context)
        started = self.waiting_since(context)
        pokes = ti.record.detail.reschedules if ti else 0
        reschedules = ti is not None and self.leaves_between_pokes()
        while not (answer := self._poke_once(context)):
            pokes += 1
            waited = (utcnow() - started).total_seconds()
            pause = min(self.pause_after(pokes, waited), self.time_left(waited))
            if reschedules:
                raise AirflowRescheduleException(
                    utcnow() + timedelta(seconds=pause), self.waiting_for
                )
            if ti and pokes == 1:
                ti.release_slots()
            time.sleep(pause)
        return answer.xcom_value if isinstance(answer, PokeReturnValue) else None

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout as error:
            raise self.give_up(AirflowSensorTimeout(str(error))) from None
        except AirflowException as error:
            raise self.give_up(error) from None

    def leaves_between_pokes(self) -> bool:
        return self.reschedule

    def own_instance(self, context: Context) -> TaskInstance | None:
        """None if another task calls this one: to leave would run all of that task again."""
        ti = supervised_instance(context)
        return ti if ti and ti.task is self else None

    def waiting_since(self, context: Context) -> datetime:
        ti = self.own_instance(context)
        if ti is None:
            return utcnow()
        spans_retries = self.reschedule and self.dialect_rules.sensor_timeout_spans_retries
        first = ti.record.detail.first_poked_at if spans_retries else None
        return first or ti.record.started_at or utcnow()

    def time_left(self, waited: float) -> float:
        """Seconds until the sensor must stop waiting. Raises if there are none."""
        if waited >= self.timeout:
            message = f"The sensor timed out after {self.timeout:g} seconds. {self.waiting_for}"
            raise self.give_up(AirflowSensorTimeout(message.strip()))
        return self.timeout - waited

    def give_up(self, error: BaseException) -> BaseException:
        """What to raise for a wait that has failed."""
        softened = self.soft_fail or self.never_fail
        return AirflowSkipException(str(error)) if softened else error

    def _poke_once(self, context: Context) -> Any:
        try:
            return self.poke(context)
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException) as error:
            raise self.give_up(error) from None
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except Exception as error:
            if self.silent_fail:
                self.log.exception("The poke failed; the sensor goes on waiting")
                return False
            if self.never_fail:
                raise self.give_up(error) from error
            raise

    def pause_after(self, pokes: int, waited: float) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        longest = self.poke_interval * 2.0 ** min(pokes - 1, 60)
        pause = random.Random().uniform(longest / 2, longest)
        return min(pause, self.max_wait.total_seconds()) if self.max_wait else pause


class StatelessSensor(BaseSensorOperator):
    """A sensor that remembers nothing between pokes, and so needs no process while it waits."""

    def __init__(self, *, deferrable: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deferrable = deferrable

    def leaves_between_pokes(self) -> bool:
        if self.reschedule or self.deferrable:
            return True
        # A user's subclass may keep state, and hooks and a time limit belong to one process.
        is_ours = type(self).__module__.startswith("nbflow.")
        hooked = self.on_execute_callback or self._pre_execute_hook
        return is_ours and not hooked and not self.execution_timeout


def poke_mode_only(sensor_class: type[S]) -> type[S]:
    """For a sensor that keeps state between its pokes, and so can't be rescheduled."""
    sensor_class.valid_modes = ("poke",)
    return sensor_class


def supervised_instance(context: Context) -> TaskInstance | None:
    """The running task, unless nothing would start it again: in a unit test, or by hand."""
    ti = context.get("ti") if context else None
    return ti if isinstance(ti, TaskInstance) and ti.is_supervised else None


def _seconds(name: str, value: Any) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or seconds < 0:
        raise AirflowException(f"A sensor's {name} is seconds or a timedelta, not {value!r}.")
    return float(seconds)
