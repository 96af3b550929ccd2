"""A task's output, as other tasks are given it before it exists."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from nbflow.authoring.exceptions import XComNotFound
from nbflow.authoring.links import SetupList, TaskLike
from nbflow.authoring.params import NOTSET
from nbflow.authoring.templates import Resolvable, nested_fields
from nbflow.model.records import UNMAPPED
from nbflow.model.spec import RETURN_KEY, CombinedWidth, Width, XComWidth

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.authoring.operator import BaseOperator


class XComArg(TaskLike, Resolvable):
    """Passing one to a task makes that task wait for it, and receive the value."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    def width(self) -> Width:
        raise NotImplementedError

    def items(self, context: Context) -> list[Any]:
        """What a task that is expanded over this gets."""
        resolved = self.resolve(context)
        return [] if resolved is None else list(as_items(resolved))

    def item(self, context: Context, index: int) -> Any:
        """One of `items`. It must not fetch the rest, since every index asks for its own."""
        raise NotImplementedError

    def length(self, context: Context) -> int:
        raise NotImplementedError

    def map(self, function: Callable[[Any], Any]) -> XComArg:
        if not callable(function) or hasattr(function, "expand"):
            raise TypeError("map() takes a plain function. To run a task on each, use expand().")
        return MapXComArg(self, function)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return ConcatXComArg([self, *others])

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(
            "A task's output doesn't exist yet, so it can't be looped over or unpacked here. "
            "Use expand() to run a task on each item, or output['key'] to pick one."
        )

    def __rshift__(self, other: Any) -> Any:
        super().__rshift__(other)
        return SetupList(other) if type(other) is list else other


def as_items(collection: Any) -> Any:
    return list(collection.items()) if isinstance(collection, Mapping) else collection


class PlainXComArg(XComArg):
    def __init__(self, operator: BaseOperator, key: str = RETURN_KEY) -> None:
        self.operator, self.key = operator, key

    @property
    def roots(self) -> list[BaseOperator]:
        return [self.operator]

    def __getitem__(self, key: str) -> XComArg:
        if not isinstance(key, str):
            raise TypeError(f"A task's outputs have names, so {key!r} can't pick one.")
        return PlainXComArg(self.operator, key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainXComArg) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        """A template, so that an output works inside an f-string."""
        source = f"task_ids={self.operator.task_id!r}, dag_id={self.operator.dag_id!r}"
        return f"{{{{ task_instance.xcom_pull({source}, key={self.key!r}) }}}}"

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}, {self.key!r})"

    def width(self) -> Width:
        return XComWidth(self.operator.task_id, self.key)

    def item(self, context: Context, index: int) -> Any:
        xcoms = context["ti"].xcoms
        pick = xcoms.nth if self.operator.is_mapped else xcoms.item
        return pick(self.operator.task_id, self.key, index)

    def length(self, context: Context) -> int:
        return int(context["ti"].xcoms.length(self.operator.task_id, self.key))

    def resolve(self, context: Context) -> Any:
        source, ti = self.operator, context["ti"]
        beside = source.mapped_group and source.mapped_group is context["task"].mapped_group
        index = ti.map_index if beside else None if source.is_mapped else UNMAPPED
        values = ti.xcoms.values(source.task_id, self.key, index)
        if index is None:
            return None if not values and source.dialect_rules.nothing_gathered_is_none else values
        if values or self.key == RETURN_KEY or source.multiple_outputs:
            return values[0] if values else None
        raise XComNotFound(
            f"{source.task_id!r} pushed no XCom called {self.key!r}. To pick keys from a dict "
            "that it returns, give it multiple_outputs=True."
        )


class MapXComArg(XComArg):
    def __init__(self, source: XComArg, function: Callable[[Any], Any]) -> None:
        self.source, self.function = source, function

    @property
    def roots(self) -> list[BaseOperator]:
        return self.source.roots

    def width(self) -> Width:
        return self.source.width()

    def length(self, context: Context) -> int:
        return self.source.length(context)

    def item(self, context: Context, index: int) -> Any:
        return self.function(self.source.item(context, index))

    def resolve(self, context: Context) -> Any:
        return [self.function(item) for item in self.source.items(context)]


class ConcatXComArg(XComArg):
    def __init__(self, parts: list[XComArg]) -> None:
        self.parts = parts

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for part in self.parts for task in part.roots]

    def width(self) -> Width:
        return CombinedWidth("sum", tuple(part.width() for part in self.parts))

    def length(self, context: Context) -> int:
        return sum(part.length(context) for part in self.parts)

    def item(self, context: Context, index: int) -> Any:
        for part in self.parts[:-1]:
            if index < (length := part.length(context)):
                return part.item(context, index)
            index -= length
        return self.parts[-1].item(context, index)

    def resolve(self, context: Context) -> Any:
        return [item for part in self.parts for item in part.items(context)]


class ZipXComArg(ConcatXComArg):
    def __init__(self, parts: list[XComArg], fillvalue: Any) -> None:
        super().__init__(parts)
        self.fillvalue = fillvalue

    def width(self) -> Width:
        widths = tuple(part.width() for part in self.parts)
        return CombinedWidth("min" if self.fillvalue is NOTSET else "max", widths)

    def length(self, context: Context) -> int:
        lengths = [part.length(context) for part in self.parts]
        return min(lengths) if self.fillvalue is NOTSET else max(lengths)

    def item(self, context: Context, index: int) -> Any:
        fills = self.fillvalue is not NOTSET
        return tuple(
            self.fillvalue if fills and index >= part.length(context) else part.item(context, index)
            for part in self.parts
        )

    def resolve(self, context: Context) -> Any:
        columns = [part.items(context) for part in self.parts]
        if self.fillvalue is NOTSET:
            return list(zip(*columns, strict=False))
        return list(zip_longest(*columns, fillvalue=self.fillvalue))


def sources_in(value: Any) -> list[BaseOperator]:
    """The tasks whose outputs are anywhere within `value`."""
    found: list[BaseOperator] = []
    waiting, seen = [value], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, str | int | float | None) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, XComArg):
            found += value.roots
        elif isinstance(value, Resolvable):
            waiting.append(value.made_from())
        elif isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list | tuple | set):
            waiting += value
        elif not isinstance(value, TaskLike):
            waiting += [getattr(value, name, None) for name in nested_fields(value)]
    return found
