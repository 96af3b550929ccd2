"""Variables as one object graph.

Each variable is pickled by itself, as a chunk. Where it reaches an object that an earlier chunk
holds, it has that object's address instead. So an unchanged variable is never written again, and
chunks from different branches can share what they both started from.
"""

import collections
import datetime
import decimal
import enum
import io
import itertools
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import PurePath
from typing import Any

from nbflow.notebook.checkpoints import bulk, nested, parts, sets, tensors
from nbflow.notebook.checkpoints.bulk import ATOMS
from nbflow.notebook.checkpoints.definitions import exactly, is_from_cell, reduce_definition
from nbflow.notebook.checkpoints.instances import set_state
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.objects import inherits, is_a, own_form, reduce_hook, reducer_for
from nbflow.notebook.checkpoints.records import Address, Link
from nbflow.store.packs import Bytes
from nbflow.store.pickling import FaithfulPickler

_IMMUTABLE = (
    *ATOMS, tuple, frozenset, range, slice, pickle.PickleBuffer, PurePath, re.Pattern, enum.Enum,
    datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, decimal.Decimal,
    types.ModuleType, types.CodeType, types.BuiltinFunctionType,
    types.MappingProxyType, types.GenericAlias, types.UnionType, types.EllipsisType,
)  # fmt: skip
_CONTAINERS = (
    object, list, tuple, dict, set, collections.deque, collections.defaultdict,
    collections.OrderedDict, types.SimpleNamespace, types.CellType, types.FunctionType,
    types.MethodType, partial,
)  # fmt: skip
_MANY = 500  # Items, above which a container of atoms is pickled in one go.


@dataclass
class Pickled:
    parts: list[Bytes]
    objects: list[Any]  # Those that other variables may share.
    borrowed: set[str]  # The keys of the chunks that it refers to.
    handles: list[Any]  # What it left out, as that can't be pickled.


@dataclass
class Unpickled:
    value: Any
    objects: list[Any]  # In the order of their addresses.
    reordered: list[Any]  # Sets whose order couldn't be put back.


@dataclass
class Walk:
    """One pass over a namespace, during which no user code runs."""

    belongings: Belongings
    in_bulk: bool = False  # The form then depends on all that refers to a value's parts.
    owners: dict[int, Address] = field(default_factory=dict)
    objects: dict[Address, Any] = field(default_factory=dict)  # Also keeps every `id` valid.

    def __post_init__(self) -> None:
        self.names = self.belongings.names()
        self.left_out: dict[int, set[int]] = {}  # What an object's own way of pickling may lose.
        self.copied: dict[int, dict[int, Any]] = {}  # What a pickle within an object's own holds.
        self.frames: dict[int, Any] = {}  # Of pandas, by the manager of their data.

    @cached_property
    def variables(self) -> set[int]:
        return set(map(id, self.belongings.namespace.values()))

    @cached_property
    def arrays(self) -> list[Any]:
        return tensors.arrays_in(self.belongings.namespace)

    def pickle(self, value: Any, alone: bool = False, around_handles: bool = False) -> Pickled:
        """`alone` gives a form that depends on the value only, and not on what shares it."""
        return (_HolderPickler if around_handles else _Pickler)(self, alone).pickled(value)

    def pickle_contents(self, value: Any) -> Pickled:
        """Of a global in the user's own module, which would else be saved as just its name."""
        pickler = _Pickler(self, alone=True)
        name = self.belongings.singleton(value) or self.names.get(id(value))
        if name and name[0] in self.belongings.own():
            pickler.seen[id(value)] = None
        return pickler.pickled(value)

    def try_pickle(self, value: Any, **how: bool) -> Pickled | None:
        try:
            return self.pickle(value, **how)
        except Exception:  # Pickling runs the value's own code.
            return None

    def handles_in(self, value: Any) -> list[Any]:
        """What makes a value unsaveable: itself, or what a dict or a user's object holds."""
        pickled = self.is_holder(value) and self.try_pickle(value, around_handles=True)
        return pickled.handles if pickled and pickled.handles else [value]

    def is_holder(self, value: Any) -> bool:
        """Whether a copy of it, around the same handles, would do as well."""
        own = ("__main__", "abc", "typing", *self.belongings.own())
        bases = (base for base in type(value).__mro__ if base not in _CONTAINERS)
        return all(base.__module__ in own and "__del__" not in vars(base) for base in bases)

    def own(self, objects: Sequence[Any], addresses: Sequence[Address | None]) -> None:
        for each, address in zip(objects, addresses, strict=True):
            if address:
                self.owners[id(each)] = address
                self.objects[address] = each

    def links(self) -> Iterator[Link]:
        """Among the objects that have an address."""
        owners = self.owners
        for holder in self.copied.keys() & owners.keys():
            for shared in self.copied[holder].keys() & owners.keys():
                yield Link(owners[shared], owners[holder], ())
        for identity, held in list(self.left_out.items()):
            if identity in owners and (shared_parts := held & owners.keys()):
                owner = self.objects[owners[identity]]
                if whole := self.try_pickle(owner, alone=True):
                    shared_parts.difference_update(map(id, whole.objects))
                for part, path in parts.paths_to(owner, shared_parts).items():
                    yield Link(owners[identity], owners[part], path)


