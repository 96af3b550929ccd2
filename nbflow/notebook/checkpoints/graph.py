"""Variables as one object graph.

Each variable is pickled by itself, as a chunk. Where it reaches an object that an earlier chunk
holds, it has that object's address instead. So an unchanged variable is never written again, and
chunks from different branches can share what they both started from.
"""

import datetime
import decimal
import enum
import io
import itertools
import pickle
import re
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePath
from typing import Any

from nbflow.notebook.checkpoints.definitions import exactly, is_from_cell, reduce_definition
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.store.packs import Bytes
from nbflow.store.pickling import FaithfulPickler

Address = tuple[str, int]  # A chunk's key, and a place among its objects.

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_IMMUTABLE = (
    *ATOMS, tuple, frozenset, range, slice, pickle.PickleBuffer, PurePath, re.Pattern, enum.Enum,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, decimal.Decimal,
    types.ModuleType, types.CodeType, types.BuiltinFunctionType,
    types.MappingProxyType, types.GenericAlias, types.UnionType, types.EllipsisType,
)  # fmt: skip
_MANY = 500  # Items, above which a container of atoms is pickled in one go.


@dataclass
class Pickled:
    parts: list[Bytes]
    objects: list[Any]  # Those that other variables may share.
    borrowed: set[str]  # The keys of the chunks that it refers to.


@dataclass
class Walk:
    """One pass over a namespace, during which no user code runs."""

    belongings: Belongings
    owners: dict[int, Address] = field(default_factory=dict)
    objects: dict[Address, Any] = field(default_factory=dict)  # Also keeps every `id` valid.

    def __post_init__(self) -> None:
        self.names = self.belongings.names()

    def pickle(self, value: Any, alone: bool = False) -> Pickled:
        """`alone` gives a form that depends on the value only, and not on what shares it."""
        pickler = _Pickler(self, alone)
        parts = pickler.parts((value, pickler.objects))
        return Pickled(parts, pickler.objects, pickler.borrowed)

    def own(self, objects: Sequence[Any], addresses: Sequence[Address | None]) -> None:
        for each, address in zip(objects, addresses, strict=True):
            if address:
                self.owners[id(each)] = address
                self.objects[address] = each


def unpickle(
    parts: Sequence[Bytes], belongings: Belongings, find: Callable[[Address], Any]
) -> tuple[Any, list[Any]]:
    """A chunk's value, and its objects in the order of their addresses."""
    flat: dict[int, Any] = {}

    def resolve(reference: tuple[Any, ...]) -> Any:
        kind, first, second = reference
        if kind == "flat":
            if first not in flat:
                flat[first] = pickle.loads(second)
            return flat[first]
        return belongings.find(first, second) if kind == "name" else find((first, second))

    value, objects = _load(parts, resolve)
    return value, objects


class _Reducer(FaithfulPickler):
    def __init__(self, walk: Walk) -> None:
        super().__init__()
        self._walk = walk

    def reducer_override(self, value: Any) -> Any:
        if _is(value, "numpy", "ndarray"):
            from nbflow.notebook.checkpoints.arrays import reduce_array

            return reduce_array(value)
        if _is(value, "matplotlib.cbook", "CallbackRegistry"):
            return _reduce_callbacks(value)
        reduced = reduce_definition(value, self._walk.belongings.namespace)
        if reduced is NotImplemented:
            reduced = super().reducer_override(value)
        if isinstance(value, type):
            return (
                exactly(reduced) if reduced is not NotImplemented and len(reduced) == 6 else reduced
            )
        is_wrapper = reduced is NotImplemented and callable(value) and not is_from_cell(type(value))
        if is_wrapper and is_from_cell(value) and isinstance(value.__reduce_ex__(5), str):
            raise TypeError(f"{type(value).__name__!r} objects are pickled only by name")
        return reduced


