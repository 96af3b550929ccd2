"""Sensors, deferred tasks, and tasks that wait for other DAGs."""

import subprocess
from unittest.mock import Mock

import psutil
import pytest

from nbflow.authoring.exceptions import AirflowException, AirflowSensorTimeout
from nbflow.client import Client
from nbflow.model.errors import NotFound
from nbflow.operators.filesystem import FileSensor, has_file
from nbflow.operators.python import PythonSensor
from tests.compat.scenario import scenario
from tests.support.commands import COMMAND, write
from tests.support.servers import wait_for

one_slot = scenario(
    """
    from pathlib import Path
    from airflow import DAG
    from airflow.operators.bash import BashOperator
    from airflow.sensors.filesystem import FileSensor
    from airflow.sensors.python import PythonSensor

    with DAG("one_slot", schedule=None, default_args={"poke_interval": 0.1, "timeout": 60}):
        PythonSensor(task_id="holds", python_callable=Path("flag").exists, priority_weight=9)
        FileSensor(task_id="leaves", filepath="fl*", priority_weight=9)
        BashOperator(task_id="writes", bash_command="touch flag", cwd=".")
    """,
    variables={"AIRFLOW__CORE__PARALLELISM": "1"},
)


def test_a_poking_sensor_lets_the_task_that_it_waits_for_run(one_slot):
    assert one_slot.json["state"] == "success"
    assert one_slot.task("leaves").try_number == 1


nested = scenario(
    """
    from datetime import timedelta
    from airflow.sdk import DAG, task
    from airflow.providers.standard.sensors.bash import BashSensor
    from airflow.providers.standard.sensors.time_delta import WaitSensor

    with DAG("nested"):
        @task
        def submit_and_wait(**context):
            print("Submitted")
            second_time = "test -e seen || ! touch seen"
            sensor = BashSensor(task_id="s", bash_command=second_time, cwd=".", poke_interval=0)
            sensor.execute(context)
            pause = timedelta(seconds=0.2)
            WaitSensor(task_id="w", time_to_wait=pause, poke_interval=0.1).execute(context)
            return "waited"

        submit_and_wait()
    """
)


def test_a_task_that_calls_a_sensor_runs_once(nested):
    assert nested.result("submit_and_wait") == "waited"
    assert nested.log("submit_and_wait").count("Submitted") == 1


deferred = scenario(
    """
    import asyncio, time
    from datetime import datetime, timedelta
    from pathlib import Path
    from airflow import DAG
    from airflow.sensors.base import BaseSensorOperator
    from airflow.sensors.date_time import DateTimeSensor
    from airflow.sensors.time_delta import TimeDeltaSensorAsync
    from airflow.triggers.base import *
    from airflow.triggers.temporal import TimeDeltaTrigger

    ARRIVED = set()

    class Scripted(BaseTrigger):
        def __init__(self, script):
            self.script = script

        def serialize(self):
            return f"{__name__}.Scripted", {"script": self.script}

        async def run(self):
            self.log.info("Watching for %s", self.script)
            ARRIVED.add(self.script)
            if self.script == "raises":
                raise KeyError("price")
            if self.script == "ends":
                yield TaskSuccessEvent(xcoms={"return_value": "from the trigger"})
            if self.script == "skips":
                yield TaskSkippedEvent()
            while self.script == "never" or not {"left", "right"} <= ARRIVED:
                await asyncio.sleep(0.01)
            if self.script != "silent":
                yield TriggerEvent({"script": self.script})

        async def cleanup(self):
            Path(f"cleaned_{self.script}").touch()

    class Defers(BaseSensorOperator):
        def __init__(self, trigger, limit=None, **kwargs):
            super().__init__(**kwargs)
            self.trigger, self.limit = trigger, limit

        def execute(self, context):
            resumption = {"method_name": "done", "kwargs": {"n": 7}}
            self.defer(trigger=self.trigger, timeout=self.limit, **resumption)

        def done(self, context, n, event):
            return [n, event if isinstance(event, dict) else type(event).__name__.lower()]

    class StartsDeferred(Defers):
        start_from_trigger = True
        start_trigger_args = StartTriggerArgs(
            f"{__name__}.Scripted", "done", {"script": "early"}, {"n": 8}
        )

    class Misnamed(Scripted):
        def serialize(self):
            return "nowhere.Misnamed", {}

    with DAG("deferred", schedule=None):
        for name in ("left", "right", "raises", "ends", "skips", "silent"):
            Defers(task_id=name, trigger=Scripted(name))
        StartsDeferred(task_id="early", trigger=None)
        Defers(task_id="misnamed", trigger=Misnamed(""))
        Defers(task_id="timer", trigger=TimeDeltaTrigger(timedelta(seconds=0.1)))
        brief = dict(trigger=Scripted("never"), limit=timedelta(seconds=0.5))
        Defers(task_id="times_out", retries=3, **brief)
        Defers(task_id="soft", soft_fail=True, **brief)
        TimeDeltaSensorAsync(task_id="delta", delta=timedelta(seconds=1))
        TimeDeltaSensorAsync(task_id="minutes", delta="{{ 1 - 1 }}")
        moving = "{{ macros.datetime.utcnow() + macros.timedelta(seconds=1) }}"
        DateTimeSensor(task_id="moving", target_time=moving, timeout=60)
        DateTimeSensor(task_id="too_late", target_time="2999-01-01", timeout=0.2)
    """
)


