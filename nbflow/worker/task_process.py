"""The process that does one job for a Python DAG: mostly, one attempt at one task."""

import atexit
import gc
import io
import logging
import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

from nbflow import airflow
from nbflow.authoring import bridge
from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.states import TaskState
from nbflow.system.airflow_options import option
from nbflow.system.channel import Channel
from nbflow.system.exits import descendants, kill_group
from nbflow.worker import callbacks, python_dags
from nbflow.worker.execution import Attempt, failed

_NEEDED = (
    "graphlib",
    "pendulum",
    "nbflow.authoring.decorators",
    "nbflow.authoring.jinja",
    "nbflow.operators.bash",
    "nbflow.operators.empty",
)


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


def main(channel: Channel) -> None:
    job = channel.receive()
    if isinstance(job, Job):
        try:
            outcome = _do(job, channel)
        except BaseException as error:
            outcome = failed(job, error)
        if outcome.state is TaskState.FAILED:  # A retry must not meet what this attempt started.
            for pid in descendants(os.getpid()):
                kill_group(pid)
        _wind_up()
        channel.send(outcome)


def _do(job: Job, channel: Channel) -> Outcome:
    spec = python_dags.pinned_spec()
    if job.kind is JobKind.ALERT:
        from nbflow.worker.alerts import deliver

        return deliver(spec, job)
    dag = python_dags.pinned_dag()
    if job.kind is JobKind.RUN_ENDED:
        callbacks.run_ended(spec, dag, job)
    elif job.kind is JobKind.SLA_MISSED:
        callbacks.sla_missed(spec, dag, job)
    else:
        attempt = Attempt(spec, dag, job, channel)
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
    for each in reversed(gc.get_objects()):
        if io.IOBase in type(each).__mro__ or type(each) in _FILE_TYPES:
            _flush(each)
    for each in (sys.stdout, sys.stderr):
        _flush(each)


_FILE_TYPES = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})


def _flush(file: Any) -> None:
    with suppress(Exception):
        file.flush()
