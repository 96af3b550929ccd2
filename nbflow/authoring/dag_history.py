"""What a task or a template can ask its DAG about other runs."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from nbflow.authoring import timetables
from nbflow.authoring.dates import to_pendulum
from nbflow.authoring.instances import DagRun
from nbflow.model.states import RunState

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG


class DagHistory:
    """The half of `DAG` that knows its runs, past and future."""

    dag_id: str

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

    def get_num_active_runs(self) -> int:
        return len(self.get_active_runs())

    def following_schedule(self, dttm: datetime) -> Any:
        return to_pendulum(timetables.tick_beside(cast("DAG", self), dttm, following=True))

    def previous_schedule(self, dttm: datetime) -> Any:
        return to_pendulum(timetables.tick_beside(cast("DAG", self), dttm, following=False))
