"""PostgreSQL, through psycopg."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client
from nbflow.operators.sql.hook import DbApiHook
from nbflow.operators.sql.values import plain_parameters
from nbflow.system.files import replacing

_NOT_LIBPQS = (
    "cursor",
    "iam",
    "redshift",
    "cluster-identifier",
    "aws_conn_id",
    "sqlalchemy_scheme",
)
_PRIMARY_KEY = """
    SELECT quote_ident(attname) FROM pg_index
    JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
    WHERE indisprimary AND indrelid = to_regclass(%s) ORDER BY array_position(indkey, attnum)
"""


class PostgresHook(DbApiHook):
    """Extras, such as `sslmode`, go to libpq. Parameters work as they do in psycopg2."""

    conn_name_attr = "postgres_conn_id"
    default_conn_name = "postgres_default"
    conn_type = "postgres"
    supports_autocommit = True
    sqlalchemy_scheme = "postgresql+psycopg"

    def __init__(
        self,
        *conn_id: str,
        options: str | None = None,
        enable_log_db_messages: bool = False,
        **others: Any,
    ) -> None:
        super().__init__(*conn_id, **others)
        self.options, self.enable_log_db_messages = options, enable_log_db_messages

    def get_conn(self) -> Any:
        load_client("psycopg", "psycopg[binary]")
        from nbflow.operators.sql.psycopg2_ways import Connection

        conn = self._connect_for_engine(Connection)
        rows = load_client("psycopg.rows")
        factories = {"dictcursor": rows.dict_row, "realdictcursor": rows.dict_row}
        factories["namedtuplecursor"] = rows.namedtuple_row
        if cursor := self.extras.get("cursor"):
            if cursor.lower() not in factories:
                raise InputError(
                    f"cursor in connection {self.get_conn_id()!r} must be one of "
                    f"{', '.join(factories)}."
                )
            conn.row_factory = factories[cursor.lower()]
        return conn

    def _libpq_extras(self) -> dict[str, str]:
        self.extras.refuse("iam")
        return {name: str(value) for name, value in self.extras.items() if name not in _NOT_LIBPQS}

    @property
    def sqlalchemy_url(self) -> Any:
        return super().sqlalchemy_url.update_query_dict(self._libpq_extras())

    def get_uri(self) -> str:
        """Without a driver's name, so that psql, psycopg and polars can read it too."""
        return super().get_uri().replace("+psycopg", "", 1)

    def _connect_for_engine(self, kind: Any = None) -> Any:
        psycopg = load_client("psycopg", "psycopg[binary]")
        to = self.connection
        parts = {"host": to.host, "port": to.port, "user": to.login, "password": to.password}
        parts |= {"dbname": self.database, "options": self.options}
        # By default a server that has vanished is noticed only after two hours.
        settings = {
            "connect_timeout": CONNECT_TIMEOUT,
            "keepalives_idle": 60,
        } | self._libpq_extras()
        with self.naming():
            conn = (kind or psycopg).connect(
                **settings | {name: each for name, each in parts.items() if each}
            )
        if self.enable_log_db_messages:
            conn.add_notice_handler(lambda notice: self.log.info("%s", notice.message_primary))
        return conn

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        super()._execute(cursor, statement, parameters)
        while cursor.nextset():  # Of several statements in one text, the last gives the result.
            pass

    def _cancel(self, conn: Any) -> None:
        conn.cancel_safe(timeout=5)

    def _use_tuples(self, conn: Any) -> None:
        conn.row_factory = load_client("psycopg.rows").tuple_row

    def _stream_results(self, conn: Any) -> None:
        self._use_tuples(conn)
        conn.cursor = partial(conn.cursor, "nbflow_rows")  # A named cursor stays on the server.

    def _read_batches(self, conn: Any, sql: str, parameters: Any) -> Iterator[Any]:
        from nbflow.operators.sql.postgres_batches import read_batches

        bound = conn.cursor().mogrify(sql, plain_parameters(parameters) or None)
        *before, query = self.split_sql_string(bound.decode(conn.info.encoding), True)
        for statement in before:
            conn.execute(statement)
        self._use_tuples(conn)
        return read_batches(conn, query)

    def copy_expert(self, sql: str, filename: str) -> None:
        """Runs `COPY ... FROM STDIN` from the file, or `COPY ... TO STDOUT` into it."""
        with self._querying(sql) as conn:
            is_export = re.search(r"\bTO\s+STDOUT\b", sql, re.IGNORECASE)
            with replacing(Path(filename)) if is_export else open(filename, "rb") as file:
                conn.cursor().copy_expert(sql, file)

    def bulk_load(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {self.quote_table(table)} FROM STDIN", tmp_file)

    def bulk_dump(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {self.quote_table(table)} TO STDOUT", tmp_file)

    def get_table_primary_key(self, table: str, schema: str | None = None) -> list[str] | None:
        name = self.quote_table(f"{schema}.{table}" if schema else table)
        with self.transaction() as conn:
            cursor = conn.cursor(row_factory=load_client("psycopg.rows").scalar_row)
            return list(cursor.execute(_PRIMARY_KEY, [name])) or None

    def quote_name(self, name: str) -> str:
        # Lower case is what the server makes of a name without quotes.
        return super().quote_name(name.lower() if re.fullmatch(r"\w+", name, re.ASCII) else name)

    def _replacing(self, table: str, fields: list[str], index: Any) -> tuple[str, str]:
        keys: Sequence[str] | None = [index] if isinstance(index, str) else index
        if not fields or not (keys := keys or self.get_table_primary_key(table)):
            raise InputError(
                f"To replace rows in {table}, give target_fields, and replace_index "
                "unless the table has a primary key."
            )
        keys = [self.quote_name(key) for key in keys]
        others = [name for name in map(self.quote_name, fields) if name not in keys]
        updates = ", ".join(f"{name} = excluded.{name}" for name in others)
        action = f"UPDATE SET {updates}" if updates else "NOTHING"
        return "INSERT", f" ON CONFLICT ({', '.join(keys)}) DO {action}"

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        if isinstance(cell, list) and not any(isinstance(each, dict) for each in cell):
            return cell  # An array. One of dicts can only be JSON.
        return DbApiHook._serialize_cell(cell)
