"""Nothing recorded is lost, and nothing finished runs again, whichever process is killed."""

import os
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from nbflow.client import Client
from nbflow.model.base import utcnow
from nbflow.scheduler import daemon
from nbflow.scheduler.upkeep import backups
from nbflow.store import processes, snapshots, tables
from nbflow.store.database import LOCK_WAIT_SECONDS
from nbflow.system.project import Project
from tests.support.commands import nbflow, write
from tests.support.live import Live
from tests.support.notebooks import is_gone, write_notebook
from tests.support.servers import wait_for

CHAIN = """
    from datetime import timedelta
    from nbflow import DAG, PythonOperator, chain
    from steps import step

    with DAG("a", default_args={{"retries": {retries}, "retry_delay": timedelta(seconds={delay})}}):
        chain(*(PythonOperator(task_id=n, python_callable=step, op_args=[n]) for n in {names!r}))
"""


def write_chain(live, names="abc", retries=1, delay=3600):
    return write(
        live.project.dags / "a.py", CHAIN.format(names=names, retries=retries, delay=delay)
    )


def hold_at_b(live):
    """The scheduler, the run, and the process that runs its step b."""
    live.hold("b")
    scheduler, run = live.start(), live.trigger()
    return scheduler, run, live.started("b")


def test_tasks_go_on_without_the_scheduler_and_the_next_adopts_their_driver(live):
    write_chain(live)
    live.hold("c")
    scheduler, run, _ = hold_at_b(live)
    driver = live.driver_pid()

    scheduler.kill()
    live.release("b")
    live.started("c")
    live.start()
    live.release("c")

    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "c"]
    assert live.driver_pid() == driver


def test_a_task_that_waits_for_a_slot_runs_once_after_the_scheduler_is_killed(live, monkeypatch):
    monkeypatch.setenv("NBFLOW_PARALLELISM", "1")
    write_chain(live, names="b")
    scheduler, first, _ = hold_at_b(live)
    second = live.trigger()
    wait_for(lambda: any(t.state == "scheduled" for t in live.tasks(second).values()), "the wait")

    scheduler.kill()
    live.start()
    live.release("b")

    assert live.ended(first).state == live.ended(second).state == "success"
    assert live.steps() == ["b", "b"]
    assert [live.tasks(run)["b"].slots for run in (first, second)] == [0, 0]


@pytest.mark.parametrize("victim", ["driver", "everything"])
def test_an_attempt_cut_short_by_our_own_crash_is_retried_without_its_delay(live, victim):
    write_chain(live)
    _, run, first = hold_at_b(live)

    if victim == "driver":
        os.kill(live.driver_pid(), signal.SIGKILL)
    else:
        live.kill_everything()
        live.start()
    live.started("b", times=2)
    assert is_gone(first)
    live.release("b")

    assert live.ended(run).state == "success"
    assert (live.steps(), live.steps("end")) == (["a", "b", "b", "c"], ["a", "b", "c"])
    assert [(t.try_number, t.slots) for t in live.tasks(run).values()] == [(1, 0), (2, 0), (1, 0)]


def test_without_retries_it_fails_and_says_what_happened(live):
    write_chain(live, retries=0)
    _, run, _ = hold_at_b(live)
    live.kill_everything()
    live.start()

    assert live.ended(run).state == "failed"
    assert "killed" in live.tasks(run)["b"].reason
    assert live.steps() == ["a", "b"]


def test_a_killed_task_names_the_signal_and_a_clean_stop_lets_the_next_finish(live):
    write_chain(live, delay=0)
    scheduler, run, first = hold_at_b(live)
    os.kill(first, signal.SIGKILL)
    live.started("b", times=2)
    assert "SIGKILL" in live.project.log_path(run, "b", -1, 1).read_text()

    scheduler.terminate()
    assert scheduler.wait(60) == 0
    live.release("b")
    wait_for(lambda: not live.processes(), "the driver to drain")
    assert live.tasks(run)["b"].state == "success"
    assert "c" not in live.steps()

    live.start()
    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "b", "c"]


def test_a_notebook_goes_on_from_its_checkpoint_in_a_moved_project(live, tmp_path):
    cells = (
        "from steps import step",
        "[task:a] step('a'); total = 41",
        "[task:b, retries:1] total += 1; step('b'); step(f'total={total}')",
    )
    write_notebook(live.project.dags / "a.ipynb", *cells)
    _, run, _ = hold_at_b(live)
    live.kill_everything()
    live.database.close()

    old = live.project.root
    moved = Live(Project(old.rename(tmp_path / "moved")))
    old.mkdir()  # For the ledger alone.
    moved.start()

    assert moved.ended(run).state == "success"
    assert live.steps() == ["b", "total=42"]
    moved.database.close()


@pytest.mark.parametrize("change", ["edited", "renamed", "deleted"])
def test_a_run_keeps_its_copy_when_its_file_changes(live, change):
    path = write_chain(live)
    _, run, _ = hold_at_b(live)
    before = live.dag()

    if change == "edited":
        write_chain(live, names="abxy")
    elif change == "renamed":
        path.rename(path.with_name("other.py"))
    else:
        path.unlink()
    live.dag(where=lambda dag: dag != before)
    os.kill(live.driver_pid(), signal.SIGKILL)  # So that nothing is left of it in memory.
    live.started("b", times=2)
    live.release("b")

    assert live.ended(run).state == "success"
    assert live.steps("end") == ["a", "b", "c"]
    if change != "deleted":
        live.ended(live.trigger())
        assert live.steps("end")[3:] == list("abxy" if change == "edited" else "abc")


