"""The process that does one job for a Python DAG: mostly, one attempt at one task."""

import atexit
import gc
import io
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from nbflow import airflow
from nbflow.authoring import bridge, macros
from nbflow.authoring.dag import DAG
from nbflow.model.messages import Idle, Job, JobKind, Outcome
from nbflow.model.spec import DagSpec
from nbflow.model.states import TaskState
from nbflow.system.airflow_options import option
from nbflow.system.channel import Channel
from nbflow.system.exits import descendants, kill_group
from nbflow.worker import callbacks, python_dags
from nbflow.worker.execution import Attempt, failed
from nbflow.worker.rehearsal import rehearse

_NEEDED = (
    "graphlib",
    "pendulum",
    "nbflow.airflow.aliases",
    "nbflow.airflow.configuration",
    "nbflow.authoring.decorators",
    "nbflow.authoring.hooks",
    "nbflow.authoring.trigger_values",
    "nbflow.operators.empty",
    "nbflow.store.pickling",
    "nbflow.worker.shared_loading",
)
_REHEARSALS = 10  # Python rewrites a function's code over its first eight calls.
_FILE = io.IOBase.__mro__[1]  # The base of every file, without the cost of an abstract class.
_COMPRESSORS = ("gzip", "bz2", "lzma")


def preload(_: object) -> None:
    for module in _NEEDED:
        import_module(module)
    airflow.install()
    level = option(bridge.project().root, "logging", "logging_level", "INFO").upper()
    logging.basicConfig(
        stream=sys.stdout,
        level=logging.getLevelNamesMapping().get(level, logging.INFO),
        format="[%(asctime)s] %(levelname)s - %(message)s",
    )
    # Its handler for the exit only flushes, which `_wind_up` does far more cheaply.
    atexit.unregister(logging.shutdown)
    python_dags.rehearse_loading()
    macros.ds_add("2000-01-01", 1)  # The first reading of a date takes 3 ms.
    for _round in range(_REHEARSALS):
        rehearse()


def warm_up(_: object) -> None:
    python_dags.rehearse_loading()
    rehearse()


def main(channel: Channel) -> None:
    if not channel.has_message():
        rehearse()
    job = channel.receive()
    if isinstance(job, Job):
        try:
            outcome = perform(job, python_dags.pinned_spec(), python_dags.pinned_dag, channel.send)
        except BaseException as error:
            outcome = failed(job, error)
        if outcome.state is TaskState.FAILED:  # A retry must not meet what this attempt started.
            for pid in descendants(os.getpid()):
                kill_group(pid)
        _wind_up()
        channel.send(outcome)


def perform(
    job: Job, spec: DagSpec, get_dag: Callable[[], DAG], send: Callable[[Idle], None]
) -> Outcome:
    if job.kind is JobKind.ALERT:
        from nbflow.worker.alerts import deliver

        return deliver(spec, job)
    dag = get_dag()
    if job.kind is JobKind.RUN_ENDED:
        callbacks.run_ended(spec, dag, job)
    elif job.kind is JobKind.SLA_MISSED:
        callbacks.sla_missed(spec, dag, job)
    else:
        attempt = Attempt(spec, dag, job, send)
        if job.kind is not JobKind.TASK_DIED:
            return attempt.render() if job.kind is JobKind.RENDER else attempt.run()
        attempt.report_death()
    return Outcome(job.id, TaskState.SUCCESS)


def _wind_up() -> None:
    """What Python does at its exit, so that all a task wrote is there before its result counts."""
    if threading.active_count() > 1:
        threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    # After a fork, this sees only what the task itself has made.
    files: list[Any] = [
        each for each in reversed(gc.get_objects()) if issubclass(type(each), _FILE)
    ]
    for file in files:
        _flush(file)
        if type(file).__module__ in _COMPRESSORS:  # Only closing one writes its end.
            with suppress(Exception):
                file.close()
    for file in (*files, sys.stdout, sys.stderr):
        _flush(file)


def _flush(file: Any) -> None:
    with suppress(Exception):
        file.flush()
