"""A make-believe task, run ahead of need so that a real one starts sooner.

In a fork server it fills Python's caches once for all children. In a child that waits for its job,
it copies the memory pages that the job would otherwise have to wait for.
"""

import io
import logging
import os
import signal
from functools import cache
from typing import cast

import msgspec

from nbflow.authoring import scope, xcoms
from nbflow.authoring.dag import DAG
from nbflow.authoring.specs import dag_spec
from nbflow.model.base import utcnow
from nbflow.model.messages import Call, Job, JobKind, Reply
from nbflow.model.records import RunRecord, StoredValue, TaskRecord, XComRecord
from nbflow.model.spec import DagSpec
from nbflow.model.states import Dialect, RunState, RunType
from nbflow.operators.python import PythonOperator
from nbflow.system.channel import decode, encode
from nbflow.worker.execution import Attempt


def rehearse() -> None:
    if xcoms.backend_name():
        return  # It would be given the make-believe value to keep.
    spec, dag, job, reply = _props()
    handler = signal.getsignal(signal.SIGTERM)
    attempt = Attempt(spec, dag, cast(Job, decode(job)), lambda message: None)
    inherited = {name: os.environ.get(name) for name in attempt.environment}
    encode(attempt.run())
    encode(Call("pull_xcoms", {}))
    msgspec.convert(cast(Reply, decode(reply)).value, list[XComRecord])
    _unread_log().info("Returned %s", 1)
    scope.context_maker = None
    signal.signal(signal.SIGTERM, handler)
    for name, value in inherited.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


@cache
def _unread_log() -> logging.Logger:
    log, handler = logging.Logger("rehearsal"), logging.StreamHandler(io.StringIO())
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    return log


@cache
def _props() -> tuple[DagSpec, DAG, bytes, bytes]:
    with scope.loading_file(scope.Loading("", Dialect.NBFLOW)), DAG("rehearsal") as dag:
        first = PythonOperator(task_id="first", python_callable=list)
        PythonOperator(
            task_id="second",
            python_callable=lambda value: [value],
            op_args=[first.output],
            show_return_value_in_logs=False,
        )
    now = utcnow()
    # A run numbered 0 is in no database, so nothing is asked of the supervisor.
    run = RunRecord(0, dag.dag_id, "r", "", RunType.MANUAL, RunState.RUNNING, now, now, now)
    job = Job(0, JobKind.EXECUTE, run, TaskRecord(0, "second"), test_mode=True)
    reply = Reply([XComRecord(0, "first", -1, "key", StoredValue("1"), now)])
    return dag_spec(dag, ""), dag, encode(job), encode(reply)
