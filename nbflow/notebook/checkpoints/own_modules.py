"""The data in the user's own modules, which their functions change as the notebook calls them."""

import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from nbflow.notebook.checkpoints.objects import is_a
from nbflow.store.packs import digest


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


def _data_in(owner: Any, module: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in list(vars(owner).items()):
        kind = type(value)
        if name.startswith("__") or kind is ModuleType or kind.__module__ == "typing":
            continue
        if isinstance(value, type):
            if value.__module__ == module and not prefix and type(value) is type:
                yield from _data_in(value, module, f"{name}.")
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
