"""Objects that two variables share, though the pickle of one of them doesn't show that.

A plotly figure pickles as plain data and makes new traces from it, so a variable that holds one of
its traces would come back apart from it. A link notes where the part was, to put it back there.
"""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import FunctionType
from typing import Any

from nbflow.notebook.checkpoints.bulk import ATOMS
from nbflow.notebook.checkpoints.modules import is_own_class
from nbflow.notebook.checkpoints.records import Address, Link
from nbflow.store.pickling import FaithfulPickler

Step = str | int  # An attribute, a key or an index.

_SEQUENCES = (list, tuple, deque)
_DEEPEST = 12


@lru_cache(4096)
def has_own_form(kind: Any) -> bool:
    """A library's `__getstate__` is taken to drop only what it can do without."""
    if _package(kind) in sys.stdlib_module_names:
        return False
    names = "__reduce_ex__", "__reduce__", *(["__getstate__"] if is_own_class(kind) else [])
    return any(type(getattr(kind, name)) is FunctionType for name in names)


def left_out(owner: Any, reduced: Any) -> set[int]:
    """The ids of what it holds and its pickle may lack. `reduced` is what it gave pickle."""
    given = [each for each in reduced[1:3] if each] if type(reduced) is tuple else []
    given += gc.get_referents(*given)
    kept, found = {id(owner), *map(id, given)}, set[int]()
    package, level = _package(type(owner)), [owner]
    for _ in range(_DEEPEST):
        held = {id(each): each for each in gc.get_referents(*level) if type(each) not in ATOMS}
        fresh = held.keys() - kept - found
        found |= fresh
        if not (level := [held[n] for n in fresh if _may_hold_parts(held[n], package)]):
            break
    return found


def paths_to(owner: Any, wanted: set[int]) -> dict[int, tuple[Step, ...]]:
    found: dict[int, tuple[Step, ...]] = {}
    for _, path, held in _holdings(owner):
        if id(held) in wanted:
            found.setdefault(id(held), path)
    return found


def rejoin(links: Iterable[Link], objects: Mapping[Address, Any]) -> list[Link]:
    """Puts each part in the place of the one that its owner made anew. Returns those that fail."""

    def is_joined(link: Link) -> bool:
        with suppress(Exception):  # It runs the owner's code.
            return bool(link.path) and _graft(objects[link.owner], link.path, objects[link.part])
        return False

    waiting = list(links)
    # A part's link to its parent holds only once the parent has taken it in.
    while (failed := [link for link in waiting if not is_joined(link)]) != waiting:
        waiting = failed
    return waiting


def _graft(owner: Any, path: tuple[Step, ...], part: Any) -> bool:
    double = _follow(owner, path)
    if double is part:
        return True
    if type(double) is not type(part):
        # A class that drops an attribute from its state does without it, as with a cache.
        kind: Any = type(owner)
        return (kind.__reduce__, kind.__reduce_ex__) == (object.__reduce__, object.__reduce_ex__)
    places = [(holder, path[-1]) for holder, path, held in _holdings(owner) if held is double]
    kind = type(part)
    if has_own_form(kind) and hasattr(part, "__dict__"):  # It lost its way to its owner.
        if (part == double) is not True and _plain_pickle(part) != _plain_pickle(double):
            return False
        part.__dict__ = vars(double)
    for holder, step in places:
        (holder if isinstance(holder, (dict, *_SEQUENCES)) else vars(holder))[step] = part  # type: ignore[index]
    return bool(places)


def _follow(owner: Any, path: tuple[Step, ...]) -> Any:
    found = instance = owner
    try:
        for step in path:
            if not isinstance(found, (dict, *_SEQUENCES)):
                instance, found = found, getattr(found, str(step))
            elif isinstance(found, dict) and step not in found:  # It is made on first use.
                found = getattr(instance, str(step))
            else:
                found = found[step]  # type: ignore[index]
    except (AttributeError, LookupError):
        return None
    return found


def _holdings(owner: Any) -> Iterator[tuple[Any, tuple[Step, ...], Any]]:
    """Each holder within it, with the path to an object that it holds, and that object."""
    package, seen = _package(type(owner)), {id(owner)}
    waiting: deque[tuple[Any, tuple[Step, ...]]] = deque([(owner, ())])
    while waiting:
        holder, path = waiting.popleft()
        for step, held in _contents(holder):
            if type(held) not in ATOMS and isinstance(step, str | int):
                yield holder, (*path, step), held
                if id(held) not in seen and _may_hold_parts(held, package):
                    seen.add(id(held))
                    waiting.append((held, (*path, step)))


def _contents(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, _SEQUENCES):
        return list(enumerate(holder))
    return list((holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})).items())


def _may_hold_parts(value: Any, package: str) -> bool:
    kind = type(value)
    if issubclass(kind, (dict, *_SEQUENCES)):
        return True
    return _package(kind) in (package, "__main__") and not issubclass(kind, type)


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _plain_pickle(value: Any) -> bytes:
    """Equal values give equal bytes, whichever of their strings are one object."""
    pickler = FaithfulPickler()
    pickler.fast = True
    return b"".join(pickler.parts(value))
