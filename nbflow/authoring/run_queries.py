"""What Airflow 3's task instances can ask about any DAG's runs, in place of its database."""

from collections.abc import Collection, Iterator
from datetime import datetime

from nbflow.authoring import bridge
from nbflow.authoring.dates import to_utc
from nbflow.model.errors import NotFound
from nbflow.model.records import UNMAPPED, RunRecord, TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import TaskState

Names = Collection[str] | None
Dates = Collection[datetime] | None


def _runs(dag_id: str, logical_dates: Dates, run_ids: Names) -> list[RunRecord]:
    dates = tuple(map(to_utc, logical_dates or ()))
    query = RunQuery((dag_id,), tuple(run_ids or ()), logical_dates=dates)
    return bridge.services().find_runs(query)


def _tasks(
    runs: list[RunRecord], map_index: int | None, task_ids: Names
) -> Iterator[tuple[str, TaskRecord]]:
    for run in runs:
        for task in bridge.services().find_tasks(run.id, tuple(task_ids) if task_ids else None):
            if map_index in (None, task.map_index):
                yield run.run_id, task


class RunQueries:
    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> str:
        for run in _runs(dag_id, None, [run_id]):
            return run.state
        raise NotFound.among(f"run of {dag_id!r} called", run_id, ())

    @staticmethod
    def get_dr_count(
        dag_id: str, logical_dates: Dates = None, run_ids: Names = None, states: Names = None
    ) -> int:
        return sum(
            not states or run.state in states for run in _runs(dag_id, logical_dates, run_ids)
        )

    @staticmethod
    def get_ti_count(
        dag_id: str,
        map_index: int | None = None,
        task_ids: Names = None,
        *,
        logical_dates: Dates = None,
        run_ids: Names = None,
        states: Names = None,
    ) -> int:
        found = _tasks(_runs(dag_id, logical_dates, run_ids), map_index, task_ids)
        return sum(not states or task.state in states for _, task in found)

    @staticmethod
    def get_task_states(
        dag_id: str,
        map_index: int | None = None,
        task_ids: Names = None,
        *,
        logical_dates: Dates = None,
        run_ids: Names = None,
    ) -> dict[str, dict[str, str | None]]:
        """By run id, then by task id. A mapped task's id ends in `_` and its index."""
        states: dict[str, dict[str, str | None]] = {}
        for run_id, task in _tasks(_runs(dag_id, logical_dates, run_ids), map_index, task_ids):
            name = task.task_id + ("" if task.map_index == UNMAPPED else f"_{task.map_index}")
            state = None if task.state is TaskState.NONE else task.state.value
            states.setdefault(run_id, {})[name] = state
        return states
