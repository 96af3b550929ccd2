"""The dates beside a scheduled run's own."""

from datetime import UTC, datetime, timedelta

import pytest

from nbflow.authoring import scope
from nbflow.authoring.context import build_context
from nbflow.authoring.dag import DAG
from nbflow.authoring.specs import dag_spec
from nbflow.authoring.timetables import CronDataIntervalTimetable, CronTriggerTimetable
from nbflow.model.records import RunRecord
from nbflow.model.states import Dialect, RunState, RunType

DAY = datetime(2024, 3, 15, tzinfo=UTC)


@pytest.mark.parametrize(
    ("timetable", "days"), [(CronDataIntervalTimetable, 1), (CronTriggerTimetable, 0)]
)
def test_next_ds_is_the_next_runs_date(project, timetable, days):
    with scope.loading_file(scope.Loading(__file__, Dialect.AIRFLOW_2)):
        schedule = timetable("0 0 * * *", timezone="UTC")
        dag = DAG("d", schedule=schedule, start_date=datetime(2024, 1, 1))
    end = DAY + timedelta(days)
    run = RunRecord(1, "d", "r", "", RunType.SCHEDULED, RunState.RUNNING, end, end, DAY, DAY, end)
    context = build_context(dag_spec(dag, "d.py"), run, None, dag)
    assert (context["prev_ds"], context["next_ds"]) == ("2024-03-14", "2024-03-16")
