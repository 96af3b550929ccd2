"""Datasets and tables."""

import re
from typing import Any

from nbflow.authoring.exceptions import AirflowException
from nbflow.model.errors import InputError
from nbflow.operators.bigquery.session import BigQuerySession, Table, google_module

_ROWS_IN_A_REQUEST = 500


def table_reference(name: str, default_project: str) -> dict[str, str]:
    """Reads `dataset.table`, `project.dataset.table` or `project:dataset.table`."""
    if not (found := re.fullmatch(r"(?:(.+)[.:])?([^.:]+)\.([^.:]+)", name.strip().strip("`"))):
        raise InputError(f"{name!r} isn't of the form dataset.table or project.dataset.table.")
    return {"projectId": found[1] or default_project, "datasetId": found[2], "tableId": found[3]}


class BigQueryTables(BigQuerySession):
    """The part of `BigQueryHook` that runs no job."""

    def _call(self, method: str, project_id: str | None, *arguments: Any, **options: Any) -> Any:
        with self.naming():
            return getattr(self.get_client(project_id), method)(
                *arguments, **options, **self.patience
            )

    def create_empty_dataset(
        self,
        dataset_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        dataset_reference: Table | None = None,
        exists_ok: bool = True,
    ) -> Any:
        given = dataset_reference or {}
        name = {"projectId": project_id or self.project_id, "datasetId": dataset_id}
        name |= given.get("datasetReference", {})
        resource = {
            **({"location": location} if location else {}),
            **given,
            "datasetReference": name,
        }
        dataset = google_module("cloud.bigquery").Dataset.from_api_repr(resource)
        return self._call("create_dataset", name["projectId"], dataset, exists_ok).to_api_repr()

    def delete_dataset(
        self, dataset_id: str, project_id: str | None = None, delete_contents: bool = False
    ) -> None:
        self._call("delete_dataset", project_id, dataset_id, delete_contents, not_found_ok=True)

    def get_dataset_tables(
        self, dataset_id: str, project_id: str | None = None, max_results: int | None = None
    ) -> list[Table]:
        with self.naming():
            tables = self._call("list_tables", project_id, dataset_id, max_results)
            return [each.reference.to_api_repr() for each in tables]

    def create_table(
        self,
        dataset_id: str,
        table_id: str,
        table_resource: Table | None = None,
        location: str | None = None,  # A table is where its dataset is.
        project_id: str | None = None,
        exists_ok: bool = True,
        schema_fields: list[Table] | None = None,
    ) -> Any:
        name = table_reference(f"{dataset_id}.{table_id}", project_id or self.project_id)
        resource = {"tableReference": name, **(table_resource or {})}
        resource |= {"schema": {"fields": schema_fields}} if schema_fields else {}
        table = google_module("cloud.bigquery").Table.from_api_repr(resource)
        return self._call("create_table", project_id, table, exists_ok)

    def create_empty_table(self, **arguments: Any) -> Any:
        return self.create_table(**arguments)

    def _table(self, dataset_id: str, table_id: str, project_id: str | None) -> Any:
        return self._call("get_table", project_id, f"{dataset_id}.{table_id}")

    def table_exists(self, dataset_id: str, table_id: str, project_id: str | None = None) -> bool:
        try:
            self._table(dataset_id, table_id, project_id)
        except google_module("api_core.exceptions").NotFound:
            return False
        return True

    def get_schema(self, dataset_id: str, table_id: str, project_id: str | None = None) -> Table:
        schema = self._table(dataset_id, table_id, project_id).schema
        return {"fields": [field.to_api_repr() for field in schema]}

    def delete_table(
        self, table_id: str, not_found_ok: bool = True, project_id: str | None = None
    ) -> None:
        self._call("delete_table", project_id, table_id, not_found_ok=not_found_ok)

    def insert_all(
        self,
        project_id: str | None,
        dataset_id: str,
        table_id: str,
        rows: list[Table],
        ignore_unknown_values: bool = False,
        skip_invalid_rows: bool = False,
        fail_on_error: bool = True,
    ) -> None:
        """Streams rows in. Unlike Airflow's, it raises by default if any is turned down."""
        table, client = self._table(dataset_id, table_id, project_id), self.get_client(project_id)
        options = {"ignore_unknown_values": ignore_unknown_values, **self.patience}
        for start in range(0, len(rows), _ROWS_IN_A_REQUEST):
            chunk = rows[start : start + _ROWS_IN_A_REQUEST]
            with self.naming():
                errors = client.insert_rows(
                    table, chunk, skip_invalid_rows=skip_invalid_rows, **options
                )
            if errors:
                problem = (
                    f"Connection {self.get_conn_id()!r} turned down rows from {start}: {errors[:3]}"
                )
                if fail_on_error and not skip_invalid_rows:
                    raise AirflowException(problem)
                self.log.error("%s", problem)
