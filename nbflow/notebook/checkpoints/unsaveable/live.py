"""Keeps a kernel's unsaveable values, and brings them back to where a failed attempt found them."""

import operator
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nbflow.notebook.analysis.flow import Effects
from nbflow.notebook.analysis.libraries import DUCKDB
from nbflow.notebook.analysis.usage import ANYTHING
from nbflow.notebook.checkpoints.graph import Pickled, Walk, unpickle
from nbflow.notebook.checkpoints.hidden import default_duckdb
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.tracking import Tracker
from nbflow.notebook.checkpoints.unsaveable import handles
from nbflow.notebook.checkpoints.unsaveable.marks import Marks

_ITERATES = r"\bin |\b(?:list|tuple|dict|next|iter|sorted|enumerate|zip|DataFrame)\("


class Beginning:
    """The unsaveable values as an attempt began: each handle's place, and the data around them."""

    def __init__(self, tracker: Tracker, belongings: Belongings) -> None:
        self._tracker, self._belongings = tracker, belongings
        self._marks = Marks()
        self._holders: dict[str, Any] = {}  # Such as a dict, or a user's object, with a handle.
        self._copy: Pickled | None = None

    def note(self, effects: Effects, will_retry: bool) -> None:
        values = self._tracker.unsaveable()
        uses_any = ANYTHING in effects.reads or not effects.reads.isdisjoint(values)
        if not (uses_any or will_retry):
            return
        self._marks = Marks(effects.code, will_retry)
        if will_retry and DUCKDB in effects.mutates - values.keys():  # No task has stored in it.
            with suppress(ImportError):
                self._marks.add(DUCKDB, default_duckdb())
        if not values:
            return
        walk = Walk(self._belongings)
        for name, value in values.items():
            binding = self._tracker.known[name].variable.binding
            found = walk.handles_in(value)
            for handle in found if uses_any else ():
                self._marks.add(binding, handle)
            if name in effects.reads and (
                reads_earlier_rows(name, value, effects) or any(map(handles.hides_progress, found))
            ):
                self._marks.give_up(binding)
            if any(each is value for each in found) or any(map(handles.is_output_file, found)):
                continue
            if will_retry:
                self._holders[binding] = value
            elif name in effects.reads:
                self._marks.give_up(binding)
        if self._holders:
            self._copy = self._pickled(self._holders)[0]
            self._copy.parts = [bytes(part) for part in self._copy.parts]

    def undo_handles(self) -> set[str]:
        """Returns the bindings of those that can't be moved back."""
        return self._marks.undo()

    def undo_data(self) -> Mapping[str, Any]:
        """New holders, by binding, around the same handles. Saved variables must be back first."""
        if not self._copy:
            return {}
        now, walk = self._pickled(self._holders)
        if now.parts == self._copy.parts and all(
            map(operator.is_, now.handles, self._copy.handles)
        ):
            return {}
        parts = [bytearray(part) for part in self._copy.parts]
        found = unpickle(parts, self._belongings, walk.objects.__getitem__, self._copy.handles)
        return dict(found.value)

    def _pickled(self, holders: dict[str, Any]) -> tuple[Pickled, Walk]:
        walk = Walk(self._belongings, in_bulk=not self._tracker.has_branches)
        self._tracker.own_saved(walk)
        return walk.pickle(holders, around_handles=True), walk


def reads_earlier_rows(name: str, value: Any, effects: Effects) -> bool:
    """Whether the task fetches from a cursor before it gives that a query of its own."""
    if not hasattr(type(value), "fetchone"):
        return False
    if not hasattr(type(value), "execute"):
        return "sqlalchemy" in type(value).__module__
    first = re.search(rf"({_ITERATES})?(?<![\w.]){re.escape(name)}\b(\.\w+)?", effects.code)
    if first and first[2]:
        return first[2].startswith((".fetch", ".description", ".rowcount", ".lastrowid"))
    in_function = re.search(r"\.(?:execute|sql|(fetch))", effects.code)
    return bool(first and (first[1] or (in_function and in_function[1])))