def test_a_task_that_is_edited_during_a_run_changes_only_in_the_next(live):
    source = """
        from nbflow import DAG, chain, task
        from steps import step

        @task
        def second():
            step({!r})

        with DAG("a"):
            chain(task(step, task_id="first", retries=1)("b"), second(), {})
    """
    write(live.project.dags / "a.py", source.format("old", ""))
    _, run, _ = hold_at_b(live)
    version = live.dag().version
    write(live.project.dags / "a.py", source.format("new", "task(step)('added')"))
    live.dag(where=lambda dag: dag.version != version)
    os.kill(live.driver_pid(), signal.SIGKILL)  # So that nothing is left of it in memory.
    live.started("b", times=2)
    live.release("b")

    assert list(live.tasks(live.ended(run).id)) == ["first", "second"]
    live.ended(live.trigger())
    assert live.steps("end") == ["b", "old", "b", "new", "added"]


def test_a_notebook_saved_during_a_run_changes_only_the_next(live):
    def save(last):
        cells = ("from steps import step", "[task:b] step('b')", f"[task:c] step('{last}')")
        write_notebook(live.project.dags / "a.ipynb", *cells)

    save("old")
    _, run, _ = hold_at_b(live)
    version = live.dag().version
    save("new")
    live.dag(where=lambda dag: dag.version != version)
    live.release("b")
    live.ended(run)
    live.ended(live.trigger())
    assert live.steps() == ["b", "old", "b", "new"]


@pytest.fixture
def on_sqlite(project, monkeypatch):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)


def test_a_restarted_container_waits_for_no_process_of_the_old_one(on_sqlite, live):
    write_chain(live)
    _, run, _ = hold_at_b(live)
    live.kill_everything()
    with live.database.write() as db:
        db.execute(tables.processes.update().values(host="old-container/1"))

    assert not daemon.status(live.database).running
    assert Client(live.project).runs.find("a").state == "queued"
    live.release("b")
    live.start()
    assert live.ended(run).state == "success"


@pytest.mark.skipif(not psutil.LINUX, reason="Elsewhere a process's birth is a date")
def test_a_process_that_has_the_pid_of_one_before_a_reboot_is_not_taken_for_it(live):
    write_chain(live)
    _, run, _ = hold_at_b(live)
    live.kill_everything()
    for note in live.project.state.glob("process-*"):
        note.unlink()
    twin = processes.this_process("driver", utcnow())  # It began as long after its own boot.
    with live.database.write() as db:
        assert {each.boot for each in processes.find(db)} == {twin.boot} != {""}
        db.execute(tables.processes.update().values(pid=twin.pid, birth=twin.birth, boot="earlier"))

    assert not daemon.status(live.database).running
    live.release("b")
    live.start()
    assert live.ended(run).state == "success"


def test_a_scheduler_is_stopped_after_its_machine_was_renamed(live, monkeypatch):
    scheduler = live.start()
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(nodename="laptop.cafe"))
    assert daemon.stop(live.project)
    assert scheduler.wait(60) == 0


def test_a_copy_of_a_running_project_has_a_scheduler_of_its_own(on_sqlite, live, tmp_path):
    write_chain(live)
    scheduler, run, task = hold_at_b(live)
    skipped = shutil.ignore_patterns("wake", "nbflow.db*")
    copy = Live(Project(shutil.copytree(live.project.root, tmp_path / "copy", ignore=skipped)))
    with live.database.read() as db:
        snapshots.write(db, copy.database.path)
    assert not copy.scheduler_pids()

    copy.start()
    live.started("b", times=2)
    assert not is_gone(task)
    live.release("b")

    assert copy.ended(run).state == live.ended(run).state == "success"
    assert live.tasks(run)["b"].try_number == 1
    assert daemon.stop(copy.project) and live.scheduler_pids() == [scheduler.pid]
    copy.kill_everything()
    copy.database.close()


def test_trying_a_backup_in_another_folder_leaves_the_original_running(on_sqlite, live, tmp_path):
    write_chain(live)
    _, run, _ = hold_at_b(live)
    with Client(Project(tmp_path / "trial")) as trial:
        backups.restore(trial.database, backups.back_up(live.database))
        assert trial.runs.find("a").state == "queued"
    live.release("b")

    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "c"]


@pytest.mark.skipif(not psutil.LINUX, reason="sets another process's limits")
def test_a_full_disk_delays_a_run_and_loses_nothing(on_sqlite, live):
    write_chain(live)
    scheduler, run, task = hold_at_b(live)
    ours = [psutil.Process(pid) for pid in (scheduler.pid, live.driver_pid())]

    def limit_files_to(size):
        for process in ours:
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files_to(20_000)  # Room for the log, but not for the database.
    live.release("b")
    wait_for(lambda: "Trying again" in live.log() and is_gone(task), "the complaint")
    assert live.steps() == ["a", "b"]
    limit_files_to(resource.RLIM_INFINITY)

    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "c"]
    assert not any(is_gone(process.pid) for process in ours)


def test_history_can_be_read_after_a_crash_on_a_full_disk(on_sqlite, live):
    write_chain(live)
    hold_at_b(live)
    live.kill_everything()
    no_room = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (40_000, 40_000))
    assert "is not running" in nbflow("status", preexec_fn=no_room).stdout


def test_a_locked_database_delays_a_run_and_loses_nothing(on_sqlite, live):
    write_chain(live)
    scheduler, run, _ = hold_at_b(live)

    with closing(sqlite3.connect(live.database.path, timeout=LOCK_WAIT_SECONDS)) as other:
        other.execute("BEGIN IMMEDIATE")
        live.release("b")
        wait_for(lambda: "b" in live.steps("end"), "the step's end")
        time.sleep(1)  # Time for the next to start, if it wrongly would.
        assert live.steps() == ["a", "b"]

    assert live.ended(run).state == "success"
    assert live.steps() == ["a", "b", "c"]
    assert scheduler.poll() is None
