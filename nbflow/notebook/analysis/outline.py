"""A notebook reduced to its code and the order of its tasks."""

from collections.abc import Iterator, Mapping, Sequence

from nbflow.model.base import Record

SETUP = ""  # Stands where a task's id would.


class Block(Record):
    """One task. `cells` is the source that runs, without `%%task` lines or skipped cells."""

    task_id: str
    cells: tuple[str, ...]
    upstream: tuple[str, ...] | None = None  # None waits for every task above.


class Outline(Record):
    setup: tuple[str, ...]
    tasks: tuple[Block, ...]  # In notebook order.
    folder: str = "."  # The notebook's own, where `%run` finds files.
    may_raise: frozenset[str] = frozenset()  # Cells that may stop halfway and fail nothing.


class Order:
    """Which tasks come before which. Sets of tasks are bit masks, to stay cheap for thousands."""

    def __init__(self, upstream: Mapping[str, Sequence[str] | None] | None = None) -> None:
        self.tasks: list[str] = []
        self.position: dict[str, int] = {}
        self._above: list[int] = []
        for task_id, parents in (upstream or {}).items():
            self.add(task_id, parents)

    def add(self, task_id: str, parents: Sequence[str] | None) -> None:
        here = len(self.tasks)
        self._above.append((1 << here) - 1 if parents is None else self.covered_by(parents))
        self.position[task_id] = here
        self.tasks.append(task_id)

    def covered_by(self, parents: Sequence[str]) -> int:
        """`parents` and all that they wait for."""
        mask = 0
        for parent in parents:
            if (place := self.position.get(parent)) is not None:
                mask |= self._above[place] | 1 << place
        return mask

    def ancestors(self, task_id: str) -> list[str]:
        here = self.position[task_id]
        mask = self._above[here]
        return self.tasks[:here] if mask == (1 << here) - 1 else list(self.members(mask))

    def waits_for(self, task_id: str, other: str) -> bool:
        return bool(self._above[self.position[task_id]] >> self.position[other] & 1)

    def side_by_side(self, one: str, other: str) -> bool:
        if one == other or SETUP in (one, other):
            return False
        return not self.waits_for(one, other) and not self.waits_for(other, one)

    def is_line(self) -> bool:
        return all(mask == (1 << here) - 1 for here, mask in enumerate(self._above))

    def nearest(self, mask: int) -> list[str]:
        """The fewest tasks to wait for in order to wait for all of `mask`."""
        found = []
        while mask:
            last = mask.bit_length() - 1
            found.append(self.tasks[last])
            mask &= ~(self._above[last] | 1 << last)
        return found[::-1]

    def members(self, mask: int) -> Iterator[str]:
        while mask:
            lowest = mask & -mask
            yield self.tasks[lowest.bit_length() - 1]
            mask ^= lowest
