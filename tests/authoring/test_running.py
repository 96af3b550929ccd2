"""What a task's process does, through the real engine."""

from datetime import UTC, datetime

import pytest

from nbflow import Client
from nbflow.model.messages import Job, JobKind
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.spec import PinnedDag
from nbflow.model.states import RunState, RunType
from nbflow.scheduler.foreground import Foreground
from tests.support.commands import nbflow, write


def run(project, source, **options):
    result = Client().run(write(project.dags / "d.py", source), **options)
    return {task.task_id: task for task in result.tasks}


def returned(task):
    assert task.state == "success", task.failure or task.reason
    return task.xcom.get("return_value")


def test_values_keep_their_types_and_dates_are_in_the_dags_zone(project):
    source = """
        from dataclasses import dataclass
        from decimal import Decimal
        import nbflow
        from nbflow import DAG, task

        @dataclass
        class Point:
            x: int

        VALUES = [{(1, None): Decimal("1.5")}, {1: (2, 3)}, Point(1), "{{ ds }}", b"x" * 10**6]
        with DAG("d", timezone="Asia/Tokyo"):
            give = task(lambda: VALUES, task_id="give")
            task(lambda got: got == VALUES, task_id="same")(give())
            task(lambda: nbflow.context()["ds"], task_id="day")()
        """
    tasks = run(project, source, date="2024-03-14T23:00:00+00:00")
    assert (returned(tasks["same"]), returned(tasks["day"])) == (True, "2024-03-15")


@pytest.mark.parametrize(
    ("imports", "value", "exit_state"),
    [
        ("airflow.decorators", "({'1': [2, 3]},)", "success"),
        ("airflow.sdk", "({'1': (2, 3)},)", "failed"),
    ],
)
def test_airflow_versions_differ(imports, value, exit_state, project):
    source = f"""
        import sys
        from {imports} import dag, task

        @dag(schedule=None)
        def d():
            value = task(lambda: ({{1: (2, 3)}},), task_id="a")()
            task(lambda got: repr(got), task_id="show")(value)
            task(lambda: sys.exit(0), task_id="exits")()
            task(lambda ds: len(ds), task_id="dated")()
        d()
        """
    tasks = run(project, source)
    assert (returned(tasks["show"]), tasks["exits"].state) == (value, exit_state)
    assert returned(tasks["dated"]) == 10


def test_all_that_a_task_wrote_is_there_before_the_next_starts(project):
    source = """
        import atexit, gzip, threading, time
        from pathlib import Path
        from nbflow import DAG, task

        kept = []

        def late():
            time.sleep(0.05)
            Path("thread").write_text("t")

        with DAG("d"):
            @task
            def write():
                kept.append(open("unclosed", "w"))
                kept[0].write("u")
                kept.append(gzip.open("packed", "wt"))
                kept[1].write("p")
                threading.Thread(target=late).start()
                atexit.register(Path("handler").write_text, "h")

            @task
            def read():
                texts = [Path(name).read_text() for name in ("unclosed", "thread", "handler")]
                return [*texts, gzip.open("packed", "rt").read()]

            write() >> read()
        """
    assert returned(run(project, source)["read"]) == ["u", "t", "h", "p"]


def test_failures_say_why_and_call_back(project):
    source = """
        import os, time
        from pathlib import Path
        from nbflow import DAG, BaseOperator, BashOperator, task

        def note(name):
            return lambda context: Path(name).write_text(context["ti"].task_id)

        class Slow(BaseOperator):
            def execute(self, context):
                time.sleep(60)

            def on_kill(self):
                Path("on_kill").touch()

        with DAG("d", on_failure_callback=note("dag"), default_args={"retry_delay": 0}):
            @task(retries=1, on_retry_callback=note("retry"))
            def price():
                return {}["price"]

            price()
            task(lambda: os._exit(3), task_id="dies", on_failure_callback=note("died"))()
            Slow(task_id="slow", execution_timeout=0.05)
            BashOperator(task_id="script", bash_command="touch a.sh")
        """
    tasks = run(project, source)
    failure = tasks["price"].failure
    assert failure.message == "KeyError: 'price'"
    assert failure.traceback.count('File "') == 1 and 'return {}["price"]' in failure.traceback
    assert "Timed out" in tasks["slow"].reason
    assert str(project.dags) in tasks["script"].reason and "add a space" in tasks["script"].reason
    assert (project.root / "retry").read_text() == "price"
    assert (project.root / "died").read_text() == "dies"
    assert (project.root / "on_kill").exists() and (project.root / "dag").exists()


