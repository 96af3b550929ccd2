"""Exporting a query's result to S3."""

import gzip
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbflow.authoring.context import Context
from nbflow.model.errors import InputError
from nbflow.model.states import Dialect
from nbflow.operators.clients import load_client
from nbflow.operators.s3.operators import S3Operator, s3_fields
from nbflow.operators.sql.hook import DbApiHook
from nbflow.operators.sql.operators import database_hook

_FORMATS = ("csv", "json", "parquet")
_SUFFIX = re.compile(r"\.(csv|json|parquet)(\.gz)?$")

Part = tuple[Any, Callable[[Any], Any]]  # A file's label, and what writes it.


class SqlToS3Operator(S3Operator):
    """Streams the rows to a temporary file, and uploads it once the whole query has succeeded.

    Options that only a whole DataFrame can honour, such as `read_kwargs`, read it into memory.
    """

    template_fields = s3_fields("query", "parameters", "s3_bucket", "s3_key", "sql_conn_id")
    template_ext = (".sql",)
    sql_fields = ("query",)

    def __init__(
        self,
        *,
        query: str,
        s3_bucket: str,
        s3_key: str,
        sql_conn_id: str,
        sql_hook_params: dict[str, Any] | None = None,
        parameters: Any = None,
        replace: bool = False,
        file_format: str = "csv",
        max_rows_per_file: int = 0,
        df_type: str = "pandas",
        df_kwargs: dict[str, Any] | None = None,
        pd_kwargs: dict[str, Any] | None = None,
        read_kwargs: dict[str, Any] | None = None,
        read_pd_kwargs: dict[str, Any] | None = None,
        groupby_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.query, self.parameters = query, parameters
        self.sql_conn_id, self.sql_hook_params = sql_conn_id, sql_hook_params
        self.s3_bucket, self.s3_key, self.replace = s3_bucket, s3_key, replace
        self.file_format, self.df_type = file_format.strip().lower(), df_type
        self.df_kwargs = dict(df_kwargs or pd_kwargs or {})
        self.read_kwargs = dict(read_kwargs or read_pd_kwargs or {})
        self.max_rows_per_file, self.groupby_kwargs = max_rows_per_file, groupby_kwargs
        if self.file_format not in _FORMATS:
            raise InputError(f"file_format must be one of {', '.join(_FORMATS)}.")
        if max_rows_per_file and groupby_kwargs:
            raise InputError("Give max_rows_per_file or groupby_kwargs, not both.")
        self.gzip = False
        if self.file_format != "parquet":
            compression = self.df_kwargs.pop("compression", None)
            if compression not in (None, "infer", "gzip"):
                raise InputError(f"The compression of {self.file_format} must be 'gzip' or None.")
            self.gzip = compression == "gzip"

    def execute(self, context: Context) -> None:
        s3, database = self.hook, database_hook(self.sql_conn_id, self.sql_hook_params)
        s3.require_bucket(self.s3_bucket)
        files: dict[str, Path] = {}
        with TemporaryDirectory() as folder, closing(self._parts(database)) as parts:
            for label, write in parts:
                key = self._key(label)
                if key in files:
                    raise InputError(f"Two groups of rows would both be written to {key}.")
                if not self.replace:
                    s3.refuse_to_replace(key, self.s3_bucket)
                files[key] = Path(folder, str(len(files)))
                with files[key].open("wb") as file:
                    packing = gzip.GzipFile("", "wb", 6, file) if self.gzip else nullcontext(file)
                    with packing as target:
                        write(target)
            for key, path in files.items():
                s3.load_file(path, key, self.s3_bucket, replace=True)
                self.log.info(
                    "Wrote %s bytes to s3://%s/%s", path.stat().st_size, self.s3_bucket, key
                )

    def _key(self, label: Any) -> str:
        # Only the providers that came with Airflow 3 add a suffix to the key of a lone file.
        if not label and self.dialect_rules.dialect != Dialect.AIRFLOW_3:
            return self.s3_key
        stem = _SUFFIX.sub("", self.s3_key) + (f"_{label}" if label else "")
        return f"{stem}.{self.file_format}{'.gz' if self.gzip else ''}"

    def _parts(self, database: DbApiHook) -> Generator[Part, None, None]:
        load_client("pyarrow")
        from nbflow.operators.s3 import splitting, writers

        grouping = self.groupby_kwargs or {}
        if (
            self.df_type != "pandas"
            or self.read_kwargs.keys() - {"dtype_backend"}  # That one only asks to keep the types.
            or (grouping and not splitting.is_by_columns(grouping))
            or not writers.can_stream(self.file_format, self.df_kwargs)
        ):
            yield from self._frame_parts(database)
            return
        with closing(database.get_batches(self.query, self.parameters)) as batches:
            tables = map(self._checked, batches)
            files = (
                splitting.by_columns(tables, grouping)
                if grouping
                else splitting.by_size(tables, self.max_rows_per_file)
            )
            for label, pieces in files:
                yield label, partial(writers.write, self.file_format, pieces, self.df_kwargs)

    def _checked(self, table: Any) -> Any:
        [(name, count)] = Counter(table.column_names).most_common(1)
        if count > 1 and self.file_format != "csv":
            raise InputError(f"The query gives {count} columns called {name!r}. Rename with AS.")
        return table

    def _frame_parts(self, database: DbApiHook) -> Iterator[Part]:
        from nbflow.operators.s3.splitting import label_of

        whole = database.get_df(
            self.query, self.parameters, df_type=self.df_type, **self.read_kwargs
        )
        is_pandas = self.df_type == "pandas"
        groups: Iterable[tuple[Any, Any]]
        if not self.groupby_kwargs:
            size = self.max_rows_per_file or len(whole) or 1
            groups = enumerate(whole[at : at + size] for at in range(0, len(whole) or 1, size))
        else:
            # By default pandas would leave out the rows whose key is NULL.
            grouping = partial(whole.groupby, dropna=False) if is_pandas else whole.group_by
            groups = ((label_of(name), rows) for name, rows in grouping(**self.groupby_kwargs))
        for label, rows in groups:
            if is_pandas and self.groupby_kwargs:
                rows = rows.reset_index(drop=True)
            method = getattr(rows, f"{'to' if is_pandas else 'write'}_{self.file_format}")
            yield label, partial(method, **self.df_kwargs)
