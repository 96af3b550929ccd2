"""Python values in and out of storage. Only tasks and a user's own kernel may call `load`."""

import json
import math
import mmap
import os
import pickle
import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from nbflow.model.errors import NbflowError
from nbflow.model.limits import NESTING
from nbflow.model.records import StoredValue
from nbflow.store.previews import nearest_json, preview
from nbflow.store.storage import fetched
from nbflow.system.files import replacing
from nbflow.system.project import Project

INLINE_CHARACTERS = 64_000
ALIGNMENT = 64


def save(value: Any, project: Project, run: int) -> StoredValue:
    length = _mappable_length(value)
    if _survives_json(value):
        text = json.dumps(value)
        if len(text) <= INLINE_CHARACTERS:
            return StoredValue(json=text, length=length)
        path = _new_path(project, run, ".json")
        with replacing(path) as file:
            file.write(text.encode())
        shown = None
    else:
        path = _new_path(project, run, ".pickle")
        with replacing(path) as file:
            _dump(value, file)
        shown = nearest_json(value, INLINE_CHARACTERS)
    return StoredValue(shown, path.relative_to(project.state).as_posix(), preview(value), length)


def load(stored: StoredValue, project: Project) -> Any:
    if stored.file is None:
        return json.loads(stored.json or "null")
    try:
        file = fetched(project, project.state / stored.file).open("rb")
    except FileNotFoundError:
        raise NbflowError(
            f"The stored value {stored.file} is gone. Clear the task that made it, to run it again."
        ) from None
    with file:
        return json.load(file) if stored.file.endswith(".json") else _undump(file)


def shown(stored: StoredValue, project: Project) -> Any:
    """The value's JSON form, or else its preview's text. Nothing is unpickled."""
    if stored.json is not None:
        return json.loads(stored.json)
    if stored.file and stored.file.endswith(".json"):
        with suppress(NbflowError):
            return load(stored, project)
    return stored.preview and stored.preview.text


def item(stored: StoredValue, index: int, project: Project) -> StoredValue:
    """One item of a JSON list, so that each of many mapped tasks needn't fetch all of them.

    Any other value comes back whole. Nothing is unpickled.
    """
    if stored.length is None or (stored.file and not stored.file.endswith(".json")):
        return stored
    try:
        items = _split(project.state / stored.file if stored.file else stored.json or "")
        return StoredValue(bytes(items[index]).decode())
    except (OSError, IndexError, msgspec.DecodeError):
        return stored


@lru_cache(maxsize=4)
def _split(source: str | Path) -> list[msgspec.Raw]:
    text = source.read_bytes() if isinstance(source, Path) else source
    return msgspec.json.decode(text, type=list[msgspec.Raw])


def _new_path(project: Project, run: int, suffix: str) -> Path:
    return project.run_folder(run) / "values" / (os.urandom(8).hex() + suffix)


def _mappable_length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple | range | Mapping) else None


def _survives_json(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if value is None or kind is str or kind is bool:
        return True
    if kind is int:
        return bool(value.bit_length() < 4096)
    if kind is float:
        return math.isfinite(value)
    items: Collection[Any]
    if kind is list:
        items = value
    elif kind is dict and all(type(key) is str for key in value):
        items = value.values()
    else:
        return False
    return depth < NESTING and all(_survives_json(item, depth + 1) for item in items)


def _dump(value: Any, file: BinaryIO) -> None:
    """The number of parts, their sizes, then each part aligned: the pickle and its buffers."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts = [memoryview(head), *(buffer.raw() for buffer in buffers)]
    file.write(struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts)))
    for part in parts:
        file.write(bytes(-file.tell() % ALIGNMENT))
        file.write(part)


def _undump(file: BinaryIO) -> Any:
    # Copy-on-write: arrays come back writable, and only touched pages are read.
    whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    (count,) = struct.unpack_from("<Q", whole)
    offset, parts = 8 * (count + 1), []
    for size in struct.unpack_from(f"<{count}Q", whole, 8):
        offset += -offset % ALIGNMENT
        parts.append(whole[offset : offset + size])
        offset += size
    return pickle.loads(parts[0], buffers=parts[1:])
