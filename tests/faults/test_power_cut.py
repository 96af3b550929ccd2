"""A power cut keeps only what was synced."""

import os

import pytest

from nbflow.model.base import utcnow
from nbflow.scheduler.upkeep import backups
from nbflow.system.syncing import Syncer
from tests.engine.test_processes import run
from tests.support.commands import write
from tests.support.history import add_run
from tests.support.servers import wait_for


@pytest.fixture
def survives(monkeypatch):
    """Whether this process has synced a file at its present size."""
    synced, fsync = set(), os.fsync

    def state(status):
        return status.st_ino, status.st_size

    def note(descriptor):
        synced.add(state(os.fstat(descriptor)))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    return lambda path: state(path.stat()) in synced


def test_a_finished_tasks_log_survives(project, survives):
    text = """
        with DAG("d"):
            task(lambda: print("Paid 3 invoices"), task_id="a")()
    """
    run(project, text)
    wait_for(lambda: survives(project.log_path(1, "a", -1, 1)), "the log's sync")


def test_logs_are_synced_while_their_driver_goes_on(tmp_path, survives):
    syncer = Syncer()
    for name in "ab":
        syncer.add(tmp_path / "deleted")
        syncer.add(path := write(tmp_path / name, "text"))
        wait_for(lambda path=path: survives(path), "the sync")


def test_a_new_project_stays_out_of_git(project, survives):
    project.create()
    assert survives(project.state / ".gitignore")


def test_restored_files_are_synced(database, project, monkeypatch):
    log = project.run_folder(add_run(database, utcnow(), files={"logs/a.log": 7})) / "logs/a.log"
    backup, in_place = backups.back_up(database), []
    log.unlink()
    monkeypatch.setattr(os, "sync", lambda: in_place.append(log.exists()))
    backups.restore(database, backup)
    assert in_place == [True]
