"""`nbflow dags` and `nbflow tasks`, on an Airflow 2 file."""

from pathlib import Path
from shutil import which

import pytest

from nbflow.client import Client
from tests.support.commands import write
from tests.support.servers import require, wait_for

DAILY = """
    import os
    from datetime import datetime
    from airflow import DAG
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import PythonOperator

    def second(ti, ds):
        ti.xcom_push("note", os.environ.get("NOTE", "real"))
        assert not os.path.exists(f"break-{ds}")
        return ti.xcom_pull("first")

    start, end = datetime(2020, 1, 1), datetime(2020, 1, 3)
    with DAG("daily", schedule="@daily", start_date=start, end_date=end):
        first = BashOperator(task_id="first", bash_command="echo day {{ ds }}")
        first >> PythonOperator(task_id="second", python_callable=second)
"""


@pytest.fixture(autouse=True)
def daily(project):
    return write(project.dags / "daily.py", DAILY)


def run_states(cli):
    runs = cli("dags", "list-runs", "-d", "daily", "-o", "json").json
    return {run["execution_date"][:10]: run["state"] for run in runs}


def test_the_folder_is_seen_with_no_scheduler(cli, project):
    write(project.dags / "broken.py", "from airflow import DAG\nraise ValueError('oops')")
    listed = cli("dags", "list", "-o", "json")
    assert [(dag["dag_id"], dag["is_paused"]) for dag in listed.json] == [("daily", True)]
    assert "list-import-errors" in listed.err
    assert "oops" in cli("dags", "list-import-errors", "-o", "json", expect=1).json[0]["error"]
    assert cli("dags", "next-execution", "daily", "-n", "2").out.split() == [
        "2020-01-01T00:00:00+00:00",
        "2020-01-02T00:00:00+00:00",
    ]
    assert "is owed 3 runs" in cli("dags", "unpause", "daily").err
    assert cli("pause", "^da", "--treat-dag-id-as-regex", "-y", "-o", "json").json[0]["is_paused"]
    assert "Did you mean 'daily'?" in cli("dags", "trigger", "dialy", expect=2).err
    assert cli("tasks", "list", "daily", "--tree").out.splitlines() == [
        "<Task(BashOperator): first>",
        "    <Task(PythonOperator): second>",
    ]


def test_show_prints_dot_and_draws(cli):
    assert "first -> second" in cli("dags", "show", "daily").out
    require(which("dot"), "Graphviz")
    cli("dags", "show", "daily", "--save", "daily.png")
    assert Path("daily.png").read_bytes().startswith(b"\x89PNG")


def test_a_backfill_leaves_finished_dates_alone_unless_asked(cli):
    period = ("daily", "-s", "2020-01-01", "-e", "2020-01-03")
    assert len(cli("backfill", *period, "--dry-run", "-o", "json").json) == 3
    assert run_states(cli) == {}
    Path("break-2020-01-02").touch()
    cli("dags", "backfill", *period, expect=1)
    assert run_states(cli) == {
        "2020-01-01": "success",
        "2020-01-02": "failed",
        "2020-01-03": "success",
    }
    Path("break-2020-01-02").unlink()
    cli("dags", "backfill", *period, "--rerun-failed-tasks")
    for day, tries in {"2020-01-01": [1, 1], "2020-01-02": [1, 2]}.items():
        tasks = cli("tasks", "states-for-dag-run", "daily", day, "-o", "json").json
        assert [task["try_number"] for task in tasks] == tries
    assert cli("dags", "state", "daily", "2020-01-02").out == "success\n"
    assert cli("dags", "state", "daily", "2021-01-02").out == "None\n"


def test_testing_a_task_reads_its_run_and_changes_nothing(cli, monkeypatch):
    assert "day 2020-02-02" in cli("tasks", "render", "daily", "first", "2020-02-02").out
    assert "day 2020-02-02" in cli("tasks", "test", "daily", "first", "2020-02-02").out
    assert run_states(cli) == {}
    assert "day 2020-01-01" in cli("dags", "test", "daily", "2020-01-01").out
    before = cli("xcom", "daily", "--json").json
    monkeypatch.setenv("NOTE", "trial")
    assert "day 2020-01-01" in cli("tasks", "test", "daily", "second", "2020-01-01").out
    assert cli("xcom", "daily", "--json").json == before
    assert len(cli("dags", "list-runs", "-o", "json").json) == 1