def test_triggers_run_side_by_side_and_resume_their_tasks(deferred):
    assert deferred.result("left") == [7, {"script": "left"}]
    assert deferred.result("right") == [7, {"script": "right"}]
    assert deferred.result("early") == [8, {"script": "early"}]
    assert deferred.result("timer") == [7, "datetime"]
    assert deferred.task("left").try_number == 1
    assert "Watching for left" in deferred.log("left")
    assert "right" not in deferred.log("left")


def test_a_trigger_can_end_its_task(deferred):
    assert deferred.result("ends") == "from the trigger"
    assert deferred.state("skips") == "skipped"


def test_a_broken_trigger_fails_only_its_own_task(deferred):
    assert "KeyError: 'price'" in deferred.reason("raises")
    assert (deferred.root / "cleaned_raises").exists()
    assert "without yielding" in deferred.reason("silent")
    assert "nowhere.Misnamed" in deferred.reason("misnamed")


def test_a_deferred_sensor_times_out_like_any_other(deferred):
    assert (deferred.state("times_out"), deferred.task("times_out").try_number) == ("failed", 1)
    assert deferred.state("soft") == "skipped"


def test_clock_sensors(deferred):
    assert {deferred.state(name) for name in ("delta", "minutes", "moving")} == {"success"}
    assert "timed out" in deferred.reason("too_late")


other_dags = scenario(
    """
    from datetime import timedelta
    from airflow import DAG
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor

    with DAG("parent", schedule=None, default_args={"poke_interval": 0.2, "timeout": 60}):
        def trigger(task_id, **options):
            return TriggerDagRunOperator(task_id=task_id, trigger_dag_id="child", **options)

        def sensor(task_id, **options):
            return ExternalTaskSensor(task_id=task_id, external_dag_id="child", **options)

        today = {"execution_date": "{{ ds }}", "conf": {"n": 1}}
        first = trigger("first", wait_for_completion=True, **today)
        first >> trigger("again", **today)
        first >> trigger("skips", skip_when_already_exists=True, **today)
        trigger(
            "fails",
            execution_date="2024-03-14",
            conf='{"n": 0}',
            wait_for_completion=True,
            deferrable=True,
        )
        trigger("bad_conf", conf={"n": object()})
        TriggerDagRunOperator(task_id="unknown", trigger_dag_id="nowhere")
        sensor("run")
        sensor("group", external_task_group_id="work")
        sensor("by_function", execution_date_fn=lambda execution_date, context: [execution_date])
        day_before = dict(external_task_id="work.divide", execution_delta=timedelta(days=1))
        sensor("sees_failure", failed_states=["failed"], **day_before)
        sensor("skips_on_failure", skipped_states=["failed"], **day_before)
        sensor("checks", external_task_id="work.divid", check_existence=True)
        ExternalTaskMarker(
            task_id="marker", external_dag_id="child", external_task_id="work.divide"
        )
    """,
    "--date",
    "2024-03-15",
    files={
        "dags/child.py": """
        from nbflow import DAG, PythonOperator, TaskGroup

        with DAG("child"), TaskGroup("work"):
            PythonOperator(task_id="divide", python_callable=lambda dag_run: 1 / dag_run.conf["n"])
        """
    },
)


