"""Folders as Airflow teams keep them: old styles, plugins, settings and their own tests."""

import json
import subprocess
import sys

import pytest

from nbflow.airflow import timezone
from nbflow.airflow.configuration import conf
from nbflow.authoring.exceptions import AirflowConfigException
from nbflow.model.errors import InputError
from nbflow.system.project import Project
from tests.compat.scenario import scenario
from tests.support.commands import nbflow, write

old_style = scenario(
    """
    import os
    from datetime import timedelta

    import airflow
    from airflow import configuration, models, settings
    from airflow.contrib.sensors.file_sensor import FileSensor
    from airflow.macros.team import shout
    from airflow.models import DagRun, TaskInstance, Variable
    from airflow.operators import GreetOperator, bash_operator, python_operator
    from airflow.operators.dummy_operator import DummyOperator
    from airflow.operators.team import GreetOperator as SameOperator
    from airflow.utils import timezone, trigger_rule
    from airflow.utils.log.logging_mixin import LoggingMixin
    from airflow.utils.state import State
    from airflow.utils.weight_rule import WeightRule
    from common.arguments import DEFAULTS

    BUCKET = Variable.get("bucket", default_var="none")

    def inspect_run(ds, dag_run: DagRun, ti: TaskInstance, **kwargs):
        LoggingMixin().log.info("Looking at %s", ds)
        done = [each.task_id for each in dag_run.get_task_instances(state=[State.SUCCESS])]
        return {
            "done": "start" in done,
            "bucket": BUCKET,
            "team": configuration.conf.get("team", "name"),
            "home": settings.AIRFLOW_HOME == os.environ["AIRFLOW_HOME"],
            "past": kwargs["execution_date"] < timezone.utcnow(),
            "retries": kwargs["task"].retries,
        }

    with models.DAG(
        "old_style",
        default_args={"start_date": airflow.utils.dates.days_ago(2), **DEFAULTS},
        schedule_interval=timedelta(days=1),
        concurrency=4,
        default_view="graph",
    ) as dag:
        start = DummyOperator(task_id="start", weight_rule=WeightRule.ABSOLUTE)
        start >> [
            GreetOperator(task_id="greet", name="{{ macros.team.shout(var.value.bucket) }}"),
            python_operator.PythonOperator(task_id="inspect", python_callable=inspect_run),
            FileSensor(task_id="wait", filepath="main.py", fs_conn_id="code"),
            bash_operator.BashOperator(
                task_id="script",
                bash_command="scripts/load.sh",
                params={"table": "orders"},
                xcom_push=True,
                trigger_rule=trigger_rule.TriggerRule.NONE_FAILED_OR_SKIPPED,
            ),
        ]
    """,
    "--date",
    "2024-03-15",
    files={
        "dags/common/arguments.py": """
            DEFAULTS = {"owner": "data", "provide_context": True, "email_on_success": False}
        """,
        "dags/scripts/load.sh": "echo {{ params.table }} {{ ds_nodash }} $AIRFLOW_CTX_DAG_OWNER\n",
        "plugins/broken.py": "import flask_admin_views  # AirflowPlugin\n",
        "plugins/team/__init__.py": """
            from airflow.models import BaseOperator
            from airflow.plugins_manager import AirflowPlugin
            from airflow.utils.decorators import apply_defaults

            class GreetOperator(BaseOperator):
                template_fields = ["name"]

                @apply_defaults
                def __init__(self, name, *args, **kwargs):
                    super(GreetOperator, self).__init__(*args, **kwargs)
                    self.name = name

                def execute(self, context):
                    return f"Hello {self.name}"

            def shout(text):
                return text.upper()

            class Team(AirflowPlugin):
                name = "team"
                operators = [GreetOperator]
                macros = [shout]
        """,
        "airflow.cfg": """
            [core]
            default_task_retries = 2
            sql_alchemy_conn = postgresql://nobody@/never_used
            [team]
            name = analytics
        """,
    },
    variables={
        "AIRFLOW_VAR_BUCKET": "lake",
        "AIRFLOW_CONN_CODE": '{"conn_type": "fs", "extra": {"path": "dags"}}',
    },
)


