"""Functions and classes from cells, pickled so that they use the namespace that they load into."""

import functools
import gc
import linecache
import operator
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from nbflow.model import signatures

_ATTRIBUTES = (
    "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__",
)  # fmt: skip
_CACHED = type(functools.cache(len))
_DICT_VIEWS = {type(getattr({}, view)()): view for view in ("keys", "values", "items")}


def is_from_cell(value: Any) -> bool:
    return getattr(value, "__module__", None) == "__main__"


def reduce_definition(value: Any, namespace: dict[str, Any]) -> Any:
    kind = type(value)
    if kind is FunctionType and value.__globals__ is namespace:
        code = value.__code__
        state = {name: getattr(value, name) for name in _ATTRIBUTES}
        state["__annotations__"] = signatures.annotations(value)
        made_from = code, namespace, value.__name__, value.__closure__, _source(code.co_filename)
        return _function, made_from, state, None, None, _set_attributes
    if kind is CellType:
        with suppress(ValueError):
            return _cell, (), {"cell_contents": value.cell_contents}, None, None, _set_attributes
        return _cell, ()
    if kind is _CACHED and is_from_cell(value):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if kind is functools.cached_property:
        state = {"attrname": value.attrname}
        return kind, (value.func,), state, None, None, _set_attributes
    if kind in _DICT_VIEWS:
        return operator.methodcaller(_DICT_VIEWS[kind]), (gc.get_referents(value)[0],)
    return NotImplemented


def exactly(reduced: Any) -> Any:
    """Amends cloudpickle's form of a class. It reuses a class that this process has already."""
    make, arguments, (attributes, slots), *_, set_state = reduced
    attributes.pop("__slotnames__", None)  # A cache that pickling an instance leaves.
    return make, arguments, (set_state, attributes, slots), None, None, _set_class


def _set_class(kind: type, state: tuple[Any, dict[str, Any], Any]) -> None:
    set_state, attributes, slots = state
    for name, value in list(vars(kind).items()):
        is_own = not name.startswith("_") and not isinstance(value, kind)
        if is_own and name not in attributes and not hasattr(value, "__get__"):
            with suppress(AttributeError):
                delattr(kind, name)
    set_state(kind, (attributes, slots))


def _source(file: str) -> str:
    entry = linecache.cache.get(file, ())
    return "".join(entry[2]) if len(entry) == 4 else ""


def _function(code: Any, namespace: dict[str, Any], name: str, closure: Any, source: str) -> Any:
    if source:  # For tracebacks.
        entry = len(source), None, source.splitlines(keepends=True), code.co_filename
        linecache.cache.setdefault(code.co_filename, entry)
    return FunctionType(code, namespace, name, None, closure)


def _cell() -> CellType:
    return CellType()


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)