class _Pickler(_Reducer):
    def __init__(self, walk: Walk, alone: bool) -> None:
        super().__init__(walk)
        self._alone = alone
        self.objects: list[Any] = []
        self.borrowed: set[str] = set()
        self._seen: dict[int, Any] = {id(self.objects): None}

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or kind is tuple:
            return None
        identity = id(value)
        if identity in self._seen:
            return self._seen[identity]
        walk = self._walk
        if not _has_identity(value, walk):
            return ("name", "", "module") if walk.names.get(identity) == ("", "module") else None
        if name := walk.names.get(identity) or walk.belongings.singleton(value):
            return "name", *name
        if not self._alone and (address := walk.owners.get(identity)):
            self.borrowed.add(address[0])
            return "chunk", *address
        reference = None
        if kind in (list, dict, set) and len(value) > _MANY and _is_flat(value):
            reference = "flat", len(self.objects), pickle.PickleBuffer(pickle.dumps(value, 5))
        self._seen[identity] = reference
        self.objects.append(value)
        return reference

    def reducer_override(self, value: Any) -> Any:
        if _is(value, "nbflow.authoring.hooks", "BaseHook"):
            return _reduce_hook(value, keeps_connection=not self._alone)
        if not _copies_on_write(value):
            return super().reducer_override(value)
        blocks = getattr(getattr(value, "_mgr", None), "blocks", None)
        writes_in_place = bool(blocks) and not any(b.refs.has_reference() for b in blocks or ())
        frame = _FramePickler(self._walk, lends_memory=writes_in_place and not self._alone)
        head, *buffers = frame.parts(value)
        return _frame, (head, tuple(map(pickle.PickleBuffer, buffers)), tuple(frame.outside))


class _FramePickler(_Reducer):
    """Frames that share memory copy it before they write, so each must come back with its own."""

    def __init__(self, walk: Walk, lends_memory: bool) -> None:
        super().__init__(walk)
        self._lends_memory = lends_memory  # As `to_numpy` does, to an array that sees each write.
        self.outside: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if _is(value, "numpy", "ndarray") and value.dtype != object:
            is_shared = self._lends_memory and not isinstance(value.base, type(value))
            if not is_shared or not value.flags.writeable:
                return None
        elif type(value) is _Cells:
            value = value.items
        elif not (isinstance(value, type | types.FunctionType) and is_from_cell(value)):
            return None
        self.outside.append(value)
        return len(self.outside) - 1

    def reducer_override(self, value: Any) -> Any:
        if _is(value, "numpy", "ndarray") and value.dtype == object:
            return _object_array, (_Cells(value.ravel().tolist()), value.shape)
        return super().reducer_override(value)


@dataclass
class _Cells:
    items: list[Any]


def _object_array(items: list[Any], shape: tuple[int, ...]) -> Any:
    import numpy

    return numpy.fromiter(items, object, len(items)).reshape(shape)


def _frame(head: bytes, buffers: Sequence[Bytes], outside: Sequence[Any]) -> Any:
    return _load([head, *buffers], outside.__getitem__)


def _load(parts: Sequence[Bytes], resolve: Callable[[Any], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return resolve(reference)

    return Unpickler(io.BytesIO(parts[0]), buffers=parts[1:]).load()


def _reduce_callbacks(registry: Any) -> Any:
    """matplotlib's own way advances a counter, so that a figure would never look unchanged."""
    make, arguments, state, *_ = registry.__reduce_ex__(5)
    if isinstance(count := state.get("_cid_gen"), int):
        registry._cid_gen = itertools.count(count)
    return make, arguments, state


def _reduce_hook(hook: Any, keeps_connection: bool) -> Any:
    """Without the clients that it makes on first use, so that to use it is not to change it."""
    make, arguments, state, *rest = hook.__reduce_ex__(5)
    if isinstance(state, dict):
        state = {
            name: value
            for name, value in state.items()
            if not _is_made_on_use(type(hook), name) or (keeps_connection and name == "connection")
        }
    return make, arguments, state or None, *rest


def _is_made_on_use(kind: type, name: str) -> bool:
    found = getattr(kind, name, None)
    return isinstance(found, cached_property) and found.func.__module__.startswith("nbflow.")


def _has_identity(value: Any, walk: Walk) -> bool:
    """Whether it matters that two variables hold this very object, and not equal ones."""
    if isinstance(value, type):
        return is_from_cell(value)
    if type(value) is types.FunctionType:
        is_local = "<" in value.__qualname__ or is_from_cell(value)
        return is_local or value.__globals__ is walk.belongings.namespace
    return _is_mutable(type(value))  # type: ignore[arg-type]


@lru_cache(4096)
def _is_mutable(kind: type) -> bool:
    if kind.__module__ == "typing":
        return False
    numpy = sys.modules.get("numpy")
    return not issubclass(kind, (*_IMMUTABLE, *((numpy.dtype, numpy.generic) if numpy else ())))


def _is_flat(container: Any) -> bool:
    values = container.values() if type(container) is dict else ()
    return ATOMS.issuperset(map(type, itertools.chain(container, values)))


def _copies_on_write(value: Any) -> bool:
    if not any(_is(value, "pandas", name) for name in ("DataFrame", "Series", "Index")):
        return False
    pandas = sys.modules["pandas"]
    return not pandas.__version__.startswith("2.") or pandas.options.mode.copy_on_write is True


def _is(value: Any, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))
