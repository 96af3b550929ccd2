"""One odd run must never stop a driver, which all the others share."""

import random
from datetime import datetime, timedelta

import pytest

from nbflow.model.records import StoredValue
from nbflow.model.spec import TaskSpec
from nbflow.model.states import RunState, RunType, TaskState
from nbflow.store import run_edits, runs, tables
from tests.engine.bench import Bench

NEVER = timedelta.max.total_seconds()


@pytest.fixture
def bench(database):
    bench = Bench(database)
    bench.driver.on_fault = lambda error: None
    yield bench
    bench.close()


def test_any_length_of_time_is_waited_for(bench):
    run = bench.add(
        TaskSpec("long", retries=1, retry_delay=NEVER, sla=NEVER, timeout=NEVER),
        TaskSpec("steep", retries=9, retry_delay=1, retry_backoff=1e200, max_retry_delay=1),
        run_type=RunType.SCHEDULED,
        run_timeout=NEVER,
        deadline=NEVER,
    )
    bench.step()
    bench.finish("long", TaskState.FAILED)
    for _ in range(3):
        bench.finish("steep", TaskState.FAILED)
        bench.step(1)
    assert bench.states(run) == {"long": "up_for_retry", "steep": "running"}


def test_an_error_may_quote_any_character(bench):
    run = bench.add(TaskSpec("a"))
    bench.step()
    bench.finish("a", TaskState.FAILED, reason="bad \0 \udcff")
    assert bench.run(run).reason == "a failed: bad \\x00 ?"


def test_a_result_that_cannot_be_stored_fails_only_its_task(bench):
    keys = {"surrogate": "\udcff", "nul": "\0", "long": random.Random(0).randbytes(9000).hex()}
    run = bench.add(*map(TaskSpec, (*keys, "plain")))
    bench.step()
    for job in bench.running():
        bench.executor.end(job, xcoms={keys.get(job.task.task_id, "k"): StoredValue("1")})
    for _ in keys:
        bench.step()
    failed = {name: task for name, task in bench.tasks(run).items() if task.state != "success"}
    assert set(failed) == ({"surrogate"} if bench.database.is_sqlite else set(keys))
    assert all("Its result can't be recorded" in task.reason for task in failed.values())


def test_a_run_that_cannot_be_driven_fails_alone(bench):
    huge = bench.add(TaskSpec("a", pool_slots=10**19), dag_id="huge")
    naive = bench.add(TaskSpec("poke"), TaskSpec("other"), dag_id="naive")
    plain = bench.add(TaskSpec("plain"))
    for _ in range(2):
        bench.step()
    bench.finish("poke", TaskState.UP_FOR_RESCHEDULE, wake_at=datetime(2024, 1, 1))
    bench.finish("plain")
    assert bench.run(plain).state == "success"
    for run in (huge, naive):
        assert bench.run(run).state == "failed"
        assert bench.run(run).reason.startswith("nbflow can't go on with this run.")
    (other,) = bench.running()
    assert other.id in bench.executor.stopped


def test_a_run_deleted_in_flight_has_its_tasks_stopped(bench):
    run = bench.add(TaskSpec("a"), TaskSpec("b"))
    bench.step()
    with bench.database.write() as db:
        run_edits.mark_run(db, runs.get(db, run), RunState.FAILED, bench.now)
        run_edits.delete(db, tables.runs.c.id == run)
    bench.finish("a", xcoms={"k": StoredValue("1")})
    assert bench.running()[0].id in bench.executor.stopped
    bench.finish("b")
    assert bench.driver.runs == {}
