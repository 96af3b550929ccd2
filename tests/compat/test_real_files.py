"""Habits of real DAG repositories, in one run."""

from datetime import datetime
from unittest.mock import MagicMock

import pytest

from nbflow import DAG, BashOperator, TaskInstance
from nbflow.client.dag_bag import DagBag
from tests.compat.scenario import scenario
from tests.support.commands import run, write, xcoms

MAIN = """
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator
from airflow.timetables.base import DataInterval, Timetable

class Show(BaseOperator):
    template_fields, template_ext = ("a", "b"), (".sql",)

    def __init__(self, a=None, b=None, **kwargs):
        super().__init__(**kwargs)
        self.a, self.b = a, b

    def execute(self, context):
        return self.a if self.b is None else [self.a, self.b]

class Prepared(Show):
    def prepare_template(self):
        self.a = self.a.replace("select", "SELECT {{ 1 + 1 }},")

class WholeYear(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval(run_after.start_of("year"), run_after)

    def next_dagrun_info(self, **_):
        return None

@dataclass
class Point:
    x: int

@task
def same(x, y=None):
    return x if y is None else [x, y]

def named(task_id):
    return same.override(task_id=task_id)

def gather(mapped):
    task(lambda values: list(values), task_id=f"all_{mapped.operator.label}")(mapped)

daily = DAG("daily", schedule="0 6 * * *", start_date=datetime(2024, 1, 1))

with DAG("main", schedule=WholeYear(), start_date=datetime(2024, 1, 1), params={"t": "dag"}):
    two, three = named("two")([1, 2]), named("three")(["a", "b", "c"])
    gather(named("fixed_output").partial(y=two).expand(x=[0]))
    gather(Show.partial(task_id="nested_output", b={"k": two}).expand(a=[[three]]).output)
    gather(Show.partial(task_id="params", a="{{ params.t }}").expand(params=[{"t": "x"}]).output)
    copies = named("copies").expand(x=two)
    gather(named("product").expand(x=two, y=copies))
    gather(named("joined").expand(x=two.concat(three)))
    gather(named("zipped").expand(x=two.zip(three, fillvalue=0).map(list)))

    @task_group
    def group(value):
        return named("inner")(value)

    gather(group.expand(value=["{{ ds }}"]))
    gather(named("pairs").expand(x=named("table")({"a": 1, "é": [2]})))
    nothing = named("none").expand(x=[])
    task(lambda values: repr(values), task_id="of_none", trigger_rule="all_done")(nothing)
    task(lambda got: repr(got), task_id="counted")(task(lambda: Counter([7]), task_id="count")())
    Prepared(task_id="prepared", a="query.sql")
    Show(task_id="interval", a="{{ data_interval_start | ds }}")
    task(lambda: Point(1), task_id="point")()

    @task
    def by_hand(**context):
        return context["task"].render_template("{{ ds }}", context)

    @task
    def asks(ti, logical_date):
        ticks = daily.previous_schedule(logical_date), daily.following_schedule(logical_date)
        return [ti.key.task_id, ti.queue, ti.is_eligible_to_retry(), *(t.day for t in ticks)]

    @task
    def counts(ti, values):
        asked = {"dag_id": "main", "task_ids": ["two", "copies"], "run_ids": [ti.run_id]}
        return [
            ti.get_task_states(**asked)[ti.run_id], ti.get_ti_count(**asked, states=["success"]),
            ti.get_dr_count("main", states=["running"]),
            str(ti.get_dagrun_state("main", ti.run_id)),
        ]

    by_hand(), asks(), counts(values=copies)
"""
finished = scenario(
    MAIN, "--dag", "main", "--date", "2024-03-05", files={"dags/query.sql": "select {{ ds }}"}
)


@pytest.mark.parametrize(
    ("task_id", "result"),
    {
        "all_fixed_output": [[0, [1, 2]]],
        "all_nested_output": [[[["a", "b", "c"]], {"k": [1, 2]}]],
        "all_params": ["x"],
        "all_product": [[1, 1], [1, 2], [2, 1], [2, 2]],
        "all_joined": [1, 2, "a", "b", "c"],
        "all_zipped": [[1, "a"], [2, "b"], [0, "c"]],
        "all_inner": ["{{ ds }}"],
        "all_pairs": [["a", 1], ["é", [2]]],
        "counts": [dict.fromkeys(["two", "copies_0", "copies_1"], "success"), 3, 1, "running"],
        "of_none": "None",
        "counted": "{'7': 1}",
        "prepared": "SELECT 2, 2024-03-05",
        "interval": "2024-01-01",
        "by_hand": "2024-03-05",
        "asks": ["asks", "default", False, 4, 5],
    }.items(),
)
def test_result(task_id, result, finished):
    assert finished.result(task_id) == result, finished.reason(task_id)


def test_another_file_reads_a_value_whose_class_is_in_a_dag_file(finished):
    source = f"""
        from nbflow import DAG, task

        with DAG("reader"):
            @task
            def x(ti):
                return ti.xcom_pull("point", "main", run_id={finished.json["run_id"]!r}).x

            x()
        """
    path = write(finished.root / "dags/reader.py", source)
    assert xcoms(run(path, cwd=finished.root))["x"] == {"return_value": 1}


def test_a_unit_test_renders_a_task_by_hand(project):
    with DAG("d"):
        dated = BashOperator(task_id="dated", bash_command="echo {{ ds }}")
        given = BashOperator(task_id="given", bash_command="echo {{ dag_run.conf.a }}")
        wrong = BashOperator(task_id="wrong", bash_command="echo {{ dss }}")
    ti = TaskInstance(task=dated, execution_date=datetime(2024, 1, 2))
    assert ti.render_templates().execute(ti.get_template_context()) == "2024-01-02"
    given.render_template_fields({"dag_run": MagicMock(conf={"a": 1})})
    assert given.bash_command == "echo 1"
    with pytest.raises(Exception, match=r"(?s)dss.*the field bash_command"):
        TaskInstance(wrong).render_templates()


def test_a_dag_bag_reads_template_files_and_counts_tasks(project):
    write(project.dags / "job.sh", "echo {{ ds }}")
    source = "from nbflow import *\nwith DAG('d'): BashOperator(task_id='t', bash_command='job.sh')"
    write(project.dags / "d.py", source)
    bag = DagBag()
    assert bag.dags["d"].get_task("t").bash_command == "echo {{ ds }}"
    assert [(each.dag_num, each.task_num) for each in bag.dagbag_stats] == [(1, 1)]
