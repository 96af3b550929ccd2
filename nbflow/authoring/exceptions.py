"""What a task raises to say how it ends, under Airflow's names and under nbflow's own."""

from datetime import datetime, timedelta
from typing import Any

from nbflow.model.errors import NbflowError


class AirflowException(NbflowError):
    """Fails the attempt. The task is retried, as after any other error."""


class AirflowSkipException(AirflowException):
    """Ends the task as skipped."""


class AirflowFailException(AirflowException):
    """Fails the task, with no retry."""


class AirflowSensorTimeout(AirflowException):
    """A sensor waited for too long. It is not retried."""


class AirflowTaskTimeout(BaseException):
    """`execution_timeout` has passed. `except Exception` doesn't stop it."""


class AirflowTaskTerminated(BaseException):
    """The task's process was asked to stop."""


class AirflowRescheduleException(AirflowException):
    """Frees the process, and goes on with the same attempt at `reschedule_date`."""

    def __init__(self, reschedule_date: datetime, reason: str = "") -> None:
        super().__init__(reschedule_date)
        self.reschedule_date, self.reason = reschedule_date, reason


class TaskDeferred(BaseException):
    """Frees the process until `trigger` fires, and then calls the method `method_name`."""

    def __init__(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> None:
        super().__init__()
        self.trigger, self.method_name = trigger, method_name
        self.kwargs, self.timeout = kwargs, timeout


class TaskDeferralError(AirflowException):
    """The trigger that a task waited for has failed."""


class TaskDeferralTimeout(TaskDeferralError):
    """The trigger that a task waited for didn't fire in time."""


class AirflowBadRequest(AirflowException): ...


class AirflowConfigException(AirflowException): ...


class AirflowNotFoundException(AirflowException): ...


class AirflowRuntimeError(AirflowException): ...


class AirflowOptionalProviderFeatureException(AirflowException): ...


class AirflowDagCycleException(AirflowException): ...


class AirflowTimetableInvalid(AirflowException): ...


class AirflowClusterPolicyViolation(AirflowException): ...


class AirflowClusterPolicySkipDag(AirflowException): ...


class AirflowClusterPolicyError(AirflowException): ...


class AirflowWebServerTimeout(AirflowException): ...


class DagNotFound(AirflowNotFoundException): ...


class DagRunNotFound(AirflowNotFoundException): ...


class DagRunAlreadyExists(AirflowBadRequest): ...


class TaskNotFound(AirflowNotFoundException): ...


class TaskInstanceNotFound(AirflowNotFoundException): ...


class PoolNotFound(AirflowNotFoundException): ...


class SerializationError(AirflowException): ...


class ExternalTaskFailedError(AirflowException): ...


class ExternalTaskGroupFailedError(AirflowException): ...


class ExternalDagFailedError(AirflowException): ...


class DuplicateTaskIdFound(AirflowException): ...


class ParamValidationError(AirflowException, ValueError): ...


class UnmappableXComTypePushed(AirflowException): ...


class XComForMappingNotPushed(AirflowException): ...


class XComNotFound(AirflowException): ...


class VariableNotFound(AirflowRuntimeError, KeyError):
    """Caught both by what Airflow 2 files expect and by what Airflow 3 files do."""

    def __str__(self) -> str:
        return f"There is no variable {self.args[0]!r}. Set it with `nbflow variables set`."


class UnsafeValue(AirflowFailException):
    """A value given at trigger time would have run as code."""


class AirflowProviderDeprecationWarning(DeprecationWarning): ...


class RemovedInAirflow3Warning(DeprecationWarning): ...


class RemovedInAirflow4Warning(DeprecationWarning): ...


SkipTask = AirflowSkipException
FailTask = AirflowFailException
TaskTimeout = AirflowTaskTimeout
