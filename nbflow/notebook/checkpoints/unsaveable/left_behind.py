"""State that stays in the kernel that made it: `Out`, some generators, the order of some sets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nbflow.notebook.analysis.flow import Flow
from nbflow.notebook.analysis.libraries import TENSORFLOW_COUNTED
from nbflow.notebook.analysis.sets import may_see_order
from nbflow.notebook.checkpoints.records import Stock
from nbflow.notebook.checkpoints.shelf import Shelf, title
from nbflow.notebook.checkpoints.workspace import Workspace


class LeftBehind:
    def __init__(
        self,
        shell: Any,
        shelf: Shelf,
        workspace: Workspace,
        flow: Flow,
        first_counts: Mapping[str, int],
    ) -> None:
        self._shell, self._shelf, self._workspace = shell, shelf, workspace
        self._effects, self._generators = flow.effects, flow.unreadable
        self._first_counts = first_counts
        self._begun: set[str] = set()
        self._line: list[str] = []  # The last task that began, after those above it.
        # For each generator, the attempts that seeded it here or may have drawn.
        self._users: defaultdict[str, list[str]] = defaultdict(list)

    def begin(self, task_id: str, above: Sequence[str]) -> Stock | None:
        """Says what the task needs and this kernel lacks, if anything."""
        if stopped := self._lost_result(task_id) or self._lost_order(task_id, above):
            return stopped
        if self._users[TENSORFLOW_COUNTED] and list(above) != self._line:
            self._users[TENSORFLOW_COUNTED].append("?")  # Putting its seed back restarted them.
        self._line = [*above, task_id]
        for generator in self._generators & self._effects[task_id].reads:
            if stopped := self._lost_seed(generator, task_id, above):
                return stopped
        self._begun.add(task_id)
        for generator in self._generators:
            self._users[generator] += [task_id] if self._uses(generator, task_id) else []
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

    def _lost_order(self, task_id: str, above: Sequence[str]) -> Stock | None:
        """Any order is one that Run All could give, unless earlier code has seen another."""
        variables = self._workspace.reordered()
        if not variables or not (name := may_see_order(self._effects[task_id].nodes, variables)):
            return None
        if not any(may_see_order(self._effects[each].nodes, variables) for each in above):
            return None
        name, maker = variables[name]
        return self._held_by(
            maker,
            f"Task {task_id!r} may depend on the order of a set in {name!r}, which can't be put "
            "back: its items, such as None, NaN or your own objects, hash differently in each "
            f"kernel. A list keeps its order. {self._shelf.remedy(maker)}",
        )

    def _lost_seed(self, generator: str, task_id: str, above: Sequence[str]) -> Stock | None:
        users: list[str] = []  # From the last seed on.
        for each in (each for each in above if self._uses(generator, each)):
            users = [each] if generator in self._effects[each].binds else [*users, each]
        if self._users[generator][-len(users) :] == users:
            return None
        last = self._effects[users[-1] if users else task_id]
        if generator in last.seeds and generator not in last.mutates:  # Nothing has drawn since.
            with suppress(Exception):
                self._workspace.run_aside(last.seeds[generator])
                self._users[generator] = users
                return None
        remedy = self._shelf.remedy(users[0] if users else task_id)
        return self._held_by(
            users[-1] if users else task_id,
            f"Task {task_id!r} may draw from {generator}, which can't be put back as they were. "
            f"{remedy} To avoid this, set the library's seed in this task, before it draws.",
        )

    def _held_by(self, task_id: str, problem: str) -> Stock:
        checkpoint = self._shelf.find(task_id)
        return Stock(problem=problem, holder=checkpoint.kernel if checkpoint else None)

    def _uses(self, generator: str, task_id: str) -> bool:
        effects = self._effects[task_id]
        return generator in effects.binds or generator in effects.mutates
