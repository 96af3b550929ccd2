"""What a task or a template can ask its DAG about other runs."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from msgspec.structs import replace

from nbflow.authoring import by_hand, timetables
from nbflow.authoring.dag_run import DagRun
from nbflow.authoring.dates import to_pendulum, to_utc
from nbflow.model.base import utcnow
from nbflow.model.records import TaskRecord
from nbflow.model.states import RunState

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.instances import TaskInstance


class DagHistory:
    """The half of `DAG` that knows its runs, past and future."""

    dag_id: str
    runs_by_hand: list[DagRun]

    def create_dagrun(self, state: str = RunState.RUNNING, **fields: Any) -> DagRun:
        """For unit tests: a run in memory, whose task instances can be `run()` one by one."""
        dag, run = cast("DAG", self), DagRun(self.dag_id, state=state, **fields)
        record = run.record
        if not fields.get("data_interval"):
            start, end = dag.timetable.infer_manual_data_interval(run_after=run.logical_date)
            record = replace(record, interval_start=to_utc(start), interval_end=to_utc(end))
        run = DagRun.of(record, dag.rules, dag=dag)
        for task_id in dag.task_dict:
            by_hand.memory.put_task(TaskRecord(run.id, task_id))
        self.runs_by_hand.append(run)
        return run

    def run_by_hand(self, date: datetime | None, run_id: str | None) -> DagRun:
        """The latest from `create_dagrun` that has this date or id, or else a new one."""
        for run in reversed(self.runs_by_hand):
            if run.run_id == run_id if run_id else run.logical_date == to_pendulum(date):
                return run
        return self.create_dagrun(execution_date=date, run_id=run_id)

    def get_dagrun(self, execution_date: Any = None, run_id: str | None = None) -> DagRun | None:
        return next(iter(DagRun.find(self.dag_id, run_id, execution_date)), None)

    def get_last_dagrun(self, include_externally_triggered: bool = False) -> DagRun | None:
        external = None if include_externally_triggered else False
        return next(reversed(DagRun.find(self.dag_id, external_trigger=external)), None)

    def get_latest_execution_date(self) -> Any:
        last = self.get_last_dagrun(include_externally_triggered=True)
        return last and last.logical_date

    latest_execution_date = property(get_latest_execution_date)

    def get_active_runs(self) -> list[Any]:
        """The logical dates of the runs that are running."""
        return [run.logical_date for run in DagRun.find(self.dag_id, state=RunState.RUNNING)]

    def get_num_active_runs(self, external_trigger: bool | None = None) -> int:
        return len(DagRun.find(self.dag_id, state="running", external_trigger=external_trigger))

    def get_dagruns_between(self, start_date: Any, end_date: Any) -> list[DagRun]:
        return DagRun.find(self.dag_id, logical_start_date=start_date, logical_end_date=end_date)

    def get_task_instances(
        self, start_date: Any = None, end_date: Any = None, state: Any = None
    ) -> list[TaskInstance]:
        runs = self.get_dagruns_between(start_date, end_date)
        return [instance for run in runs for instance in run.get_task_instances(state)]

    def iter_dagrun_infos_between(
        self, earliest: datetime | None, latest: datetime
    ) -> list[timetables.DagRunInfo]:
        found = timetables.runs_between(cast("DAG", self), earliest, latest)
        return list(map(timetables.run_info, found))

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[Any]:
        found = timetables.runs_between(cast("DAG", self), start_date, end_date or utcnow())
        return [to_pendulum(dates.logical_date) for dates in found]

    def next_dagrun_info(self, last: timetables.DataInterval | None) -> Any:
        dag = cast("DAG", self)
        bounds = timetables.TimeRestriction(dag.start_date, dag.end_date, dag.catchup)
        return dag.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=bounds)

    def following_schedule(self, dttm: datetime) -> Any:
        return to_pendulum(timetables.tick_beside(cast("DAG", self), dttm, following=True))

    def previous_schedule(self, dttm: datetime) -> Any:
        return to_pendulum(timetables.tick_beside(cast("DAG", self), dttm, following=False))
