"""The core operators, in real runs. One run holds many cases, and each test reads its own."""

import sys
import zipfile
from datetime import UTC, datetime, time

import pytest

from nbflow import DAG
from nbflow.authoring.exceptions import AirflowFailException
from nbflow.operators import shell
from nbflow.operators.bash import BashOperator
from nbflow.operators.dates import BranchDateTimeOperator, BranchDayOfWeekOperator
from tests.compat.scenario import scenario
from tests.support.commands import nbflow, run, states, write

bash = scenario(
    """
    from airflow import DAG
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator

    with DAG("bash", schedule=None):
        def command(task_id, text, **options):
            BashOperator(task_id=task_id, bash_command=text, **options)

        command("hostile", "echo {{ dag_run.conf.hostile }}", cwd=".")
        command("spaced", "echo {{ dag_run.conf.spaced }}")
        command("by_env", 'echo "$X"', env={"X": "{{ dag_run.conf.hostile }}"})
        command("template_name", "touch a.sh")
        command("bad_bytes", r"printf 'caf\\xe9'")
        command("killed", "kill -9 $$")
        command("huge", "true " + "x" * 300_000 + "; echo fits")
        command("home", 'echo "$AIRFLOW_HOME"')
        command("arguments", "ps -o args= -p $$ # hunter2")
        command("group", "echo $(( $(ps -o pgid= -p $$) == $(ps -o pgid= -p $PPID) ))")

        @task.bash(cwd=".")
        def built():
            return "echo {{ dag_run.conf.hostile }}"

        built()
    """,
    "--conf",
    '{"hostile": "a; touch f", "spaced": "a b"}',
)


def test_a_value_given_at_trigger_time_stays_text(bash):
    assert not (bash.root / "f").exists()
    assert bash.result("spaced") == "a b"
    assert bash.result("by_env") == "a; touch f"
    for name in ("hostile", "built"):
        assert bash.result(name) == "a; touch f" or "env=" in bash.reason(name)


def test_a_command_that_ends_in_sh_names_a_template(bash):
    assert str(bash.root / "dags") in bash.reason("template_name")
    assert "space" in bash.reason("template_name")


def test_odd_commands(bash):
    assert bash.result("bad_bytes") == r"caf\xe9"
    assert "signal 9" in bash.reason("killed")
    assert bash.result("huge") == "fits"
    assert bash.result("home") == str(bash.root)


def test_a_line_too_long_to_hold_is_logged_whole_but_is_no_xcom(monkeypatch, capsys):
    monkeypatch.setattr(shell, "LINE_BYTES", 8)

    def result(command, **options):
        return BashOperator(task_id="a", bash_command=command, **options).execute({})

    assert result("echo ééééééé; printf 12345678") == "12345678"
    assert "ééééééé\n12345678\n" in capsys.readouterr().out
    result("echo 123456789", do_xcom_push=False)
    with pytest.raises(AirflowFailException, match="do_xcom_push=False"):
        result("echo 123456789")


def test_a_command_is_hidden_from_ps_and_stays_in_the_tasks_group(bash):
    assert "hunter2" not in bash.result("arguments")
    assert bash.result("group") == "1"


elsewhere = scenario(
    f"""
    from __future__ import annotations
    from airflow.decorators import dag, task
    from airflow.operators.empty import EmptyOperator

    external = task.external_python(python={sys.executable!r})
    LOCAL = dict(index_urls=[], pip_install_options=["--find-links", "wheels"])

    @dag(schedule=None, params={{"region": "EU"}})
    def elsewhere():
        @task
        def square(n):
            return n * n

        @external
        def context(squares: list[NotImported], ds, logical_date, params):
            text = '''a
            b'''
            return [sum(squares), ds, logical_date.add(days=1).day, params, text]

        @external
        def fails():
            raise KeyError("price")

        @external
        def wants_ti(ti):
            pass

        @task.external_python(python={sys.executable!r}, skip_on_exit_code=3)
        def skips():
            raise SystemExit(3)

        @task.external_python(python="/no/python")
        def no_python():
            pass

        @task.branch_external_python(python={sys.executable!r})
        def choose():
            return "left"

        @task.virtualenv(
            requirements="greeting", system_site_packages=False, venv_cache_path="cache", **LOCAL
        )
        def isolated(n):
            import importlib.util, sys
            import greeting
            return [greeting.WORD, bool(importlib.util.find_spec("msgspec")), sys.prefix]

        @task.virtualenv
        def shared():
            import msgspec
            return msgspec.__name__

        context(square.expand(n=[1, 2]))
        fails(), wants_ti(), skips(), no_python(), shared()
        isolated(1) >> isolated(2)
        choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]

    elsewhere()
    """,
    "--date",
    "2024-03-15",
    prepare=lambda root: _make_wheel(root / "wheels"),
)


