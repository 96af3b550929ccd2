"""What each task does with names, through the functions and aliases made above it."""

import ast
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from nbflow.notebook.analysis import libraries
from nbflow.notebook.analysis.names import read_statements
from nbflow.notebook.analysis.outline import SETUP, Outline
from nbflow.notebook.analysis.syntax import dotted
from nbflow.notebook.analysis.usage import Statement, Usage

_STORES_IN_DUCKDB = re.compile(r"\b(create|insert|attach)\s|\.(register|create\w*)\(", re.I)


@dataclass
class Effects(Usage):
    statements: list[Statement] = field(default_factory=list)
    registrations: list[str] = field(default_factory=list)  # Code that sets a library up.
    called: dict[int, Statement] = field(default_factory=dict)  # Functions that it can reach.
    seeds: dict[str, str] = field(default_factory=dict)  # Calls that seed unreadable generators.
    continues_figure: bool | None = None  # Whether its first call of pyplot needs the current one.

    @cached_property
    def code(self) -> str:
        """Its own, then that of the functions that it can reach."""
        return "\n".join(map(ast.unparse, self.nodes))

    @property
    def nodes(self) -> list[ast.stmt]:
        return [each.node for each in (*self.statements, *self.called.values())]

    @property
    def assigns(self) -> set[str]:
        """Its variables, as opposed to its imports and definitions."""
        declared = (each.definitions.union(each.imports) for each in self.statements)
        return self.binds.difference(*declared)


