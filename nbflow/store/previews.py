"""Small likenesses of a value, made when it is stored so that no server has to unpickle it."""

import base64
import io
import json
import reprlib
import sys
from datetime import date, time
from decimal import Decimal
from typing import Any

from nbflow.model.excerpts import start_of
from nbflow.model.records import Preview, Table

ROWS, COLUMNS, CHARACTERS = 10, 30, 2000

_short = reprlib.Repr()
_short.maxstring = _short.maxother = CHARACTERS
_short.maxlist = _short.maxtuple = _short.maxset = _short.maxdict = 20
_short.maxlevel = 3


def preview(value: Any) -> Preview:
    kind = type(value).__name__
    try:
        if table := _table(value):
            text = f"{kind} of {table.row_count} rows: {', '.join(table.columns[1:])}"
            return Preview(kind, text, table)
        return Preview(kind, start_of(_short.repr(value), CHARACTERS), png=_png(value))
    except Exception:  # A user's object may fail to show itself; that must not fail the task.
        return Preview(kind, f"<{kind}>")


def nearest_json(value: Any, limit: int) -> str | None:
    """JSON for a small value that JSON can show but not return, such as a tuple or a date."""
    budget = limit // 8

    def plain(item: Any) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0:
            raise ValueError
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, dict):
            return {str(key): plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        if isinstance(item, set | frozenset):
            return sorted((plain(each) for each in item), key=str)
        if isinstance(item, date | time):
            return item.isoformat()
        if isinstance(item, Decimal):
            return str(item)
        if _is(item, "numpy", "generic") and not _is(item.item(), "numpy", "generic"):
            return plain(item.item())
        raise ValueError

    try:
        text = json.dumps(plain(value), allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return text if len(text) <= limit else None


def _is(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _table(value: Any) -> Table | None:
    if _is(value, "polars", "Series"):
        value = value.to_frame()
    if _is(value, "polars", "DataFrame"):
        return _numbered(value[:ROWS, :COLUMNS].to_dict(as_series=False), len(value))
    if _is(value, "pyarrow", "Table") or _is(value, "pyarrow", "RecordBatch"):
        corner = value.slice(0, ROWS).select(range(min(COLUMNS, value.num_columns)))
        return _numbered(corner.to_pydict(), len(value))
    if _is(value, "pandas", "Series"):
        value = value.to_frame()
    if not _is(value, "pandas", "DataFrame"):
        return None
    head = value.iloc[:ROWS] if value.shape[1] <= COLUMNS else value.iloc[:ROWS, :COLUMNS]
    lines = zip(head.index, head.to_numpy(object).tolist(), strict=True)
    rows = tuple(tuple(start_of(str(cell), 200) for cell in (label, *row)) for label, row in lines)
    return Table((str(head.index.name or ""), *map(str, head.columns)), rows, len(value))


def _numbered(columns: dict[str, list[Any]], row_count: int) -> Table:
    cells = enumerate(zip(*columns.values(), strict=True))
    rows = tuple(
        (str(number), *(start_of(str(cell), 200) for cell in row)) for number, row in cells
    )
    return Table(("", *columns), rows, row_count)


def _png(value: Any) -> str | None:
    if not _is(value, "matplotlib.figure", "Figure"):
        return None
    image = io.BytesIO()
    value.savefig(image, format="png", dpi=72)
    return base64.b64encode(image.getvalue()).decode()
