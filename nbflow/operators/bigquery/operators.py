"""Tasks that run jobs, check data and wait for tables."""

import hashlib
import json
import re
import uuid
from collections.abc import Container, Sequence
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.authoring.templates import Renderer
from nbflow.model.errors import InputError
from nbflow.operators.bigquery.hook import BigQueryHook
from nbflow.operators.bigquery.session import Table
from nbflow.operators.bigquery.tables import table_reference
from nbflow.operators.clients import never_defers
from nbflow.operators.sql import checks

_CONNECTION_FIELDS = ("gcp_conn_id", "project_id", "impersonation_chain")


class BigQueryTask(BaseOperator):
    """What every BigQuery task takes, to say how to connect."""

    escapes_with_backslash = True

    def __init__(
        self,
        *,
        gcp_conn_id: str = BigQueryHook.default_conn_name,
        bigquery_conn_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.gcp_conn_id, self.project_id = bigquery_conn_id or gcp_conn_id, project_id
        self.location, self.impersonation_chain = location, impersonation_chain

    def make_hook(self, **options: Any) -> BigQueryHook:
        names = (*_CONNECTION_FIELDS, "location")
        return BigQueryHook(**{name: getattr(self, name) for name in names}, **options)


class _JobOperator(BigQueryTask):
    cancel_on_kill = True
    _job: Any = None

    def on_kill(self) -> None:
        if self._job and self.cancel_on_kill:
            self._job.cancel(retry=None, timeout=5)


class BigQueryInsertJobOperator(_JobOperator):
    """Runs a job that is described as in the REST API, and returns its id."""

    template_fields: Sequence[str] = ("configuration", "job_id", *_CONNECTION_FIELDS)
    template_ext = (".json", ".sql")
    sql_fields: Sequence[str] = ("configuration",)

    def __init__(
        self,
        configuration: Table | str,
        job_id: str | None = None,
        force_rerun: bool = True,
        reattach_states: Container[str] | None = None,
        cancel_on_kill: bool = True,
        result_timeout: float | None = None,
        poll_interval: float = 4,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.configuration, self.job_id, self.force_rerun = configuration, job_id, force_rerun
        self.reattach_states, self.cancel_on_kill = reattach_states or (), cancel_on_kill
        self.result_timeout, self.poll_interval = result_timeout, poll_interval
        never_defers(self, deferrable)

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        """Only the query is SQL. Quoting a parameter's value as SQL would change it."""
        given = self.configuration
        if not isinstance(given, dict) or not isinstance(given.get("query", {}), dict):
            return super().render_template_fields(context, jinja_env)
        renderer, query = Renderer(context, self, jinja_env), dict(given.get("query", {}))
        sql = renderer.render(query.pop("query", None), "sql")
        self.configuration, self.sql_fields = given | ({"query": query} if sql else {}), ()
        renderer.render_fields(self)
        if sql:
            self.configuration["query"]["query"] = sql

    def execute(self, context: Context) -> str:
        hook, given = self.make_hook(), self.configuration
        configuration = json.loads(given) if isinstance(given, str) else given
        job_id = self._job_id(configuration, context)
        try:
            self._job = hook.insert_job(configuration, job_id, nowait=True)
        except Exception as error:
            if getattr(error, "code", None) != 409:
                raise
            self._job = hook.get_job(job_id)
            # A random id can only be taken by our own request, repeated after its reply was lost.
            if not self.force_rerun and self._job.state not in self.reattach_states:
                state, self._job = self._job.state, None
                raise AirflowException(
                    f"Job {job_id} exists already, and is {state}. Set force_rerun=True to run "
                    f"it again, or add {state} to reattach_states to take its result."
                ) from None
        if self.do_xcom_push and context and "ti" in context:
            path = f"{self._job.project}:{self._job.location}:{job_id}"
            context["ti"].xcom_push("job_id_path", path)
        hook.wait_for(self._job, self.result_timeout, self.poll_interval)
        return job_id

    def _job_id(self, configuration: Table, context: Context) -> str:
        seed = uuid.uuid4().hex if self.force_rerun else json.dumps(configuration, sort_keys=True)
        name = self.job_id
        if not name:
            run: Any = context or {}
            name = (
                f"nbflow_{run.get('task_instance_key_str', self.task_id)}_{run.get('run_id', '')}"
            )
        digest = hashlib.sha256(seed.encode()).hexdigest()[:32]
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:900]}_{digest}"