def test_templates_and_trigger_values(project):
    write(project.dags / "greet.sh", "\ufeffecho hello {{ params.who }}\r\n")
    source = """
        from nbflow import BashOperator, dag, task

        @dag
        def d(who="you"):
            BashOperator(task_id="file", bash_command="greet.sh")
            task.bash(lambda name: f"echo {name}", task_id="built")(who)
            command = task(lambda name: [f"echo {name}"], task_id="commands")(who)
            BashOperator.partial(task_id="mapped").expand(bash_command=command)
        d()
        """
    value = f"x; touch {project.root}/pwned {{{{ ds }}}}"
    tasks = run(project, source, conf={"who": value})
    assert returned(tasks["file"]) == f"hello {value}"
    assert returned(tasks["built"]) == returned(tasks["mapped"]) == value
    assert not (project.root / "pwned").exists()


def test_mapping_over_a_mapped_task_with_gaps(project):
    source = """
        from nbflow import DAG, SkipTask, task

        with DAG("d"):
            @task
            def odd(n):
                if n % 2 == 0:
                    raise SkipTask
                return n

            tens = task(lambda n: n * 10, task_id="tens", trigger_rule="none_failed")
            task(lambda got: got, task_id="all")(tens.expand(n=odd.expand(n=range(5))))
        """
    assert returned(run(project, source)["all"]) == [10, 30]


