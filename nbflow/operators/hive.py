"""Hive, and Spark's Thrift server: scripts through `beeline` or `hive`, queries through PyHive."""

import copy
import csv
import io
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.trigger_values import already_safe, check_code
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client
from nbflow.operators.programs import ProgramHook, find_program, refuse_secrets
from nbflow.operators.sql.hook import DbApiHook
from nbflow.system.files import replacing

DEFAULT_PORT = 10000

Settings = Mapping[str, Any] | None


def _plain(name: str, value: Any, forbidden: str = ";\n\r") -> str:
    """A value that can't end the statement or the URL that it is written into."""
    if any(mark in str(value) for mark in forbidden):
        raise InputError(f"Hive's {name} can't hold any of {forbidden!r}.")
    return str(value)


def _within(seconds: float, connect: Callable[..., Any], **settings: Any) -> Any:
    """PyHive takes no timeout, and would wait for ever on a server that says nothing."""
    from concurrent.futures import Future, wait
    from threading import Thread

    result: Future[Any] = Future()

    def attempt() -> None:
        try:
            result.set_result(connect(**settings))
        except Exception as error:
            result.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    if not wait([result], seconds).done:
        raise TimeoutError(f"The server didn't answer in {seconds:g} s")
    return result.result()


class HiveCliHook(ProgramHook):
    """Runs a script with `hive`, or with `beeline` if the extra `use_beeline` is set."""

    conn_name_attr = "hive_cli_conn_id"
    default_conn_name = "hive_cli_default"
    conn_type = "hive_cli"

    def __init__(
        self,
        hive_cli_conn_id: str = default_conn_name,
        mapred_queue: str | None = None,
        mapred_queue_priority: str | None = None,
        mapred_job_name: str | None = None,
        hive_cli_params: str = "",
        auth: str | None = None,
        proxy_user: str | None = None,
    ) -> None:
        super().__init__()
        self.hive_cli_conn_id, self.hive_cli_params = hive_cli_conn_id, hive_cli_params
        self.auth, self.proxy_user = auth, proxy_user
        self.job_settings = {
            "mapreduce.job.queuename": mapred_queue,
            "tez.queue.name": mapred_queue,
            "mapreduce.job.priority": mapred_queue_priority and mapred_queue_priority.upper(),
            "mapred.job.name": mapred_job_name,
        }

    def probe(self) -> None:
        self._run_script("SELECT 1;")

    def run_cli(
        self, hql: str, schema: str | None = None, verbose: bool = True, hive_conf: Settings = None
    ) -> None:
        """Settings go in the script, not in arguments that other users could read."""
        check_code(hql, "backslash sql")
        settings = {name: value for name, value in self.job_settings.items() if value}
        lines = [
            f"SET {_plain('setting', name)}={_plain(name, value)};"
            for name, value in (settings | dict(hive_conf or {})).items()
        ]
        if schema := schema or self.connection.schema:
            lines.append(f"USE `{_plain('schema', schema, '`;')}`;")
        statements = DbApiHook.split_sql_string(hql.lstrip("\ufeff"), strip_semicolon=True)
        self._run_script("\n".join([*lines, *(f"{each}\n;" for each in statements)]))

    def _run_script(self, text: str) -> None:
        with TemporaryDirectory() as folder:
            script, password = Path(folder, "script.hql"), Path(folder, "password")
            script.write_text(text + "\n", encoding="utf-8")
            command = ["hive"]
            if self.extras.flag("use_beeline"):
                to = self.connection
                command = [
                    "beeline",
                    "-u",
                    self._jdbc_url(),
                    *(["-n", to.login] if to.login else []),
                ]
                if to.password:
                    password.write_text(to.password, encoding="utf-8")
                    command += ["-w", str(password)]
            refuse_secrets(given := shlex.split(self.hive_cli_params))
            options = [*command[1:], *given, "-f", str(script)]
            self.run_program([find_program(command[0]), *options], {})

    def _jdbc_url(self) -> str:
        to, extras = self.connection, self.extras
        extras.refuse("high_availability")
        options = {
            "auth": self.auth or extras.get("auth"),
            "principal": extras.get("principal"),
            "hive.server2.proxy.user": self.proxy_user or extras.get("proxy_user"),
        }
        host = _plain("host", to.host or "localhost", ";/?")
        url = f"jdbc:hive2://{host}:{to.port or DEFAULT_PORT}/"
        return url + "".join(f";{k}={_plain(k, v, ';?#')}" for k, v in options.items() if v)


