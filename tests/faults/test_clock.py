"""A real scheduler, on a machine that sleeps or whose clock is set back."""

from datetime import timedelta

import pytest

from nbflow.model.base import utcnow
from nbflow.store import dags
from tests.support.commands import write
from tests.support.notebooks import is_gone
from tests.support.servers import wait_for

HOUR = timedelta(hours=1)

# Every process of nbflow's reads the time through this one function.
SHIFTED = """
import sys
from datetime import timedelta
from pathlib import Path
from nbflow.model import base

real = base.utcnow
base.utcnow = lambda: real() + timedelta(hours=float(Path({!r}).read_text()))
if "nbflow.scheduler.driver_main" in sys.orig_argv:
    from nbflow.scheduler import driver
    driver.SWEEP_SECONDS = 0.1
"""
DAGS = """
    import datetime
    from nbflow import DAG, task
    from steps import step

    with DAG("a", schedule=datetime.timedelta(hours=1), start_date={!r}):
        task(step)("tick")

    with DAG("retried"):
        @task(retries=1, retry_delay=datetime.timedelta(hours=1))
        def flaky(ti=None):
            assert ti.try_number == 2

        flaky()

    limit = datetime.timedelta(minutes=30)
    with DAG("limited", dagrun_timeout=limit, on_failure_callback=lambda context: step("told")):
        task(step, task_id="slow", retries=3)("slow")
"""


@pytest.fixture
def shift_clock(tmp_path, monkeypatch):
    def shift(hours):
        write(tmp_path / "next", str(hours)).rename(tmp_path / "hours")

    shift(0)
    write(tmp_path / "site" / "sitecustomize.py", SHIFTED.format(str(tmp_path / "hours")))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return shift


def test_jumps_either_way_double_no_tick_and_stretch_no_delay(live, shift_clock):
    first = utcnow().replace(microsecond=0) + HOUR / 2
    write(live.project.dags / "a.py", DAGS.format(first))
    live.start()
    live.unpause()

    shift_clock(3)
    wait_for(lambda: live.runs(state="success"), "the latest tick")
    with live.database.read() as db:
        assert [each.logical_date for each in dags.missed(db, "a")] == [first + HOUR, first]

    run = live.trigger("retried")
    due = wait_for(lambda: [t.wake_at for t in live.tasks(run).values() if t.wake_at], "a retry")[0]
    shift_clock(2)
    wait_for(lambda: live.tasks(run)["flaky"].wake_at < due - HOUR / 2, "the delay to follow")
    assert live.tasks(run)["flaky"].state == "up_for_retry"
    shift_clock(3.1)
    assert live.ended(run).state == "success"

    shift_clock(4)
    wait_for(lambda: len(live.runs(state="success")) == 2, "the next tick")
    assert [each.logical_date for each in live.runs()] == [first + 2 * HOUR, first + 3 * HOUR]
    assert live.steps() == ["tick", "tick"]


def test_a_run_past_its_timeout_has_its_task_killed_and_calls_back_once(live, shift_clock):
    write(live.project.dags / "a.py", DAGS.format(utcnow()))
    live.hold("slow")
    live.start()
    run = live.trigger("limited")
    process = live.started("slow")

    shift_clock(1)
    wait_for(lambda: live.ended(run).owner is None, "the callback")
    task = live.tasks(run)["slow"]
    assert (live.ended(run).state, task.state) == ("failed", "skipped")
    assert "dagrun_timeout" in task.reason
    assert live.steps() == ["slow", "told"]
    wait_for(lambda: is_gone(process), "the task's end")
