"""Jobs, tables and queries."""

import copy
import re
import time
import uuid
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

from nbflow.authoring.connection import Connection
from nbflow.authoring.exceptions import AirflowException
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client, refuse
from nbflow.operators.sql.hook import DbApiHook, Statements

_PACKAGE = "google-cloud-bigquery"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_RETRY_SECONDS = 120  # The client's own ten minutes would hide a server that is down.
_ROWS_IN_A_REQUEST = 500

Table = dict[str, Any]


def _google(module: str) -> Any:
    return load_client(f"google.{module}", _PACKAGE)


def table_reference(name: str, default_project: str) -> dict[str, str]:
    """Reads `dataset.table`, `project.dataset.table` or `project:dataset.table`."""
    if not (found := re.fullmatch(r"(?:(.+)[.:])?([^.:]+)\.([^.:]+)", name.strip().strip("`"))):
        raise InputError(f"{name!r} isn't of the form dataset.table or project.dataset.table.")
    return {"projectId": found[1] or default_project, "datasetId": found[2], "tableId": found[3]}


class BigQueryHook(DbApiHook):
    """Signs in with the extra `keyfile_dict` or `key_path`, or else as this machine's account."""

    conn_name_attr = "gcp_conn_id"
    default_conn_name = "google_cloud_default"
    conn_type = "gcpbigquery"
    name_quote = "`"

    def __init__(
        self,
        gcp_conn_id: str = default_conn_name,
        use_legacy_sql: bool | None = None,
        location: str | None = None,
        priority: str | None = None,
        labels: dict[str, str] | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        project_id: str | None = None,
        bigquery_conn_id: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(bigquery_conn_id or gcp_conn_id, **options)
        self.use_legacy_sql, self.location, self.priority = use_legacy_sql, location, priority
        self.labels, self.impersonation_chain = labels, impersonation_chain
        self._project_id = project_id

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        if conn_id == cls.default_conn_name:
            return Connection.find(conn_id) or Connection(conn_id, "google_cloud_platform")
        return super().get_connection(conn_id)

    @cached_property
    def _identity(self) -> tuple[Any, str | None]:
        extras = self.extras
        extras.refuse("key_secret_name", "credential_config_file", "idp_issuer_url")
        scopes = [each.strip() for each in extras.get("scope", _SCOPE).split(",")]
        if extras.flag("is_anonymous"):
            return _google("auth.credentials").AnonymousCredentials(), None
        with self.naming():
            account = _google("oauth2.service_account").Credentials
            if "keyfile_dict" in extras:
                own = account.from_service_account_info(extras.table("keyfile_dict"), scopes=scopes)
            elif "key_path" in extras:
                own = account.from_service_account_file(extras["key_path"], scopes=scopes)
            else:
                own, project = _google("auth").default(scopes)
                return self._impersonate(own, scopes), project
        return self._impersonate(own, scopes), own.project_id

    def _impersonate(self, credentials: Any, scopes: list[str]) -> Any:
        if not (chain := self.impersonation_chain or self.extras.get("impersonation_chain")):
            return credentials
        *through, target = map(str.strip, chain.split(",") if isinstance(chain, str) else chain)
        return _google("auth.impersonated_credentials").Credentials(
            credentials, target, scopes, through
        )

    def get_credentials(self) -> Any:
        return self._identity[0]

    @property
    def project_id(self) -> str:
        if not (project := self._project_id or self.extras.get("project") or self._identity[1]):
            raise InputError(f"Give a project_id, or the extra project in {self.get_conn_id()!r}.")
        return str(project)

    @property
    def patience(self) -> Table:
        """For each request: the client backs off on a rate limit or a server's error."""
        extras = self.extras
        seconds = extras.number("retry_seconds", _RETRY_SECONDS)
        retry = _google("cloud.bigquery").DEFAULT_RETRY.with_deadline(seconds)
        return {"retry": retry, "timeout": extras.number("timeout", 2 * CONNECT_TIMEOUT)}

    def get_client(self, project_id: str | None = None, location: str | None = None) -> Any:
        endpoint = self.extras.get("api_endpoint")
        return _google("cloud.bigquery").Client(
            project_id or self.project_id,
            self.get_credentials(),
            location=location or self.location or self.extras.get("location"),
            client_options={"api_endpoint": endpoint} if endpoint else None,
        )

    def probe(self) -> None:
        with self.naming():
            timeout = self.patience["timeout"]
            list(self.get_client().list_datasets(max_results=1, retry=None, timeout=timeout))

    def get_conn(self) -> Any:
        client, patience = self.get_client(), self.patience
        client.query_and_wait = partial(
            client.query_and_wait,
            retry=patience["retry"],
            api_timeout=patience["timeout"],
            job_retry=None,
        )
        return _google("cloud.bigquery.dbapi").connect(client, prefer_bqstorage_client=False)

    def query_configuration(self, has_parameters: bool = False) -> Table:
        """As in Airflow, SQL is the legacy dialect unless something says otherwise."""
        legacy = self.use_legacy_sql
        if legacy is None:
            legacy = not has_parameters and self.extras.flag("use_legacy_sql", True)
        query: Table = {"useLegacySql": legacy}
        if priority := self.priority or self.extras.get("priority"):
            query["priority"] = priority
        return {"query": query, "labels": self.labels or self.extras.table("labels")}

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        configuration = self.query_configuration(bool(parameters))
        config = _google("cloud.bigquery").QueryJobConfig.from_api_repr(configuration)
        statement = statement if parameters else statement.replace("%", "%%")
        cursor.execute(statement, parameters or None, job_config=config)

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

    def cancel_job(
        self, job_id: str, project_id: str | None = None, location: str | None = None
    ) -> None:
        with self.naming():
            self.get_client(project_id, location).cancel_job(job_id, **self.patience)

    def _table(self, dataset_id: str, table_id: str, project_id: str | None) -> Any:
        name = f"{project_id or self.project_id}.{dataset_id}.{table_id}"
        with self.naming():
            return self.get_client(project_id).get_table(name, **self.patience)

    def table_exists(self, dataset_id: str, table_id: str, project_id: str | None = None) -> bool:
        try:
            self._table(dataset_id, table_id, project_id)
        except _google("api_core.exceptions").NotFound:
            return False
        return True

    def get_schema(self, dataset_id: str, table_id: str, project_id: str | None = None) -> Table:
        schema = self._table(dataset_id, table_id, project_id).schema
        return {"fields": [field.to_api_repr() for field in schema]}

    def delete_table(
        self, table_id: str, not_found_ok: bool = True, project_id: str | None = None
    ) -> None:
        with self.naming():
            self.get_client(project_id).delete_table(
                table_id, not_found_ok=not_found_ok, **self.patience
            )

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


def _all_rows(cursor: Any) -> list[list[Any]]:
    return [list(row) for row in cursor.fetchall()]