def test_triggering_another_dag(other_dags):
    assert other_dags.state("first") == "success"
    assert "reset_dag_run" in other_dags.reason("again")
    assert other_dags.state("skips") == "skipped"
    assert "ended as failed" in other_dags.reason("fails")
    assert "must be JSON" in other_dags.reason("bad_conf")
    assert "nowhere" in other_dags.reason("unknown")


def test_waiting_for_another_dag(other_dags):
    assert {other_dags.state(name) for name in ("run", "group", "by_function")} == {"success"}
    assert "is failed" in other_dags.reason("sees_failure")
    assert other_dags.state("skips_on_failure") == "skipped"
    assert "Did you mean 'work.divide'" in other_dags.reason("checks")


def test_clearing_a_marker_clears_the_task_that_it_names(other_dags):
    cleared = other_dags.client.tasks.clear("parent", task_ids=["marker"], preview=True)
    assert [task.task_id for task in cleared] == ["marker", "work.divide"]


def test_waiting_sensors_hold_no_process_and_say_why_they_wait(project):
    write(
        project.dags / "many.py",
        """
        from nbflow import DAG, FileSensor

        with DAG("many"):
            FileSensor.partial(task_id="wait", poke_interval=600).expand(filepath=["absent"] * 40)
        """,
    )
    client = Client(project)

    def waiting():
        try:
            tasks = client.runs.get("many").tasks
        except NotFound:
            return False
        return len(tasks) == 40 and {task.state for task in tasks} == {"up_for_reschedule"}

    with subprocess.Popen([*COMMAND, "run", "many"], stdout=subprocess.DEVNULL) as running:
        try:
            wait_for(waiting)
            wait_for(lambda: len(psutil.Process(running.pid).children(recursive=True)) < 6)
            assert "absent" in client.tasks.get("many", None, "wait", 0).reason
        finally:
            running.terminate()


def test_a_sensor_works_in_a_unit_test_with_no_run(project):
    poke = Mock(side_effect=[False, False, True])
    sensor = PythonSensor(task_id="s", python_callable=lambda: poke(), poke_interval=0)
    sensor.execute({})
    assert poke.call_count == 3
    with pytest.raises(AirflowSensorTimeout):
        FileSensor(task_id="f", filepath="absent", timeout=0).execute({})


def test_backoff_grows_as_far_as_max_wait(project):
    sensor = FileSensor(
        task_id="f", filepath="x", poke_interval=10, exponential_backoff=True, max_wait=100
    )
    assert 5 <= sensor.pause_after(1, 0) <= 10
    assert 20 <= sensor.pause_after(3, 0) <= 40
    assert sensor.pause_after(5000, 0) == 100


@pytest.mark.parametrize("wrong", [{"mode": "push"}, {"timeout": -1}, {"poke_interval": "5"}])
def test_wrong_sensor_arguments(project, wrong):
    with pytest.raises(AirflowException, match=next(iter(wrong))):
        FileSensor(task_id="f", filepath="x", **wrong)


def test_what_counts_as_a_file(tmp_path):
    (tmp_path / "empty" / "inner").mkdir(parents=True)
    write(tmp_path / "full" / "inner" / "a[1].csv", "")
    found = {
        pattern: has_file(str(tmp_path / pattern), recursive=True)
        for pattern in ("empty", "full", "**/*.csv", "*.csv", "full/inner/a[1].csv")
    }
    assert [name for name, is_found in found.items() if not is_found] == ["empty", "*.csv"]
