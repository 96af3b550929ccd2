"""The small helpers that Airflow DAG files import."""

import logging
import pkgutil
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from typing import Any, NamedTuple, TypeVar

from nbflow.authoring import bridge
from nbflow.authoring.context import Context, asked_for, context_environment
from nbflow.authoring.dag import DAG
from nbflow.authoring.exceptions import AirflowTaskTimeout
from nbflow.model.states import (
    ACTIVE_RUN_STATES,
    FAILED_STATES,
    FINISHED_STATES,
    RunState,
    TaskState,
)

T = TypeVar("T")


class State:
    """The states of tasks and runs in one place. A task that hasn't begun has the state None."""

    NONE = None
    SCHEDULED = TaskState.SCHEDULED
    QUEUED = TaskState.QUEUED
    RUNNING = TaskState.RUNNING
    UP_FOR_RETRY = TaskState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskState.UP_FOR_RESCHEDULE
    DEFERRED = TaskState.DEFERRED
    SUCCESS = TaskState.SUCCESS
    FAILED = TaskState.FAILED
    SKIPPED = TaskState.SKIPPED
    UPSTREAM_FAILED = TaskState.UPSTREAM_FAILED
    REMOVED = TaskState.REMOVED
    RESTARTING, SHUTDOWN = "restarting", "shutdown"  # No task is ever in either.

    dag_states = tuple(RunState)
    task_states = tuple(None if state is TaskState.NONE else state for state in TaskState)
    unfinished_dr_states = frozenset(ACTIVE_RUN_STATES)
    finished_dr_states = frozenset(RunState) - unfinished_dr_states
    finished = FINISHED_STATES
    unfinished = frozenset(task_states) - FINISHED_STATES
    failed_states = FAILED_STATES
    success_states = frozenset({TaskState.SUCCESS, TaskState.SKIPPED})


class Stats:
    """Airflow's metrics, which do nothing unless StatsD is set up. Here they never do."""

    incr = decr = gauge = timing = staticmethod(lambda *args, **kwargs: None)
    timer = staticmethod(lambda *args, **kwargs: nullcontext())


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"


class LoggingMixin:
    def __init__(self, context: Any = None) -> None:
        pass

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger(f"airflow.task.{type(self).__name__}")


class BaseOperatorLink:
    """A button in Airflow's web pages. Operators may declare them, but none is shown."""


class ParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


def get_parsing_context() -> ParsingContext:
    """A file is loaded once for a whole run, so it should always make all of its DAGs."""
    return ParsingContext()


def apply_defaults(initializer: T) -> T:
    """Every operator gets its `default_args` without this."""
    return initializer


def check_cycle(dag: DAG) -> None:
    dag.check_cycle()


check_cycle.__test__ = False  # type: ignore[attr-defined]  # Users import it as `test_cycle`.


def mask_secret(secret: Any, name: str | None = None) -> None:
    if isinstance(secret, str):
        bridge.services().mask_secret(secret)
    elif isinstance(secret, dict | list | tuple | set):
        for each in secret.values() if isinstance(secret, dict) else secret:
            mask_secret(each)


def import_string(dotted_path: str) -> Any:
    try:
        return pkgutil.resolve_name(dotted_path)
    except (AttributeError, ValueError) as error:
        raise ImportError(f"Can't import {dotted_path}: {error}") from None


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    if chunk_size < 1:
        raise ValueError("chunk_size must be 1 or more.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*values: Any) -> bool:
    return sum(map(bool, values)) == 1


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    """The second wins, except that dicts within are merged too."""
    merged = dict1 | dict2
    for key in dict1.keys() & dict2:
        if isinstance(dict1[key], dict) and isinstance(dict2[key], dict):
            merged[key] = merge_dicts(dict1[key], dict2[key])
    return merged


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    def expire(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    handler, began = signal.signal(signal.SIGALRM, expire), time.monotonic()
    outer, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:  # The task's own `execution_timeout` goes on.
        left = outer and max(outer - (time.monotonic() - began), 1e-6)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, left)


def make_kwargs_callable(function: Callable[..., T]) -> Callable[..., T]:
    """It passes over the keywords that the function doesn't take."""
    return lambda *args, **kwargs: function(*args, **asked_for(function, args, kwargs))


def context_merge(context: Context, *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_to_airflow_vars(context: Context, in_env_var_format: bool = False) -> dict[str, str]:
    variables = context_environment(context)
    if in_env_var_format:
        return variables
    return {name.lower().replace("_", ".", 2): text for name, text in variables.items()}
