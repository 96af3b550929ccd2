"""Knows which stored variable each live one equals, and so what a task has changed."""

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from nbflow.notebook.analysis.usage import Usage
from nbflow.notebook.checkpoints.bulk import ATOMS
from nbflow.notebook.checkpoints.graph import Pickled, Walk
from nbflow.notebook.checkpoints.records import Address, Chunk, Link, Variable
from nbflow.notebook.checkpoints.shelf import Shelf
from nbflow.notebook.checkpoints.unsaveable import handles
from nbflow.store.packs import digest

_NOTHING: Any = object()
_GONE = object()


@dataclass
class Known:
    """It holds no mutable value, so that `del` frees memory and closes files as usual."""

    variable: Variable
    identity: int
    constant: Any = _NOTHING
    form: str = ""  # A digest of its chunk, as it would be written now, without its handles.
    content: str = ""  # The same without regard to sharing. Only branches need it.
    addresses: list[Address | None] = field(default_factory=list)  # Of its objects, as stored.
    borrowed: set[str] = field(default_factory=set)


@dataclass
class Changes:
    bound: dict[str, Variable] = field(default_factory=dict)
    altered: dict[str, Variable] = field(default_factory=dict)
    deleted: tuple[str, ...] = ()
    perhaps_bound: dict[str, str] = field(default_factory=dict)
    chunks: dict[str, Chunk] = field(default_factory=dict)
    retired: dict[str, str] = field(default_factory=dict)


