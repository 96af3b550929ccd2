"""Writing a run of Arrow tables as one file, with what pandas' `to_*` methods take and give."""

import io
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

Options = dict[str, Any]
Writer = Callable[[Iterator[Any], IO[bytes], Options], None]


def can_stream(file_format: str, options: Options) -> bool:
    if file_format == "json":
        return options.get("orient") not in ("split", "table") and not options.get("indent")
    if file_format == "parquet":
        return not options.get("index") and options.get("engine", "auto") in ("auto", "pyarrow")
    return True


def write_parquet(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    from pyarrow import parquet

    settings = {name: value for name, value in options.items() if name not in ("index", "engine")}
    group_size = settings.pop("row_group_size", None)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema, **settings) as writer:
        for table in chain([first], tables):
            writer.write_table(table, group_size)


def write_csv(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    text = io.TextIOWrapper(file, options.get("encoding") or "utf-8", newline="")  # type: ignore[type-var]
    settings = {name: value for name, value in options.items() if name != "encoding"}
    is_plain = options.keys() <= {"index", "header", "sep"}
    for count, (start, table) in enumerate(_numbered(tables)):
        if not count:
            _to_frame(table.slice(0, 0), 0).to_csv(text, **settings)
        if is_plain and all(map(_has_plain_text, table.schema.types)):
            text.flush()
            file.write(
                _csv_lines(table, start, options.get("index", True), options.get("sep", ","))
            )
        else:
            _to_frame(table, start).to_csv(text, **settings | {"header": False})
    text.detach()


def write_json(tables: Iterator[Any], file: IO[bytes], options: Options) -> None:
    settings = {"double_precision": 15, **options}  # pandas would round to 10 places.
    first = next(tables)
    numbered = _numbered(chain([first], tables))
    frames = (_to_frame(table, start) for start, table in numbered if len(table))
    orient = options.get("orient") or "columns"
    if options.get("lines"):
        file.writelines(frame.to_json(**settings).encode() for frame in frames)
    elif orient == "columns":
        _write_json_columns(first.column_names, frames, file, settings | {"orient": "index"})
    else:
        file.write(b"{" if orient == "index" else b"[")
        for count, frame in enumerate(frames):
            file.write(_json_members(frame, settings, count))
        file.write(b"}" if orient == "index" else b"]")


WRITERS: dict[str, Writer] = {"csv": write_csv, "json": write_json, "parquet": write_parquet}


def _write_json_columns(
    names: list[str], frames: Iterable[Any], file: IO[bytes], settings: Options
) -> None:
    """The file has one whole column after another, so each is gathered in a file of its own."""
    with ExitStack() as stack:
        spools = {name: stack.enter_context(TemporaryFile()) for name in names}
        for count, frame in enumerate(frames):
            for name, spool in spools.items():
                spool.write(_json_members(frame[name], settings, count))
        for count, (name, spool) in enumerate(spools.items()):
            file.write(f"{',' if count else '{'}{json.dumps(name)}:{{".encode())
            spool.seek(0)
            shutil.copyfileobj(spool, file)
            file.write(b"}")
        file.write(b"}")


def _json_members(part: Any, settings: Options, count: int) -> bytes:
    return f"{',' if count else ''}{part.to_json(**settings)[1:-1]}".encode()


def _numbered(tables: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Each table with the number of its first row."""
    start = 0
    for table in tables:
        yield start, table
        start += len(table)


def _to_frame(table: Any, start: int) -> Any:
    import pandas

    # Without these, one NULL would turn a column of whole numbers into floats.
    whole = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
    frame = table.to_pandas(types_mapper=whole.get)
    frame.index = pandas.RangeIndex(start, start + len(frame))
    return frame


def _has_plain_text(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_duration(kind))


def _csv_lines(table: Any, start: int, with_index: bool, separator: str) -> Any:
    """What `to_csv` writes, several times as fast."""
    if not len(table):
        return b""
    columns = [column.combine_chunks() for column in table.columns]
    if with_index:
        import numpy

        columns.insert(0, pa.array(numpy.arange(start, start + len(table))))
    cells = [_quoted(_as_text(column), separator) for column in columns]
    lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
    if len(cells) == 1:  # Readers pass over an empty line.
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    lines = pc.binary_join_element_wise(lines, "", "\n")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _as_text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        zoned = getattr(kind, "tz", None)
        text = (column.cast(pa.timestamp(kind.unit)) if zoned else column).cast(pa.string())
        text = pc.replace_substring(text, ".000000", "")
        return pc.binary_join_element_wise(text, "+00:00", "") if zoned else text
    text = column.cast(pa.string())
    if pa.types.is_floating(kind):
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text)
        return pc.if_else(pc.is_nan(column), None, text)
    return text


def _quoted(text: Any, separator: str) -> Any:
    marks = (separator, '"', "\n", "\r")
    whole = (text.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if not (present := [mark for mark in marks if mark.encode() in whole]):
        return text
    needs_quotes = pc.match_substring(text, present[0])
    for mark in present[1:]:
        needs_quotes = pc.or_(needs_quotes, pc.match_substring(text, mark))
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, text)
