"""`DagRun`: what user code knows of a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from nbflow.authoring import bridge, by_hand
from nbflow.authoring.arguments import as_list
from nbflow.authoring.assets import Event
from nbflow.authoring.dates import to_pendulum, to_utc, to_zone
from nbflow.authoring.dialects import RULES, Rules
from nbflow.model.base import utcnow
from nbflow.model.records import UNMAPPED, RunRecord
from nbflow.model.schedule import RunDates
from nbflow.model.services import RunQuery
from nbflow.model.states import Dialect, RunState, RunType, TaskState

if TYPE_CHECKING:
    from nbflow.authoring.instances import TaskInstance


class RecordDate:
    """An attribute that gives one of the record's dates, in the object's zone."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        moment = to_pendulum(getattr(owner.record, self._field))
        return moment and (
            moment if owner.zone == "UTC" else moment.astimezone(to_zone(owner.zone))
        )


class DagRun:
    """One made by hand, as in a unit test, is kept in memory, and no scheduler sees it."""

    logical_date = execution_date = RecordDate("logical_date")
    data_interval_start, data_interval_end = (
        RecordDate("interval_start"),
        RecordDate("interval_end"),
    )
    start_date, end_date = RecordDate("started_at"), RecordDate("ended_at")
    run_after, queued_at = RecordDate("run_after"), RecordDate("queued_at")
    triggering_user_name = note = partition_key = None  # None of these is recorded.

    def __init__(
        self,
        dag_id: str = "adhoc",
        run_id: str | None = None,
        *,
        execution_date: datetime | None = None,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        start_date: datetime | None = None,
        conf: Mapping[str, Any] | None = None,
        state: str = RunState.RUNNING,
        run_type: str | None = None,
        external_trigger: bool | None = None,
        **ignored: Any,  # What only Airflow's database needs.
    ) -> None:
        from nbflow.model.timetables import run_id_for

        def utc(moment: datetime | None) -> datetime:
            return to_utc(to_pendulum(moment)) or now

        now = utcnow()
        date = utc(logical_date or execution_date or run_after)
        start, end = map(utc, data_interval or (date, date))
        kind = RunType(run_type or ("scheduled" if external_trigger is False else "manual"))
        dates = RunDates(utc(run_after or end), date, start, end)
        record = RunRecord(
            by_hand.new_run_number(),
            dag_id,
            run_id or run_id_for(Dialect.AIRFLOW_2, kind, dates),
            "",
            kind,
            RunState(state),
            now,
            dates.run_after,
            date,
            start,
            end,
            conf=dict(conf or {}),
            started_at=utc(start_date),
        )
        self._take(record, RULES[Dialect.AIRFLOW_2], "UTC", None)

    @classmethod
    def of(
        cls,
        record: RunRecord,
        rules: Rules = RULES[Dialect.AIRFLOW_2],
        zone: str = "UTC",
        dag: Any = None,
    ) -> DagRun:
        run = cls.__new__(cls)
        run._take(record, rules, zone, dag)
        return run

    def _take(self, record: RunRecord, rules: Rules, zone: str, dag: Any) -> None:
        self.record, self.rules, self.zone, self.dag = record, rules, zone, dag
        self.id, self.dag_id, self.run_id = record.id, record.dag_id, record.run_id
        self.state, self.run_type, self.conf = record.state, record.run_type, record.conf
        self.external_trigger = record.run_type is RunType.MANUAL
        self.is_backfill = record.run_type is RunType.BACKFILL_JOB

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}: {self.state}>"

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """Runs that match, oldest first."""
        query = RunQuery(
            dag_ids=tuple(as_list(dag_id)),
            run_ids=tuple(as_list(run_id)),
            states=tuple(map(RunState, as_list(state))),
            run_types=tuple(map(RunType, as_list(run_type))),
            logical_dates=tuple(map(to_utc, as_list(logical_date or execution_date))),
            since=to_utc(logical_start_date or execution_start_date),
            until=to_utc(logical_end_date or execution_end_date),
        )
        return [
            run
            for run in map(cls.of, bridge.services().find_runs(query))
            if external_trigger in (None, run.external_trigger)
            and not (no_backfills and run.is_backfill)
        ]

    @staticmethod
    def generate_run_id(run_type: str, execution_date: datetime) -> str:
        return f"{RunType(run_type)}__{execution_date.isoformat()}"

    @property
    def consumed_asset_events(self) -> list[Event]:
        return list(map(Event, self.record.asset_events))

    consumed_dataset_events = consumed_asset_events

    def refresh_from_db(self, session: object = None) -> None:
        for record in bridge.services().find_runs(RunQuery((self.dag_id,), (self.run_id,))):
            if record.id == self.id:
                self._take(record, self.rules, self.zone, self.dag)

    def get_dag(self) -> Any:
        return self.dag

    def get_state(self) -> RunState:
        return self.state

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        before = (self.record.logical_date or self.record.run_after) - timedelta(microseconds=1)
        states = tuple(map(RunState, as_list(state)))
        query = RunQuery((self.dag_id,), states=states, until=before, newest_first=True, limit=1)
        found = bridge.services().find_runs(query)
        return DagRun.of(found[0], self.rules, self.zone, self.dag) if found else None

    def get_task_instances(self, state: Any = None, session: object = None) -> list[TaskInstance]:
        states = [each or TaskState.NONE for each in as_list(state)]
        return [ti for ti in self._instances(None) if not states or ti.record.state in states]

    task_instances = property(get_task_instances)

    def get_task_instance(
        self, task_id: str, session: object = None, *, map_index: int = UNMAPPED
    ) -> TaskInstance | None:
        return next((ti for ti in self._instances((task_id,)) if ti.map_index == map_index), None)

    def _instances(self, task_ids: tuple[str, ...] | None) -> list[TaskInstance]:
        from nbflow.authoring.instances import TaskInstance

        found = by_hand.keeper_of(self.id).find_tasks(self.id, task_ids)
        return [TaskInstance.of(self, task) for task in found]
