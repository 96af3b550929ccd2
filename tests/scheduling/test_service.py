"""The scheduler as a real process."""

import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise

import psutil
import pytest

from nbflow.model.base import utcnow
from nbflow.scheduler import consent, daemon
from nbflow.store import dag_files, dags, variables
from tests.support.commands import nbflow, write
from tests.support.notebooks import is_gone, write_notebook
from tests.support.servers import wait_for


def write_every_second(live, catchup):
    start = utcnow().replace(microsecond=0)
    source = f"""
        import datetime
        from nbflow import DAG, EmptyOperator
        with DAG("a", schedule="1s", start_date={start!r}, catchup={catchup}):
            EmptyOperator(task_id="t")
    """
    write(live.project.dags / "a.py", source)


def gaps(runs):
    return {later.logical_date - run.logical_date for run, later in pairwise(runs)}


def test_two_starts_at_once_give_one_detached_scheduler_and_stop_leaves_nothing(live):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(daemon.start, [live.database] * 2)
    assert first.enabled and [p.pid for p in first.schedulers] == [p.pid for p in second.schedulers]
    assert psutil.Process() not in psutil.Process(first.schedulers[0].pid).parents()
    live.driver_pid()

    (live.project.root / "nbflow.toml").write_text("database_url = [")
    assert "has stopped" in nbflow("stop").stdout

    stopped = daemon.status(live.database)
    assert not stopped.running and not stopped.enabled
    wait_for(lambda: not live.processes(), "every process to end")


def test_broken_and_hanging_files_harm_no_other(live, monkeypatch):
    monkeypatch.setenv("NBFLOW_LOAD_TIMEOUT", "600")
    for name, code in {
        "hangs": "time.sleep(600)",
        "raises": "1 / 0",
        "exits": "sys.exit(3)",
    }.items():
        write(live.project.dags / f"_{name}.py", f"import sys, time, nbflow\n{code}")
    write_every_second(live, catchup=False)
    live.start()
    live.unpause()

    def errors():
        with live.database.read() as db:
            return {error.file for error in dag_files.errors(db)}

    wait_for(lambda: len(live.runs(state="success")) >= 2, "two runs")
    wait_for(lambda: errors() == {"dags/_raises.py", "dags/_exits.py"}, "the errors")
    write(live.project.dags / "_hangs.py", "from nbflow import DAG\ndag = DAG('mended')")
    assert live.dag("mended").paused


