"""Takes one of two paths by the run's weekday. Written as an Airflow 2 file, and run unchanged."""

from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.utils.trigger_rule import TriggerRule

with DAG("branching", start_date=datetime(2024, 1, 1), schedule="@daily", catchup=False):

    @task.branch
    def choose(logical_date):
        return "full_load" if logical_date.isoweekday() == 7 else "daily_load"

    loads = [
        BashOperator(task_id="full_load", bash_command="echo Loading everything"),
        BashOperator(task_id="daily_load", bash_command="echo Loading {{ ds }}"),
    ]
    # One of the loads is always skipped, which the default rule would pass on.
    publish = BashOperator(
        task_id="publish",
        bash_command="echo Published",
        trigger_rule=TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
    )
    choose() >> loads >> publish
