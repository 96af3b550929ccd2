"""The specs that DAGs written in various ways come to."""

import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import cloudpickle
import pytest

import nbflow
from nbflow import DAG, BashOperator, EmptyOperator, Label, TaskGroup, task, task_group
from nbflow.authoring.dialects import dialect_of
from nbflow.authoring.specs import dag_spec
from nbflow.model.spec import CombinedWidth, FixedWidth, XComWidth
from nbflow.model.states import Dialect


def empty(*names):
    return [EmptyOperator(task_id=name) for name in names]


def specs(dag):
    return {each.task_id: each for each in dag_spec(dag, "d.py").tasks}


def test_labels_and_empty_groups(project):
    with DAG("d") as dag:
        a, b, c, d = empty(*"abcd")
        [a, b] >> Label("both") >> c
        c >> TaskGroup("nothing") >> d
        d << Label("back") << a
    tasks = specs(dag)
    assert tasks["c"].labels == {"a": "both", "b": "both"}
    assert (tasks["d"].upstream, tasks["d"].labels) == (("a", "c"), {"a": "back"})


def test_a_setup_guards_all_the_work_before_its_teardown(project):
    with DAG("d") as dag:
        up, first, second, down, after = empty("up", "first", "second", "down", "after")
        up >> first >> second >> down.as_teardown(setups=up) >> after
    guarded = {name: each.setups for name, each in specs(dag).items() if each.setups}
    assert guarded == {"second": ("up",)}


def test_widths(project):
    with DAG("d") as dag:
        source = task(list, task_id="source")()
        pair = task(lambda a, b: 0, task_id="pair")
        pair.expand(a=[1, 2], b=source.zip(source["other"]))
        task_group(lambda n: pair(n, 1), group_id="group").expand(n=source)
    tasks, whole = specs(dag), XComWidth("source")
    zipped = CombinedWidth("min", (whole, XComWidth("source", "other")))
    assert tasks["pair"].width == CombinedWidth("product", (FixedWidth(2), zipped))
    assert (tasks["group.pair"].width, tasks["group.pair"].map_scope) == (whole, "group")


def test_only_an_idle_empty_task_needs_no_process(project):
    with DAG("d") as dag:
        EmptyOperator(task_id="idle")
        EmptyOperator(task_id="calls", on_success_callback=print)
    assert [each.is_empty for each in specs(dag).values()] == [True, False]


def test_a_task_made_outside_joins_its_neighbours_dag(project):
    dag = DAG("d")
    EmptyOperator(task_id="a", dag=dag) >> EmptyOperator(task_id="b")
    assert dag_spec(dag, "d.py").edges() == [("a", "b")]


@pytest.mark.parametrize(("zone", "summer_hours"), [(ZoneInfo("Europe/Madrid"), 2), (UTC, 0)])
def test_a_dags_zone_is_pendulums(project, zone, summer_hours):
    dag = DAG("d", start_date=datetime(2024, 1, 1, tzinfo=zone))
    assert dag.timezone.name == str(zone)
    converted = dag.timezone.convert(datetime(2024, 7, 1, tzinfo=UTC))
    assert converted.utcoffset() == timedelta(hours=summer_hours)


def test_a_dag_survives_pickling(project):
    with DAG("d", schedule="@daily") as dag:
        BashOperator(task_id="b", bash_command=task(lambda: "true", task_id="a")())
        task(lambda n: n, task_id="c").expand(n=[1])
    dag.get_template_env()
    assert dag_spec(pickle.loads(cloudpickle.dumps(dag)), "d.py") == dag_spec(dag, "d.py")


@pytest.mark.parametrize(
    ("source", "version", "dialect"),
    [
        ("from nbflow import DAG", 3, Dialect.NBFLOW),
        ("import os, airflow as a", None, Dialect.AIRFLOW_2),
        ("import airflow", 3, Dialect.AIRFLOW_3),
        ("from airflow.sdk import DAG", 2, Dialect.AIRFLOW_2),
        ("try:\n    from airflow.providers import standard", None, Dialect.AIRFLOW_3),
        ('"""\nfrom airflow.sdk import DAG\n"""\nimport airflow', None, Dialect.AIRFLOW_2),
        ("import helper", None, None),
        ("from nbflow import DAG\nfrom airflow.sdk import task", 2, Dialect.NBFLOW),
        ("import nbflow, airflow.operators.bash\n@nbflow.dag\ndef f(): ...", None, Dialect.NBFLOW),
        ("from nbflow import *\nfrom airflow.models import DAG", None, Dialect.AIRFLOW_2),
        ("from nbflow import NotebookGroup\nfrom airflow.sdk import dag", None, Dialect.AIRFLOW_3),
    ],
)
def test_a_files_dialect(source, version, dialect):
    assert dialect_of(source, version) is dialect


def test_every_public_name_exists_and_none_is_imported_unasked():
    assert all(getattr(nbflow, name) for name in dir(nbflow))
    code = "import sys, nbflow; print([m for m in sys.modules if m.startswith('nbflow.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