def test_a_file_that_never_finishes_loading_is_named_and_its_process_ended(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_LOAD_TIMEOUT", "1")
    note = "print(os.getpid(), file=open('pid', 'w'), flush=True)"
    write(project.dags / "hangs.py", f"import os, time\n{note}\nimport nbflow\ntime.sleep(999)")
    (error,) = json.loads(nbflow("check", "--json", expect=2).stdout)["errors"]
    assert error["file"] == "dags/hangs.py" and "`load_timeout`" in error["message"]
    wait_for(lambda: is_gone(int((project.root / "pid").read_text())), "the loader's end")


def test_a_triggered_dag_runs_its_tasks_whatever_its_start_date(live):
    source = """
        from datetime import datetime
        from airflow import DAG
        from airflow.decorators import task
        from steps import step

        for name, start in {"now": datetime.now(), "later": datetime(2999, 1, 1)}.items():
            with DAG(name, schedule="@daily", start_date=start):
                task(step)(name)
    """
    write(live.project.dags / "a.py", source)
    live.start()
    for name in ("now", "later"):
        assert live.ended(live.trigger(name)).state == "success"
    assert live.steps("end") == ["now", "later"]
    assert nbflow("check").stdout.count("start_date seems to move") == 1


def test_a_renamed_notebook_keeps_its_history_and_no_old_copy_runs(live):
    cell = "with open('ran', 'a', encoding='utf-8') as file: file.write('“é”')"
    source = write_notebook(live.project.root / "año 1 (v2).ipynb", cell)
    nbflow("schedule", source.name, "1s", "--dag", "a", env=os.environ | {"LC_ALL": "C"})
    write_notebook(live.project.dags / "clock.ipynb", schedule="1s")
    wait_for(lambda: live.runs(state="success"), "a run")
    assert (live.project.root / "ran").read_text("utf-8").startswith("“é”")

    source.rename(source.with_name("other.ipynb"))
    problem = live.dag(where=lambda dag: not dag.in_folder).problem
    assert "a.dag.toml" in problem and source.name in problem
    history = [run.id for run in live.runs()]
    live.unpause("clock")
    wait_for(lambda: len(live.runs("clock")) >= 2, "two more ticks")
    assert source.name in nbflow("dags", "trigger", "a", expect=2).stderr
    assert [run.id for run in live.runs()] == history


def test_it_follows_files_their_inputs_variables_and_settings(live, monkeypatch):
    monkeypatch.setenv("NBFLOW_LOAD_TIMEOUT", "600")
    scheduler = live.start()
    title = write(live.project.root / "config/title.txt", "one")
    write(
        live.project.dags / "new/a.py",
        """
        from nbflow import DAG, Variable
        dag = DAG("a", description=open("config/title.txt").read() + Variable.get("suffix", ""))
        """,
    )
    live.dag(where=lambda dag: dag.outline.description == "one")
    title.write_text("two")
    live.dag(where=lambda dag: dag.outline.description == "two")
    variables.put(live.database, variables.VariableRecord("suffix", "!"))
    live.dag(where=lambda dag: dag.outline.description == "two!")
    shutil.rmtree(live.project.dags)
    assert "is gone" in live.dag(where=lambda dag: not dag.in_folder).problem
    write_notebook(live.project.dags / "b.ipynb", "x = 1")
    live.dag("b")

    driver = live.driver_pid()
    write(live.project.root / "nbflow.toml", "paralelism = 3")
    wait_for(lambda: "Did you mean 'parallelism'" in live.log(), "the refusal")
    write(live.project.root / "nbflow.toml", "parallelism = 3")
    wait_for(lambda: live.driver_pid() != driver, "a new driver")
    assert live.scheduler_pids() == [scheduler.pid]


def test_an_upgrade_restarts_it_on_the_new_code(live, tmp_path, monkeypatch):
    installed = tmp_path / "installed/nbflow"
    source = os.path.dirname(os.path.dirname(daemon.__file__))
    shutil.copytree(source, installed, ignore=shutil.ignore_patterns("labextension", "static"))
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    write_every_second(live, catchup=True)
    live.start()
    live.unpause()
    wait_for(lambda: live.runs(state="success"), "a run")

    (installed / "scheduler/keeper.py").rename(tmp_path / "not yet there")
    write(installed / "version.py", '__version__ = "99.0"')
    wait_for(lambda: "a restart would fail" in live.log(), "a try at the half-installed version")
    held = len(live.runs())
    time.sleep(2)  # Time for more ticks to run, if they wrongly would.
    assert len(live.runs()) == held
    (tmp_path / "not yet there").rename(installed / "scheduler/keeper.py")

    def versions():
        status = daemon.status(live.database)
        return [each.version for each in (*status.schedulers, *status.drivers)]

    wait_for(lambda: versions() == ["99.0", "99.0"], "a new scheduler and driver")
    wait_for(lambda: len(live.runs(state="success")) > held, "the ticks that were held")
    assert gaps(live.runs()) == {timedelta(seconds=1)}


def test_a_standby_takes_over_from_a_frozen_or_killed_leader_with_one_run_a_tick(live):
    write_every_second(live, catchup=True)
    first, second = live.start(), live.start()
    live.unpause()

    def two_more_runs():
        before = len(live.runs(state="success"))
        wait_for(lambda: len(live.runs(state="success")) >= before + 2, "two more runs")

    two_more_runs()
    with live.database.write():  # So that it isn't frozen while it holds SQLite's lock.
        first.send_signal(signal.SIGSTOP)
    wait_for(lambda: live.scheduler_pids()[0] == second.pid, "the takeover")
    first.send_signal(signal.SIGCONT)
    two_more_runs()
    assert live.scheduler_pids() == [second.pid, first.pid]
    second.kill()
    two_more_runs()

    assert gaps(live.runs()) == {timedelta(seconds=1)}
    assert len(daemon.status(live.database).drivers) == 1


def test_after_downtime_only_the_latest_tick_runs(live):
    write_every_second(live, catchup=False)
    live.start()
    live.unpause()
    wait_for(live.runs, "a run")
    live.kill_everything()
    last = live.runs()[-1].logical_date
    wait_for(lambda: utcnow() > last + timedelta(seconds=3), "three ticks")

    consent.give(live.project)
    with ThreadPoolExecutor() as jupyter_servers:
        assert all(jupyter_servers.map(daemon.restart_if_enabled, [live.database] * 2))
    assert len(live.scheduler_pids()) == 1

    late = wait_for(lambda: [run for run in live.runs() if run.logical_date > last], "a run")[0]
    with live.database.read() as db:
        missed = [
            run for run in dags.missed(db, "a") if last < run.logical_date < late.logical_date
        ]
    assert len(missed) == (late.logical_date - last).total_seconds() - 1 >= 2


def test_an_overlapping_notebook_run_waits_and_says_why(live):
    cell = "from steps import step; step('slow')"
    write_notebook(live.project.dags / "a.ipynb", cell, schedule="1s")
    live.hold("slow")
    live.start()
    live.unpause()
    live.started("slow")

    live.dag(where=lambda dag: "is due" in dag.reason)
    wait_for(lambda: "max_active_runs is 1" in live.runs()[-1].reason, "the reason")
    assert [run.state for run in live.runs()] == ["running", "queued"]
    live.release("slow")
    wait_for(lambda: len(live.runs(state="success")) >= 2, "both runs")


@pytest.mark.parametrize("fate", ["moved", "deleted"])
def test_it_ends_when_its_project_goes(live, tmp_path, fate):
    scheduler = live.start()
    live.driver_pid()
    if fate == "moved":
        live.project.root.rename(tmp_path / "elsewhere")
    else:
        shutil.rmtree(live.project.root)
    assert scheduler.wait(60) == 0
    wait_for(lambda: not live.processes(), "every process to end")
    assert not live.project.root.exists()


def test_it_survives_a_restart_of_postgresql(project, postgres_server, postgres_url, request):
    monkeypatch = request.getfixturevalue("monkeypatch")
    monkeypatch.setenv("NBFLOW_DATABASE_URL", postgres_url)
    live = request.getfixturevalue("live")
    write_every_second(live, catchup=True)
    scheduler = live.start()
    live.unpause()
    wait_for(lambda: live.runs(state="success"), "a run")

    postgres_server.stop()
    try:
        wait_for(lambda: "Trying again" in live.log(), "the complaint")
    finally:
        monkeypatch.delenv("LEDGER_FOLDER")  # Else the server would end with this test.
        postgres_server.start()

    before = len(live.runs())
    wait_for(lambda: len(live.runs(state="success")) > before + 2, "more runs")
    assert gaps(live.runs()) == {timedelta(seconds=1)}
    assert scheduler.poll() is None and not live.runs(state="failed")


def test_a_load_that_failed_by_chance_is_tried_again(live):
    source = """
        import os, nbflow
        if not os.path.isdir("tried"):
            os.mkdir("tried")
            os.kill(os.getpid(), 9)
        dag = nbflow.DAG("a")
    """
    write(live.project.dags / "a.py", source)
    live.start()
    live.dag()
    assert "SIGKILL" in live.log()


def test_airflow_files_catch_up_and_feed_datasets_and_a_custom_timetable_goes_on(live):
    source = """
        from datetime import datetime, timedelta
        from airflow import DAG, Dataset
        from airflow.operators.bash import BashOperator
        from airflow.operators.empty import EmptyOperator
        from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

        class EveryOtherDay(Timetable):
            def infer_manual_data_interval(self, *, run_after):
                return DataInterval.exact(run_after)

            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                last = last_automated_data_interval
                start = last.end if last else restriction.earliest
                if start <= restriction.latest:
                    return DagRunInfo.interval(start, start + timedelta(2))

        start, sales = datetime(2020, 1, 1), Dataset("s3://sales")
        with DAG("a", schedule="@daily", start_date=start, end_date=start + timedelta(2)):
            BashOperator(task_id="t", bash_command="true", outlets=[sales])
        with DAG("consumer", schedule=[sales], start_date=start, max_active_runs=1):
            EmptyOperator(task_id="t")
        end = start + timedelta(419)
        with DAG("custom", schedule=EveryOtherDay(), start_date=start, end_date=end):
            EmptyOperator(task_id="t")
    """
    write(live.project.dags / "a.py", source)
    live.start()
    for dag_id in ("consumer", "a", "custom"):
        live.unpause(dag_id)

    def events_consumed():
        return sum(len(run.asset_events) for run in live.runs("consumer", "success"))

    wait_for(lambda: events_consumed() == 3, "the consumer")
    assert [run.run_id for run in live.runs()] == [
        f"scheduled__2020-01-0{day}T00:00:00+00:00" for day in (1, 2, 3)
    ]
    wait_for(lambda: len(live.runs("custom", "success")) == 210, "more runs than one load lists")
    assert gaps(live.runs("custom")) == {timedelta(2)}
