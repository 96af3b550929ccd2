"""Long lists and dicts of plain records, pickled in blocks with no look at each record.

That is sound only for records which nothing else refers to, and reference counts tell.
"""

import datetime
import decimal
import gc
import io
import itertools
import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from nbflow.notebook.checkpoints.definitions import is_from_cell

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
BLOCK = 1000
_VALUES = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, type)
_OWN_PICKLING = ("__reduce__", "__reduce_ex__", "__getattr__", "__getattribute__", "__setstate__")

Block = tuple[Any, ...]  # A pickle and the classes that it needs, or None and the items themselves.


def blocks_of(container: list[Any] | dict[Any, Any]) -> Iterator[Block]:
    """A dict's blocks have their keys, then their values."""
    sources = [iter(container), *([iter(container.values())] if type(container) is dict else [])]
    while items := [*itertools.chain(*(itertools.islice(each, BLOCK) for each in sources))]:
        if _are_private(items):
            pickler = _Pickler(stream := io.BytesIO())
            pickler.dump(items)
            yield pickle.PickleBuffer(stream.getvalue()), *pickler.classes
        else:
            yield None, *items


def fill(container: Any, blocks: Sequence[Block]) -> None:
    for data, *items in blocks:
        if data is not None:
            items = _Unpickler(data, items).load()
        if type(container) is list:
            container += items
        else:
            half = len(items) // 2
            container.update(zip(items[:half], items[half:], strict=True))


def _are_private(items: list[Any], are_shared: bool = False) -> bool:
    """Apart from their container, `items` must be all that refers to them."""
    while kinds := {kind for kind in set(map(type, items)) if not _is_value(kind)}:
        if not all(map(_is_record, kinds)):
            return False
        mutable = {kind for kind in kinds if not issubclass(kind, tuple)}
        if mutable and (are_shared or _most_references(items, mutable) > _PRIVATE):
            return False
        if not are_shared and kinds - mutable and _most_references(items, kinds) > _PRIVATE:
            are_shared = True  # A tuple may be, if all that it holds is values too.
        items = gc.get_referents(*_among(items, kinds))
    return True


def _among(items: list[Any], kinds: set[type]) -> Iterator[Any]:
    return itertools.compress(items, map(kinds.__contains__, map(type, items)))


def _most_references(items: list[Any], kinds: set[type]) -> int:
    return max(map(sys.getrefcount, _among(items, kinds)))


def _is_value(kind: type) -> bool:
    return kind in ATOMS or (issubclass(kind, _VALUES) and not is_from_cell(kind))


def _is_record(kind: type) -> bool:
    if kind in (list, dict, set, tuple):
        return True
    own = [base for base in kind.__mro__ if base not in (object, tuple)]
    return all(is_from_cell(base) and vars(base).keys().isdisjoint(_OWN_PICKLING) for base in own)


def _class_at(place: int) -> type:
    raise NotImplementedError("It stands for a method of the unpickler.")


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, 5)
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) or not (is_from_cell(value) or "<" in value.__qualname__):
            return NotImplemented
        self.classes.append(value)
        return _class_at, (len(self.classes) - 1,)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: Any, classes: Sequence[type]) -> None:
        super().__init__(io.BytesIO(data))
        self._classes = classes

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._classes.__getitem__ if found is _class_at else found


def _references_to_a_private_record() -> int:
    container: list[Any] = [[]]
    return _most_references(list(container), {list})


_PRIVATE = _references_to_a_private_record()