def _make_wheel(folder):
    folder.mkdir()
    with zipfile.ZipFile(folder / "greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "WORD = 'hello'")
        about = "greeting-1.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")


def test_another_interpreter_gets_arguments_and_plain_context(elsewhere):
    assert elsewhere.result("context") == [5, "2024-03-15", 16, {"region": "EU"}, "a\n        b"]
    assert (elsewhere.state("left"), elsewhere.state("right")) == ("success", "skipped")


def test_failures_in_another_interpreter_name_their_cause(elsewhere):
    assert "KeyError: 'price'" in elsewhere.reason("fails")
    assert 'raise KeyError("price")' in elsewhere.log("fails")
    assert "guest.py" not in elsewhere.log("fails")
    assert "'ti' can't be sent" in elsewhere.reason("wants_ti")
    assert "/no/python" in elsewhere.reason("no_python")
    assert elsewhere.state("skips") == "skipped"


def test_a_virtualenv_is_built_once_and_sees_only_what_it_should(elsewhere):
    assert elsewhere.result("isolated")[:2] == ["hello", False]
    assert elsewhere.result("isolated__1") == elsewhere.result("isolated")
    assert "installed" not in elsewhere.log("isolated__1")
    assert elsewhere.result("shared") == "msgspec"


CHOICES = {"task_id": "t", "follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no"}
RANGES = {
    "inside": (time(9), time(17), 12, "yes"),
    "at the end": (time(9), time(17), 16, "yes"),
    "past it in the DAG's zone": (time(9), time(17), 17, "no"),
    "before midnight": (time(22), time(2), 22, "yes"),
    "after midnight": (time(22), time(2), 0, "yes"),
    "outside a night": (time(22), time(2), 12, "no"),
    "open above": (datetime(2024, 1, 1), None, 12, "yes"),
    "open below": (None, datetime(2024, 1, 1), 12, "no"),
}


@pytest.mark.parametrize(("lower", "upper", "hour", "choice"), RANGES.values(), ids=list(RANGES))
def test_branching_by_time(project, lower, upper, hour, choice):
    with DAG("clock", timezone="Europe/Madrid"):
        branch = BranchDateTimeOperator(
            target_lower=lower, target_upper=upper, use_task_logical_date=True, **CHOICES
        )
    assert branch.choose_branch({"logical_date": datetime(2024, 3, 15, hour, tzinfo=UTC)}) == choice


def test_the_weekday_is_the_one_in_the_dags_zone(project):
    with DAG("clock", timezone="Asia/Tokyo"):
        branch = BranchDayOfWeekOperator(
            week_day=" saturday", use_task_logical_date=True, **CHOICES
        )
    assert branch.choose_branch({"logical_date": datetime(2024, 3, 15, 20, tzinfo=UTC)}) == "yes"


def test_latest_only_skips_in_an_old_run(project):
    write(
        project.dags / "latest.py",
        """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.empty import EmptyOperator
        from airflow.operators.latest_only import LatestOnlyOperator

        with DAG("latest", schedule="@daily", start_date=datetime(2024, 1, 1)):
            LatestOnlyOperator(task_id="gate") >> EmptyOperator(task_id="publish")
        """,
    )
    nbflow("dags", "backfill", "latest", "-s", "2024-03-15", "-e", "2024-03-15")
    assert nbflow("tasks", "state", "latest", "publish", "2024-03-15").stdout.strip() == "skipped"
    assert states(run("latest"))["publish"] == "success"
