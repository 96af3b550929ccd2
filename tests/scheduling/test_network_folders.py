"""On a network disk, edits are found by polling."""

import os
import threading
from types import SimpleNamespace

import psutil
import pytest
import watchfiles

from nbflow.scheduler.watching import Watcher
from tests.support.commands import write


@pytest.mark.parametrize("mounted", ["the project", "only dags"])
def test_a_second_save_within_one_second_is_noticed(project, monkeypatch, mounted):
    place = project.root if mounted == "the project" else project.dags
    mounts = [SimpleNamespace(mountpoint=str(place), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(watchfiles, "watch", lambda *_, **__: [])  # No event ever comes.
    path, changes = project.dags / "a.py", threading.Semaphore(0)

    def save(text, at):
        os.utime(draft := write(project.root / "draft", text), (at, at))
        draft.replace(path)

    project.dags.mkdir(exist_ok=True)
    save("a = 1", 1000.1)
    watcher = Watcher(project, changes.release)
    watcher.follow({project.dags}, set())
    try:
        assert changes.acquire(timeout=60)
        save("a = 2", 1000.9)
        assert changes.acquire(timeout=60)
    finally:
        watcher.stop()
