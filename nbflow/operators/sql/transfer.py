"""Copying rows from one database to another."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Any

from nbflow.authoring.context import Context, call_with_context
from nbflow.authoring.operator import BaseOperator
from nbflow.operators.clients import never_defers
from nbflow.operators.sql.hook import DbApiHook, Statements
from nbflow.operators.sql.operators import database_hook


class GenericTransfer(BaseOperator):
    """`preoperator` and the inserts are one transaction, so a failure leaves the old rows."""

    sql_fields = ("sql", "preoperator")
    template_fields: Sequence[str] = (
        *sql_fields, "source_conn_id", "destination_conn_id", "destination_table", "insert_args",
    )  # fmt: skip
    template_ext = (".sql", ".hql")

    def __init__(
        self,
        *,
        sql: Statements,
        destination_table: str,
        source_conn_id: str,
        destination_conn_id: str,
        source_hook_params: dict[str, Any] | None = None,
        destination_hook_params: dict[str, Any] | None = None,
        rows_processor: Callable[..., Any] | None = None,
        preoperator: Statements | None = None,
        insert_args: dict[str, Any] | None = None,
        page_size: int | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql, self.page_size, self.rows_processor = sql, page_size, rows_processor
        self.source_conn_id, self.source_hook_params = source_conn_id, source_hook_params
        self.destination_conn_id, self.destination_table = destination_conn_id, destination_table
        self.destination_hook_params = destination_hook_params
        self.preoperator, self.insert_args = preoperator, insert_args or {}
        never_defers(self, deferrable)

    def execute(self, context: Context) -> None:
        pages = self._pages(database_hook(self.source_conn_id, self.source_hook_params))
        if process := self.rows_processor:
            pages = (call_with_context(process, [page], {}, context) for page in pages)
        first: Any = next(pages, [])  # A bad query must fail before `preoperator` drops anything.
        database_hook(self.destination_conn_id, self.destination_hook_params).insert_rows(
            self.destination_table,
            chain(first, chain.from_iterable(pages)),
            preoperator=self.preoperator,
            **self.insert_args,
        )

    def _pages(self, source: DbApiHook) -> Iterator[Any]:
        for sql in [self.sql] if isinstance(self.sql, str) else self.sql:
            with closing(source.iter_rows(sql)) as rows:
                while page := list(islice(rows, self.page_size)):
                    yield page
