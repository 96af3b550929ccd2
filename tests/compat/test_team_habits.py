"""What teams build on top of Airflow. Each expected value is what Airflow 2.11 gives."""

import json
from pathlib import Path

from tests.compat.scenario import scenario
from tests.support.commands import nbflow, run, write

subclasses = scenario(
    """
    from pathlib import Path
    from airflow import DAG, Dataset
    from airflow.operators.python import BaseOperator, PythonOperator
    from airflow.utils.task_group import TaskGroup

    class Quality(BaseOperator):
        def __init__(self, rules, **kwargs):
            super().__init__(**kwargs)
            self.rules, self.warnings, self.describe, self.is_empty = rules, 0, "rows", True
            self.rules += [kwargs["default_args"]["bucket"], kwargs["params"]["least"]]

        def execute(self, context):
            return self.rules

        def post_execute(self, context, **kwargs):
            context["ti"].xcom_push("after", kwargs["result"])

    class Wrapped(PythonOperator):
        def determine_kwargs(self, context):
            return {**super().determine_kwargs(context), "added": 1}

        def execute_callable(self):
            return ["wrapped", *super().execute_callable()]

    def remember(context):
        Path("seen").write_text(context["table"])

    with DAG("habits", schedule=None, default_args={"bucket": "b"}, params={"least": 1}) as dag:
        first = Quality(task_id="quality", rules=["not null"], outlets=Dataset("s3://me:pw@b/k/"))
        wrapped = Wrapped(task_id="wrapped", python_callable=lambda ds, added: [ds, added])
        first >> TaskGroup("empty") >> wrapped
        PythonOperator(
            task_id="spare",
            python_callable=lambda task: task,
            op_kwargs={"task": "mine", "table": "sales"},
            on_success_callback=remember,
        )
    """,
    "--date",
    "2024-03-15",
    files={
        "config/airflow_local_settings.py": """
            def task_policy(task):
                task.retries = 4
        """
    },
)


def test_subclasses_keep_their_own_names_and_hooks(subclasses):
    (quality,) = (task for task in subclasses.json["tasks"] if task["task_id"] == "quality")
    assert quality["xcom"] == {"return_value": ["not null", "b", 1], "after": ["not null", "b", 1]}
    assert subclasses.result("wrapped") == ["wrapped", "2024-03-15", 1]


def test_spare_arguments_reach_callbacks_but_not_the_function(subclasses):
    assert subclasses.result("spare") == "mine"
    assert (subclasses.root / "seen").read_text() == "sales"


def test_policies_assets_and_empty_groups(subclasses):
    spec = subclasses.client.dags.get("habits").spec
    assert {task.retries for task in spec.tasks} == {4}
    assert [uri for task in spec.tasks for uri in task.outlets] == ["s3://b/k"]
    assert spec.edges() == []


mapped = scenario(
    """
    from pathlib import Path
    from airflow import DAG
    from airflow.decorators import task, task_group

    @task
    def same(x):
        return x

    @task.short_circuit
    def wanted(x):
        return x != 1

    @task
    def count(**context):
        return context["expanded_ti_count"]

    @task_group
    def each(x):
        kept = same.override(task_id="kept")(x)
        wanted(x) >> kept >> count()
        return kept

    with DAG("mapped", schedule=None):
        items = same.override(task_id="items").expand(x=[0, 1, 2])
        gather = task(lambda xs: list(xs), task_id="gather", trigger_rule="none_failed")
        gather(each.expand(x=items))

        late = same.override(task_id="late").expand(x=[1])
        late.operator.on_success_callback = lambda context: Path("called").touch()
    """
)


def test_one_index_short_circuits_only_itself(mapped):
    assert mapped.result("gather") == [0, 2]
    counts = [task for task in mapped.json["tasks"] if task["task_id"] == "each.count"]
    assert [task["xcom"].get("return_value") for task in counts] == [3, None, 3]
    assert ["items", "each.kept"] in mapped.json["edges"]


def test_what_is_set_on_a_mapped_task_later_reaches_its_indexes(mapped):
    assert (mapped.root / "called").exists()


waits = scenario(
    """
    from datetime import timedelta
    from airflow import DAG
    from airflow.api.common.trigger_dag import trigger_dag
    from airflow.decorators import task
    from airflow.operators.dagrun_operator import TriggerDagRunOperator
    from airflow.sensors.time_delta import TimeDeltaSensorAsync

    def order(context, dag_run_obj):
        dag_run_obj.payload = {"by": "callable"}
        return dag_run_obj

    with DAG("child", schedule=None):
        task(lambda: None, task_id="nothing")()

    with DAG("waits", schedule=None) as dag:
        @task.sensor(mode="reschedule", poke_interval=0, timeout=2, retries=1, retry_delay=2)
        def spans_retries(ti, task_reschedule_count):
            assert (ti.try_number, task_reschedule_count) != (1, 1)
            return ti.try_number == 2 and task_reschedule_count > 0

        spans_retries()
        TimeDeltaSensorAsync(task_id="outlasts", delta=timedelta(seconds=2), timeout=0)
        task(lambda: trigger_dag("child", conf='{"by": "api"}').conf, task_id="api")()

    dag >> TriggerDagRunOperator(task_id="old", trigger_dag_id="child", python_callable=order)
    """,
    "--dag",
    "waits",
)


def test_sensors_time_out_as_in_airflow_2(waits):
    assert waits.task("spans_retries").try_number == 2
    assert "timed out" in waits.reason("spans_retries")
    assert waits.state("outlasts") == "success"


def test_the_older_ways_to_trigger_a_dag(waits):
    assert sorted(run.conf["by"] for run in waits.client.runs.list("child")) == ["api", "callable"]


def test_a_file_may_import_another_dags_file_or_make_its_own_dag_twice(project):
    write(project.dags / "source.py", "from airflow import DAG\nTABLE = 't'\ndag = DAG('source')")
    write(
        project.dags / "report.py",
        """
        from airflow.decorators import dag
        from source import TABLE, dag as source

        @dag(schedule=None)
        def report(): ...

        report()
        made = report()
        """,
    )
    listed = json.loads(nbflow("dags", "list", "-o", "json").stdout)
    files = {dag["dag_id"]: Path(dag["fileloc"]).stem for dag in listed}
    assert files == {"source": "source", "report": "report"}
    assert run("dags/report.py")["dag_id"] == "report"
