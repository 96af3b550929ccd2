"""Writing a run of Arrow tables as one file, with what pandas' `to_*` methods take and give."""

import io
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from nbflow.operators.s3.table_text import csv_lines, is_plain, json_rows

_STREAMED_ORIENTS = ("columns", "index", "records", "split", "values")

Options = dict[str, Any]


def can_stream(file_format: str, options: Options) -> bool:
    if file_format == "json":
        orients = ["records"] if options.get("lines") else [None, *_STREAMED_ORIENTS]
        return options.get("orient") in orients and not options.get("indent")
    if file_format == "parquet":
        return not options.get("index") and options.get("engine", "auto") in ("auto", "pyarrow")
    return True


def write(file_format: str, tables: Iterator[Any], options: Options, file: IO[bytes]) -> None:
    writers = {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}
    writers[file_format](tables, file, options)


def _write_parquet(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    from pyarrow import parquet

    settings = {name: value for name, value in options.items() if name not in ("index", "engine")}
    group_size = settings.pop("row_group_size", None)
    first = next(tables)
    settings.setdefault("use_dictionary", _repetitive_columns(first))
    with (
        parquet.ParquetWriter(file, first.schema, **settings) as out,
        ThreadPoolExecutor(1) as pool,
    ):
        writing = pool.submit(out.write_table, first, group_size)
        for table in tables:  # Each is read while the one before it is written.
            writing.result()
            writing = pool.submit(out.write_table, table, group_size)
        writing.result()


def _repetitive_columns(table: Any) -> list[str]:
    """A dictionary of values that hardly repeat doubles the time, and saves no space."""
    return [
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not (pa.types.is_nested(column.type) or pa.types.is_null(column.type))
        and pc.count_distinct(column).as_py() < len(column) / 2
    ]


def _write_csv(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    text = io.TextIOWrapper(file, options.get("encoding") or "utf-8", newline="")
    settings = {name: value for name, value in options.items() if name != "encoding"}
    first = next(tables)
    to_frame(first[:0], 0).to_csv(text, **settings)
    text.flush()
    for start, table in _numbered(chain([first], tables)):
        if options.keys() <= {"index", "header", "sep"} and is_plain(table):
            file.write(csv_lines(table, start, options.get("index", True), options.get("sep", ",")))
        else:
            to_frame(table, start).to_csv(text, **settings | {"header": False})
    text.detach()


def _write_json(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    options = {**options, "orient": options.get("orient") or "columns"}
    if options["orient"] == "columns":
        _write_json_columns(tables, file, options)
    elif options["orient"] == "split":
        _write_json_split(tables, file, options)
    elif options.get("lines"):
        file.writelines(_json_members(table, start, options) for start, table in _numbered(tables))
    else:
        file.write(b"{" if options["orient"] == "index" else b"[")
        file.writelines(_json_members(table, start, options) for start, table in _numbered(tables))
        file.write(b"}" if options["orient"] == "index" else b"]")


def _write_json_columns(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    """The file has one whole column after another, so each is gathered in a file of its own."""
    first = next(tables)
    with ExitStack() as stack:
        spools = {name: stack.enter_context(TemporaryFile()) for name in first.column_names}
        for start, table in _numbered(chain([first], tables)):
            for name, spool in spools.items():
                spool.write(_json_members(table.select([name]), start, options))
        for count, (name, spool) in enumerate(spools.items()):
            file.write(f"{',' if count else '{'}{json.dumps(name)}:{{".encode())
            spool.seek(0)
            shutil.copyfileobj(spool, file)
            file.write(b"}")
        file.write(b"}")


def _write_json_split(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    """The row numbers come before the rows, so those wait in a file."""
    first, rows = next(tables), {**options, "orient": "values"}
    has_index = rows.pop("index", None) is not False
    file.write(b'{"columns":' + json.dumps(first.column_names, separators=(",", ":")).encode())
    file.write(b',"index":[' * has_index)
    with TemporaryFile() as spool:
        for start, table in _numbered(chain([first], tables)):
            spool.write(_json_members(table, start, rows))
            if has_index:
                numbers = ",".join(map(str, range(start, start + len(table))))
                file.write(b"," * bool(start) + numbers.encode())
        file.write(b"]" * has_index + b',"data":[')
        spool.seek(0)
        shutil.copyfileobj(spool, file)
    file.write(b"]}")


def _json_members(table: Any, start: int, options: Options) -> bytes:
    """Whole lines, or else what lies between the outer brackets, after a comma if it goes on."""
    orient, as_lines = options["orient"], options.get("lines")
    if options.keys() <= {"orient", "lines"} and is_plain(table):
        text = json_rows(table, start, orient, "\n" if as_lines else ",")
        members = text[:-1]
    else:
        tag = uuid4().hex  # pandas would put a decimal in quotes, and a float would round it.
        part = to_frame(_with_tagged_decimals(table, tag), start)
        settings = {"double_precision": 15, **options}
        if orient == "columns":
            part, settings["orient"] = part.iloc[:, 0], "index"
        text = re.sub(f'"{tag}([^"]*)"', r"\1", part.to_json(**settings)).encode()
        members = text[1:-1]
    return text if as_lines else b"," * bool(start) + members


def _with_tagged_decimals(table: Any, tag: str) -> Any:
    for index, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            tagged = pc.binary_join_element_wise(tag, table[index].cast(pa.string()), "")
            table = table.set_column(index, field.name, tagged)
    return table


def _numbered(tables: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Each table that has rows, with the number of its first row."""
    start = 0
    for table in tables:
        if len(table):
            yield start, table
        start += len(table)


def to_frame(table: Any, start: int) -> Any:
    import pandas

    # Without these, one NULL would turn a column of whole numbers into floats.
    whole = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
    frame = table.to_pandas(types_mapper=whole.get)
    frame.index = pandas.RangeIndex(start, start + len(frame))
    return frame
