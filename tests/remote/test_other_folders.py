"""A colleague's checkout, or a web server, shares the database but not the scheduler's dags/."""

import pytest

from nbflow.client import Client
from nbflow.system.project import Project
from tests.support.commands import write

SOURCE = """
from nbflow import DAG, task

with DAG("a"):
    task(lambda: {!r}, task_id="say")()
"""


@pytest.fixture
def site(project, postgres_url, monkeypatch, request):
    monkeypatch.setenv("NBFLOW_DATABASE_URL", postgres_url)
    write(project.dags / "a.py", SOURCE.format("deployed"))
    return request.getfixturevalue("live")


def test_another_checkout_triggers_and_clears_what_the_scheduler_has(site, tmp_path):
    write(tmp_path / "laptop/dags/a.py", SOURCE.format("a draft"))
    write(tmp_path / "laptop/dags/b.py", SOURCE.replace('"a"', '"b"').format("a draft"))
    site.start()
    version = site.dag().version

    with Client(Project(tmp_path / "laptop")) as client:
        assert [dag.dag_id for dag in client.dags.survey()[0]] == ["a"]
        run = client.runs.trigger("a")
        site.ended(run.id)
        client.tasks.clear("a", run.run_id)

    assert site.ended(run.id).version == site.dag().version == version


def test_a_command_in_the_wrong_folder_removes_no_dag_and_leaves_no_file(site, tmp_path):
    with Client(site.project) as client:
        client.dags.survey()
    (elsewhere := tmp_path / "elsewhere").mkdir()

    with Client(Project(elsewhere)) as client:
        assert [dag.dag_id for dag in client.dags.survey()[0]] == ["a"]

    assert not list(elsewhere.iterdir())
