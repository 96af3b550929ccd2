"""Files of byte strings that are read by mapping, and large buffers that are stored only once."""

import mmap
import os
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

from nbflow.system.files import make_folder, replacing, write_through

Bytes = bytes | bytearray | memoryview

LARGE = 256 * 1024
_ALIGNMENT = 64
_MOST_MAPS = 128  # Each holds a file descriptor.

_maps: WeakSet[mmap.mmap] = WeakSet()


class Damaged(Exception):
    """A file doesn't hold what was written to it."""


def write_pack(path: Path, parts: Iterable[Bytes]) -> None:
    """The number of parts, their sizes, then each part aligned."""
    parts = list(parts)
    with replacing(path, 0o600) as file:
        file.write(struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts)))
        for part in parts:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            write_through(file, part)


def read_pack(path: Path) -> list[memoryview]:
    whole = mapped(path)
    try:
        (count,) = struct.unpack_from("<Q", whole)
        sizes = struct.unpack_from(f"<{count}Q", whole, 8)
    except struct.error:
        raise Damaged(path) from None
    offset, parts = 8 * (count + 1), []
    for size in sizes:
        offset += -offset % _ALIGNMENT
        parts.append(whole[offset : offset + size])
        offset += size
    if offset != len(whole):
        raise Damaged(path)
    return parts


def mapped(path: Path) -> memoryview:
    """A private, writable copy of a file. A large one is copied only where it is written to."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < LARGE or len(_maps) >= _MOST_MAPS:
            content = memoryview(bytearray(size))
            return content[: file.readinto(content)]
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    _maps.add(memory)
    return memoryview(memory)


def digest(data: Bytes) -> str:
    import xxhash

    return xxhash.xxh3_128_hexdigest(data)


class Blobs:
    """Large buffers, named by digest. One that `twin` has already is linked, not written again."""

    def __init__(self, folder: Path, twin: Path, digest_of: Callable[[Bytes], str] = digest):
        self.folder, self._twin, self._digest_of = folder, twin, digest_of

    def put(self, data: Bytes, name: str | None = None) -> str:
        """The name is durable once a pack has been written to the same folder."""
        name = name or self._digest_of(data)
        path = self.folder / name
        if not path.exists():
            make_folder(self.folder)
            with suppress(OSError):
                os.link(self._twin / name, path)
        if not path.exists() or path.stat().st_size != len(data):
            with replacing(path, 0o600) as file:
                write_through(file, data)
        return name
