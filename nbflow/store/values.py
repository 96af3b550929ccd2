"""Python values in and out of storage. Only tasks and a user's own kernel may call `load`."""

import json
import math
import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from nbflow.model.errors import NbflowError
from nbflow.model.limits import NESTING
from nbflow.model.records import StoredValue
from nbflow.store.packs import LARGE, Blobs, Bytes, Damaged, mapped, read_pack, write_pack
from nbflow.store.previews import nearest_json, preview
from nbflow.store.storage import fetched
from nbflow.system.files import replacing
from nbflow.system.project import Project

INLINE_CHARACTERS = 64_000
DAG_MODULE_PREFIX = "nbflow_dag_"
_SLICE = 100
_JSON_KINDS = frozenset({type(None), bool, int, float, str, list, dict})


def save(value: Any, project: Project, run: int, sliced: bool = False) -> StoredValue:
    """`sliced` is for a list or a dict of which many tasks will each load one item."""
    if _survives_json(value):
        return _save_json(value, project, run)
    path = _new_path(project, run, ".pickle")
    whole = _pickled(value)
    slices = _slices(value, sum(map(len, whole))) if sliced else []
    write_pack(path, whole + slices)
    if not slices:
        return _described(value, path, project)
    stored = _described(value, path, project, tuple(range(len(whole))))
    return replace(stored, first_slice=len(whole))


def _slices(value: Any, whole_size: int) -> list[Bytes]:
    """Empty if they wouldn't help: arrays are mapped anyway, and what items share is repeated."""
    if isinstance(value, range):  # It takes no room, however long it is.
        return []
    items = list(value.items() if isinstance(value, Mapping) else value)
    slices: list[Bytes] = []
    room = 3 * whole_size
    for start in range(0, len(items) if len(items) > _SLICE else 0, _SLICE):
        part, *buffers = _pickled(items[start : start + _SLICE])
        room -= len(part)
        if buffers or room < 0:
            return []
        slices.append(part)
    return slices


def slice_with(stored: StoredValue, index: int) -> tuple[StoredValue, int]:
    """The least that must be loaded for an item of what `item` gave, and its place in that."""
    if not stored.first_slice:
        return stored, 0 if stored.length == 1 else index
    number, place = divmod(index, _SLICE)
    return StoredValue(file=stored.file, parts=(stored.first_slice + number,)), place


def save_together(
    values: Mapping[str, Any], project: Project, run: int, blobs: Blobs
) -> dict[str, StoredValue]:
    """Shares one file among them. A value that can't be pickled leaves only its preview."""
    path = _new_path(project, run, ".pickle")
    small: list[Bytes] = []

    def place(part: Bytes) -> int | str:
        if len(part) >= LARGE:
            return blobs.put(part)
        small.append(part)
        return len(small) - 1

    stored = {}
    for name, value in values.items():
        if _survives_json(value):
            stored[name] = _save_json(value, project, run)
            continue
        try:
            parts = _pickled(value)
        except Exception:  # Pickling runs the value's own code.
            stored[name] = StoredValue(preview=preview(value))
        else:
            stored[name] = _described(value, path, project, tuple(map(place, parts)))
    if any(each.parts for each in stored.values()):
        write_pack(path, small)
    return stored


def load(stored: StoredValue, project: Project) -> Any:
    if stored.file is None:
        if stored.json is None and stored.preview:
            raise NbflowError(
                f"This {stored.preview.type} couldn't be stored, so only its own notebook has it."
            )
        return json.loads(stored.json or "null")
    path = fetched(project, project.state / stored.file)
    try:
        if stored.file.endswith(".json"):
            return json.loads(path.read_bytes())
        parts = read_pack(path)
        if stored.parts:
            parts = [
                parts[each]
                if isinstance(each, int)
                else mapped(fetched(project, path.parent / each))
                for each in stored.parts
            ]
    except (FileNotFoundError, Damaged, json.JSONDecodeError) as error:
        fate = "damaged"
        if isinstance(error, FileNotFoundError):
            fate = "pruned, to stay within `checkpoint_budget_mb`" if path.exists() else "gone"
        raise NbflowError(
            f"The stored value {stored.file} is {fate}. "
            "Clear the task that made it, to run it again."
        ) from None
    while True:
        try:
            return pickle.loads(parts[0], buffers=parts[1:])
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith(DAG_MODULE_PREFIX):
                raise
            # Its class is defined in a DAG file, which only a layer above this one can import.
            import_module("nbflow.worker.python_dags").import_by_module_name(error.name)