class HiveOperator(BaseOperator):
    template_fields: Sequence[str] = (
        "hql", "schema", "hive_cli_conn_id", "hiveconfs", "mapred_queue", "mapred_job_name",
        "mapred_queue_priority", "proxy_user",
    )  # fmt: skip
    template_ext = (".hql", ".sql")
    sql_fields = ("hql", "hiveconfs")
    escapes_with_backslash = True

    def __init__(
        self,
        *,
        hql: str,
        hive_cli_conn_id: str = HiveCliHook.default_conn_name,
        schema: str = "default",
        hiveconfs: dict[str, Any] | None = None,
        hiveconf_jinja_translate: bool = False,
        script_begin_tag: str | None = None,
        mapred_queue: str | None = None,
        mapred_queue_priority: str | None = None,
        mapred_job_name: str | None = None,
        hive_cli_params: str = "",
        auth: str | None = None,
        proxy_user: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hql, self.schema, self.hiveconfs = hql, schema, hiveconfs or {}
        self.hiveconf_jinja_translate = hiveconf_jinja_translate
        self.script_begin_tag, self.hive_cli_conn_id = script_begin_tag, hive_cli_conn_id
        self.mapred_queue, self.mapred_queue_priority = mapred_queue, mapred_queue_priority
        self.mapred_job_name, self.hive_cli_params = mapred_job_name, hive_cli_params
        self.auth, self.proxy_user = auth, proxy_user
        self._hook: HiveCliHook | None = None

    def execute(self, context: Context) -> None:
        hql = self.hql
        if self.script_begin_tag:
            hql = hql.split(self.script_begin_tag, 1)[-1]
        if self.hiveconf_jinja_translate:
            # Only these names are rendered: the rest has been, and may hold a run's own text.
            parts = re.split(r"\$\{(?:hiveconf:)?\s*(\w+)\s*\}", hql)
            names = [f"{{{{ {name} }}}}" for name in parts[1::2]]
            parts[1::2] = [
                str(self.render_template(each, context, language="sql")) for each in names
            ]
            hql = "".join(parts)
        self._hook = HiveCliHook(
            self.hive_cli_conn_id,
            self.mapred_queue,
            self.mapred_queue_priority,
            self.mapred_job_name,
            self.hive_cli_params,
            self.auth,
            self.proxy_user,
        )
        self._hook.run_cli(already_safe(hql), self.schema, hive_conf=self.hiveconfs)

    def on_kill(self) -> None:
        if self._hook:
            self._hook.on_kill()


class HiveServer2Hook(DbApiHook):
    """Hive has no transactions: each statement takes effect as it runs."""

    conn_name_attr = "hiveserver2_conn_id"
    default_conn_name = "hiveserver2_default"
    conn_type = "hiveserver2"
    name_quote = "`"
    language = "backslash sql"
    _hive_conf: Settings = None

    def get_conn(self, schema: str | None = None) -> Any:
        hive = load_client("pyhive.hive", "pyhive[hive_pure_sasl]")
        to, extras = self.connection, self.extras
        auth = extras.get("auth_mechanism", "LDAP" if to.password else "NONE").upper()
        is_kerberos = auth in ("KERBEROS", "GSSAPI")
        with self.naming():
            return _within(
                extras.number("connect_timeout", CONNECT_TIMEOUT),
                hive.connect,
                host=to.host or "localhost",
                port=to.port or DEFAULT_PORT,
                auth="KERBEROS" if is_kerberos else auth,
                kerberos_service_name=extras.get("kerberos_service_name", "hive")
                if is_kerberos
                else None,
                username=to.login,
                password=to.password if auth in ("LDAP", "CUSTOM") else None,
                database=schema or self.database or "default",
                configuration={name: str(value) for name, value in (self._hive_conf or {}).items()},
            )

    def _using(self, schema: str | None, hive_conf: Settings) -> "HiveServer2Hook":
        hook = copy.copy(self)
        hook.schema, hook._hive_conf = schema or self.schema, hive_conf
        return hook

    def get_records(
        self,
        sql: Any,
        parameters: Any = None,
        schema: str | None = None,
        hive_conf: Settings = None,
    ) -> Any:
        return DbApiHook.get_records(self._using(schema, hive_conf), sql, parameters)

    def get_df(  # type: ignore[override]
        self, sql: str, schema: str | None = None, hive_conf: Settings = None, **options: Any
    ) -> Any:
        return DbApiHook.get_df(self._using(schema, hive_conf), sql, **options)

    get_pandas_df = get_df  # type: ignore[assignment]

    @contextmanager
    def _results(
        self, sql: str | list[str], schema: str | None, size: int | None, hive_conf: Settings
    ) -> Iterator[Any]:
        hook = self._using(schema, hive_conf)
        with hook._querying(sql) as conn, closing(conn.cursor()) as cursor:
            cursor.arraysize = size or 1000
            for statement in [sql] if isinstance(sql, str) else sql:
                cursor.execute(self.strip_sql_string(statement))
            yield cursor

    def get_results(
        self,
        sql: str | list[str],
        schema: str | None = None,
        fetch_size: int | None = None,
        hive_conf: Settings = None,
    ) -> dict[str, Any]:
        with self._results(sql, schema, fetch_size, hive_conf) as cursor:
            return {"header": cursor.description, "data": cursor.fetchall()}

    def to_csv(
        self,
        sql: str,
        csv_filepath: str,
        schema: str | None = None,
        delimiter: str = ",",
        lineterminator: str = "\r\n",
        output_header: bool = True,
        fetch_size: int = 1000,
        hive_conf: Settings = None,
    ) -> None:
        results = self._results(sql, schema, fetch_size, hive_conf)
        with results as cursor, replacing(Path(csv_filepath)) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            writer = csv.writer(text, delimiter=delimiter, lineterminator=lineterminator)
            if output_header:
                writer.writerow(column[0] for column in cursor.description)
            writer.writerows(cursor)
            text.detach()