def test_a_clear_moves_the_run_to_the_file_as_it_is_now(cli, daily):
    triggered = cli("trigger_dag", "daily", "-e", "2020-01-01", "-r", "mine", "-o", "json")
    assert triggered.json[0]["state"] == "queued" and "not running" in triggered.err
    cli("dags", "trigger", "daily", "-r", "mine", expect=2)
    try:
        cli("start")
        wait_for(lambda: run_states(cli) == {"2020-01-01": "success"})
        write(daily, DAILY.replace("echo day", "echo edited"))
        cleared = cli("tasks", "clear", "daily", "-t", "^first$", "--downstream", "-y")
        assert "Cleared 2 tasks in 1 run" in cleared.out
        wait_for(lambda: run_states(cli) == {"2020-01-01": "success"})
        assert cli("status", "--json").json["dags"][0]["paused"]
    finally:
        cli("stop")
    assert cli("xcom", "daily", "second", "return_value").out == "edited 2020-01-01\n"
    with Client() as client:
        assert [each.try_number for each in client.tasks.attempts("daily", "mine", "first")] == [
            1,
            2,
        ]
        assert "echo edited" in client.dags.code("daily", "mine").text
    cli("dags", "delete", "daily", "-y")
    assert cli("dags", "list-runs", "-o", "json").json == []


def task_states(cli, date):
    rows = cli("tasks", "states-for-dag-run", "daily", date, "-o", "json").json
    return {row["task_id"]: (row["state"], row["try_number"]) for row in rows}


def test_a_backfill_of_some_tasks_leaves_the_rest_for_later(cli, daily):
    day = ("dags", "backfill", "daily", "-s", "2020-01-01")
    Path("break-2020-01-01").touch()
    cli(*day, "-t", "^second$", "-i", expect=1)
    assert task_states(cli, "2020-01-01") == {"first": ("skipped", 0), "second": ("failed", 1)}
    cli(*day, "-t", "second", "-i", "--rerun-failed-tasks", "--mark-success")
    cli(*day)
    assert task_states(cli, "2020-01-01") == {"first": ("success", 1), "second": ("success", 1)}

    daily.write_text(
        daily.read_text() + '    first >> BashOperator(task_id="new", bash_command=":")'
    )
    cli(*day, "-t", "new")
    assert set(task_states(cli, "2020-01-01").values()) == {("success", 1)}
    assert "new" in task_states(cli, "2020-01-01")


def test_a_backfill_runs_backwards_in_a_pool(cli):
    period = ("dags", "backfill", "daily", "-s", "2020-01-01", "-e", "2020-01-03", "-B")
    assert "pools set slow" in cli(*period, "--pool", "slow", expect=2).err
    cli("pools", "set", "slow", "1", "")
    runs = cli(*period, "--pool", "slow", "--max-active-runs", "1", "-o", "json").json
    starts = [run["start_date"] for run in runs]
    assert starts == sorted(starts, reverse=True)
    assert len(set(starts)) == 3


def test_only_a_backfills_first_date_does_not_wait_for_the_past(cli, daily):
    write(daily, DAILY.replace("=second)", "=second, depends_on_past=True)"))
    Path("break-2020-01-01").touch()
    Path("break-2020-01-02").touch()
    cli("backfill", "daily", "-s", "2020-01-01", expect=1)
    later = ("backfill", "daily", "-s", "2020-01-02", "-e", "2020-01-03")
    cli(*later, "-I", expect=1)
    assert task_states(cli, "2020-01-02")["second"] == ("failed", 1)
    assert task_states(cli, "2020-01-03")["second"] == ("skipped", 0)
    Path("break-2020-01-02").unlink()
    cli(*later, "--rerun-failed-tasks")
    assert task_states(cli, "2020-01-03")["second"] == ("success", 1)


def test_airflow_3s_backfill_is_queued(cli):
    dates = ("--from-date", "2020-01-01", "--to-date", "2020-01-02")
    cli("backfill", "create", "--dag-id", "daily", *dates, "--reprocess-behavior", "failed")
    assert run_states(cli) == {"2020-01-01": "queued", "2020-01-02": "queued"}


def test_marked_tasks_succeed_in_a_test_and_dags_are_cleared_by_pattern(cli):
    Path("break-2020-01-01").touch()
    cli("dags", "test", "daily", "2020-01-01", "--mark-success-pattern", "sec.*")
    assert "Cleared 1 task" in cli("tasks", "clear", "^dai", "-R", "-t", "second", "-y").out
    cli("run", "daily", "--resume", expect=1)
