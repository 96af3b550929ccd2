import os
import subprocess
from contextlib import closing

import pytest

from nbflow.client import Client
from nbflow.model.errors import StoreError
from nbflow.store import secrets, storage
from nbflow.store.database import Database
from nbflow.system.project import Project
from tests.support.commands import COMMAND, run, write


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


def test_the_settings_that_open_the_store_are_masked(project, monkeypatch):
    given = {
        "NBFLOW_BROKER_URL": "redis://:redis-pass@127.0.0.1:6379/0",
        "NBFLOW_STORAGE_URL": "s3://runs",
        "NBFLOW_STORAGE_OPTIONS": '{"secret": "option-pass"}',
        "AWS_SECRET_ACCESS_KEY": "aws-pass",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    with closing(Database(project)) as database:
        shown = secrets.masker(database).mask(str(given))
    assert "-pass" not in shown
    assert "@127.0.0.1:6379/0" in shown


def test_a_copied_project_brings_its_runs_files_to_storage(
    project, postgres_server, monkeypatch, tmp_path
):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    source = "from nbflow import DAG, task\nwith DAG('a'):\n    task(print)('long ago')"
    run(write(project.dags / "a.py", source))
    url = postgres_server.new_database()
    monkeypatch.setenv("NBFLOW_STORAGE_URL", str(tmp_path / "storage"))
    subprocess.run([*COMMAND, "db", "copy", url], check=True)

    monkeypatch.setenv("NBFLOW_DATABASE_URL", url)
    with Client(Project(tmp_path / "another machine")) as client:
        assert "long ago" in client.tasks.log("a", None, "print").text
