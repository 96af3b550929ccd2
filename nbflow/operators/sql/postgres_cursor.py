"""What DAGs written for psycopg2 expect of a cursor, on psycopg. Importing this needs psycopg."""

import io
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Any

from psycopg import ClientCursor, sql
from psycopg.adapt import Dumper
from psycopg.pq import ExecStatus

_BLOCK = 1 << 20


class TupleDumper(Dumper):
    """Makes `WHERE id IN %s` take a tuple."""

    def dump(self, obj: Any) -> bytes:
        values = sql.SQL(", ").join(map(sql.Literal, obj))
        return b"(" + values.as_bytes(self.connection) + b")"

    quote = dump


class Cursor(ClientCursor[Any]):
    def copy_expert(self, sql: Any, file: Any, size: int = _BLOCK) -> None:
        """Runs a COPY statement from an open file or into one, of text or of bytes."""
        with self.copy(sql) as copy:
            assert self.pgresult is not None
            if self.pgresult.status == ExecStatus.COPY_OUT:
                is_text, encoding = isinstance(file, io.TextIOBase), self.connection.info.encoding
                for row in copy:
                    file.write(str(row, encoding) if is_text else row)
                return
            first = file.read(size)
            copy.write(first.removeprefix("\ufeff" if isinstance(first, str) else BOM_UTF8))
            while block := file.read(size):
                copy.write(block)

    def copy_from(
        self,
        file: Any,
        table: str,
        sep: str = "\t",
        null: str = "\\N",
        size: int = _BLOCK,
        columns: Iterable[str] | None = None,
    ) -> None:
        names = sql.SQL(", ").join(map(sql.Identifier, columns or ()))
        statement = sql.SQL("COPY {} {} FROM STDIN (DELIMITER {}, NULL {})").format(
            sql.Identifier(table), sql.SQL("({})" if columns else "").format(names), sep, null
        )
        self.copy_expert(statement, file, size)
