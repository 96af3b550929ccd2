"""What loading a Python file gives, through the real loader."""

from datetime import UTC, datetime

import pytest

from nbflow.model.schedule import AssetCondition, Cron, Dating, Every
from nbflow.model.states import Dialect
from nbflow.scheduler.foreground import Foreground
from nbflow.system.project import Project
from tests.support.commands import write

OWN = "from datetime import *; from nbflow import *\n"
BROKEN = {
    "syntax": ("x = (\n", 1, "never closed"),
    "raises": ("def f():\n    return {}['price']\nf()", 2, "KeyError: 'price'"),
    "exits": ("import sys\nsys.exit(0)", 2, "sys.exit(0)"),
    "cycle": (
        OWN + "with DAG('d'):\n a, b = (EmptyOperator(task_id=n) for n in 'ab')\n a >> b >> a",
        2,
        "cycle: a >> b >> a",
    ),
    "task_twice": (OWN + "with DAG('d'):\n [EmptyOperator(task_id='a') for _ in 'ab']", 3, "twice"),
    "dag_twice": (OWN + "a = DAG('d')\nb = DAG('d')", 3, "'d' is used twice"),
    "cron": (OWN + "DAG('d', schedule='61 * * * *')", 2, "61"),
    "zone": (OWN + "DAG('d', timezone='Mars/Base')", 2, "Mars/Base"),
    "argument": (OWN + "EmptyOperator(task_id='a', retrys=1)", 2, "Did you mean 'retries'"),
    "unsupported": (OWN + "EmptyOperator(task_id='a', run_as_user='x')", 2, "run_as_user"),
    "executor": (OWN + "EmptyOperator(task_id='a', executor='CeleryExecutor')", 2, "executor"),
    "rule": (OWN + "EmptyOperator(task_id='a', trigger_rule='any')", 2, "all_success"),
    "param": (OWN + "d = DAG('d', params={'n': Param('x', type='integer')})", 2, "param 'n'"),
    "no_start": ("from airflow import DAG\nDAG('d', schedule='@daily')", 2, "start_date"),
}
GOOD = {
    "own": OWN + "d = DAG('d', schedule='0 8 * * *', timezone='Europe/Madrid')",
    "two": "from airflow import DAG\n# from airflow.sdk import DAG\nd = DAG('d')",
    "three": "from airflow import (\n  sdk,\n)\nd = sdk.DAG('d', schedule='@daily')",
    "saved_on_windows": "\ufefffrom nbflow import DAG\r\nd = DAG('d', description='é')\r\n",
    "factory_made": "import helper\nd = helper.make()",
    "own_with_operators": "from nbflow import DAG\n"
    "from airflow.operators.empty import EmptyOperator\n"
    "with DAG('d'):\n EmptyOperator(task_id='a')",
    "own_from_helper": "import own_helper, airflow.operators.bash\nd = own_helper.make()",
    "theirs_from_helper": "import helper\nfrom nbflow import NotebookGroup\nd = helper.make()",
    "changes_nothing": OWN
    + "import os, pwd\nme = pwd.getpwuid(os.geteuid()).pw_name\n"
    + "with DAG('d', default_args={'run_as_user': me}):\n"
    + " EmptyOperator(task_id='a', executor='LocalExecutor', queue=None,"
    + " ignore_first_depends_on_past=False)",
    "assets": OWN + "d = DAG('d', schedule=Asset('a') & (Asset('b') | Dataset('c')))",
    "warned": OWN + "d = DAG('d', start_date=datetime.now(), default_args={'retrys': 1})",
    "today": OWN + "import pendulum\nd = DAG('d', start_date=pendulum.today('UTC').add(days=-1))",
    "days_ago": "from airflow import DAG\nfrom airflow.utils.dates import days_ago\n"
    "d = DAG('d', default_args={'start_date': days_ago(2)})",
    "fixed": OWN + "# start_date=days_ago(1)\n"
    "d = DAG('d', start_date=datetime(2100, 1, 1), tags=[str(datetime.now())])",
    "lambdas": OWN
    + "with DAG('d', params={'f': lambda: 1}):\n"
    + " PythonOperator(task_id='a', python_callable=lambda: 1, executor_config={'x': object()})",
    "custom": """
        from datetime import datetime
        from airflow import DAG
        from airflow.timetables.base import DagRunInfo, Timetable

        class ThreeDays(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                last = last_automated_data_interval
                start = last.end if last else restriction.earliest
                return DagRunInfo.interval(start, start.add(days=1)) if start.day < 4 else None

        d = DAG("d", schedule=ThreeDays(), start_date=datetime(2024, 1, 1))
        """,
}
HELPER = """
    from pathlib import Path
    from airflow.sdk import DAG, Variable

    def make():
        name = Path(__file__).with_name("name.txt").read_text()
        return DAG(name + Variable.get("suffix", ""))
    """


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("loading"))
    sources = {name: case[0] for name, case in BROKEN.items()} | GOOD | {"again": GOOD["lambdas"]}
    paths = [write(project.dags / f"{name}.py", source) for name, source in sources.items()]
    write(project.dags / "helper.py", HELPER)
    write(project.dags / "own_helper.py", "from nbflow import DAG\nmake = lambda: DAG('d')")
    write(project.dags / "name.txt", "made")
    with Foreground(project) as foreground:
        return dict(zip(sources, foreground.load(paths), strict=True))