class BigQueryExecuteQueryOperator(_JobOperator):
    """The older way to run queries, perhaps into a table. Returns the job's id, or each one's."""

    template_fields: Sequence[str] = (
        "sql", "destination_dataset_table", "labels", "query_params", *_CONNECTION_FIELDS,
    )  # fmt: skip
    template_ext = (".sql",)
    sql_fields = ("sql",)

    def __init__(
        self,
        *,
        sql: str | Sequence[str] | None = None,
        bql: str | None = None,
        destination_dataset_table: str | None = None,
        write_disposition: str = "WRITE_EMPTY",
        create_disposition: str = "CREATE_IF_NEEDED",
        use_legacy_sql: bool | None = None,
        allow_large_results: bool = False,
        flatten_results: bool | None = None,
        udf_config: list[Table] | None = None,
        maximum_billing_tier: int | None = None,
        maximum_bytes_billed: float | None = None,
        schema_update_options: Sequence[str] | None = None,
        query_params: list[Table] | None = None,
        labels: dict[str, str] | None = None,
        priority: str | None = None,
        time_partitioning: Table | None = None,
        cluster_fields: list[str] | None = None,
        api_resource_configs: Table | None = None,
        encryption_configuration: Table | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql: Any = sql or bql
        if not self.sql:
            raise InputError(f"{self.task_id} needs sql.")
        self.destination_dataset_table, self.query_params = destination_dataset_table, query_params
        self.use_legacy_sql, self.labels, self.priority = use_legacy_sql, labels, priority
        self.api_resource_configs = api_resource_configs or {}
        self._for_destination = {
            "writeDisposition": write_disposition,
            "createDisposition": create_disposition,
            "allowLargeResults": allow_large_results,
            "flattenResults": flatten_results,
        }
        self._options = {
            "userDefinedFunctionResources": udf_config,
            "maximumBillingTier": maximum_billing_tier,
            "maximumBytesBilled": maximum_bytes_billed and str(int(maximum_bytes_billed)),
            "schemaUpdateOptions": list(schema_update_options) if schema_update_options else None,
            "timePartitioning": time_partitioning or None,
            "clustering": {"fields": cluster_fields} if cluster_fields else None,
            "destinationEncryptionConfiguration": encryption_configuration,
        }

    def execute(self, context: Context) -> str | list[str]:
        hook = self.make_hook(
            use_legacy_sql=self.use_legacy_sql, labels=self.labels, priority=self.priority
        )
        job_ids = []
        for sql in [self.sql] if isinstance(self.sql, str) else self.sql:
            self._job = hook.insert_job(self._configuration(hook, sql), nowait=True)
            hook.wait_for(self._job)
            job_ids.append(self._job.job_id)
        result = job_ids[0] if isinstance(self.sql, str) else job_ids
        if self.do_xcom_push and context and "ti" in context:
            context["ti"].xcom_push("job_id", result)
        return result

    def _configuration(self, hook: BigQueryHook, sql: str) -> Table:
        usual = hook.query_configuration(bool(self.query_params))
        query = {
            **usual["query"],
            **self._options,
            "query": sql,
            "queryParameters": self.query_params,
        }
        if name := self.destination_dataset_table:
            query |= self._for_destination | {
                "destinationTable": table_reference(name, hook.project_id)
            }
            if "$" in name:  # Names one day's partition.
                query["timePartitioning"] = {"type": "DAY", **(query["timePartitioning"] or {})}
        given = {key: value for key, value in query.items() if value is not None}
        given |= self.api_resource_configs.get("query", {})
        return usual | self.api_resource_configs | {"query": given}


class BigQueryOperator(BigQueryExecuteQueryOperator):
    """The name that `BigQueryExecuteQueryOperator` had first."""


class _BigQueryCheck(BigQueryTask):
    """Makes a SQL check run on BigQuery."""

    def __init_subclass__(cls, **options: Any) -> None:
        cls.template_fields = (*cls.template_fields, *_CONNECTION_FIELDS, "labels", "query_params")
        super().__init_subclass__(**options)

    def __init__(
        self,
        *,
        use_legacy_sql: bool | None = None,
        labels: dict[str, str] | None = None,
        query_params: list[Table] | None = None,
        encryption_configuration: Table | None = None,
        deferrable: bool = False,
        poll_interval: float = 4,  # Of deferring.
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.use_legacy_sql, self.labels = use_legacy_sql, labels
        self.query_params, self.encryption_configuration = query_params, encryption_configuration
        never_defers(self, deferrable)

    def get_db_hook(self) -> BigQueryHook:
        query: Table = {}
        if self.query_params:
            query |= {"queryParameters": self.query_params, "useLegacySql": False}
        if self.encryption_configuration:
            query["destinationEncryptionConfiguration"] = self.encryption_configuration
        settings = {"labels": self.labels, "api_resource_configs": {"query": query}}
        return self.make_hook(use_legacy_sql=self.use_legacy_sql, **settings)


class BigQueryCheckOperator(_BigQueryCheck, checks.SQLCheckOperator): ...


class BigQueryValueCheckOperator(_BigQueryCheck, checks.SQLValueCheckOperator): ...


class BigQueryIntervalCheckOperator(_BigQueryCheck, checks.SQLIntervalCheckOperator): ...


class BigQueryColumnCheckOperator(_BigQueryCheck, checks.SQLColumnCheckOperator): ...


class BigQueryTableCheckOperator(_BigQueryCheck, checks.SQLTableCheckOperator): ...


class BigQueryTableExistenceSensor(BigQueryTask, StatelessSensor):
    template_fields = ("dataset_id", "table_id", *_CONNECTION_FIELDS)

    def __init__(self, *, dataset_id: str, table_id: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dataset_id, self.table_id = dataset_id, table_id

    def poke(self, context: Context) -> bool:
        return self.make_hook().table_exists(self.dataset_id, self.table_id)
