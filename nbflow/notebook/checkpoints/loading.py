"""Turns chunks back into objects, each once, beside the objects that a kernel has already."""

from collections.abc import Mapping
from typing import Any

from nbflow.notebook.checkpoints.graph import Unpickled, unpickle
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.records import Address
from nbflow.notebook.checkpoints.shelf import Shelf
from nbflow.notebook.checkpoints.state import State
from nbflow.store.packs import Bytes, read_pack


class Loader:
    def __init__(
        self, shelf: Shelf, state: State, belongings: Belongings, live: Mapping[Address, Any]
    ) -> None:
        self._shelf, self._state, self._belongings = shelf, state, belongings
        self.objects = dict(live)
        self.reordered: set[str] = set()  # Chunks with a set of the user's in another order.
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
            loaded = unpickle(parts, self._belongings, self._find)
            self._values[key] = loaded.value
            if self._shows_order(loaded):
                self.reordered.add(key)
            for place, each in enumerate(loaded.objects):
                self.objects.setdefault((key, place), each)
        return self._values[key]

    def _shows_order(self, loaded: Unpickled) -> bool:
        """A library can't count on the order of its own sets, as any run would have another."""
        if not loaded.reordered:
            return False
        own = ("builtins", "__main__", *self._belongings.own())
        kinds = {type(item) for each in loaded.reordered for item in each}
        is_own = type(loaded.value).__module__ in (*own, "collections")
        return is_own and any(kind.__module__ in own for kind in kinds)

    def _find(self, address: Address) -> Any:
        if address not in self.objects:
            self.load(address[0])
        return self.objects[address]