def folder_of(project: Project, run: int) -> Path:
    return project.run_folder(run) / "values"


def shown(stored: StoredValue, project: Project) -> Any:
    """The value's JSON form, or else its preview's text. Nothing is unpickled."""
    if stored.json is not None:
        return json.loads(stored.json)
    if stored.file and stored.file.endswith(".json"):
        with suppress(NbflowError):
            return load(stored, project)
    return stored.preview and stored.preview.text


def item(stored: StoredValue, index: int, project: Project) -> StoredValue:
    """A JSON list or dict cut down to one item, so that mapped tasks needn't each fetch it all.

    A pickle only sheds its preview. Nothing is unpickled.
    """
    if stored.length is None:
        return stored
    if stored.file and not stored.file.endswith(".json"):
        return replace(stored, json=None, preview=None)
    try:
        items = _split(
            fetched(project, project.state / stored.file) if stored.file else stored.json or ""
        )
        return StoredValue(msgspec.json.encode(items[index]).decode(), length=1)
    except (OSError, IndexError, msgspec.DecodeError):
        return stored


@lru_cache(maxsize=4)
def _split(source: str | Path) -> list[Any]:
    text = source.read_bytes() if isinstance(source, Path) else source
    whole = msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(whole, dict):
        return [{key: each} for key, each in whole.items()]
    return [[each] for each in whole]


def _new_path(project: Project, run: int, suffix: str) -> Path:
    return folder_of(project, run) / (os.urandom(8).hex() + suffix)


def _mappable_length(value: Any) -> int | None:
    return len(value) if isinstance(value, list | tuple | range | Mapping) else None


def _survives_json(value: Any) -> bool:
    return _all_survive([value], 0)


def _all_survive(items: list[Any], depth: int) -> bool:
    """It takes many items at a time, so that no loop in Python runs for each."""
    kinds = set(map(type, items))

    def each(kind: type) -> list[Any]:
        if kind not in kinds:
            return []
        return [item for item in items if type(item) is kind] if len(kinds) > 1 else items

    if not kinds <= _JSON_KINDS or max(map(int.bit_length, each(int)), default=0) >= 4096:
        return False
    if not all(map(math.isfinite, each(float))):
        return False
    lists, dicts = each(list), each(dict)
    if not (lists or dicts):
        return True
    if depth >= NESTING or not set(map(type, chain.from_iterable(dicts))) <= {str}:
        return False
    inner = chain.from_iterable(chain(lists, map(dict.values, dicts)))
    return all(_all_survive(batch, depth + 1) for batch in iter(lambda: [*islice(inner, 4096)], []))


def _save_json(value: Any, project: Project, run: int) -> StoredValue:
    text, length = json.dumps(value, check_circular=False), _mappable_length(value)
    if len(text) <= INLINE_CHARACTERS:
        return StoredValue(json=text, length=length)
    path = _new_path(project, run, ".json")
    with replacing(path) as file:
        file.write(text.encode())
    return StoredValue(None, path.relative_to(project.state).as_posix(), preview(value), length)


def _described(
    value: Any, path: Path, project: Project, parts: tuple[int | str, ...] = ()
) -> StoredValue:
    file, likeness = (
        path.relative_to(project.state).as_posix(),
        nearest_json(value, INLINE_CHARACTERS),
    )
    return StoredValue(likeness, file, preview(value), _mappable_length(value), parts)


def _pickled(value: Any) -> list[Bytes]:
    from nbflow.store.pickling import pickled

    return pickled(value)
