"""A driver that is alive but does nothing holds up no run for ever."""

import itertools
import os
import signal
import threading
from types import SimpleNamespace

import psutil
import pytest

from nbflow.model.base import utcnow
from nbflow.scheduler import watchdog
from nbflow.store import presence, processes
from tests.faults.test_crashes import hold_at_b, write_chain
from tests.support.commands import write
from tests.support.notebooks import is_gone, write_notebook
from tests.support.servers import wait_for
from tests.support.web import web_server

# Real processes, with less patience. SIGUSR1 makes the driver's loop hang.
HURRY = """
import signal, sys, time
if "nbflow.scheduler.service" in sys.orig_argv:
    from nbflow.scheduler import watchdog
    watchdog.LOOK_SECONDS, watchdog.HUNG_SECONDS = 0.2, {hung}
if "nbflow.scheduler.driver_main" in sys.orig_argv:
    signal.signal(signal.SIGUSR1, lambda *_: time.sleep(3600))
"""


@pytest.fixture
def hurry(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return lambda hung: write(tmp_path / "site" / "sitecustomize.py", HURRY.format(hung=hung))


def test_a_stopped_driver_is_continued_and_no_attempt_is_lost(live, hurry):
    hurry(hung=600)
    write_chain(live, retries=0)
    _, run, task = hold_at_b(live)
    for pid in (live.driver_pid(), task):
        os.kill(pid, signal.SIGSTOP)
    live.release("b")

    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "c"]


def test_a_hung_driver_is_replaced_once_its_tasks_are_gone(live, hurry):
    hurry(hung=8)
    write_chain(live)
    _, run, first = hold_at_b(live)
    os.kill(driver := live.driver_pid(), signal.SIGUSR1)
    live.started("b", times=2)
    assert is_gone(first) and is_gone(driver)
    live.release("b")

    assert live.ended(run).state == "success"
    assert live.steps("end") == ["a", "b", "c"]


def test_a_driver_is_left_to_finish_a_long_turn(project, monkeypatch):
    driver, killed, seconds = processes.this_process("driver", utcnow()), [], itertools.count(0, 5)
    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(psutil.Process, "cpu_times", lambda _: (now / 20, 0.0))
    monkeypatch.setattr(presence, "on_this_machine", lambda *_: [driver])
    monkeypatch.setattr(watchdog, "os", SimpleNamespace(kill=lambda *sent: killed.append(sent)))
    monkeypatch.setattr(watchdog, "LOOK_SECONDS", 0)
    dog = watchdog.Watchdog(project)
    while not killed and (now := next(seconds)) < 3600:
        dog.turn([driver])
    assert now == watchdog.BUSY_SECONDS + 5


def test_a_pause_of_the_whole_machine_is_no_silence(monkeypatch):
    moments = iter([0, 5, 8 * 3600])
    driver, silence = processes.this_process("driver", utcnow()), processes.Silence()
    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=moments.__next__))
    assert [silence.seconds(driver) for _ in range(3)] == [0, 5, 11]


def test_the_next_driver_sends_the_alerts_that_a_killed_one_still_owed(live):
    answers = threading.Event()

    def answer(request):
        if request.path == "/slow":
            answers.wait(60)
        return 200, "ok"

    with web_server() as web:
        web.app = answer
        alerts = [f"{web.url}/{name}" for name in ("quick", "slow", "last")]
        write_notebook(live.project.dags / "a.ipynb", "1 / 0", alert=alerts)
        live.start()
        run = live.trigger()
        wait_for(lambda: len(web.requests) == 2, "the second alert")
        live.kill_everything()
        answers.set()
        live.start()
        wait_for(lambda: live.ended(run).owner is None, "the last alert")

    assert [each.path for each in web.requests] == ["/quick", "/slow", "/slow", "/last"]
