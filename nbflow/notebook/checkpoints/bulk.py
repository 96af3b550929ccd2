"""Long lists and dicts of plain records, pickled in blocks with no look at each record.

That is sound only for records which nothing else refers to, and reference counts tell.
"""

import datetime
import decimal
import gc
import io
import itertools
import operator
import pickle
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from nbflow.notebook.checkpoints import sets
from nbflow.notebook.checkpoints.definitions import is_from_cell

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
BLOCK = 1000
_NAN = pickle.BINFLOAT + b"\x7f\xf8" + bytes(6)
_VALUES = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, type)
_OWN_PICKLING = ("__reduce__", "__reduce_ex__", "__getattr__", "__getattribute__", "__setstate__")

Block = tuple[Any, ...]  # A pickle and the classes that it needs, or None and the items themselves.


def blocks_of(container: list[Any] | dict[Any, Any]) -> Iterator[Block]:
    """A dict's blocks have their keys, then their values."""
    sources = [iter(container), *([iter(container.values())] if type(container) is dict else [])]
    while items := [*itertools.chain(*(itertools.islice(each, BLOCK) for each in sources))]:
        inner_sets: list[Any] = []
        if _are_private(items, inner_sets):
            yield packed(items, inner_sets)
        else:
            yield None, *items


def packed(value: Any, inner_sets: Sequence[Any] = ()) -> Block:
    """Of a value that shares nothing, but for NumPy's NaN, which code tells by its identity."""
    arrangements = list(filter(None, map(sets.arrangement_of, inner_sets)))
    pickler = _Pickler()
    data = pickler.dumps(value, arrangements)
    if _NAN in data and _may_hold_numpys_nan(value):
        pickler = _NanPickler()
        data = pickler.dumps(value, arrangements)
    return pickle.PickleBuffer(data), *pickler.classes


def unpacked(block: Block, arrangements: list[sets.Arrangement]) -> Any:
    data, *classes = block
    unpickler = _Unpickler(stream := io.BytesIO(data), classes)
    value = unpickler.load()
    if stream.tell() < len(data):
        arrangements += unpickler.load()
    return value


def fill(container: Any, blocks: Sequence[Block], arrangements: list[sets.Arrangement]) -> None:
    for block in blocks:
        items = block[1:] if block[0] is None else unpacked(block, arrangements)
        if type(container) is list:
            container += items
        else:
            half = len(items) // 2
            container.update(zip(items[:half], items[half:], strict=True))


def _may_hold_numpys_nan(value: Any) -> bool:
    if not (numpy := sys.modules.get("numpy")):
        return False
    is_flat = type(value) is list and len(value) > 2 * BLOCK  # A block is never that long.
    return not is_flat or any(map(operator.is_, value, itertools.repeat(numpy.nan)))


def _are_private(items: list[Any], inner_sets: list[Any]) -> bool:
    """Apart from their container, `items` must be all that refers to them."""
    are_shared = False
    while kinds := {kind for kind in set(map(type, items)) if not _is_value(kind)}:
        if not all(map(_is_record, kinds)):
            return False
        mutable = {kind for kind in kinds if not issubclass(kind, tuple)}
        if mutable and (are_shared or _most_references(items, mutable) > _PRIVATE):
            return False
        if not are_shared and kinds - mutable and _most_references(items, kinds) > _PRIVATE:
            are_shared = True  # A tuple may be, if all that it holds is values too.
        if set in kinds:
            inner_sets += _among(items, {set})
        items = gc.get_referents(*_among(items, kinds))
    return True


def _among(items: list[Any], kinds: set[type]) -> Iterator[Any]:
    return itertools.compress(items, map(kinds.__contains__, map(type, items)))


def _most_references(items: list[Any], kinds: set[type]) -> int:
    return max(map(sys.getrefcount, _among(items, kinds)))


def _is_value(kind: type) -> bool:
    return kind in ATOMS or (issubclass(kind, _VALUES) and not is_from_cell(kind))


def _is_record(kind: Any) -> bool:
    if kind in (list, dict, set, tuple):
        return True
    if kind.__new__ is not object.__new__ and not hasattr(kind, "_fields"):
        return False
    own = [base for base in kind.__mro__ if base not in (object, tuple)]
    return all(is_from_cell(base) and vars(base).keys().isdisjoint(_OWN_PICKLING) for base in own)


def _class_at(place: int) -> type:
    raise NotImplementedError("It stands for a method of the unpickler.")


class _Pickler(pickle.Pickler):
    def __init__(self) -> None:
        self._stream = io.BytesIO()
        super().__init__(self._stream, 5)
        self.classes: list[type] = []

    def dumps(self, value: Any, arrangements: list[sets.Arrangement]) -> bytes:
        self.dump(value)
        if arrangements:
            self.dump(arrangements)
        return self._stream.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) or not (is_from_cell(value) or "<" in value.__qualname__):
            return NotImplemented
        self.classes.append(value)
        return _class_at, (len(self.classes) - 1,)


class _NanPickler(_Pickler):
    def __init__(self) -> None:
        nan = sys.modules["numpy"].nan
        self.persistent_id = lambda value: 0 if value is nan else None  # type: ignore[method-assign]
        super().__init__()


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, classes: Sequence[type]) -> None:
        super().__init__(stream)
        self._classes = classes

    def persistent_load(self, _: Any) -> Any:
        return import_module("numpy").nan

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._classes.__getitem__ if found is _class_at else found


def _references_to_a_private_record() -> int:
    container: list[Any] = [[]]
    return _most_references(list(container), {list})


_PRIVATE = _references_to_a_private_record()
