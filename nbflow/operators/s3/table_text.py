"""An Arrow table as the CSV or JSON that pandas would write, several times as fast."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The backslash comes first, or it would be doubled in the other escapes.
_JSON_SPECIALS = ("\\", '"', "/", *map(chr, range(32)))


def is_plain(table: Any) -> bool:
    """Whether every column is of a type that the functions here can write."""
    kinds = (pa.types.is_nested, pa.types.is_binary, pa.types.is_duration, pa.types.is_time)
    return not any(is_kind(each) for each in table.schema.types for is_kind in kinds)


def csv_lines(table: Any, start: int, with_index: bool, separator: str) -> bytes:
    cells = [_csv_quoted(_csv_text(each.combine_chunks()), separator) for each in table.columns]
    if with_index:
        cells.insert(0, _row_numbers(table, start))
    lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
    if len(cells) == 1:  # Readers pass over an empty line.
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    return _run_together(_join(lines, "\n"))


def json_rows(table: Any, start: int, orient: str, ending: str) -> bytes:
    """Each row followed by `ending`. The orient `columns` takes a table of one column."""
    pieces: list[Any] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        label = f"{json.dumps(name)}:" if orient in ("records", "index") else ""
        pieces += [f",{label}" if pieces else label, _json_text(column.combine_chunks())]
    opening, closing = {"columns": ("", ""), "values": "[]"}.get(orient, "{}")
    key = ['"', _row_numbers(table, start), '":'] if orient in ("index", "columns") else []
    return _run_together(_join(*key, opening, *pieces, closing + ending))


def _join(*pieces: Any) -> Any:
    return pc.binary_join_element_wise(*pieces, "")


def _run_together(texts: Any) -> bytes:
    return bytes(texts.buffers()[2][: pc.sum(pc.binary_length(texts)).as_py()])


def _row_numbers(table: Any, start: int) -> Any:
    return pa.array(np.arange(start, start + len(table))).cast(pa.string())


def _present(texts: Any, marks: Iterable[str]) -> list[str]:
    """Most columns need no escaping at all, which one look at their bytes shows."""
    whole = bytes(texts.buffers()[2] or b"")
    return [mark for mark in marks if mark.encode() in whole]


def _float_text(column: Any) -> Any:
    text = column.cast(pa.string())
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.if_else(pc.is_nan(column), None, pc.if_else(is_whole, _join(text, ".0"), text))


def _csv_text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if pa.types.is_timestamp(kind):
        text = column.cast(pa.timestamp(kind.unit)).cast(pa.string())
        text = pc.replace_substring(text, ".000000", "")
        return _join(text, "+00:00") if kind.tz else text
    return _float_text(column) if pa.types.is_floating(kind) else column.cast(pa.string())


def _csv_quoted(texts: Any, separator: str) -> Any:
    if not (marks := _present(texts, (separator, '"', "\n", "\r"))):
        return texts
    needs_quotes = pc.match_substring(texts, marks[0])
    for mark in marks[1:]:
        needs_quotes = pc.or_(needs_quotes, pc.match_substring(texts, mark))
    return pc.if_else(needs_quotes, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _json_text(column: Any) -> Any:
    kind = column.type
    if pa.types.is_temporal(kind):  # pandas writes milliseconds since 1970.
        column = column.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
    if pa.types.is_floating(kind):
        text = pc.if_else(pc.is_inf(column), None, _float_text(column))
    else:
        text = column.cast(pa.string())
    if kind in (pa.string(), pa.large_string()):
        for mark in _present(text, _JSON_SPECIALS):
            text = pc.replace_substring(text, mark, json.dumps(mark)[1:-1].replace("/", "\\/"))
        text = _join('"', text, '"')
    return text.fill_null("null")