class Flow:
    """Reads a notebook from the top, as Run All would."""

    def __init__(self, outline: Outline) -> None:
        self.seeded: set[str] = set()  # The shared random generators that get a seed.
        self.unreadable: set[str] = set()  # Those of them whose state can't be saved.
        self.patches: set[str] = set()  # Attributes of libraries that are assigned, in full.
        self._imports: dict[str, str] = {}
        self._modules: set[str] = set()
        self._latent: defaultdict[str, list[Statement]] = defaultdict(list)
        self._aliases: defaultdict[str, set[str]] = defaultdict(set)
        self._changed_by_use: set[str] = set()
        blocks = {SETUP: outline.setup} | {task.task_id: task.cells for task in outline.tasks}
        self.effects = {task_id: Effects() for task_id in blocks}
        for task_id, cells in blocks.items():
            for statement in read_statements(cells, outline):
                self._follow(statement, self.effects[task_id])
        self._follow_results()

    def _follow(self, statement: Statement, effects: Effects) -> None:
        now = statement.now
        self._imports |= statement.imports
        self._modules.update(statement.modules)
        if _is_run_at_once(statement):
            now.add(statement.later)  # A lambda may be called at once.
        if any(path.partition(".")[0] in libraries.SQL_OVER_VARIABLES for path in self._modules):
            now.reads |= statement.tables if _is_run_at_once(statement) else set()
            statement.later.reads |= statement.tables
        called = self._call_functions(statement)
        effects.called |= {id(each): each for each in called}
        self._follow_default_duckdb(statement, called)
        self._follow_unreadable_generators(statement, called, effects)
        self._follow_handles(statement)
        self._follow_aliases(statement)
        self._use_process_state(now)
        self._pass_on_functions(statement, called)
        self._note_additions(statement.node, effects)
        if effects.continues_figure is None:
            effects.continues_figure = libraries.continues_figure(map(self._in_full, now.calls))
        effects.add(now)
        effects.surely_binds |= now.surely_binds
        effects.statements.append(statement)
        for name in now.surely_binds - statement.imports.keys():
            self._imports.pop(name, None)

    def _follow_results(self) -> None:
        """IPython's `_` is the value of the last cell that showed one."""
        results = set(libraries.RESULTS.values())
        readers = [each for each in self.effects.values() if each.reads & libraries.RESULTS.keys()]
        for effects in readers:
            effects.reads |= {libraries.RESULTS[sign] for sign in _signs_up_to(effects.reads)}
        for effects in self.effects.values() if readers else ():
            if any(isinstance(each.node, ast.Expr) for each in effects.statements):
                effects.mutates |= results

    def _follow_default_duckdb(self, statement: Statement, called: list[Statement]) -> None:
        now = statement.now
        if any(libraries.uses_default_duckdb(self._in_full(call)) for call in now.calls):
            now.reads.add(libraries.DUCKDB)
            if any(_STORES_IN_DUCKDB.search(each.text) for each in (statement, *called)):
                now.mutates.add(libraries.DUCKDB)

    def _follow_unreadable_generators(
        self, statement: Statement, called: list[Statement], effects: Effects
    ) -> None:
        now, calls = statement.now, set(map(self._in_full, statement.now.calls))
        for generator in filter(None, map(libraries.unreadable_seeded_by, calls)):
            self.unreadable.add(generator)
            now.binds.add(generator)
            now.surely_binds.add(generator)
            effects.seeds.pop(generator, None)
            if isinstance(statement.node, ast.Expr) and not called:
                effects.seeds[generator] = statement.text
        if "tensorflow" in statement.modules:  # A `seed=` counts even with no global seed.
            self.unreadable.add(libraries.TENSORFLOW_COUNTED)
        for each in (statement, *called) if self.unreadable and _is_run_at_once(statement) else ():
            drawn = libraries.unreadable_drawn_by(each.text, calls) & self.unreadable
            now.reads |= drawn - now.binds
            now.mutates |= drawn

    def _call_functions(self, statement: Statement) -> list[Statement]:
        """Any function that the statement can reach counts as called."""
        now, waiting = statement.now, list(statement.now.reads)
        reached: dict[int, Statement] = {}
        while waiting:
            for maker in self._latent.get(waiting.pop(), ()):
                if id(maker) not in reached:
                    reached[id(maker)] = maker
                    waiting += maker.later.reads
                    now.add(maker.later)
                    now.reads |= maker.later.reads
                    statement.opens_for_writing |= maker.opens_for_writing
        for function, name in statement.arguments:
            if any(maker.changes_arguments for maker in self._latent.get(function, ())):
                now.mutates.add(name)
        return list(reached.values())

    def _pass_on_functions(self, statement: Statement, called: list[Statement]) -> None:
        now = statement.now
        # What a plain function returns holds none of its code; an instance or a closure does.
        held = [
            maker
            for maker in called
            if _may_return_code(maker.node) or maker.definitions & now.exposes
        ]
        if statement.later != Usage() or statement.changes_arguments:
            held.append(statement)
        for name in now.surely_binds:
            self._latent.pop(name, None)
        for name in (now.binds | now.mutates) if held else ():
            self._latent[name] = list({id(s): s for s in (*self._latent[name], *held)}.values())

    def _follow_aliases(self, statement: Statement) -> None:
        now = statement.now
        for name in now.surely_binds - now.mutates:
            for other in self._aliases.pop(name, ()):
                self._aliases[other].discard(name)
        for one, other in statement.aliases:
            self._aliases[one].add(other)
            self._aliases[other].add(one)
        for name in list(now.mutates):
            now.mutates |= self._aliases.get(name, set())
        # Calling into a module is not changing it.
        stored = {path.partition(".")[0] for path in now.stores}
        now.mutates -= {name for name in now.mutates - stored if name in self._imports}

    def _use_process_state(self, now: Usage) -> None:
        for call in map(self._in_full, now.calls):
            generator = libraries.generator_used_by(call)
            if "seed" in call.rpartition(".")[2]:
                seeded = {generator} if generator else libraries.GENERATORS
                self.seeded |= seeded
                now.binds |= seeded
                now.surely_binds |= seeded
            elif generator:
                now.reads.add(generator)
                now.mutates.add(generator)
            if libraries.sets_process(call, is_call=True):
                now.binds.add(libraries.SETTINGS)
        if any(libraries.sets_process(self._in_full(path), is_call=False) for path in now.stores):
            now.binds.add(libraries.SETTINGS)

    def _follow_handles(self, statement: Statement) -> None:
        """To use a connection, a generator or a figure is to change it."""
        now = statement.now
        used = now.reads & self._changed_by_use
        now.mutates |= used
        self._changed_by_use -= now.surely_binds - used
        match statement.node:
            case ast.Assign(value=ast.Call(ast.Name(call) | ast.Attribute(attr=call))):
                is_handle = libraries.makes_handle(call)
            case ast.Assign(value=value):
                is_handle = isinstance(value, ast.GeneratorExp) or getattr(value, "id", 0) in used
            case _:
                is_handle = False
        if is_handle:
            self._changed_by_use |= now.surely_binds
            statement.aliases += combinations(now.surely_binds | used, 2)

    def _note_additions(self, node: ast.stmt, effects: Effects) -> None:
        match node:
            case ast.Assign([ast.Attribute() as target]):
                path = self._in_full(ast.unparse(target))
                is_plain = all(part.isidentifier() for part in path.split("."))
                if is_plain and not libraries.sets_process(path, is_call=False):
                    self.patches.add(path)
            case ast.Expr(ast.Call(function)) if libraries.configures(
                self._in_full(dotted(function))
            ):
                if "mode='w" not in (code := ast.unparse(node)):  # That would empty a log file.
                    effects.registrations.append(code)
            case ast.ClassDef(name, decorator_list=[decorator]):
                if libraries.configures(self._in_full(dotted(decorator))):
                    effects.registrations.append(f"{ast.unparse(decorator)}({name})")

    def _in_full(self, path: str) -> str:
        root, dot, rest = path.partition(".")
        return self._imports.get(root, f".{root}") + dot + rest


def _is_run_at_once(statement: Statement) -> bool:
    return not isinstance(statement.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)


def _signs_up_to(reads: set[str]) -> list[str]:
    """Today's `_` is the next cell's `__`."""
    longest = max(reads & libraries.RESULTS.keys())
    return [sign for sign in libraries.RESULTS if sign <= longest]


def _may_return_code(node: ast.stmt) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return True
    inner = (part for child in node.body for part in ast.walk(child))
    return any(isinstance(part, ast.FunctionDef | ast.Lambda | ast.Yield) for part in inner)
