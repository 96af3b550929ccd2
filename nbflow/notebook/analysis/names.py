"""What one statement does with global names."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from nbflow.notebook.analysis import libraries
from nbflow.notebook.analysis.outline import Outline
from nbflow.notebook.analysis.syntax import (
    Magic,
    cells_run_by,
    dotted,
    magic_of,
    root_of,
    statements,
)
from nbflow.notebook.analysis.usage import ANYTHING, Statement, Usage

_DEEPEST_RUN = 8
_NAMESPACE_VIEWS = ("globals", "vars", "locals", "dir")
_SQL = re.compile(r"\b(from|join)\s+[\"\w(]", re.IGNORECASE)
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def read_statements(cells: Iterable[str], outline: Outline) -> Iterator[Statement]:
    for cell in cells:
        for node in statements(cell):
            statement = Statement(node)
            try:
                _Reader(statement, Path(outline.folder)).visit(node)
            except RecursionError:
                names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
                statement.now.add(Usage(reads=names, binds=names, exposes=names))
            if cell in outline.may_raise:
                statement.now.surely_binds.clear()
            yield statement


class _Reader(ast.NodeVisitor):
    """Visits in the order of evaluation."""

    def __init__(self, statement: Statement, folder: Path) -> None:
        self._statement, self._folder = statement, folder
        self._usage = statement.now
        self._locals: frozenset[str] = frozenset()
        self._parameters: frozenset[str] = frozenset()
        self._class_names: set[str] | None = None
        self._run_depth = 0

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._read(node.id, exposed=True)
        else:
            self._bind(node.id)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and _SQL.search(node.value):
            self._statement.tables.update(set(re.findall(r"\w+", node.value)) - self._locals)

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> None:
        if not isinstance(node.ctx, ast.Load):
            self._mutate(root_of(node))
            self._usage.stores.add(dotted(node))
        self._look_at(node.value)
        if isinstance(node, ast.Subscript):
            self.visit(node.slice)

    visit_Subscript = visit_Attribute

    def visit_Assign(self, node: ast.Assign) -> None:
        self._visit_all([node.value, *node.targets])
        for target in node.targets:
            self._note_alias(target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self._visit_all([node.annotation, node.value, node.value and node.target])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit(node.value)
        with self._perhaps():
            self.visit(node.target)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._mutate(node.target.id)
        self._visit_all([node.value, node.target])

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._read(target.id)
            self.visit(target)

    def visit_Expr(self, node: ast.Expr) -> None:
        match node.value:
            # A method whose result is dropped was called for its effect.
            case ast.Call(ast.Attribute(owner, method)) if not libraries.only_reads(method):
                self._mutate(root_of(owner))
        self._look_at(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        if magic := magic_of(node):
            return self._magic(magic)
        path = dotted(node.func)
        last = path.rpartition(".")[2]
        self._usage.calls.add(path)
        self._statement.opens_for_writing |= libraries.opens_for_writing(last, node)
        if path in ("exec", "eval") or (path in _NAMESPACE_VIEWS and not node.args):
            self._dynamic(path, node)
        self._note_effects(node, last)
        self._look_at(node.func)
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            if path in libraries.READING_FUNCTIONS:
                self._look_at(argument)
                continue
            self.visit(argument)
            if (name := root_of(argument)) and name not in self._locals:
                self._statement.arguments.append((path.partition(".")[0], name))

    def visit_If(self, node: ast.If | ast.While) -> None:
        self._look_at(node.test)
        with self._perhaps() as one:
            self._visit_all(node.body)
        with self._perhaps() as other:
            self._visit_all(node.orelse)
        if isinstance(node, ast.If):
            self._usage.surely_binds |= one & other

    visit_While = visit_If

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit(node.iter)
        self._note_alias(node.target, node.iter)
        with self._perhaps():
            self._visit_all([node.target, *node.body])
        with self._perhaps():
            self._visit_all(node.orelse)

    visit_AsyncFor = visit_For

    def visit_Try(self, node: ast.Try | ast.TryStar) -> None:
        with self._perhaps() as on_every_path:
            self._visit_all([*node.body, *node.orelse])
        for handler in node.handlers:
            with self._perhaps() as handled:
                if handler.name:
                    self._bind(handler.name)
                self.generic_visit(handler)
            on_every_path &= handled
        self._usage.surely_binds |= on_every_path
        self._visit_all(node.finalbody)

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> None:
        self._visit_all(node.items)
        may_stop = any(dotted(each.context_expr).endswith("suppress") for each in node.items)
        with self._perhaps() if may_stop else nullcontext():
            self._visit_all(node.body)

    def visit_match_case(self, node: ast.match_case) -> None:
        with self._perhaps():
            for part in ast.walk(node.pattern):
                if name := getattr(part, "name", None) or getattr(part, "rest", None):
                    self._bind(name)
            self.generic_visit(node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        origin = node.module if isinstance(node, ast.ImportFrom) else None
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            self._statement.modules.append(origin or alias.name)
            plain = alias.name if alias.asname else name
            self._statement.imports[name] = f"{origin}.{alias.name}" if origin else plain
            self._bind(name)

    visit_ImportFrom = visit_Import

    def visit_FunctionDef(self, node: _Function) -> None:
        for decorator in getattr(node, "decorator_list", ()):
            self.visit(decorator)
            if "." in (path := dotted(decorator)):  # Such as `@app.route` or `@show.register`.
                self._mutate(path.partition(".")[0])
        self.visit(node.args)
        body: Sequence[ast.AST] = node.body if isinstance(node.body, list) else [node.body]
        parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        own, declared = _scope_of(body)
        outer = self._usage, self._locals, self._parameters, self._class_names
        self._usage, self._class_names = Usage(), None
        self._locals = (self._locals | parameters | own) - declared
        self._parameters = frozenset(parameters - {"self", "cls"})
        self._visit_all(body)
        self._statement.later.add(self._usage)
        self._usage, self._locals, self._parameters, self._class_names = outer
        if not isinstance(node, ast.Lambda):
            self._define(node.name)

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases, *node.keywords])
        outer, self._class_names = self._class_names, set()
        self._visit_all(node.body)
        self._class_names = outer
        self._define(node.name)

    def visit_ListComp(self, node: _Comprehension) -> None:
        outer = self._locals
        for loop in node.generators:
            self.visit(loop.iter)
            self._locals |= _scope_of([loop.target])[0]
            self._visit_all(loop.ifs)
        self._visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self._locals = outer
        if isinstance(node, ast.GeneratorExp):
            self._statement.later.reads |= self._usage.reads

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _note_effects(self, node: ast.Call, function: str) -> None:
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if isinstance(node.func, ast.Attribute) and (owner := root_of(node.func)):
            if function in libraries.MUTATING_METHODS or "inplace" in keywords:
                self._mutate(owner)
            elif not libraries.only_reads(function):
                self._read(owner, exposed=True)
        if function in libraries.MUTATING_FUNCTIONS and node.args:
            self._mutate(root_of(node.args[0]))
        if "out" in keywords:
            self._mutate(root_of(keywords["out"]))
        for part in ast.walk(node.args[0]) if function in ("query", "eval") and node.args else ():
            text = part.value if isinstance(part, ast.Constant) else ""
            for name in re.findall(r"@(\w+)", str(text)):  # As pandas finds them.
                self._read(name)

    def _dynamic(self, function: str, node: ast.Call) -> None:
        if node.args and isinstance(node.args[0], ast.Constant):
            self._visit_all(statements(str(node.args[0].value)))
        elif function == "globals" or not self._locals or function in ("exec", "eval"):
            self._usage.reads.add(ANYTHING)
            if function not in ("eval", "dir"):
                self._usage.binds.add(ANYTHING)

    def _magic(self, magic: Magic) -> None:
        self._statement.magics.append(magic)
        if magic.code is not None:
            self._visit_all(statements(magic.code))
            for name in re.findall(r"(?<!\S)\w+", magic.line) if magic.name == "capture" else ():
                self._bind(name)
            return
        for name in magic.expanded_names:
            self._read(name)
        for name in re.findall(r"--(?:out|err)[ =](\w+)", magic.line) if magic.body else ():
            self._bind(name)
        if magic.name in ("cd", "env", "set_env", "pip", "conda"):
            self._usage.binds.add(libraries.SETTINGS)
        elif magic.name in ("store", "reset", "reset_selective", "xdel", "pylab", "sql"):
            self._usage.binds.add(ANYTHING)
        elif magic.name in ("who", "whos", "who_ls"):
            self._usage.reads.add(ANYTHING)
        elif magic.name == "run":
            cells = cells_run_by(magic, self._folder) if self._run_depth < _DEEPEST_RUN else None
            if cells is None:
                self._usage.add(Usage(reads={ANYTHING}, binds={ANYTHING}))
            self._run_depth += 1
            self._visit_all(node for cell in cells or () for node in statements(cell))
            self._run_depth -= 1

    def _note_alias(self, target: ast.AST, value: ast.AST) -> None:
        # `df[...]` is a copy far more often than not; a slice of an array is not.
        is_view = isinstance(value, ast.Subscript) and isinstance(value.slice, ast.Slice)
        parts = value.elts if isinstance(value, ast.List | ast.Tuple) else [value]
        for part in parts:
            one, other = root_of(target), root_of(part)
            is_global = one not in self._locals and other not in self._locals
            if one and other and is_global and (is_view or isinstance(part, ast.Name)):
                self._statement.aliases.append((one, other))

    def _look_at(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self._read(node.id)
        else:
            self.visit(node)

    def _read(self, name: str, exposed: bool = False) -> None:
        if name in self._locals or name in (self._class_names or ()):
            return
        if name not in self._usage.surely_binds:
            self._usage.reads.add(name)
        if exposed:
            self._usage.exposes.add(name)

    def _mutate(self, name: str | None) -> None:
        self._statement.changes_arguments |= name in self._parameters
        if name and name not in self._locals:
            self._read(name, exposed=True)
            self._usage.mutates.add(name)

    def _bind(self, name: str) -> None:
        if self._class_names is not None:
            self._class_names.add(name)
        elif name not in self._locals:
            self._usage.binds.add(name)
            if name != ANYTHING:
                self._usage.surely_binds.add(name)

    def _define(self, name: str) -> None:
        if self._class_names is None and name not in self._locals:
            self._statement.definitions.add(name)
        self._bind(name)

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node:
                self.visit(node)

    @contextmanager
    def _perhaps(self) -> Iterator[set[str]]:
        """For code that may not run. The set gets what is surely bound if it does."""
        before = self._usage.surely_binds
        self._usage.surely_binds = inside = set(before)
        yield inside
        self._usage.surely_binds = before


def _scope_of(body: Sequence[ast.AST]) -> tuple[set[str], set[str]]:
    """The names that a function binds, and those that it declares global."""
    own: set[str] = set()
    declared: set[str] = set()
    waiting = list(body)
    while waiting:
        match node := waiting.pop():
            case ast.Name(name, ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)):
                own.add(name)
            case ast.alias(name, renamed):
                own.add(renamed or name.partition(".")[0])
            case ast.Global(names):
                declared.update(names)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                own.add(name)
                continue
            case ast.comprehension(_, source, conditions):
                waiting += [source, *conditions]
                continue
        waiting.extend(ast.iter_child_nodes(node))
    return own, declared
