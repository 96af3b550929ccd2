"""The import hook, and the report of what a file needs that nbflow lacks."""

import subprocess
import sys
import textwrap
from importlib import import_module

import pytest

from nbflow.airflow import check_imports, index, install
from nbflow.airflow.report import Unsupported, unsupported_names
from tests.support.commands import nbflow, write

install()

SAME_THING = {
    "nbflow.operators.bash.BashOperator": [
        "airflow.operators.BashOperator",
        "airflow.operators.bash_operator.BashOperator",
        "airflow.operators.bash.BashOperator",
        "airflow.providers.standard.operators.bash.BashOperator",
    ],
    "nbflow.operators.empty.EmptyOperator": [
        "airflow.operators.dummy_operator.DummyOperator",
        "airflow.operators.dummy.DummyOperator",
    ],
    "nbflow.operators.filesystem.FileSensor": [
        "airflow.contrib.sensors.file_sensor.FileSensor",
        "airflow.sensors.filesystem.FileSensor",
    ],
    "nbflow.operators.external_task.ExternalTaskSensor": [
        "airflow.operators.sensors.ExternalTaskSensor",
        "airflow.sensors.external_task_sensor.ExternalTaskSensor",
    ],
    "nbflow.authoring.dag.DAG": [
        "airflow.DAG",
        "airflow.models.DAG",
        "airflow.models.dag.DAG",
        "airflow.sdk.DAG",
        "airflow.providers.common.compat.sdk.DAG",
    ],
    "nbflow.authoring.decorators.task_group": [
        "airflow.decorators.task_group.task_group",
        "airflow.decorators.task_group",
        "airflow.sdk.task_group",
    ],
    "nbflow.authoring.exceptions.AirflowSkipException": [
        "airflow.exceptions.AirflowSkipException",
        "airflow.sdk.exceptions.AirflowSkipException",
    ],
    "nbflow.authoring.macros.ds_add": ["airflow.macros.ds_add"],
}


def imported(dotted):
    module, _, name = dotted.rpartition(".")
    names = {}
    exec(f"from {module} import {name} as it", names)
    return names["it"]


def python(code):
    code = "import sys, nbflow.airflow; nbflow.airflow.install()\n" + textwrap.dedent(code)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_every_name_in_the_table_imports(project):
    for module in index.LISTINGS:
        for name in dir(import_module(module)):
            imported(f"{module}.{name}")


@pytest.mark.parametrize("ours", SAME_THING)
def test_each_versions_path_gives_the_same_object(ours):
    assert {imported(path) for path in SAME_THING[ours]} == {imported(ours)}


def test_modules_are_names_too_and_one_name_loads_one_module(project):
    shown = python("""
        import airflow
        from airflow import models, settings
        from airflow.operators import bash
        from airflow.sdk import macros, timezone
        airflow.utils.dates.days_ago(1), models.Variable, bash.BashOperator, macros.ds_add
        print(sorted({"sqlalchemy", "nbflow.operators.virtualenv"} & sys.modules.keys()))
    """)
    assert shown == "[]"


REPORTS = {
    "every import, not only the first": (
        "from airflow.models import DAG, Log, XCom\nimport airflow.providers.snowflake.hooks.x",
        {
            "airflow.models.Log": 1,
            "airflow.models.XCom": 1,
            "airflow.providers.snowflake.hooks.x": 2,
        },
    ),
    "inside a function": (
        "def task():\n    from airflow.utils.session import create_session",
        {"airflow.utils.session.create_session": 2},
    ),
    "through a module": (
        "from airflow import settings as s\ndef task():\n    s.Session().query()",
        {"airflow.settings.Session": 3},
    ),
    "after a semicolon": ("x = 1; import airflow.www", {"airflow.www": 1}),
    "a local that hides a module": (
        "from airflow import models\ndef task(models):\n    return models.items()",
        {},
    ),
    "a method of a class": ("from airflow import models\nmodels.Variable.get('a')", {}),
    "a function named like a module": (
        "from airflow.decorators import task_group\ntask_group.__doc__, task_group.anything",
        {},
    ),
    "optional": ("try:\n    import airflow.www\nexcept ImportError:\n    pass", {}),
    "only for types": ("if TYPE_CHECKING:\n    from airflow.models import Log", {}),
    "in another environment": ("@task.virtualenv\ndef f():\n    import airflow.www", {}),
    "in a string": ("'''\nfrom airflow.models import Log\n'''", {}),
}


@pytest.mark.parametrize(("source", "expected"), REPORTS.values(), ids=list(REPORTS))
def test_unsupported_names(project, source, expected):
    assert unsupported_names(source) == expected


def test_a_misspelt_name_gets_a_suggestion(project):
    with pytest.raises(Unsupported, match="Did you mean BashOperator"):
        check_imports("from airflow.operators.bash import BashOperater")


def test_an_unsupported_name_is_an_import_error(project):
    with pytest.raises(ImportError, match=r"doesn't support airflow\.models\.DagModel"):
        imported("airflow.models.DagModel")


def test_check_reports_each_file_and_its_helpers(project):
    write(
        project.dags / "cleanup.py",
        """
        from airflow.models import DAG, DagModel
        from airflow.providers.google.cloud.hooks.gcs import GCSHook
        """,
    )
    write(project.dags / "uses_helper.py", "from airflow import DAG\nimport lib.shared\n")
    write(
        project.root / "lib" / "shared.py",
        "from airflow.jobs.base_job import BaseJob\nfrom airflow.models import SlaMiss\n",
    )
    done = nbflow("check", "dags", expect=2)
    for name in ("models.DagModel", "hooks.gcs.GCSHook", "base_job.BaseJob", "models.SlaMiss"):
        assert name in done.stdout + done.stderr


def test_the_pytest_plugin_stands_back_for_a_real_airflow(tmp_path):
    write(tmp_path / "airflow" / "__init__.py", "REAL = True")
    code = "import nbflow.airflow.pytest_plugin, airflow; print(airflow.REAL)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"True"
