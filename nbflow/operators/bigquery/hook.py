"""Queries and jobs."""

import copy
import time
import uuid
from collections.abc import Sequence
from typing import Any, NoReturn

from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.trigger_values import check_code
from nbflow.model.errors import InputError
from nbflow.operators.bigquery.session import Table, google_module
from nbflow.operators.bigquery.tables import BigQueryTables
from nbflow.operators.clients import load_client, refuse
from nbflow.operators.sql.hook import Statements
from nbflow.operators.sql.values import plain_parameters


class BigQueryHook(BigQueryTables):
    language = "backslash sql"

    def get_conn(self) -> Any:
        client, patience = self.get_client(), self.patience
        ask, retry, timeout = client.query_and_wait, patience["retry"], patience["timeout"]
        stated = google_module("cloud.bigquery").QueryJobConfig.from_api_repr(
            self.query_configuration()
        )

        def query_and_wait(sql: str, job_config: Any, **options: Any) -> Any:
            job_config.query_parameters += stated.query_parameters  # The cursor has dropped them.
            options |= {"retry": retry, "api_timeout": timeout, "job_retry": None}
            return ask(sql, job_config=job_config, **options)

        client.query_and_wait = query_and_wait
        return google_module("cloud.bigquery.dbapi").connect(client, prefer_bqstorage_client=False)

    def query_configuration(self, has_parameters: bool = False) -> Table:
        """As in Airflow, SQL is the legacy dialect unless something says otherwise."""
        legacy = self.use_legacy_sql
        if legacy is None:
            legacy = not has_parameters and self.extras.flag("use_legacy_sql", True)
        query: Table = {"useLegacySql": legacy}
        if priority := self.priority or self.extras.get("priority"):
            query["priority"] = priority
        given, labels = self.api_resource_configs, self.labels or self.extras.table("labels")
        return {"labels": labels, **given, "query": query | given.get("query", {})}

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        configuration = self.query_configuration(bool(parameters))
        config = google_module("cloud.bigquery").QueryJobConfig.from_api_repr(configuration)
        statement = statement if parameters else statement.replace("%", "%%")
        cursor.execute(statement, plain_parameters(parameters) or None, job_config=config)

    def get_records(self, sql: Statements, parameters: Any = None) -> Any:
        return self.run(sql, parameters=parameters, handler=_all_rows)

    def get_first(self, sql: Statements, parameters: Any = None) -> Any:
        row = super().get_first(sql, parameters)
        return row and list(row)

    def get_df(
        self, sql: str, parameters: Any = None, dialect: str | None = None, **options: Any
    ) -> Any:
        import pandas

        hook = copy.copy(self)
        hook.use_legacy_sql = dialect == "legacy" if dialect else self.use_legacy_sql
        df_type = options.pop("df_type", "pandas")
        refuse(self, **options)
        rows = hook.get_records(sql, parameters)
        names = [column[0] for column in hook.last_description or ()]
        if df_type == "polars":
            return load_client("polars").DataFrame(rows, names, orient="row")
        return pandas.DataFrame(rows, columns=names)

    def insert_rows(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("BigQuery takes rows through insert_all, or through a load job.")

    def insert_job(
        self,
        configuration: Table,
        job_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        nowait: bool = False,
    ) -> Any:
        """Starts a query, load, copy or extract job, described as in the REST API."""
        if not configuration.keys() & {"query", "load", "copy", "extract"}:
            raise InputError("A job's configuration needs one of query, load, copy or extract.")
        check_code(configuration.get("query", {}).get("query"), self.language)
        client = self.get_client(project_id, location)
        reference = {"projectId": client.project, "jobId": job_id or f"nbflow_{uuid.uuid4().hex}"}
        reference |= {"location": client.location} if client.location else {}
        job = client.job_from_resource({"jobReference": reference, "configuration": configuration})
        with self.naming(f"job {job.job_id}"):
            job._begin(**self.patience)  # The client's public methods can't take a whole resource.
        if not nowait:
            self.wait_for(job)
        return job

    def wait_for(self, job: Any, timeout: float | None = None, poll_interval: float = 4) -> None:
        """Raises the job's own error if it has failed."""
        started, pause = time.monotonic(), 0.1
        with self.naming(f"job {job.job_id}"):
            while job.state != "DONE":
                if timeout and time.monotonic() - started > timeout:
                    job.cancel(**self.patience)
                    raise AirflowException(f"Job {job.job_id} took over {timeout:g} s: cancelled.")
                time.sleep(pause := min(pause * 2, poll_interval))
                job.reload(**self.patience)
        if error := job.error_result:
            raise AirflowException(
                f"{error.get('message')} (job {job.job_id}, connection {self.get_conn_id()!r})"
            )

    def get_job(
        self, job_id: str, project_id: str | None = None, location: str | None = None
    ) -> Any:
        with self.naming():
            return self.get_client(project_id, location).get_job(job_id, **self.patience)

    def get_query_results(
        self,
        job_id: str,
        location: str | None = None,
        max_results: int | None = None,
        selected_fields: str | Sequence[str] | None = None,
        project_id: str | None = None,
    ) -> list[Table]:
        names = selected_fields.split(",") if isinstance(selected_fields, str) else selected_fields
        with self.naming(f"job {job_id}"):
            job = self.get_job(job_id, project_id, location)
            rows = job.result(max_results=max_results, retry=self.patience["retry"], job_retry=None)
            return [{name: row[name] for name in names or row.keys()} for row in rows]

    def cancel_job(
        self, job_id: str, project_id: str | None = None, location: str | None = None
    ) -> None:
        with self.naming():
            self.get_client(project_id, location).cancel_job(job_id, **self.patience)


def _all_rows(cursor: Any) -> list[list[Any]]:
    return [list(row) for row in cursor.fetchall()]