class Tracker:
    def __init__(self, shell: Any, shelf: Shelf, has_branches: bool) -> None:
        self.kernel = os.urandom(6).hex()
        self.known: dict[str, Known] = {}  # Oldest binding first: it owns what is shared.
        self._shell, self._shelf, self.has_branches = shell, shelf, has_branches
        self._linked: set[str] = set()  # The variables that have links.
        self._keys = (f"{self.kernel}.{count}" for count in itertools.count())

    def variables(self, among: Iterable[str] | None = None) -> dict[str, Any]:
        """The namespace, without what IPython keeps there."""
        namespace, hidden = self._shell.user_ns, self._shell.user_ns_hidden
        return {
            name: value
            for name in list(namespace if among is None else among)
            if (value := namespace.get(name, _GONE)) is not _GONE
            if hidden.get(name, _NOTHING) is not value
            if isinstance(name, str) and not (name[:2] == "__" == name[-2:] and len(name) > 4)
        }

    def unsaveable(self) -> dict[str, Any]:
        namespace = self._shell.user_ns
        names = (name for name, known in self.known.items() if known.variable.key is None)
        return {name: namespace[name] for name in names if name in namespace}

    def record(self, task_id: str, usage: Usage, walk: Walk, code: Callable[[], str]) -> Changes:
        """Writes a chunk for each variable that differs from what was known."""
        namespace, changes = self._shell.user_ns, Changes()
        before = {  # A constant that is still in place needs no further look.
            name: known
            for name, known in self.known.items()
            if known.constant is not namespace.get(name, _GONE) or name in usage.surely_binds
        }
        live = self.variables([*before, *self._unknown_names()])
        for name, known in before.items():
            if name not in live or known.identity != id(live[name]) or name in usage.surely_binds:
                del self.known[name]
        for name in sorted(live, key=lambda each: each not in self.known):
            self._record(name, live[name], self.known.get(name), task_id, usage, walk, changes)
        changes.deleted = tuple((before.keys() | usage.surely_binds) - live.keys())
        self._note_use(task_id, usage, walk, code, changes)
        if self.has_branches:
            untouched = (usage.binds & self.known.keys()) - changes.bound.keys()
            changes.perhaps_bound = {name: self.known[name].variable.binding for name in untouched}
            changes.retired = dict(self._retired(before, usage, changes))
        self._note_links(walk, changes)
        return changes

    def adopt(
        self, variables: Mapping[str, Variable], objects: Mapping[Address, Any], walk: Walk
    ) -> None:
        """Takes note that the namespace now holds these, which may pickle in another order."""
        stored_at = {id(each): address for address, each in objects.items()}
        namespace, self.known = self._shell.user_ns, {}
        self._linked = {name for name, variable in variables.items() if variable.links}
        for name, variable in variables.items():
            value = namespace[name]
            known = self.known[name] = Known(variable, id(value), _constant(value))
            if variable.key is None:
                known.form = self._around_handles(value, walk)
            elif known.constant is _NOTHING and (pickled := walk.try_pickle(value)):
                known.addresses = [stored_at.get(id(each)) for each in pickled.objects]
                self._describe(known, value, pickled, walk)
                walk.own(pickled.objects, known.addresses)

    def put_unsaveable(self, name: str, variable: Variable, value: Any, walk: Walk) -> None:
        self._shell.user_ns[name] = value
        self.known[name] = Known(variable, id(value), form=self._around_handles(value, walk))

    def own_saved(self, walk: Walk) -> dict[str, dict[Address, Any]]:
        """Tells `walk` the objects of each variable that is still as it was stored."""
        found: dict[str, dict[Address, Any]] = {}
        for name, known in self.known.items():
            if not known.addresses:
                found[name] = {}
            elif pickled := walk.try_pickle(self._shell.user_ns.get(name)):
                is_same = not walk.in_bulk or self._form(pickled) == known.form
                if is_same and len(pickled.objects) == len(known.addresses):
                    walk.own(pickled.objects, known.addresses)
                    pairs = zip(known.addresses, pickled.objects, strict=True)
                    found[name] = {address: each for address, each in pairs if address}
        return found

    def store(self, value: Any, task_id: str, walk: Walk, changes: Changes) -> Variable:
        """For a value that is no variable, such as a local of a failing function."""
        key = next(self._keys)
        if not (pickled := walk.try_pickle(value)):
            return Variable(task_id, key, why=_kind_of(value))
        changes.chunks[key] = self._shelf.put(pickled.parts, pickled.borrowed)
        return Variable(task_id, key, key)

    def _unknown_names(self) -> Iterator[str]:
        """No loop in Python, as IPython adds a name of its own for every cell."""
        namespace = self._shell.user_ns.copy()
        hidden = map(self._shell.user_ns_hidden.get, namespace, itertools.repeat(_NOTHING))
        shown = itertools.compress(namespace, map(operator.is_not, namespace.values(), hidden))
        return itertools.filterfalse(self.known.__contains__, shown)

    def _record(
        self,
        name: str,
        value: Any,
        old: Known | None,
        task_id: str,
        usage: Usage,
        walk: Walk,
        changes: Changes,
    ) -> None:
        if old and old.variable.key is None and name not in usage.reads | usage.binds:
            return
        pickled = walk.try_pickle(value)
        if old and old.variable.key and pickled and self._form(pickled) == old.form:
            return walk.own(pickled.objects, old.addresses)
        if old and not pickled and old.variable.key is None and name not in usage.binds:
            return
        key = next(self._keys)
        old = None if name in usage.binds else old
        origin = (old.variable.task, old.variable.binding) if old else (task_id, key)
        known = Known(Variable(*origin, key), id(value), _constant(value))
        if pickled:
            changes.chunks[key] = self._shelf.put(pickled.parts, pickled.borrowed)
            known.addresses = [(key, place) for place in range(len(pickled.objects))]
            self._describe(known, value, pickled, walk)
            if old and self.has_branches and not self._is_mutated(name, old, known, usage, walk):
                known.variable = replace(known.variable, replaces=old.variable.key)
            walk.own(pickled.objects, known.addresses)
        else:
            inside, why = walk.handles_in(value), _kind_of(value)
            known.form = self._around_handles(value, walk)
            known.variable = Variable(
                *origin,
                why=why if inside[0] is value else f"{why} with {_kind_of(inside[0])}",
                holder=self.kernel,
                changed_by=task_id if old else None,
                fingerprint=None if old else handles.fingerprint(inside),
                scratch=handles.scratch_path(value),
            )
        self.known[name] = known
        (changes.altered if old else changes.bound)[name] = known.variable

    def _is_mutated(self, name: str, old: Known, new: Known, usage: Usage, walk: Walk) -> bool:
        if new.content == old.content:
            return False
        # Some values pickle differently every time, and then only the code can tell.
        is_steady = self._content(self._shell.user_ns[name], walk) == new.content
        return is_steady or name in usage.exposes

    def _note_use(
        self, task_id: str, usage: Usage, walk: Walk, code: Callable[[], str], changes: Changes
    ) -> None:
        """To use an unsaveable value changes it, and those made with it, unless it shows not."""
        values, used = self.unsaveable(), set[str]()
        for name in (usage.reads & values.keys()) - changes.bound.keys():
            recipe = self.known[name].variable.recipe
            used.update(recipe.makes if recipe else (name,))
        for name in (used & values.keys()) - changes.bound.keys():
            known, value = self.known[name], values[name]
            old = known.variable
            now = old.fingerprint and handles.fingerprint(walk.handles_in(value), code())
            is_stored_to = handles.is_definition(value) and name in usage.mutates
            if is_stored_to or known.form != self._around_handles(value, walk):
                now = None
            if now and now == old.fingerprint:  # Such as a transaction that has now ended.
                known.variable = replace(old, changed_by=None)
            else:
                known.variable = replace(
                    old,
                    changed_by=old.changed_by or task_id,
                    fingerprint=now and old.fingerprint,
                    holder=self.kernel,
                )
            if known.variable != old:
                changes.altered[name] = known.variable

    def _note_links(self, walk: Walk, changes: Changes) -> None:
        found: dict[str, list[Link]] = {name: [] for name in self._linked & self.known.keys()}
        for link in walk.links():
            name = next(name for name, known in self.known.items() if link.part in known.addresses)
            found.setdefault(name, []).append(link)
        self._linked = {name for name, links in found.items() if links}
        for name, links in found.items():
            known = self.known[name]
            if set(links) != set(known.variable.links):
                known.variable = replace(known.variable, links=tuple(links), holder=self.kernel)
                if name not in changes.bound and name not in changes.altered:
                    known.variable = replace(known.variable, replaces=known.variable.key)
                (changes.bound if name in changes.bound else changes.altered)[name] = known.variable

    def _around_handles(self, value: Any, walk: Walk) -> str:
        pickled = walk.is_holder(value) and walk.try_pickle(value, alone=True, around_handles=True)
        return self._form(pickled) if pickled else ""

    def _retired(
        self, before: dict[str, Known], usage: Usage, changes: Changes
    ) -> Iterator[tuple[str, str]]:
        current = {known.variable.key for known in self.known.values()}
        for name, old in before.items():
            if name in changes.altered:
                moved = old.borrowed != self.known[name].borrowed
                lives_on = moved or changes.altered[name].replaces is None
            else:
                lives_on = name in usage.exposes and (
                    name in changes.bound or name in changes.deleted
                )
            if lives_on:
                keys = old.borrowed | {address[0] for address in old.addresses if address}
                yield from ((key, name) for key in keys - current)

    def _describe(self, known: Known, value: Any, pickled: Pickled, walk: Walk) -> None:
        known.form, known.borrowed = self._form(pickled), pickled.borrowed
        if self.has_branches and known.constant is _NOTHING:
            known.content = self._content(value, walk)

    def _content(self, value: Any, walk: Walk) -> str:
        alone = walk.try_pickle(value, alone=True)
        return self._form(alone) if alone else ""

    def _form(self, pickled: Pickled) -> str:
        return digest("".join(map(self._shelf.digest, pickled.parts)).encode())


def _kind_of(value: Any) -> str:
    name = "class" if isinstance(value, type) else type(value).__name__
    return f"{'an' if name.lower().startswith(tuple('aeio')) else 'a'} {name}"


def _constant(value: Any) -> Any:
    return value if type(value) in ATOMS or type(value) is ModuleType else _NOTHING