@pytest.mark.parametrize("name", BROKEN)
def test_an_error_names_its_line_and_shows_none_of_our_code(name, loaded):
    _, line, said = BROKEN[name]
    (error,) = loaded[name].errors
    assert (error.file, error.line, loaded[name].dags) == (f"dags/{name}.py", line, ())
    assert said in error.message
    assert "nbflow/authoring" not in error.message and "nbflow/worker" not in error.message


@pytest.mark.parametrize(
    ("name", "dialect", "ticks", "dating", "catchup"),
    [
        ("own", Dialect.NBFLOW, Cron(("0 8 * * *",)), Dating.TICK, False),
        ("saved_on_windows", Dialect.NBFLOW, None, Dating.TICK, False),
        ("own_with_operators", Dialect.NBFLOW, None, Dating.TICK, False),
        ("own_from_helper", Dialect.NBFLOW, None, Dating.TICK, False),
        ("changes_nothing", Dialect.NBFLOW, None, Dating.TICK, False),
        ("theirs_from_helper", Dialect.AIRFLOW_3, None, Dating.TRIGGER, False),
        ("two", Dialect.AIRFLOW_2, Every(86400), Dating.INTERVAL, True),
        ("three", Dialect.AIRFLOW_3, Cron(("0 0 * * *",)), Dating.TRIGGER, False),
        ("factory_made", Dialect.AIRFLOW_3, None, Dating.TRIGGER, False),
    ],
)
def test_each_dialect_has_its_defaults(name, dialect, ticks, dating, catchup, loaded):
    (dag,) = loaded[name].dags
    schedule = dag.schedule
    assert (dag.dialect, schedule.ticks) == (dialect, ticks)
    assert (schedule.dating, schedule.catchup) == (dating, catchup)


def test_what_a_file_read_is_noted(loaded):
    file = loaded["factory_made"]
    assert {path.rpartition("/")[2] for path in file.read_files} >= {"helper.py", "name.txt"}
    assert file.read_variables == ("suffix",)


def test_assets_combine(loaded):
    either = AssetCondition("any", ("b", "c"))
    assert loaded["assets"].dags[0].schedule.assets == AssetCondition("all", ("a",), (either,))


def test_a_custom_timetable_is_listed(loaded):
    ticks = loaded["custom"].dags[0].schedule.ticks
    days = [datetime(2024, 1, day, tzinfo=UTC) for day in (2, 3, 4)]
    assert ([run.run_after for run in ticks.runs], ticks.complete) == (days, True)


def test_a_moving_date_and_an_unused_default_are_warned_of(loaded):
    unused, moving = loaded["warned"].dags[0].warnings
    assert "retrys" in unused and "start_date" in moving
    for name in ("today", "days_ago"):
        assert moving in loaded[name].dags[0].warnings
    assert not loaded["fixed"].dags[0].warnings


def test_a_spec_holds_no_memory_address(loaded):
    (first,), (second,) = loaded["lambdas"].dags, loaded["again"].dags
    assert (first.tasks, first.params) == (second.tasks, second.params)
    assert "0x" not in repr(first)
