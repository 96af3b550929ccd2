"""The hook for any database with a DB-API client."""

import re
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from typing import Any

from nbflow.authoring.templates import Language
from nbflow.authoring.trigger_values import check_code
from nbflow.model.errors import InputError
from nbflow.operators.clients import ClientHook, load_client, refuse
from nbflow.operators.sql.values import cells_of, plain_parameters, plain_value

Statements = str | Iterable[str]
Handler = Callable[[Any], Any]

_ROWS_AT_ONCE = 1000
_PLAIN_NAME = r"[^\W\d][\w$]*"
_QUOTED_NAME = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`'
_NAME = f"(?:{_PLAIN_NAME}|{_QUOTED_NAME})"
_TABLE = re.compile(rf"{_NAME}(?:\.{_NAME})*(?:\s*\(\s*{_NAME}(?:\s*,\s*{_NAME})*\s*\))?")


def fetch_all_handler(cursor: Any) -> Any:
    return None if cursor.description is None else list(cursor.fetchall())


def fetch_one_handler(cursor: Any) -> Any:
    return None if cursor.description is None else cursor.fetchone()


def return_single_query_results(
    sql: Statements, return_last: bool, split_statements: bool | None
) -> bool:
    return isinstance(sql, str) and (return_last or not split_statements)


class DbApiHook(ClientHook):
    """Each call is one transaction on a connection of its own. Subclasses define `get_conn`."""

    default_conn_name = "default_conn_id"
    supports_autocommit = False
    connector: Any = None
    placeholder = "%s"
    name_quote = '"'
    sqlalchemy_scheme = ""
    language: Language = "sql"

    def __init__(
        self, *conn_id: str, schema: str | None = None, log_sql: bool = True, **options: Any
    ) -> None:
        super().__init__()
        named = options.pop(self.conn_name_attr, self.default_conn_name)
        setattr(self, self.conn_name_attr, conn_id[0] if conn_id else named)
        if connection := options.pop("connection", None):
            self.connection = connection
        self.schema = options.pop("database", None) or schema
        self.log_sql = log_sql
        self.descriptions: list[Any] = []
        refuse(self, **options)

    @property
    def database(self) -> str | None:
        return self.schema or self.connection.schema or None

    @database.setter
    def database(self, name: str | None) -> None:
        self.schema = name

    @property
    def connection_extra(self) -> dict[str, Any]:
        return self.connection.extra_dejson

    @property
    def last_description(self) -> Any:
        return self.descriptions[-1] if self.descriptions else None

    def get_conn(self) -> Any:
        if self.connector is None:
            return super().get_conn()
        to = self.connection
        return self.connector.connect(
            host=to.host, port=to.port, username=to.login, schema=self.database
        )

    def get_cursor(self) -> Any:
        return self.get_conn().cursor()

    def probe(self) -> None:
        self.get_first("SELECT 1")

    @property
    def sqlalchemy_url(self) -> Any:
        from sqlalchemy import URL

        to = self.connection
        scheme = self.sqlalchemy_scheme or to.conn_type
        return URL.create(scheme, to.login, to.password, to.host or None, to.port, self.database)

    def get_uri(self) -> str:
        return str(self.sqlalchemy_url.render_as_string(hide_password=False))

    def get_sqlalchemy_engine(self, engine_kwargs: dict[str, Any] | None = None) -> Any:
        from sqlalchemy import create_engine

        options = engine_kwargs or {}
        if self.sqlalchemy_scheme and "connect_args" not in options:
            options = {"creator": self._connect_for_engine, **options}
        return create_engine(self.sqlalchemy_url, **options)

    @property
    def inspector(self) -> Any:
        from sqlalchemy import NullPool, inspect

        return inspect(self.get_sqlalchemy_engine({"poolclass": NullPool}))

    def _connect_for_engine(self) -> Any:
        return self.get_conn()

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.autocommit = autocommit

    def get_autocommit(self, conn: Any) -> bool:
        return self.supports_autocommit and bool(conn.autocommit)

    @contextmanager
    def transaction(self, autocommit: bool = False) -> Iterator[Any]:
        """A connection that commits at the end. An error closes it, which rolls back."""
        with self.naming(), closing(self.get_conn()) as conn:
            if self.supports_autocommit:
                self.set_autocommit(conn, autocommit)
            try:
                yield conn
            except Exception:
                raise
            except BaseException:  # A timeout or a stop, perhaps with a statement still running.
                with suppress(Exception):
                    self._cancel(conn)
                raise
            if not self.get_autocommit(conn):
                conn.commit()

    def _querying(self, sql: Statements) -> AbstractContextManager[Any]:
        check_code(sql, self.language)
        return self.transaction()

    def _cancel(self, conn: Any) -> None:
        """A server would go on with the statement, and keep its locks from the task's retry."""

    @staticmethod
    def split_sql_string(sql: str, strip_semicolon: bool = False) -> list[str]:
        import sqlparse

        def is_blank(part: str) -> bool:
            tokens = sqlparse.lexer.tokenize(part)  # type: ignore[no-untyped-call]
            return all(
                kind in sqlparse.tokens.Comment or text in "; \t\r\n" for kind, text in tokens
            )

        parts = sqlparse.split(sql, strip_semicolon=strip_semicolon)
        return [part for part in parts if not is_blank(part)]

    @staticmethod
    def strip_sql_string(sql: str) -> str:
        return sql.strip().rstrip(";")

    def run(
        self,
        sql: Statements,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Handler | None = None,
        split_statements: bool = False,
        return_last: bool = True,
    ) -> Any:
        """What `handler` makes of the cursor: for one text its last result, for a list each."""
        statements = [sql] if isinstance(sql, str) else list(sql)
        check_code(statements, self.language)
        if isinstance(sql, str) and split_statements:
            statements = self.split_sql_string(sql)
        # Editors on Windows put a byte order mark at the start of a .sql file.
        statements = [text for each in statements if (text := each.lstrip("\ufeff").strip())]
        if not statements:
            raise InputError(f"There is no SQL to run on connection {self.get_conn_id()!r}.")
        results, self.descriptions = [], []
        with self.transaction(autocommit) as conn, closing(conn.cursor()) as cursor:
            if not autocommit:
                self._begin(cursor, statements)
            for statement in statements:
                if self.log_sql:
                    self.log.info("Running: %s; parameters: %s", statement, parameters)
                self._execute(cursor, statement, parameters)
                if handler:
                    results.append(handler(cursor))
                    self.descriptions.append(cursor.description)
        if handler and return_single_query_results(sql, return_last, split_statements):
            del self.descriptions[:-1]
            return results[-1]
        return results if handler else None

    def _begin(self, cursor: Any, statements: list[str]) -> None:
        """For a client that doesn't open a transaction by itself."""

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        # With no parameters at all, a `%` in the statement is just a `%`.
        cursor.execute(statement, *([plain_parameters(parameters)] if parameters else []))

    def get_records(self, sql: Statements, parameters: Any = None) -> Any:
        return self.run(sql, parameters=parameters, handler=fetch_all_handler)

    def get_first(self, sql: Statements, parameters: Any = None) -> Any:
        return self.run(sql, parameters=parameters, handler=fetch_one_handler)

    def get_df(
        self, sql: str, parameters: Any = None, *, df_type: str = "pandas", **options: Any
    ) -> Any:
        if size := options.pop("chunksize", None):
            return self.get_df_by_chunks(
                sql, parameters, chunksize=size, df_type=df_type, **options
            )
        with self._querying(sql) as conn:
            self._use_tuples(conn)
            return _read_frames(conn, sql, parameters, df_type, None, options)

    def get_df_by_chunks(
        self,
        sql: str,
        parameters: Any = None,
        *,
        chunksize: int,
        df_type: str = "pandas",
        **options: Any,
    ) -> Iterator[Any]:
        with self._querying(sql) as conn:
            self._stream_results(conn)
            yield from _read_frames(conn, sql, parameters, df_type, chunksize, options)

    def get_pandas_df(self, sql: str, parameters: Any = None, **options: Any) -> Any:
        return self.get_df(sql, parameters, **options)

    def get_pandas_df_by_chunks(self, sql: str, parameters: Any = None, **options: Any) -> Any:
        return self.get_df_by_chunks(sql, parameters, **options)

    def _use_tuples(self, conn: Any) -> None:
        """Undoes the extra `cursor`. pandas would fill a frame with the keys of dict rows."""

    def _stream_results(self, conn: Any) -> None:
        """Makes the connection's cursors fetch rows as they are asked for, not all at once."""

    def iter_rows(self, sql: str, parameters: Any = None) -> Generator[Any, None, None]:
        """The result in bounded memory, a row at a time."""
        with self._querying(sql) as conn:
            self._stream_results(conn)
            self._execute(cursor := conn.cursor(), sql.lstrip("\ufeff"), parameters)
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                yield from rows

    def get_batches(self, sql: str, parameters: Any = None) -> Generator[Any, None, None]:
        """The result in bounded memory: one or more Arrow tables with the same schema."""
        load_client("pyarrow")
        with self._querying(sql) as conn:
            yield from self._read_batches(conn, sql.lstrip("\ufeff"), parameters)

    def _read_batches(self, conn: Any, sql: str, parameters: Any) -> Iterator[Any]:
        from nbflow.operators.sql.batches import from_cursor

        self._stream_results(conn)
        with closing(conn.cursor()) as cursor:
            self._execute(cursor, sql, parameters)
            yield from from_cursor(cursor)

    def insert_rows(
        self,
        table: str,
        rows: Iterable[Iterable[Any]],
        target_fields: Sequence[str] | None = None,
        commit_every: int = 0,
        replace: bool = False,
        *,
        executemany: bool = True,
        fast_executemany: bool = True,
        autocommit: bool = False,
        replace_index: str | Sequence[str] | None = None,
        preoperator: Statements | None = None,
    ) -> None:
        """Inserts every row or none, unless `commit_every` is given. Always sends many at once.

        `preoperator` runs first, in the same transaction.
        """
        if hasattr(rows, "itertuples"):
            raise InputError("Pass a DataFrame's rows as df.itertuples(index=False).")
        check_code(preoperator, self.language)
        fields = [] if target_fields is None else list(target_fields)
        verb, ending = self._replacing(table, fields, replace_index) if replace else ("INSERT", "")
        columns = f" ({', '.join(map(self.quote_name, fields))})" if fields else ""
        start = f"{verb} INTO {self.quote_table(table)}{columns}"
        if self.placeholder == "%s":
            start, ending = start.replace("%", "%%"), ending.replace("%", "%%")
        values = (tuple(map(self._serialize_cell, cells_of(row, fields))) for row in rows)
        with self.transaction(autocommit) as conn, closing(conn.cursor()) as cursor:
            for statement in [preoperator] if isinstance(preoperator, str) else preoperator or ():
                self._execute(cursor, statement, None)
            while chunk := list(islice(values, commit_every or _ROWS_AT_ONCE)):
                marks = ", ".join([self.placeholder] * len(chunk[0]))
                cursor.executemany(f"{start} VALUES ({marks}){ending}", chunk)
                if commit_every:
                    conn.commit()

    def _replacing(self, table: str, fields: list[str], index: Any) -> tuple[str, str]:
        """The first word and the last clause of an insert that replaces rows."""
        refuse(self, replace_index=index)
        return "REPLACE", ""

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        return plain_value(cell)

    def quote_name(self, name: str) -> str:
        if re.fullmatch(_QUOTED_NAME, name):
            return name
        mark = self.name_quote
        return mark + name.replace(mark, mark * 2) + mark

    def quote_table(self, table: str) -> str:
        """Leaves `schema.table (a, b)` as it is; anything else can only be a name."""
        table = table.strip()
        return (
            table if _TABLE.fullmatch(table) else ".".join(map(self.quote_name, table.split(".")))
        )

    def bulk_load(self, table: str, tmp_file: str) -> None:
        """Loads a tab-separated file, in which `\\N` is NULL."""
        from nbflow.operators.sql.tab_files import read_rows

        self.insert_rows(table, read_rows(tmp_file))

    def bulk_dump(self, table: str, tmp_file: str) -> None:
        """Writes a table to a file on this machine, as `bulk_load` reads it."""
        from nbflow.operators.sql.tab_files import write_rows

        with closing(self.iter_rows(f"SELECT * FROM {self.quote_table(table)}")) as rows:
            write_rows(tmp_file, rows)


def _read_frames(
    conn: Any, sql: str, parameters: Any, df_type: str, size: int | None, options: dict[str, Any]
) -> Any:
    sql, parameters = (
        sql.lstrip("\ufeff") if isinstance(sql, str) else sql,
        plain_parameters(parameters),
    )
    if df_type == "polars":
        bound = {"parameters": parameters} if parameters else None
        return load_client("polars").read_database(
            sql, conn, execute_options=bound, iter_batches=bool(size), batch_size=size, **options
        )
    if df_type != "pandas":
        raise InputError(f"df_type must be 'pandas' or 'polars', not {df_type!r}.")
    import pandas

    with warnings.catch_warnings():
        # Through SQLAlchemy, parameters and `%` would mean something other than in `run`.
        warnings.filterwarnings("ignore", "pandas only supports SQLAlchemy")
        return pandas.read_sql_query(
            sql, conn, params=parameters or None, chunksize=size, **options
        )
