"""The small helpers that Airflow DAG files import."""

import logging
import pkgutil
from collections.abc import Iterator, Sequence
from enum import StrEnum
from tempfile import TemporaryDirectory as TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

from nbflow.authoring import bridge
from nbflow.authoring.context import Context, context_environment
from nbflow.authoring.dag import DAG
from nbflow.model.states import FAILED_STATES, FINISHED_STATES, RunState, TaskState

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

    dag_states = tuple(RunState)
    task_states = tuple(None if state is TaskState.NONE else state for state in TaskState)
    finished = FINISHED_STATES
    unfinished = frozenset(task_states) - FINISHED_STATES
    failed_states = FAILED_STATES
    success_states = frozenset({TaskState.SUCCESS, TaskState.SKIPPED})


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


def context_to_airflow_vars(context: Context, in_env_var_format: bool = False) -> dict[str, str]:
    variables = context_environment(context)
    if in_env_var_format:
        return variables
    return {name.lower().replace("_", ".", 2): text for name, text in variables.items()}
