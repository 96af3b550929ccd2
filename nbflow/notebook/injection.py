"""Puts a run's parameters into the plan, as cells. A value is always data there, never code."""

import json
import keyword
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any

from nbflow.authoring import bridge
from nbflow.model.errors import InputError
from nbflow.model.params import Timestamp, kind_of
from nbflow.notebook.parameters import cell_parameters
from nbflow.notebook.plan import Cell, Plan
from nbflow.store import values


@dataclass(frozen=True)
class Expression:
    """Code of nbflow's own that stands for a value with no literal, such as a DataFrame."""

    code: str
    label: str

    def __str__(self) -> str:
        return self.label


def passable(given: Mapping[str, Any], run: int, language: str) -> dict[str, Any]:
    """A Python DAG's parameters. Those that are large, or have no literal, go by way of a file."""

    def passed(value: Any) -> Any:
        with suppress(TypeError, RecursionError):
            if language != "python" or len(python_code(value)) <= values.INLINE_CHARACTERS:
                return value
        file = values.save(value, bridge.project(), run).file
        loader = "__import__('nbflow.notebook.kernels.inside', fromlist=['_']).stored_parameter"
        return Expression(f"{loader}({file!r})", f"<{type(value).__name__}>")

    return {name: passed(value) for name, value in given.items()}


def with_parameters(plan: Plan, given: Mapping[str, Any]) -> Plan:
    """Each value follows every cell that gives it a default, so no default can undo it.

    As in papermill, one that has none follows the first `parameters` cell, or else comes first.
    """
    if not given:
        return plan
    sets = {
        cell: {param.name for param in cell_parameters(cell, plan.language)} & given.keys()
        for cell in plan.cells()
        if cell.is_parameters
    }
    undeclared = given.keys() - set().union(*sets.values())
    if sets:
        sets[next(iter(sets))] |= undeclared

    def injected(index: int, names: set[str]) -> tuple[Cell, ...]:
        lines = [_assignment(plan.language, name, given[name]) for name in given if name in names]
        code = "\n".join(["# Parameters", *lines, ""])
        return (Cell(index, code, is_injected=True),) if lines else ()

    def extended(cells: tuple[Cell, ...]) -> tuple[Cell, ...]:
        groups = ((cell, *injected(cell.index, sets.get(cell, set()))) for cell in cells)
        return tuple(cell for group in groups for cell in group)

    tasks = tuple(replace(task, cells=extended(task.cells)) for task in plan.tasks)
    first = () if sets else injected(-1, undeclared)
    return replace(plan, setup=first + extended(plan.setup), tasks=tasks)


def _assignment(language: str, name: str, value: Any) -> str:
    if not re.fullmatch(r"[^\W\d][\w.]*" if language == "r" else r"[^\W\d]\w*", name) or (
        language == "python" and keyword.iskeyword(name)
    ):
        raise InputError(f"{name!r} can't be a parameter: it is no variable's name.")
    if language not in _WRITERS:
        return _by_papermill(language, name, value)
    operator, write = _WRITERS[language]
    try:
        return f"{name} {operator} {write(value)}"
    except TypeError:
        kind = type(value).__name__
        raise InputError(f"The parameter {name!r} is a {kind}, which can't be passed in.") from None


def python_code(value: Any) -> str:
    """Raises `TypeError` for a value that has no literal."""
    kind = kind_of(value)
    if isinstance(value, Expression):
        return value.code
    if value is None or type(value) in (bool, int, str, bytes):
        return repr(value)
    if type(value) is float:
        return repr(value) if math.isfinite(value) else f"float('{value}')"
    if type(value) is dict:
        pairs = (f"{python_code(key)}: {python_code(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if type(value) in (list, tuple, set):
        items = ", ".join(map(python_code, value))
        if kind == "tuple":
            return f"({items},)" if len(value) == 1 else f"({items})"
        return f"[{items}]" if kind == "list" else f"set([{items}])"
    # `__import__` leaves the notebook's own names alone, whichever of them `datetime` is.
    if type(value) is Timestamp:
        return f"__import__('pandas').Timestamp({value.isoformat()!r})"
    has_named_zone = not isinstance(getattr(value, "tzinfo", None), timezone | None)
    if type(value) in (date, time, datetime) and not has_named_zone:
        return f"__import__('datetime').{kind}.fromisoformat({value.isoformat()!r})"
    if type(value) is timedelta:
        return f"__import__('datetime').timedelta(seconds={value.total_seconds()!r})"
    if kind in ("path", "decimal"):
        maker = "__import__('pathlib').Path" if kind == "path" else "__import__('decimal').Decimal"
        return f"{maker}({str(value)!r})"
    raise TypeError(kind)


def _r_code(value: Any) -> str:
    kind = kind_of(value)
    if value is None:
        return "NULL"
    if kind == "bool":
        return str(value).upper()
    if kind in ("str", "path"):
        return json.dumps(str(value), ensure_ascii=False)
    if kind in ("int", "float", "decimal"):
        return {"inf": "Inf", "-inf": "-Inf", "nan": "NaN"}.get(str(value), str(value))
    if kind == "date":
        return f'as.Date("{value}")'
    if isinstance(value, datetime):
        return f'as.POSIXct({value.replace(tzinfo=value.tzinfo or UTC).timestamp()}, tz = "UTC")'
    if kind == "dict":
        pairs = (f"{_r_code(str(key))} = {_r_code(item)}" for key, item in value.items())
        return f"list({', '.join(pairs)})"
    if kind in ("list", "tuple", "set"):
        kinds = set(map(kind_of, value))
        is_vector = kinds <= {"int", "float"} or kinds in ({"str"}, {"bool"})
        return f"{'c' if is_vector else 'list'}({', '.join(map(_r_code, value))})"
    raise TypeError(kind)


def _by_papermill(language: str, name: str, value: Any) -> str:
    from nbflow.model.lazy import skip_uri_grammar

    with skip_uri_grammar():
        from papermill.exceptions import PapermillException
        from papermill.translators import papermill_translators

    # Several of these languages expand `$(...)` inside quotes, and papermill doesn't escape it.
    if re.search(r"[$`]", str(value)):
        raise InputError(f"The parameter {name!r} can't hold $ or ` in a {language} notebook.")
    try:
        translator = papermill_translators.find_translator("", language)
    except PapermillException:
        raise InputError(f"nbflow can't pass parameters to a {language} notebook.") from None
    return str(translator.assign(name, translator.translate(value)))


_WRITERS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "python": ("=", python_code),
    "r": ("<-", _r_code),
}
