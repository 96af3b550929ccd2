"""Each folder in formats/ is a project as one released format stored it. Never edit one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nbflow.client import Client
from nbflow.store import schema

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("revision", schema.REVISIONS)
def test_a_stored_project_opens_whole_and_its_failed_runs_resume(project, monkeypatch, revision):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    monkeypatch.setenv("NBFLOW_FERNET_KEY", "A" * 43 + "=")
    stored = FORMATS / revision
    project.create()
    shutil.copytree(stored / "dags", project.dags, dirs_exist_ok=True)
    shutil.copytree(stored / "runs", project.state / "runs")
    with closing(sqlite3.connect(project.state / "nbflow.db")) as database:
        database.executescript((stored / "database.sql").read_text())

    with Client(project) as client:
        assert client.variables.get("api_token") == "t-123456"
        assert client.connections.get("db").password == "s3cret"
        assert client.pools.get("few").slots == 2
        assert client.users.by_password("analyst", "right").role == "Op"
        assert [run.state for run in client.runs.list()] == ["failed", "failed"]
        assert "extracting" in client.tasks.log("etl", task_id="extract").text
        assert "counted" in client.runs.notebook("report").read_text()

        client.variables.set("target", "warehouse")
        (project.dags / "extra.txt").write_text("4")
        extract, load = client.run("etl", resume=True).tasks
        first, second = client.run("report", resume=True).tasks

    assert (extract.try_number, load.xcom) == (1, {"return_value": ["warehouse", 31, 3]})
    assert (first.try_number, second.xcom) == (1, {"total": 7})
