"""From what users hold to what a database's client takes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from nbflow.model.errors import InputError


def cells_of(row: Any, fields: Sequence[str]) -> Iterable[Any]:
    """Iterating would give a dict's keys, or a text's letters."""
    if isinstance(row, Mapping) and fields and row.keys() >= set(fields):
        return [row[name] for name in fields]
    if isinstance(row, Mapping | str | bytes):
        raise InputError(
            "Each row must be a tuple or a list, or a dict with every one of target_fields."
        )
    return row  # type: ignore[no-any-return]


def plain_value(cell: Any) -> Any:
    """Turns what DataFrames hold into Python's own types. pandas' missing values are NULL."""
    kind = type(cell)
    if kind in (str, int) or cell is None:
        return cell
    if kind.__module__ == "numpy":
        cell = cell.astype("M8[us]").item() if kind.__name__ == "datetime64" else cell.tolist()
    if kind.__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    if isinstance(cell, datetime):
        return datetime.combine(cell.date(), cell.time(), cell.tzinfo)
    if isinstance(cell, date):
        return date.fromordinal(cell.toordinal())
    return json.dumps(cell) if isinstance(cell, dict | list) else cell


def plain_parameters(parameters: Any) -> Any:
    """A client would bind a NumPy number as bytes or as text, and not know a run's dates."""

    def plain(value: Any) -> Any:
        if type(value).__module__ == "numpy" and value.ndim:
            return list(map(plain, value))  # `tolist` would turn dates into nanoseconds.
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        return value if type(value) in (dict, float) else plain_value(value)

    if isinstance(parameters, Mapping):
        return {name: plain(value) for name, value in parameters.items()}
    return tuple(map(plain, parameters)) if isinstance(parameters, list | tuple) else parameters