def test_a_custom_backend_holds_the_values(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__XCOM_BACKEND", "backend.Reversing")
    backend = """
        from airflow.models.xcom import BaseXCom

        class Reversing(BaseXCom):
            @staticmethod
            def serialize_value(value, task_id=None):
                return BaseXCom.serialize_value([task_id, value[::-1]])

            @staticmethod
            def deserialize_value(result):
                return BaseXCom.deserialize_value(result)[1][::-1]
        """
    write(project.root / "plugins" / "backend.py", backend)
    source = """
        from nbflow import DAG, task

        with DAG("d"):
            task(lambda got: got + "!", task_id="b")(task(lambda: "abc", task_id="a")())
        """
    assert returned(run(project, source)["b"]) == ["b", "!cba"]


def test_the_context_works_by_hand(project):
    import nbflow

    context = nbflow.context()
    context["ti"].xcom_push("rows", 3)
    assert context["ds"] == context["logical_date"].to_date_string()
    assert (context["params"], context["ti"].xcom_pull(key="rows")) == ({}, 3)
    assert dict(context)["prev_start_date_success"] is None


def test_a_files_own_environment_gives_variables_and_masked_connections(project):
    source = """
        import os
        from nbflow import DAG, BashOperator

        os.environ["AIRFLOW_VAR_CITY"] = "Lima"
        os.environ["AIRFLOW_CONN_SHOP"] = "postgres://me:unguessable@localhost/shop"
        with DAG("d"):
            command = "echo {{ conn.shop.password }}; echo {{ var.value.city }}"
            BashOperator(task_id="a", bash_command=command)
        """
    assert returned(run(project, source)["a"]) == "Lima"
    logs = "".join(path.read_text() for path in project.state.rglob("*.log"))
    assert "***" in logs and "unguessable" not in logs


def test_arguments_arrive_as_they_were_written(project):
    source = """
        from datetime import date, datetime
        from nbflow import dag, task

        @dag(start_date=datetime.min, schedule="@daily")
        def d(day=date(2024, 1, 1)):
            task(lambda day: repr(day), task_id="typed")(day)
            task(lambda text: text, task_id="plain")("a\\r\\nb\\n")
            long = task(lambda: [{"n": n, "pad": "é" * 30_000} for n in range(3)], task_id="long")
            picked = task(lambda row: row["n"], task_id="picked").expand(row=long())
            task(lambda got: got, task_id="all")(picked)
        d()
        """
    tasks = run(project, source, params={"day": "2024-03-15"})
    assert returned(tasks["typed"]) == "datetime.date(2024, 3, 15)"
    assert (returned(tasks["plain"]), returned(tasks["all"])) == ("a\r\nb\n", [0, 1, 2])


def test_asset_events_carry_their_extra_and_earlier_runs_are_in_reach(project):
    source = """
        from nbflow import DAG, Asset, DagRun, Metadata, task

        sales = Asset("file://sales")
        with DAG("d"):
            @task(outlets=[sales])
            def produce(ds):
                yield Metadata(sales, {"day": ds})

            @task(inlets=[sales])
            def look(ti, inlet_events, prev_data_interval_end_success):
                before = ti.xcom_pull("look", key="seen", include_prior_dates=True)
                ti.xcom_push("seen", ti.logical_date.day)
                days = [event.extra["day"] for event in inlet_events[sales]]
                return [days, before, len(DagRun.find("d")), bool(prev_data_interval_end_success)]

            produce() >> look()
        """
    assert returned(run(project, source, date="2024-03-01")["look"])[1:] == [None, 1, False]
    second = returned(run(project, source, date="2024-03-02")["look"])
    assert second == [["2024-03-01", "2024-03-02"], 1, 2, True]


def test_a_runs_timeout_calls_back_once(project):
    source = """
        import time
        from datetime import datetime, timedelta
        from pathlib import Path
        from airflow import DAG
        from airflow.decorators import task

        def note(context):
            with open("ended", "a") as file:
                print(context["dag_run"].state, file=file)

        with DAG("d", schedule=None, dagrun_timeout=0.5, on_failure_callback=note):
            task(lambda: time.sleep(60), task_id="slow")()
        """
    assert run(project, source)["slow"].state == "skipped"
    assert (project.root / "ended").read_text() == "failed\n"


def test_an_operator_sees_its_dags_settings_and_can_use_a_pool(project):
    source = """
        import multiprocessing
        from datetime import datetime
        from nbflow import DAG, BaseOperator, task

        class Keywords(BaseOperator):
            def execute(self, **kwargs):
                with multiprocessing.Pool(1) as pool:
                    return [self.params["k"], self.start_date.year, *pool.map(abs, [-3])]

        with DAG("d", start_date=datetime(2024, 1, 1), params={"k": 1}):
            Keywords(task_id="a")
            task(lambda: (n for n in ()), task_id="lazy")()
        """
    tasks = run(project, source)
    assert returned(tasks["a"]) == [1, 2024, 3]
    assert "do_xcom_push=False" in tasks["lazy"].reason


def test_a_missed_sla_calls_back_with_airflows_arguments(project):
    source = """
        from airflow import DAG
        from airflow.operators.empty import EmptyOperator

        def missed(dag, task_list, blocking_task_list, slas, blocking_tis):
            print("missed", dag.dag_id, task_list, slas[0].task_id)

        with DAG("d", schedule=None, sla_miss_callback=missed):
            EmptyOperator(task_id="late", sla=60)
        """
    day, said = datetime(2024, 3, 15, tzinfo=UTC), []
    record = RunRecord(1, "d", "r", "", RunType.SCHEDULED, RunState.RUNNING, day, day, day)
    with Foreground(project) as foreground:
        (file,) = foreground.load([write(project.dags / "d.py", source)])
        job = Job(1, JobKind.SLA_MISSED, record, TaskRecord(1, "late"))
        project.create()
        foreground.perform(job, PinnedDag(file.dags[0], file.source), said.append)
    assert "missed d late on 2024-03-15 00:00:00+00:00 late" in "".join(said)


def test_an_xcom_whose_file_is_gone_is_named_and_never_stands_in_by_its_preview(project):
    file = write(
        project.dags / "d.py",
        """
        from pathlib import Path
        from nbflow import DAG, task

        @task
        def makes():
            return set(range(100))

        @task
        def loses():
            next(Path(".nbflow").glob("runs/*/values/*")).unlink()

        @task
        def reads(value): ...

        with DAG("d"):
            made = makes()
            made >> loses() >> reads(made)
        """,
    )
    said = nbflow("run", file, "--json", expect=1).stdout
    assert "Can't read the XCom 'return_value' of the task 'makes'" in said
