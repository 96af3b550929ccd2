"""A make-believe task, run ahead of need so that a real one starts sooner.

In a fork server it fills Python's caches once for all children. In a child that waits for its job,
it copies the memory pages that the job would otherwise have to wait for.
"""

import os
import signal
from functools import cache
from typing import cast

from nbflow.authoring import scope, xcoms
from nbflow.authoring.dag import DAG
from nbflow.authoring.specs import dag_spec
from nbflow.model.base import utcnow
from nbflow.model.messages import Job, JobKind
from nbflow.model.records import UNMAPPED, RunRecord, StoredValue, TaskRecord, XComRecord
from nbflow.model.spec import RETURN_KEY, DagSpec
from nbflow.model.states import Dialect, RunState, RunType
from nbflow.operators.python import PythonOperator
from nbflow.system.channel import decode, encode
from nbflow.system.exits import set_handler
from nbflow.worker.execution import Attempt


def rehearse() -> None:
    if xcoms.backend_name():
        return  # It would be given the make-believe value to keep.
    spec, dag, job = _props()
    handler = set_handler(signal.SIGTERM, signal.default_int_handler)
    attempt = Attempt(spec, dag, cast(Job, decode(job)), lambda message: None)
    inherited = {name: os.environ.get(name) for name in attempt.environment}
    encode(attempt.run())
    scope.context_maker = None
    set_handler(signal.SIGTERM, handler)
    for name, value in inherited.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


@cache
def _props() -> tuple[DagSpec, DAG, bytes]:
    with scope.loading_file(scope.Loading("", Dialect.NBFLOW)), DAG("rehearsal") as dag:
        first = PythonOperator(task_id="first", python_callable=list)
        PythonOperator(task_id="second", python_callable=lambda n: n, op_args=(first.output,))
    now = utcnow()
    # A run numbered 0 is in no database, so nothing is asked of the supervisor.
    run = RunRecord(0, dag.dag_id, "r", "", RunType.MANUAL, RunState.RUNNING, now, now, now)
    given = XComRecord(0, "first", UNMAPPED, RETURN_KEY, StoredValue("1"), now)
    job = Job(0, JobKind.EXECUTE, run, TaskRecord(0, "second"), test_mode=True, inputs=(given,))
    return dag_spec(dag, ""), dag, encode(job)