def unpickle(
    chunk: Sequence[Bytes],
    belongings: Belongings,
    find: Callable[[Address], Any],
    handles: Sequence[Any] = (),
) -> Unpickled:
    whole: dict[int, Any] = {}
    arrangements: list[sets.Arrangement] = []

    def resolve(reference: tuple[Any, ...]) -> Any:
        match reference:
            case "flat", place, data:
                if place not in whole:
                    whole[place] = bulk.unpacked((data,), arrangements)
                return whole[place]
            case "set", place, data, layout:
                if place not in whole:
                    order = bulk.unpacked((data,), arrangements)
                    arrangements.append((whole.setdefault(place, set(order)), order, layout))
                return whole[place]
            case "bulk", place, kind, blocks:
                bulk.fill(whole.setdefault(place, kind()), blocks, arrangements)
                return whole[place]
            case "handle", place:
                return handles[place]
            case "name", module, attribute:
                return belongings.find(module, attribute)
        return find(reference[1:])

    # A library that evaluates text as it loads, as statsmodels does, looks in its caller's globals.
    load = eval("lambda unpickler: unpickler.load()", belongings.namespace)
    nested.load_into(belongings.namespace)
    value, objects, *more = load(_unpickler(chunk, resolve))
    arrangements.extend(*more or [()])
    return Unpickled(value, objects, [e[0] for e in arrangements if not sets.rearrange(*e)])


class _Reducer(FaithfulPickler):
    def __init__(self, walk: Walk) -> None:
        super().__init__()
        self._walk = walk

    def reducer_override(self, value: Any) -> Any:
        if tensors.is_storage(type(value)):  # type: ignore[arg-type]
            return tensors.reduce_storage(value, lambda: self._walk.arrays)
        if reducer := reducer_for(type(value)):  # type: ignore[arg-type]
            return reducer(value)
        reduced = reduce_definition(value, self._walk.belongings.namespace)
        if reduced is NotImplemented:
            reduced = super().reducer_override(value)
        if isinstance(value, type):
            return (
                exactly(reduced) if reduced is not NotImplemented and len(reduced) == 6 else reduced
            )
        is_wrapper = reduced is NotImplemented and callable(value) and not is_from_cell(type(value))
        is_wrapper = is_wrapper and is_from_cell(value) and type(value) not in self.dispatch_table
        if is_wrapper and isinstance(value.__reduce_ex__(5), str):
            raise TypeError(f"{type(value).__name__!r} objects are pickled only by name")
        return reduced


class _Pickler(_Reducer):
    def __init__(self, walk: Walk, alone: bool) -> None:
        super().__init__(walk)
        self._alone = alone
        self.objects: list[Any] = []
        self.borrowed: set[str] = set()
        self.handles: list[Any] = []
        self._arrangements: list[sets.Arrangement] = []
        self.seen: dict[int, Any] = {id(self.objects): None, id(self._arrangements): None}
        self._nan = getattr(sys.modules.get("numpy"), "nan", self)  # Code tells it by identity.

    def pickled(self, value: Any) -> Pickled:
        with nested.kept_live(self._walk.belongings.namespace, self._note_copy):
            chunk = self.parts((value, self.objects, self._arrangements))
        return Pickled(chunk, self.objects, self.borrowed, self.handles)

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS or kind is tuple:
            return ("name", "numpy", "nan") if value is self._nan else None
        identity = id(value)
        if identity in self.seen:
            return self.seen[identity]
        walk = self._walk
        if not _has_identity(value, walk):
            if issubclass(kind, frozenset):
                self._note_order(value)
            return ("name", "", "module") if walk.names.get(identity) == ("", "module") else None
        if name := walk.names.get(identity) or walk.belongings.singleton(value):
            return "name", *name
        if not self._alone and (address := walk.owners.get(identity)):
            self.borrowed.add(address[0])
            return "chunk", *address
        place, self.seen[identity] = len(self.objects), None
        self.objects.append(value)
        if kind in (list, dict) and len(value) > _MANY:
            if _is_flat(value):
                self.seen[identity] = "flat", place, *bulk.packed(value)
            elif walk.in_bulk:
                self.seen[identity] = "bulk", place, kind, ()
                return "bulk", place, kind, tuple(bulk.blocks_of(value))
        elif kind is set and len(value) > _MANY and _is_flat(value):
            layout = sets.layout_of(value, pickle.PickleBuffer)
            self.seen[identity] = "set", place, *bulk.packed(list(value)), layout
        elif issubclass(kind, set):
            self._note_order(value)
        return self.seen[identity]

    def reducer_override(self, value: Any) -> Any:
        if is_a(value, "nbflow.authoring.hooks", "BaseHook"):
            return reduce_hook(value, keeps_connection=not self._alone)
        if not _copies_on_write(value):
            reduced = super().reducer_override(value)
            return self._in_own_form(value) if reduced is NotImplemented else reduced
        return self._reduce_frame(value)

    def _reduce_frame(self, value: Any) -> Any:
        walk, manager = self._walk, getattr(value, "_mgr", None)
        is_shared = manager is not None and not self._alone
        if is_shared and (twin := walk.frames.setdefault(id(manager), value)) is not value:
            return _twin_frame, (twin,)  # As a resampler holds, to see each write.
        frame = _FramePickler(walk, value, is_shared)
        head, *buffers = frame.parts(value)
        made_from = head, tuple(map(pickle.PickleBuffer, buffers)), tuple(frame.outside)
        attributes = {  # pandas would drop those of the user's, and copy `attrs`.
            name: each
            for name, each in vars(value).items()
            if not (name.startswith("_") or hasattr(type(value), name))
            or (name == "_attrs" and frame.is_a_variable(each))
        }
        return _frame, made_from, attributes or None, None, None, set_state

    def _in_own_form(self, value: Any) -> Any:
        kind: Any = type(value)
        is_shared = not self._alone and id(value) in self.seen and not isinstance(value, type)
        if is_shared and is_a(value, "numpy", "ndarray") and value.size and value.base is not None:
            # NumPy's own way copies a view, such as one of variable-width text.
            self._walk.copied[id(value)] = {id(value.base): value.base}
        if not (is_shared and parts.has_own_form(kind)) or kind in self.dispatch_table:
            return NotImplemented
        reduced = own_form(value)
        self._walk.left_out[id(value)] = parts.left_out(value, reduced)
        return reduced

    def _note_copy(self, value: Any) -> None:
        if not self._alone and self.objects:
            self._walk.copied.setdefault(id(self.objects[-1]), {})[id(value)] = value

    def _note_order(self, items: Any) -> None:
        if arrangement := sets.arrangement_of(items):
            self.seen[id(items)] = None
            self._arrangements.append(arrangement)


