"""MySQL and MariaDB, through PyMySQL."""

from collections.abc import Iterator
from typing import Any

from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client
from nbflow.operators.sql.hook import DbApiHook

_CURSORS = {"sscursor": "SSCursor", "dictcursor": "DictCursor", "ssdictcursor": "SSDictCursor"}
_PASSED_ON = ("charset", "collation", "unix_socket", "init_command", "sql_mode")


class MySqlHook(DbApiHook):
    conn_name_attr = "mysql_conn_id"
    default_conn_name = "mysql_default"
    conn_type = "mysql"
    supports_autocommit = True
    name_quote = "`"
    sqlalchemy_scheme = "mysql+pymysql"

    def __init__(
        self,
        *conn_id: str,
        local_infile: bool = False,
        init_command: str | None = None,
        **others: Any,
    ) -> None:
        super().__init__(*conn_id, **others)
        self.local_infile, self.init_command = local_infile, init_command

    def get_conn(self) -> Any:
        conn = self._connect_for_engine()
        if cursor := self.extras.get("cursor"):
            if cursor.lower() not in _CURSORS:
                raise InputError(
                    f"cursor in connection {self.get_conn_id()!r} must be one of "
                    f"{', '.join(_CURSORS)}."
                )
            conn.cursorclass = getattr(load_client("pymysql.cursors"), _CURSORS[cursor.lower()])
        return conn

    def _connect_for_engine(self) -> Any:
        pymysql = load_client("pymysql")
        to, extras = self.connection, self.extras
        extras.refuse("iam")
        settings = {name: extras[name] for name in _PASSED_ON if name in extras}
        if self.init_command:
            settings["init_command"] = self.init_command
        timeout = extras.number("connect_timeout", CONNECT_TIMEOUT)
        with self.naming():
            conn = pymysql.connect(
                host=to.host or "localhost",
                port=to.port or 3306,
                user=to.login,
                password=(to.password or "").encode(),  # As text it would be sent in Latin-1.
                database=self.database,
                local_infile=self.local_infile,
                client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
                connect_timeout=timeout,
                # PyMySQL's connect_timeout doesn't cover a server that accepts and says nothing.
                read_timeout=timeout,
                **self._tls_settings(),
                **settings,
            )
        conn._read_timeout = extras.number("read_timeout", 0) or None
        return conn

    def _tls_settings(self) -> dict[str, Any]:
        extras = self.extras
        mode = str(extras.get("ssl_mode", "")).strip().upper()
        if mode not in ("", "DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY"):
            raise InputError(f"ssl_mode in connection {self.get_conn_id()!r} can't be {mode!r}.")
        if mode == "DISABLED":
            return {"ssl_disabled": True}
        tls = extras.table("ssl")
        if mode not in ("", "PREFERRED"):
            tls |= {"verify_mode": mode != "REQUIRED", "check_hostname": mode == "VERIFY_IDENTITY"}
        return {"ssl": tls} if tls else {}

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.autocommit(autocommit)

    def get_autocommit(self, conn: Any) -> bool:
        return bool(conn.get_autocommit())

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        super()._execute(cursor, statement, parameters)
        while cursor.description is None and cursor.nextset():  # Such as a SET before a SELECT.
            pass

    def _cancel(self, conn: Any) -> None:
        with self._connect_for_engine() as other:
            other.query(f"KILL {conn.thread_id():d}")

    def _use_tuples(self, conn: Any) -> None:
        conn.cursorclass = load_client("pymysql.cursors").Cursor

    def _stream_results(self, conn: Any) -> None:
        conn.cursorclass = load_client("pymysql.cursors").SSCursor

    def _read_batches(self, conn: Any, sql: str, parameters: Any) -> Iterator[Any]:
        from nbflow.operators.sql.mysql_batches import read_batches

        self._stream_results(conn)
        cursor = conn.cursor()
        self._execute(cursor, sql, parameters)
        return read_batches(cursor)

    def bulk_load(self, table: str, tmp_file: str) -> None:
        """Without `local_infile` the rows are inserted in batches, which any server allows."""
        if self.local_infile:
            self.bulk_load_custom(table, tmp_file, duplicate_key_handling="")
        else:
            super().bulk_load(table, tmp_file)

    def bulk_load_custom(
        self,
        table: str,
        tmp_file: str,
        duplicate_key_handling: str = "IGNORE",
        extra_options: str = "",
    ) -> None:
        if not self.local_infile:
            raise InputError("bulk_load_custom needs MySqlHook(local_infile=True).")
        if duplicate_key_handling.upper() not in ("", "IGNORE", "REPLACE"):
            raise InputError("duplicate_key_handling must be 'IGNORE' or 'REPLACE'.")
        with self.transaction() as conn, conn.cursor() as cursor:
            cursor.execute(
                f"LOAD DATA LOCAL INFILE {conn.escape(str(tmp_file))} {duplicate_key_handling}"
                f" INTO TABLE {self.quote_table(table)} {extra_options}"
            )
            # LOCAL turns bad and repeated rows into warnings, and loads the rest.
            if not duplicate_key_handling and (problems := conn.show_warnings()):
                raise load_client("pymysql").DataError(*problems[0][1:])
