"""A set's order, which depends on all that was ever added to it or taken out.

Pickle adds the items to a new table, where they fall differently. So the table's hashes are saved
too, and each item is put back in its slot. The layout is that of CPython's `setobject.h`.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

Layout = tuple[bytes, int]  # Each slot's hash, and the slot where `pop` goes on.
Arrangement = tuple[Any, Sequence[Any], Layout | None]  # A set, its items in order, and its layout.

_EMPTY, _REMOVED = 0, -1  # The hashes of slots without an item.
_SMALL = 8  # Slots, which lie in the set itself.
_WORD = ctypes.sizeof(ctypes.c_ssize_t)
_allocate = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_ssize_t)(("PyMem_Free", ctypes.pythonapi))


class _Header(ctypes.Structure):
    _fields_ = (
        ("object", ctypes.c_char * object.__basicsize__),
        *((name, ctypes.c_ssize_t) for name in ("fill", "used", "mask", "table", "hash", "finger")),
        ("small_table", ctypes.c_ssize_t * (2 * _SMALL)),
    )


def layout_of(items: Any, packed: Callable[[Any], Any] = bytes) -> Layout | None:
    if not _IS_KNOWN:
        return None
    header = _Header.from_address(id(items))
    table = (ctypes.c_char * (2 * _WORD * (header.mask + 1))).from_address(header.table)
    return packed(memoryview(table).cast("B").cast("l")[1::2].tobytes()), header.finger


def arrangement_of(items: Any) -> Arrangement | None:
    """None if it can come back in only one way."""
    is_plain = len(items) < 2 and _Header.from_address(id(items)).fill < 2
    return None if is_plain else (items, tuple(items), layout_of(items))


def rearrange(items: Any, order: Sequence[Any], layout: Layout | None) -> bool:
    """Of a set that was just loaded. False if its items hash differently in this process."""
    if not (layout and _IS_KNOWN):
        return False
    hashes = memoryview(layout[0]).cast("l").tolist()
    slots = _slots(order, hashes)
    own = {each: each for each in items}  # Pickle makes a number anew for each mention.
    if slots is None or len(own) != len(order) or own.keys() ^ order:
        return len(items) < 2
    entries = [0] * (2 * len(hashes))
    entries[::2] = [_MARK_OF_REMOVED if each == _REMOVED else 0 for each in hashes]
    entries[1::2] = hashes
    for slot, each in zip(slots, order, strict=True):
        entries[2 * slot] = id(own[each])
    _replace_table(_Header.from_address(id(items)), entries, layout[1])
    return True


def _slots(order: Sequence[Any], hashes: list[int]) -> list[int] | None:
    wanted = list(map(hash, order))
    slots = [slot for slot, each in enumerate(hashes) if each not in (_EMPTY, _REMOVED)]
    start = 0
    for _ in range(wanted.count(_EMPTY)):  # Such as 0 and "". Each took the first slot it found.
        while (free := _first_free(hashes, start, slots)) is None:
            start = (5 * start + 1) % len(hashes)
        slots.append(free)
    slots.sort()
    return slots if [hashes[slot] for slot in slots] == wanted else None


def _first_free(hashes: list[int], start: int, taken: list[int]) -> int | None:
    tried = range(start, start + (10 if start + 9 < len(hashes) else 1))
    return next((slot for slot in tried if hashes[slot] == _EMPTY and slot not in taken), None)


def _replace_table(header: _Header, entries: list[int], finger: int) -> None:
    """It holds the same items, so no reference count changes."""
    size, small = len(entries) // 2, ctypes.addressof(header.small_table)
    old, new = header.table, small if size == _SMALL else _allocate(len(entries) * _WORD)
    if not new:
        raise MemoryError
    (ctypes.c_ssize_t * len(entries)).from_address(new)[:] = [*entries]
    header.table, header.mask, header.finger = new, size - 1, finger
    header.fill = size - entries[::2].count(0)
    if old != small:
        _free(old)


def _sample() -> tuple[bool, int]:
    """Whether sets are laid out as expected, and what stands in the slot of a removed item."""
    sample = {1, 2}
    sample.remove(1)
    header = _Header.from_address(id(sample))
    table = header.small_table
    found = header.fill, header.used, header.mask, header.table, *table[3:6]
    is_known = found == (2, 1, _SMALL - 1, ctypes.addressof(table), _REMOVED, id(2), 2)
    return is_known and "t" not in sys.abiflags, table[2]


_IS_KNOWN, _MARK_OF_REMOVED = _sample()
