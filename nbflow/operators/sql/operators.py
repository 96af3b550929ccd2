"""Running SQL, branching on its result, and waiting for it."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NoReturn

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowFailException
from nbflow.authoring.hooks import BaseHook
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.authoring.trigger_values import already_safe
from nbflow.model.errors import InputError
from nbflow.operators.branch import Choice, SkipMixin
from nbflow.operators.clients import parse_flag
from nbflow.operators.sql.hook import (
    DbApiHook,
    Handler,
    Statements,
    fetch_all_handler,
    return_single_query_results,
)


def database_hook(conn_id: str | None, hook_params: dict[str, Any] | None = None) -> DbApiHook:
    if not conn_id:
        raise InputError("Say which database to use, with conn_id.")
    hook = BaseHook.get_hook(conn_id, hook_params)
    if not isinstance(hook, DbApiHook):
        raise InputError(f"Connection {conn_id!r} is of type {hook.connection.conn_type}, not SQL.")
    return hook


class BaseSQLOperator(BaseOperator):
    conn_id_field = "conn_id"
    template_fields: Sequence[str] = ("sql", "conn_id", "database", "hook_params")
    template_ext: Sequence[str] = (".sql", ".hql")
    sql_fields: Sequence[str] = ("sql",)

    def __init__(
        self,
        *,
        conn_id: str | None = None,
        database: str | None = None,
        hook_params: dict[str, Any] | None = None,
        retry_on_failure: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id, self.database, self.hook_params = conn_id, database, hook_params or {}
        self.retry_on_failure = retry_on_failure
        self.sql: Any = ""
        self.parameters: Any = None

    def get_db_hook(self) -> DbApiHook:
        hook = database_hook(getattr(self, self.conn_id_field), self.hook_params)
        if self.database:
            hook.database = self.database
        return hook

    def first_row(self, sql: str) -> list[Any]:
        row = self.get_db_hook().get_first(already_safe(sql), self.parameters)
        if not row:
            self._raise_exception(f"The query returned no rows: {sql}")
        return list(row.values() if isinstance(row, dict) else row)

    def _raise_exception(self, message: str) -> NoReturn:
        raise (AirflowException if self.retry_on_failure else AirflowFailException)(message)


class SQLExecuteQueryOperator(BaseSQLOperator):
    """Runs statements in one transaction, and returns their rows."""

    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, "parameters")
    template_ext: Sequence[str] = (".sql", ".json")

    def __init__(
        self,
        *,
        sql: Statements,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Handler | None = fetch_all_handler,
        output_processor: Callable[[list[Any], list[Any]], Any] | None = None,
        split_statements: bool | None = None,
        return_last: bool = True,
        show_return_value_in_logs: bool = False,
        requires_result_fetch: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql, self.parameters, self.autocommit = sql, parameters, autocommit
        self.handler, self.output_processor = handler, output_processor
        self.split_statements, self.return_last = split_statements, return_last
        self.show_return_value_in_logs = show_return_value_in_logs
        self.requires_result_fetch = requires_result_fetch

    def execute(self, context: Context) -> Any:
        hook, parameters = self.get_db_hook(), self.parameters
        if isinstance(parameters, str):
            parameters = _read_parameters(parameters)
        handler = self.handler if self.do_xcom_push or self.requires_result_fetch else None
        split = bool(self.split_statements)
        output = hook.run(self.sql, self.autocommit, parameters, handler, split, self.return_last)
        if not self.do_xcom_push:
            return None
        if self.show_return_value_in_logs:
            self.log.info("Result: %s", output)
        if return_single_query_results(self.sql, self.return_last, split):
            return self._process_output([output], hook.descriptions)[-1]
        return self._process_output(output, hook.descriptions)

    def _process_output(self, results: list[Any], descriptions: list[Any]) -> Any:
        """Subclasses written for Airflow override this."""
        return self.output_processor(results, descriptions) if self.output_processor else results


def _read_parameters(text: str) -> Any:
    """What a `.json` file, or one template for them all, rendered to."""
    import ast
    import json

    for read in (json.loads, ast.literal_eval):
        try:
            return read(text)
        except (ValueError, SyntaxError):
            continue
    raise InputError("parameters must be a list or a dict, or the JSON text of one.")


class PostgresOperator(SQLExecuteQueryOperator):
    def __init__(
        self,
        *,
        postgres_conn_id: str = "postgres_default",
        runtime_parameters: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"conn_id": postgres_conn_id, **kwargs})
        self.postgres_conn_id = self.conn_id
        if runtime_parameters:
            settings = (f"{name}={value}" for name, value in runtime_parameters.items())
            escaped = (each.replace("\\", "\\\\").replace(" ", "\\ ") for each in settings)
            options = " ".join(f"-c {each}" for each in escaped)
            self.hook_params = {"options": options, **self.hook_params}


class MySqlOperator(SQLExecuteQueryOperator):
    def __init__(self, *, mysql_conn_id: str = "mysql_default", **kwargs: Any) -> None:
        super().__init__(**{"conn_id": mysql_conn_id, **kwargs})
        self.mysql_conn_id = self.conn_id


class SqliteOperator(SQLExecuteQueryOperator):
    def __init__(self, *, sqlite_conn_id: str = "sqlite_default", **kwargs: Any) -> None:
        super().__init__(**{"conn_id": sqlite_conn_id, **kwargs})
        self.sqlite_conn_id = self.conn_id


class BranchSQLOperator(BaseSQLOperator, SkipMixin):
    """Follows one set of tasks or the other, by the first value that the query returns."""

    def __init__(
        self,
        *,
        sql: str,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        conn_id: str = "default_conn_id",
        parameters: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(conn_id=conn_id, **kwargs)
        self.sql, self.parameters = sql, parameters
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false

    def execute(self, context: Context) -> None:
        value = self.first_row(self.sql)[0]
        is_true = value if isinstance(value, int) else parse_flag(value, "The query's result")
        choice = self.follow_task_ids_if_true if is_true else self.follow_task_ids_if_false
        self.skip_all_except(context["ti"], choice)


class SqlSensor(StatelessSensor):
    """Waits until the query's first value is true, or until `success` accepts it."""

    template_fields: Sequence[str] = ("sql", "parameters", "conn_id", "hook_params")
    template_ext: Sequence[str] = (".sql", ".hql")
    sql_fields = ("sql",)

    def __init__(
        self,
        *,
        conn_id: str,
        sql: str,
        parameters: Any = None,
        success: Callable[[Any], bool] | None = None,
        failure: Callable[[Any], bool] | None = None,
        selector: Callable[[Any], Any] | None = None,
        fail_on_empty: bool = False,
        hook_params: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id, self.hook_params = conn_id, hook_params
        self.sql, self.parameters, self.fail_on_empty = sql, parameters, fail_on_empty
        self.success, self.failure, self.selector = success, failure, selector or itemgetter(0)

    def poke(self, context: Context) -> bool:
        row = database_hook(self.conn_id, self.hook_params).get_first(self.sql, self.parameters)
        if not row:
            if self.fail_on_empty:
                raise AirflowException(f"The query returned no rows: {self.sql}")
            return False
        value = self.selector(row)
        if self.failure and self.failure(value):
            raise AirflowException(f"The query returned {value!r}, which counts as a failure.")
        return bool(self.success(value) if self.success else value)
