"""Users' unit tests, which make runs by hand and run one task at a time."""

from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from nbflow import DAG, DagRun, EmptyOperator, PythonOperator, TaskInstance, task
from nbflow.store import values

DAY = datetime(2024, 3, 15, tzinfo=UTC)


@pytest.fixture
def dag(project):
    with DAG("etl", schedule="@daily", start_date=DAY) as made:

        @task
        def extract(ds, dag_run):
            return [date.fromisoformat(ds), dag_run.conf.get("region")]

        @task.branch
        def choose(rows):
            return rows[1]

        choose(extract()) >> [EmptyOperator(task_id="eu"), EmptyOperator(task_id="us")]
        PythonOperator(task_id="fails", python_callable=lambda: 1 / 0, retries=1)
    return made


def test_the_tasks_of_a_run_by_hand_share_xcoms_and_record_nothing(dag, project):
    run = dag.create_dagrun(state="running", execution_date=DAY, conf={"region": "eu"})
    for task_id in ("extract", "choose"):
        ti = run.get_task_instance(task_id=task_id)
        ti.task = dag.get_task(task_id)
        ti.run(ignore_ti_state=True)
        assert ti.state == "success"
    assert ti.xcom_pull("extract") == [DAY.date(), "eu"]
    assert [each.task_id for each in run.get_task_instances("skipped")] == ["us"]
    assert not project.state.exists()


def test_a_failure_is_raised_and_uses_a_retry(dag):
    ti = TaskInstance(task=dag.get_task("fails"), execution_date=DAY)
    for state in ("up_for_retry", "failed"):
        with pytest.raises(ZeroDivisionError):
            ti.run()
        assert ti.state == state


def test_a_task_runs_for_a_date(dag):
    extract = dag.get_task("extract")
    extract.run(start_date=DAY, end_date=DAY, ignore_ti_state=True)
    assert TaskInstance(extract, DAY).xcom_pull("extract") == [DAY.date(), None]


def test_a_run_made_for_a_context(project):
    run = DagRun(dag_id="etl", conf={"a": 1}, execution_date=DAY)
    assert (run.run_id, run.conf, run.logical_date) == (f"manual__{DAY.isoformat()}", {"a": 1}, DAY)


def test_one_item_of_a_pickled_list_loads_only_its_slice(project):
    project.create()
    paths = [Path(f"part-{number}") for number in range(250)]
    stored = values.save(paths, project, 1, sliced=True)
    part, place = values.slice_with(values.item(stored, 234, project), 234)
    loaded = values.load(part, project)
    assert (len(loaded), loaded[place]) == (50, paths[234])
    assert values.load(stored, project) == paths

    shared = b"x" * 100_000
    assert not values.save([(n, shared) for n in range(1000)], project, 1, sliced=True).first_slice
