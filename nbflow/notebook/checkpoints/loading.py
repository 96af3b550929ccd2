"""Turns chunks back into objects, each once, beside the objects that a kernel has already."""

from collections.abc import Mapping
from typing import Any

from nbflow.notebook.checkpoints.graph import Address, unpickle
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.shelf import Shelf
from nbflow.notebook.checkpoints.state import State
from nbflow.store.packs import Bytes, read_pack


class Loader:
    def __init__(
        self, shelf: Shelf, state: State, belongings: Belongings, live: Mapping[Address, Any]
    ) -> None:
        self._shelf, self._state, self._belongings = shelf, state, belongings
        self.objects = dict(live)
        self._values: dict[str, Any] = {}
        self._files: dict[str, list[Bytes]] = {}

    def load(self, key: str) -> Any:
        if key not in self._values:
            task_id, chunk = self._state.chunks[key]
            if any(each not in self._state.chunks for each in chunk.borrowed):
                raise self._shelf.lost(task_id, "is older than that of a task above it")
            if task_id not in self._files:
                self._files[task_id] = list(read_pack(self._shelf.path(task_id)))
            parts = self._shelf.parts_of(task_id, chunk, self._files[task_id])
            self._values[key], objects = unpickle(parts, self._belongings, self._find)
            for place, each in enumerate(objects):
                self.objects.setdefault((key, place), each)
        return self._values[key]

    def _find(self, address: Address) -> Any:
        if address not in self.objects:
            self.load(address[0])
        return self.objects[address]
