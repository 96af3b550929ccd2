"""What user code may ask of the project, in a task, on load or by hand."""

from datetime import datetime
from typing import Protocol

from nbflow.model.base import Json, Record
from nbflow.model.records import (
    AssetEvent,
    ConnectionRecord,
    RunRecord,
    StoredValue,
    TaskRecord,
    XComRecord,
)
from nbflow.model.spec import DagSpec
from nbflow.model.states import RunState, RunType


class RunQuery(Record):
    """Empty fields match anything. Runs come oldest first, by date."""

    dag_ids: tuple[str, ...] = ()
    run_ids: tuple[str, ...] = ()
    states: tuple[RunState, ...] = ()
    run_types: tuple[RunType, ...] = ()
    logical_dates: tuple[datetime, ...] = ()
    since: datetime | None = None  # Both bounds are inclusive.
    until: datetime | None = None
    newest_first: bool = False
    limit: int | None = None
    offset: int = 0


class XComQuery(Record):
    """None matches anything. XComs come by run, task and index."""

    runs: tuple[int, ...]
    task_ids: tuple[str, ...] | None = None
    map_indexes: tuple[int, ...] | None = None
    key: str | None = None
    nth: int | None = None  # Find only this one of the matches, counting from 0.
    item: int | None = None  # A list or a dict may come back holding just this item.
    only_length: bool = False  # One comes back, with just its `length` or how many indexes pushed.


class RunRequest(Record):
    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    conf: dict[str, Json] = {}
    reset: bool = False  # Clear the run if it exists, instead of raising `Conflict`.
    unless_paused: bool = False


class Services(Protocol):
    """Variables and connections come from the environment first, then from the database."""

    def get_variable(self, key: str) -> str | None: ...

    def set_variable(self, key: str, value: str, description: str | None = None) -> None: ...

    def delete_variable(self, key: str) -> bool: ...

    def get_connection(self, conn_id: str) -> ConnectionRecord | None: ...

    def mask_secret(self, secret: str) -> None: ...

    def secret_values(self) -> list[str]: ...

    def pull_xcoms(self, query: XComQuery) -> list[XComRecord]: ...

    def push_xcom(
        self, run: int, task_id: str, map_index: int, key: str, value: StoredValue
    ) -> None: ...

    def delete_xcoms(self, query: XComQuery) -> None: ...

    def find_dag(self, dag_id: str) -> DagSpec | None: ...

    def find_runs(self, query: RunQuery) -> list[RunRecord]: ...

    def find_tasks(self, run: int, task_ids: tuple[str, ...] | None = None) -> list[TaskRecord]: ...

    def find_asset_events(self, asset: str) -> list[AssetEvent]: ...

    def trigger_run(self, request: RunRequest) -> RunRecord: ...