def test_an_airflow_1_project_runs(old_style):
    assert old_style.json["state"] == "success"
    assert old_style.result("greet") == "Hello LAKE"
    assert old_style.result("script") == "orders 20240315 data"
    assert "Looking at 2024-03-15" in old_style.log("inspect")
    assert old_style.result("inspect") == {
        "done": True,
        "bucket": "lake",
        "team": "analytics",
        "home": True,
        "past": True,
        "retries": 2,
    }


def test_settings_change_airflow_files_only(project, monkeypatch):
    from nbflow.client.dag_bag import DagBag

    write(
        project.root / "airflow.cfg",
        """
        [core]
        default_timezone = Asia/Tokyo
        max_active_runs_per_dag = 3
        dags_are_paused_at_creation = False
        default_task_execution_timeout =
        [scheduler]
        catchup_by_default = True
        """,
    )
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT", "False")
    for package in ("airflow", "nbflow"):
        source = f"from {package} import DAG\nfrom datetime import datetime\n"
        source += f"dag = DAG('{package}', schedule='@daily', start_date=datetime(2024, 1, 1))\n"
        write(project.dags / f"from_{package}.py", source)
    dags = DagBag().dags
    theirs, ours = dags["airflow"], dags["nbflow"]
    assert (theirs.catchup, theirs.is_paused_upon_creation) == (False, False)
    assert theirs.start_date.isoformat() == "2023-12-31T15:00:00+00:00"
    assert (theirs.max_active_runs, ours.max_active_runs) == (3, 16)


CONFIG = "[core]\nparallelism = 5\n[team]\nverbose = True\n"
SPELLINGS = {
    "plain": CONFIG,
    "from Windows": "\ufeff" + CONFIG.replace("\n", "\r\n"),
    "in capitals": CONFIG.upper(),
    "with spaces and comments": CONFIG.replace("= 5", ":  5   # tuned").replace("]", "] "),
    "with a repeated key": CONFIG.replace("[core]", "[core]\nparallelism = 9"),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=list(SPELLINGS))
def test_airflow_cfg_as_people_save_it(project, text):
    (project.root / "airflow.cfg").write_bytes(text.encode())
    assert Project(project.root).settings.parallelism == 5
    assert conf.getboolean("team", "verbose") is True


@pytest.mark.parametrize(
    ("text", "message"),
    [("[core]\nparallelism = many", "parallelism must be"), ("[db]\n= hunter2", "Line 2")],
)
def test_a_wrong_airflow_cfg_is_named(project, text, message):
    write(project.root / "airflow.cfg", text)
    with pytest.raises(InputError, match=message) as caught:
        _ = project.settings
    assert "hunter2" not in str(caught.value)


def test_conf_falls_back_or_says_what_to_set(project):
    assert conf.get("core", "DAGS_FOLDER") == str(project.dags)
    assert conf.getint("team", "size", fallback=None) is None
    with pytest.raises(AirflowConfigException, match="AIRFLOW__TEAM__SIZE"):
        conf.get("team", "size")


def test_a_configured_dags_folder_is_used_while_the_projects_own_is_empty(project):
    write(project.root / "airflow.cfg", "[core]\ndags_folder = pipelines")
    write(project.root / "pipelines" / "one.py", "from airflow.sdk import DAG\ndag = DAG('one')")
    listed = json.loads(nbflow("dags", "list", "-o", "json").stdout)
    assert [dag["dag_id"] for dag in listed] == ["one"]
    write(project.root / "dags" / "own.py", "")
    assert Project(project.root).dags.name == "dags"


def test_check_warns_of_what_airflow_would_apply_and_nbflow_does_not(project):
    write(project.dags / "one.py", "from airflow.sdk import DAG\ndag = DAG('one')")
    write(project.root / "airflow.cfg", "[secrets]\nbackend = vault.Backend")
    write(project.root / "config" / "airflow_local_settings.py", "def pod_mutation_hook(pod): ...")
    write(project.root / "plugins" / "audit.py", "class A(AirflowPlugin):\n    listeners = [log]")
    (dag,) = json.loads(nbflow("check", "dags", "--json").stdout)["dags"]
    for warning, word in zip(
        dag["warnings"], ("backend", "pod_mutation_hook", "audit.py"), strict=True
    ):
        assert word in warning


