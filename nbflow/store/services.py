"""`Services`, answered from the database."""

from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.masking import Masker, connection_secrets, variable_secrets
from nbflow.model.records import (
    AssetEvent,
    ConnectionRecord,
    RunRecord,
    StoredValue,
    TaskRecord,
    XComRecord,
)
from nbflow.model.services import RunQuery, RunRequest, XComQuery
from nbflow.model.spec import DagSpec
from nbflow.store import (
    assets,
    connections,
    runs,
    secrets,
    signals,
    tasks,
    triggering,
    values,
    variables,
    versions,
    xcoms,
)
from nbflow.store.database import Database


class StoreServices:
    def __init__(self, database: Database) -> None:
        self.database = database
        # A driver that runs what its tasks trigger sets these two.
        self.owner: str | None = None
        self.find_unknown_dag: Callable[[str], object] = lambda dag_id: None

    @cached_property
    def masker(self) -> Masker:
        return secrets.masker(self.database)

    def refresh_secrets(self) -> None:
        self.masker.add(*secrets.known(self.database))

    def get_variable(self, key: str) -> str | None:
        value = variables.get(self.database, key)
        self.masker.add(*variable_secrets(key, value or ""))
        return value

    def set_variable(self, key: str, value: str, description: str | None = None) -> None:
        self.masker.add(*variable_secrets(key, value))
        variables.put(self.database, variables.VariableRecord(key, value, description))

    def delete_variable(self, key: str) -> bool:
        return variables.delete(self.database, key)

    def get_connection(self, conn_id: str) -> ConnectionRecord | None:
        if connection := connections.get(self.database, conn_id):
            self.masker.add(*connection_secrets(connection))
        return connection

    def mask_secret(self, secret: str) -> None:
        self.masker.add(secret)

    def secret_values(self) -> list[str]:
        return sorted(self.masker.secrets)

    def pull_xcoms(self, query: XComQuery) -> list[XComRecord]:
        with self.database.read() as db:
            found = xcoms.find(db, replace(query, nth=0) if query.only_length else query)
            if query.only_length and found:
                is_mapped = found[0].map_index >= 0
                length = xcoms.count(db, query) if is_mapped else found[0].value.length
                return [replace(found[0], value=StoredValue(length=length))]
        if (index := query.item) is None:
            return found
        project = self.database.project
        return [replace(each, value=values.item(each.value, index, project)) for each in found]

    def push_xcom(
        self, run: int, task_id: str, map_index: int, key: str, value: StoredValue
    ) -> None:
        with self.database.write(signals.PROGRESS) as db:
            if runs.get(db, run):
                xcoms.put(db, [XComRecord(run, task_id, map_index, key, value, utcnow())])

    def delete_xcoms(self, query: XComQuery) -> None:
        with self.database.write(signals.PROGRESS) as db:
            xcoms.delete(db, query)

    def find_dag(self, dag_id: str) -> DagSpec | None:
        self.find_unknown_dag(dag_id)
        if not self.database.exists():
            return None
        with self.database.read() as db:
            version = versions.current(db, dag_id)
            return versions.spec(db, version) if version else None

    def find_runs(self, query: RunQuery) -> list[RunRecord]:
        if not self.database.exists():
            return []
        with self.database.read() as db:
            return runs.find(db, query)

    def find_tasks(self, run: int, task_ids: tuple[str, ...] | None = None) -> list[TaskRecord]:
        with self.database.read() as db:
            return tasks.find(db, run, task_ids)

    def find_asset_events(self, asset: str) -> list[AssetEvent]:
        with self.database.read() as db:
            return assets.find(db, [asset])

    def trigger_run(self, request: RunRequest) -> RunRecord:
        self.find_unknown_dag(request.dag_id)
        with self.database.write(signals.RUNS) as db:
            return triggering.trigger(db, request, utcnow(), self.owner)
