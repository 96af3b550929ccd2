import os

import pytest

from nbflow.model.errors import StoreError
from nbflow.store import storage
from nbflow.system.project import Project
from tests.support.commands import write


@pytest.fixture
def machines(project, tmp_path, monkeypatch):
    monkeypatch.setenv("NBFLOW_STORAGE_URL", str(tmp_path / "storage"))
    return project, Project(project.root, tmp_path / "scratch")


@pytest.mark.parametrize("name", ["logs/a.1.log", "output.ipynb"])
def test_a_reader_gets_newer_text_but_never_replaces_what_is_ahead(machines, name):
    here, there = machines
    mine, theirs = (each.run_folder(1) / name for each in machines)
    storage.storage_of(here).upload(write(mine, "one"))
    assert storage.latest(there, theirs).read_text() == "one"

    write(mine, "one two")
    os.utime(mine, (later := mine.stat().st_mtime + 1, later))
    assert storage.latest(here, mine).read_text() == "one two"

    storage.storage_of(here).upload(mine)
    assert storage.latest(there, theirs).read_text() == "one two"


def test_an_upload_to_a_missing_bucket_is_an_error(project, shared_nothing):
    shared_nothing.delete()
    with pytest.raises(StoreError, match="Can't use the storage"):
        storage.storage_of(project).upload(write(project.run_log_path(1), "text"))
