"""State that stays in the kernel that made it, and that no variable holds: `Out`, polars' seed."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nbflow.notebook.analysis.flow import Effects
from nbflow.notebook.analysis.libraries import POLARS_RANDOM
from nbflow.notebook.checkpoints.records import Stock
from nbflow.notebook.checkpoints.shelf import Shelf, title


class LeftBehind:
    def __init__(
        self,
        shell: Any,
        shelf: Shelf,
        effects: Mapping[str, Effects],
        first_counts: Mapping[str, int],
    ) -> None:
        self._shell, self._shelf = shell, shelf
        self._effects, self._first_counts = effects, first_counts
        self._begun: set[str] = set()
        self._polars_users: list[str] = []  # Each attempt that seeded it or may have drawn.

    def begin(self, task_id: str, above: Sequence[str]) -> Stock | None:
        """Says what the task needs and this kernel lacks, if anything."""
        if stopped := self._lost_result(task_id) or self._lost_seed(task_id, above):
            return stopped
        self._begun.add(task_id)
        if self._uses_polars(task_id):
            self._polars_users.append(task_id)
        return None

    def _lost_result(self, task_id: str) -> Stock | None:
        effects, namespace = self._effects[task_id], self._shell.user_ns
        if "Out" not in effects.reads or namespace.get("Out") is not namespace.get("_oh"):
            return None
        for count in map(int, re.findall(r"\bOut\[([1-9]\d*)\]", effects.code)):
            maker = [each for each, first in self._first_counts.items() if first <= count][-1]
            if count < self._first_counts[task_id] and maker not in self._begun:
                return self._held_by(
                    maker,
                    f"Task {task_id!r} reads Out[{count}], which stayed in the kernel that ran "
                    f"{title(maker)}. Assign that result to a variable, and read the variable.",
                )
        return None

    def _lost_seed(self, task_id: str, above: Sequence[str]) -> Stock | None:
        if POLARS_RANDOM not in self._effects[task_id].reads:
            return None
        users: list[str] = []  # From the last seed on.
        for each in filter(self._uses_polars, above):
            users = [each] if POLARS_RANDOM in self._effects[each].binds else [*users, each]
        if not users or self._polars_users[-len(users) :] == users:
            return None
        last = self._effects[users[-1]]
        if last.polars_seed and POLARS_RANDOM not in last.mutates:  # Nothing has drawn since.
            with suppress(Exception):
                exec(last.polars_seed, self._shell.user_ns)
                self._polars_users = users
                return None
        return self._held_by(
            users[-1],
            f"Task {task_id!r} may draw from {POLARS_RANDOM}, which {title(users[0])} seeded and "
            "which can't be put back as they were. Give its draws a `seed=`, or call "
            "`set_random_seed` in this task.",
        )

    def _held_by(self, task_id: str, problem: str) -> Stock:
        checkpoint = self._shelf.find(task_id)
        return Stock(problem=problem, holder=checkpoint.kernel if checkpoint else None)

    def _uses_polars(self, task_id: str) -> bool:
        effects = self._effects[task_id]
        return POLARS_RANDOM in effects.binds or POLARS_RANDOM in effects.mutates
