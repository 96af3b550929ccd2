"""Functions and classes from cells, pickled so that they use the namespace that they load into."""

import functools
import gc
import linecache
import operator
import sys
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CellType, FunctionType, MappingProxyType
from typing import Any, NewType

from nbflow.model import signatures

Calls = list[tuple[Any, ...]]

_ATTRIBUTES = (
    "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__",
)  # fmt: skip
CACHED = type(functools.cache(len))
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_DICT_VIEWS = {
    type(getattr(kind(), view)()): view
    for kind in (dict, OrderedDict)
    for view in ("keys", "values", "items")
}


def is_from_cell(value: Any) -> bool:
    return getattr(value, "__module__", None) == "__main__"


def reduce_definition(value: Any, namespace: dict[str, Any]) -> Any:
    kind = type(value)
    if kind is FunctionType and value.__code__ is _DISPATCHER and is_from_cell(value):
        return _dispatcher, (value.__wrapped__,), dict(value.registry), None, None, _register
    if kind is FunctionType and (home := _home_of(value, namespace)) is not None:
        code = value.__code__
        state = {name: getattr(value, name) for name in _ATTRIBUTES}
        state["__annotations__"] = signatures.annotations(value)
        source = _source(code.co_filename) if home is namespace else ""
        made_from = code, home, value.__name__, value.__closure__, source
        return _function, made_from, state, None, None, set_attributes
    if kind is CellType:
        with suppress(ValueError):
            return _cell, (), {"cell_contents": value.cell_contents}, None, None, set_attributes
        return _cell, ()
    if kind is CACHED and is_from_cell(value):
        cached = value.__wrapped__, value.cache_parameters()
        return _cached, cached, remembered(value), None, None, _remember
    if kind is functools.cached_property:
        state = {"attrname": value.attrname}
        return kind, (value.func,), state, None, None, set_attributes
    if kind is NewType and is_from_cell(value):
        named = value.__name__, value.__supertype__
        return kind, named, {"__module__": value.__module__}, None, None, set_attributes
    if kind is MappingProxyType:
        return _read_only, (gc.get_referents(value)[0],)
    if kind in _DICT_VIEWS:
        return operator.methodcaller(_DICT_VIEWS[kind]), (gc.get_referents(value)[0],)
    return NotImplemented


def exactly(reduced: Any) -> Any:
    """Amends cloudpickle's form of a class. It reuses a class that this process has already."""
    make, arguments, (attributes, slots), *_, set_state = reduced
    attributes.pop("__slotnames__", None)  # A cache that pickling an instance leaves.
    return _class, (make, arguments), (set_state, attributes, slots), None, None, _set_class


def _class(make: Any, arguments: tuple[Any, ...]) -> Any:
    with _without_hooks(arguments):
        return make(*arguments)


@contextmanager
def _without_hooks(arguments: tuple[Any, ...]) -> Iterator[None]:
    """A base or a metaclass that keeps a list of its classes has this one already."""
    hooks = []
    if isinstance(metaclass := arguments[0], type):
        hooks += [(each, name) for each in metaclass.__mro__ for name in ("__new__", "__init__")]
        hooks += [(each, "__init_subclass__") for base in arguments[2] for each in _bases(base)]
    own = {(k, name): vars(k)[name] for k, name in hooks if is_from_cell(k) and name in vars(k)}
    for kind, name in own:
        delattr(kind, name)
    try:
        yield
    finally:
        for (kind, name), hook in own.items():
            setattr(kind, name, hook)


def _bases(base: Any) -> tuple[type, ...]:
    return getattr(getattr(base, "__origin__", base), "__mro__", ())


def _set_class(kind: type, state: tuple[Any, dict[str, Any], Any]) -> None:
    set_state, attributes, slots = state
    reserved = "__" if type(kind) is type else "_"  # A metaclass keeps private data there.
    for name, value in list(vars(kind).items()):
        is_own = not name.startswith(reserved) and kind not in type(value).__mro__
        if is_own and name not in attributes and not hasattr(value, "__get__"):
            with suppress(AttributeError):
                delattr(kind, name)
    set_state(kind, (attributes, slots))


def _home_of(function: FunctionType, namespace: dict[str, Any]) -> Any:
    """Where its globals are, if no import could find it: the namespace, or else a module."""
    if function.__globals__ is namespace:
        return namespace
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    is_made_by_call = "<" in function.__qualname__ or is_from_cell(function)
    is_its_own = getattr(module, "__dict__", None) is function.__globals__
    is_its_own &= module is not sys.modules["__main__"]
    return module if is_made_by_call and is_its_own else None


def _source(file: str) -> str:
    entry = linecache.cache.get(file, ())
    return "".join(entry[2]) if len(entry) == 4 else ""


def _function(code: Any, home: Any, name: str, closure: Any, source: str) -> Any:
    if source:  # For tracebacks.
        entry = len(source), None, source.splitlines(keepends=True), code.co_filename
        linecache.cache.setdefault(code.co_filename, entry)
    return FunctionType(code, home if isinstance(home, dict) else vars(home), name, None, closure)


def _read_only(mapping: Any) -> Any:
    return MappingProxyType(mapping)


def _cell() -> CellType:
    return CellType()


def _dispatcher(function: Any) -> Any:
    return functools.singledispatch(function)


def _register(dispatcher: Any, registry: dict[type, Any]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def remembered(cached: Any) -> Calls:
    """The arguments, keywords and result of each call that it holds, the least recent first."""
    held, options = gc.get_referents(cached), cached.cache_parameters()
    marker = next(each for each in reversed(held) if type(each) is object)
    size = cached.cache_info().currsize
    if options["maxsize"] is None:
        pairs = list(next(each for each in held if type(each) is dict).items())
    else:  # After its own type, each entry is a key, a result and the entry's type.
        pairs = list(zip(held[1 : 3 * size : 3], held[2 : 3 * size : 3], strict=True))
    calls = []
    for key, result in pairs:
        given = list(key) if type(key) is tuple else [key]
        split = next((place for place, each in enumerate(given) if each is marker), None)
        if options["typed"] and given:  # A type follows for each argument.
            count = len(given) // 2 if split is None else split + (len(given) - 1 - 2 * split) // 3
            given = given[: len(given) - count]
        named = [] if split is None else given[split + 1 :]
        calls.append((given[:split], dict(zip(named[::2], named[1::2], strict=True)), result))
    return calls


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    answers: list[Any] = []  # A cache can be filled only by calling it.

    def answer(*arguments: Any, **keywords: Any) -> Any:
        return answers.pop() if answers else function(*arguments, **keywords)

    cached: Any = functools.update_wrapper(functools.lru_cache(**parameters)(answer), function)
    cached._answers = answers
    return cached


def _remember(cached: Any, calls: Calls) -> None:
    for arguments, keywords, result in calls:
        cached._answers.append(result)
        cached(*arguments, **keywords)
        cached._answers.clear()


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)
