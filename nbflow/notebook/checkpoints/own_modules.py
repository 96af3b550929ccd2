"""The data in the user's own modules, which their functions change as the notebook calls them."""

import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from nbflow.notebook.checkpoints.definitions import CACHED, Calls, remembered
from nbflow.notebook.checkpoints.objects import is_a
from nbflow.store.packs import digest

_DATA = ("builtins", "collections", "numpy", "pandas", "polars")


def module_data(modules: Mapping[str, ModuleType]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, module in modules.items():
        version = _version(module)
        found |= {f"{name}/{version}/{path}": value for path, value in _data_in(module, name)}
    return found


def set_module_data(key: str, value: Any) -> None:
    """In place where it can be, as others may have imported it. An edited file is left alone."""
    name, version, path = key.split("/")
    owner: Any = import_module(name)
    if version != _version(owner):
        return
    *classes, attribute = path.split(".")
    owner = getattr(owner, classes[0]) if classes else owner
    current = getattr(owner, attribute, None)
    if type(current) is not type(value) or not _fill(current, value):
        setattr(owner, attribute, value)


def cached_answers(modules: Mapping[str, ModuleType]) -> dict[tuple[str, str, str], Calls]:
    """Those that are plain data, which the notebook may change in place. A client stays put."""
    found = {}
    for module, name, cached in _caches(modules):
        calls = remembered(cached)
        if all(type(result).__module__.startswith(_DATA) for *_, result in calls):
            found[module, _version(modules[module]), name] = calls
    return found


def set_cached_answers(answers: Mapping[tuple[str, str, str], Calls]) -> None:
    for (module, version, name), calls in answers.items():
        with suppress(ImportError):
            if version == _version(owner := import_module(module)):
                _refill(getattr(owner, name), calls)


def _caches(modules: Mapping[str, ModuleType]) -> Iterator[tuple[str, str, Any]]:
    for module, owner in modules.items():
        for name, value in list(vars(owner).items()):
            is_own = type(value) is CACHED and value.__module__ == module
            if is_own and type(value.__wrapped__) is FunctionType:
                yield module, name, value


def _refill(cached: Any, calls: Calls) -> None:
    """A cache can be filled only by calling it, so for now its function just gives the answers."""
    function, results = cached.__wrapped__, [result for *_, result in reversed(calls)]
    own, stand_in = function.__code__, (lambda *_, **__: "results".pop()).__code__  # type: ignore[attr-defined]
    constants = tuple(results if each == "results" else each for each in stand_in.co_consts)
    function.__code__ = stand_in.replace(co_consts=constants, co_freevars=own.co_freevars)
    try:
        cached.cache_clear()
        for arguments, keywords, _ in calls:
            cached(*arguments, **keywords)
    finally:
        function.__code__ = own


def _data_in(owner: Any, module: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in list(vars(owner).items()):
        kind = type(value)
        if name.startswith("__") or kind is ModuleType or kind.__module__ == "typing":
            continue
        if isinstance(value, type):
            if value.__module__ == module and not prefix and type(value) is type:
                yield from _data_in(value, module, f"{name}.")
        elif kind is FunctionType and not prefix and value.__module__ == module:
            if any(type(each) in (list, dict, set) for each in value.__defaults__ or ()):
                yield f"{name}.__defaults__", value.__defaults__
        elif not callable(value) and not hasattr(kind, "__get__"):
            yield prefix + name, value


def _fill(current: Any, value: Any) -> bool:
    if current is value:
        return True
    if isinstance(current, list | deque):
        current.clear()
        current.extend(value)
    elif isinstance(current, dict | set):
        current.clear()
        current.update(value)
    elif isinstance(current, random.Random):
        current.setstate(value.getstate())
    elif is_a(current, "numpy.random", "Generator"):
        current.bit_generator.state = value.bit_generator.state
    elif is_a(current, "numpy.random", "RandomState"):
        current.set_state(value.get_state())
    elif getattr(current, "__dict__", None) and not _is_hashed_by_value(current):
        vars(current).clear()
        vars(current).update(vars(value))
    else:
        return False
    return True


def _is_hashed_by_value(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__hash__ not in (None, object.__hash__)


def _version(module: Any) -> str:
    with suppress(OSError):
        return digest(Path(module.__file__).read_bytes())
    return ""