class _HolderPickler(_Pickler):
    def persistent_id(self, value: Any) -> Any:
        walk, identity = self._walk, id(value)
        is_new = type(value) not in ATOMS and identity not in self.seen
        if is_new and not walk.is_holder(value) and not walk.try_pickle(value):
            self.seen[identity] = "handle", len(self.handles)
            self.handles.append(value)
        return self.seen.get(identity) or super().persistent_id(value)


class _FramePickler(_Reducer):
    """Frames that share memory copy it before they write, so each must come back with its own."""

    def __init__(self, walk: Walk, frame: Any, is_shared: bool) -> None:
        super().__init__(walk)
        self._frame = frame
        # It lends these, as `to_numpy` does, to an array that sees each write.
        blocks = getattr(frame._mgr, "blocks", ()) if is_shared else ()
        self._written_in_place = {id(b.values) for b in blocks if not b.refs.has_reference()}
        self._lends_all = bool(blocks) and len(blocks) == len(self._written_in_place)
        self.outside: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if is_a(value, "numpy", "ndarray") and value.dtype != object:
            is_lent = self._lends_all or id(value) in self._written_in_place
            if not is_lent or isinstance(value.base, type(value)) or not value.flags.writeable:
                return None
        elif type(value) is _Cells:
            value = value.items
        elif isinstance(value, type | types.FunctionType):
            if not is_from_cell(value):
                return None
        elif not self.is_a_variable(value):
            return None
        self.outside.append(value)
        return len(self.outside) - 1

    def reducer_override(self, value: Any) -> Any:
        if is_a(value, "numpy", "ndarray") and value.dtype == object:
            return _object_array, (_Cells(value.ravel().tolist()), value.shape)
        return super().reducer_override(value)

    def is_a_variable(self, value: Any) -> bool:
        """Such as the frame's index."""
        is_part = type(value) not in ATOMS and value is not self._frame and self._walk.in_bulk
        return is_part and id(value) in self._walk.variables and _has_identity(value, self._walk)


@dataclass
class _Cells:
    items: list[Any]


def _object_array(items: list[Any], shape: tuple[int, ...]) -> Any:
    import numpy

    return numpy.fromiter(items, object, len(items)).reshape(shape)


def _frame(head: bytes, buffers: Sequence[Bytes], outside: Sequence[Any]) -> Any:
    return _unpickler([head, *buffers], outside.__getitem__).load()


def _twin_frame(frame: Any) -> Any:
    return frame._constructor_from_mgr(frame._mgr, axes=frame._mgr.axes).__finalize__(frame)


def _unpickler(parts: Sequence[Bytes], resolve: Callable[[Any], Any]) -> pickle.Unpickler:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            return resolve(reference)

    return Unpickler(io.BytesIO(parts[0]), buffers=parts[1:])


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


@lru_cache(4096)
def _is_of_pandas(kind: type) -> bool:
    return any(inherits(kind, "pandas", name) for name in ("DataFrame", "Series", "Index"))


def _copies_on_write(value: Any) -> bool:
    if not _is_of_pandas(type(value)):  # type: ignore[arg-type]
        return False
    pandas = sys.modules["pandas"]
    return not pandas.__version__.startswith("2.") or pandas.options.mode.copy_on_write is True