def test_timezone_helpers(project):
    noon = timezone.datetime(2024, 3, 15, 12)
    assert timezone.parse("2024-03-15 13:00+01:00") == noon
    assert timezone.make_aware(timezone.make_naive(noon)) == noon
    assert (timezone.utcnow() - timezone.days_ago(2)).days == 2


def test_a_teams_own_tests_pass_under_plain_pytest(project):
    write(
        project.dags / "etl.py",
        """
        from airflow.decorators import dag, task
        from airflow.models import Variable
        import prices

        @dag(schedule=None)
        def etl():
            @task(retries=1)
            def fetch(ti, params):
                assert ti.try_number == 2
                return prices.today() + [int(Variable.get("extra")), params["n"]]

            @task
            def double(n):
                return 2 * n

            @task
            def total(numbers):
                return sum(numbers)

            total(double.expand(n=fetch()))

        etl()
        """,
    )
    write(project.dags / "prices.py", "def today():\n    raise ConnectionError")
    write(project.dags / "broken.py", "from airflow.models import Log")
    write(project.dags / "ignored.py", "import airflow; 1 / 0")
    write(project.dags / ".airflowignore", "ignored")
    write(project.root / "variables.json", '{"extra": 10}')
    write(project.root / "tests" / "conftest.py", "from airflow.models import DagBag")
    write(
        project.root / "tests" / "test_dags.py",
        """
        from datetime import datetime, timedelta
        from unittest import mock

        import pytest
        from airflow import DAG
        from airflow.exceptions import AirflowDagCycleException
        from airflow.models import DagBag, DagRun
        from airflow.operators.bash import BashOperator
        from airflow.operators.python import PythonOperator
        from airflow.sensors.time_delta import TimeDeltaSensorAsync
        from airflow.utils.dag_cycle_tester import test_cycle
        from airflow.utils.state import DagRunState

        bag = DagBag(dag_folder="dags", include_examples=False)

        def test_loading():
            assert (bag.size(), bag.dag_ids, bag.get_dag("absent")) == (1, ["etl"], None)
            ((file, message),) = bag.import_errors.items()
            assert file.endswith("broken.py") and "airflow.models.Log" in message

        def test_a_run_with_mocks():
            with mock.patch("prices.today", return_value=[1, 2]):
                run = bag.get_dag("etl").test(
                    execution_date=datetime(2024, 3, 15),
                    run_conf={"n": 100},
                    variable_file_path="variables.json",
                )
            assert run.state == DagRunState.SUCCESS
            assert run.get_task_instance("total").xcom_pull("total") == 226
            assert [found.run_id for found in DagRun.find(dag_id="etl")] == [run.run_id]

        def test_a_dag_made_in_the_test():
            seen = []
            dag = DAG("local", schedule=None, on_failure_callback=lambda _: seen.append("dag"))
            with dag:
                (
                    BashOperator(task_id="marked", bash_command="exit 1")
                    >> TimeDeltaSensorAsync(task_id="wait", delta=timedelta(seconds=0.2))
                    >> PythonOperator(task_id="note", python_callable=lambda: seen.append("task"))
                    >> PythonOperator(task_id="fail", python_callable=lambda: 1 / 0)
                )
            assert dag.test(mark_success_pattern="mark.*").state == "failed"
            assert seen == ["task", "dag"]

        def test_an_operator_alone():
            assert BashOperator(task_id="echo", bash_command="echo hi").execute({}) == "hi"

        def test_a_cycle():
            with DAG("loop", schedule=None) as dag:
                a, b = (BashOperator(task_id=name, bash_command=":") for name in "ab")
                a >> b >> a
            with pytest.raises(AirflowDagCycleException):
                test_cycle(dag)
        """,
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "5 passed" in done.stdout
