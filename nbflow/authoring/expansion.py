"""What a task or a group is expanded over, and which arguments each of its indexes gets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from nbflow.authoring.templates import LiteralValue, Resolvable, resolve_outputs
from nbflow.authoring.xcom_arg import XComArg, as_items, sources_in
from nbflow.model.spec import CombinedWidth, FixedWidth, Width

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.authoring.operator import BaseOperator


class Expansion:
    """Its arguments are left for the renderer, which knows the author's text from outputs."""

    value: Any

    def width(self) -> Width:
        raise NotImplementedError

    def length(self, context: Context) -> int:
        raise NotImplementedError

    def arguments(self, context: Context) -> dict[str, Any]:
        raise NotImplementedError

    def sources(self) -> list[BaseOperator]:
        return sources_in(self.value)


class Computed(LiteralValue):
    """A value that came from a task: never rendered, and not trusted as the author's text."""


class Product(Expansion):
    """`expand(a=..., b=...)`: every combination, with the last argument varying fastest."""

    def __init__(self, columns: dict[str, Any]) -> None:
        if not columns:
            raise TypeError("expand() needs an argument to expand over.")
        self.value = {name: _checked(name, column) for name, column in columns.items()}

    def width(self) -> Width:
        widths = tuple(map(_width, self.value.values()))
        return widths[0] if len(widths) == 1 else CombinedWidth("product", widths)

    def length(self, context: Context) -> int:
        return math.prod(_length(column, context) for column in self.value.values())

    def arguments(self, context: Context) -> dict[str, Any]:
        index, chosen = context["ti"].map_index, {}
        first, *others = self.value
        for name in reversed(others):
            column = self.value[name]
            index, position = divmod(index, _length(column, context))
            chosen[name] = _item(column, context, position)
        chosen[first] = _item(self.value[first], context, index)
        return dict(reversed(chosen.items()))


class Rows(Expansion):
    """`expand_kwargs([{...}, {...}])`: a set of arguments for each index."""

    def __init__(self, rows: Any) -> None:
        self.value = _checked("expand_kwargs", rows)
        if not isinstance(rows, XComArg):
            for row in self.value:
                if not isinstance(row, Mapping | XComArg):
                    raise TypeError(f"expand_kwargs takes a list of dicts, but one is {row!r}.")

    def width(self) -> Width:
        return _width(self.value)

    def length(self, context: Context) -> int:
        return _length(self.value, context)

    def arguments(self, context: Context) -> dict[str, Any]:
        row = _item(self.value, context, context["ti"].map_index)
        if not isinstance(row, Resolvable):
            return dict(row)
        row = row.resolve(context)
        if not isinstance(row, Mapping):
            raise TypeError(f"expand_kwargs takes a list of dicts, but one is {row!r}.")
        return {name: Computed(value) for name, value in row.items()}


class MappedArgument(Resolvable):
    """An argument of a mapped group, as the tasks within it are given it: never rendered."""

    def __init__(self, expansion: Expansion, name: str, default: Any = None) -> None:
        self.expansion, self.name, self.default = expansion, name, default

    def made_from(self) -> Any:
        return self.expansion.value

    def resolve(self, context: Context) -> Any:
        value = self.expansion.arguments(context).get(self.name, self.default)
        return resolve_outputs(value, context)


def _checked(name: str, column: Any) -> Any:
    if isinstance(column, XComArg):
        return column
    if isinstance(column, Mapping | Sequence) and not isinstance(column, str | bytes):
        return as_items(column)
    raise ValueError(
        f"Can't expand {name} over a {type(column).__name__}. "
        "Give a list, a dict, or a task's output."
    )


def _width(column: Any) -> Width:
    return column.width() if isinstance(column, XComArg) else FixedWidth(len(column))


def _length(column: Any, context: Context) -> int:
    return column.length(context) if isinstance(column, XComArg) else len(column)


def _item(column: Any, context: Context, index: int) -> Any:
    return Computed(column.item(context, index)) if isinstance(column, XComArg) else column[index]
