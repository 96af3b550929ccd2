"""Instances that pickle would bring back by running their class's own code a second time."""

import collections
from collections.abc import Callable
from typing import Any

from nbflow.notebook.checkpoints.modules import is_own_class
from nbflow.store.pickling import FaithfulPickler

_VALUES = (int, float, complex, str, bytes, tuple, frozenset)
_MAPPINGS = (collections.OrderedDict, collections.defaultdict, collections.Counter, dict)
_NATIVES = (*_VALUES, *_MAPPINGS, list, set, collections.deque, object)
_MIXINS = ("abc", "collections.abc", "typing")
# Pickle calls these classes with arguments that a subclass may not take, or may build on again.
_CALLED = (BaseException, collections.defaultdict, collections.OrderedDict)
_OWN_WAYS = ("__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")


def reducer_for_instances(kind: Any) -> Callable[[Any], Any] | None:
    has_own_way = kind in FaithfulPickler.dispatch_table or issubclass(kind, type)
    if has_own_way or kind.__reduce_ex__ is not object.__reduce_ex__:
        return None
    native = _native_of(kind)
    added = [each for each in kind.__mro__ if each not in _NATIVES]
    if added and all(is_own_class(each) or each.__module__ in _MIXINS for each in added):
        names = {name for each in added for name in vars(each)}
        is_built = native is not object or "__new__" in names
        if is_built and names.isdisjoint(("__reduce__", *_OWN_WAYS)):
            return _reduce_natively
    for base in _CALLED:
        if issubclass(kind, base) and kind.__reduce__ is base.__reduce__:
            if hasattr(kind.__init__, "__code__"):
                return _reduce_natively
            return _reduce_error if base is BaseException else None
    is_plain = kind.__reduce__ is object.__reduce__ and not hasattr(kind, "__setstate__")
    return _reduce_delegating if is_plain and hasattr(kind, "__getattr__") else None


def blank(kind: Any, *contents: Any) -> Any:
    native = _native_of(kind)
    return native.__new__(kind, *contents) if is_own_class(kind) else kind.__new__(kind)


def set_state(target: Any, state: Any) -> None:
    fields, slots = state if isinstance(state, tuple) else (state, {})
    if fields:
        vars(target).update(fields)
    for name, value in slots.items():
        getattr(type(target), name).__set__(target, value)


def _native_of(kind: type) -> Any:
    """The built-in class that holds its contents."""
    is_error = issubclass(kind, BaseException)
    return next(
        each for each in kind.__mro__ if each in _NATIVES or (is_error and not is_own_class(each))
    )


def _reduce_natively(value: Any) -> Any:
    """Past any `__new__`, `__init__`, `append` or `__setitem__` of its own."""
    kind = type(value)
    native, state = _native_of(kind), object.__getstate__(value)
    fields, slots = state if isinstance(state, tuple) else (state, {})
    for name in ("args", "__cause__", "default_factory"):
        if hasattr(native, name) and getattr(value, name) is not None:
            slots[name] = getattr(value, name)
    if native in _VALUES:
        made_from = [frozenset.copy(value)] if native is frozenset else native.__getnewargs__(value)
        return blank, (kind, *made_from), (fields, slots), None, None, set_state
    contents: Any = None
    if native in _MAPPINGS:
        contents = dict(native.items(value))
    elif native in (list, set):
        contents = ([*native.__iter__(value)],)
    elif native is collections.deque:
        contents = [*native.__iter__(value)], value.maxlen
    return blank, (kind,), (contents, (fields, slots)), None, None, _fill


def _fill(target: Any, state: tuple[Any, Any]) -> None:
    (contents, attributes), native = state, _native_of(type(target))
    set_state(target, attributes)
    if native in _MAPPINGS:
        for key, each in contents.items():
            native.__setitem__(target, key, each)
    elif contents:
        native.__init__(target, *contents)


def _reduce_error(error: BaseException) -> Any:
    if error.__cause__ is None:
        return NotImplemented
    state = vars(error), {"__cause__": error.__cause__}
    return type(error), error.args, state, None, None, set_state


def _reduce_delegating(value: Any) -> Any:
    """Pickle would ask its `__getattr__` for `__setstate__`, before that has what it needs."""
    make, arguments, state, items, pairs = value.__reduce_ex__(5)
    if state is None:
        return NotImplemented
    return make, arguments, state, items, pairs, set_state
