"""Cells as Python syntax trees. IPython is imported only for a cell that uses its syntax."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MAGIC_METHODS = ("run_line_magic", "run_cell_magic", "system", "getoutput")
_TIMING_MAGICS = ("time", "timeit", "prun", "capture")
_EXPANDED = re.compile(r"\$\w+|\{[^{}]*\}")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


class Magic(NamedTuple):
    name: str  # Empty for a shell command.
    line: str
    body: str = ""

    @property
    def code(self) -> str | None:
        """The Python that it runs in the notebook's namespace."""
        if self.name not in _TIMING_MAGICS:
            return None
        return self.body or re.sub(r"^(\s*-[nrp]\s*\d+|\s*-\w+)*\s*", "", self.line)

    @property
    def expanded_names(self) -> list[str]:
        text = f"{self.line}\n{self.body}" if self.name == "sql" else self.line
        return _NAME.findall(" ".join(_EXPANDED.findall(text)))


def statements(source: str) -> list[ast.stmt]:
    """Nothing for a cell that can't be parsed, as running it changes nothing either."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The user sees these when the cell runs.
        for spelling in _spellings(source):
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                return ast.parse(spelling).body
    return []


def _spellings(source: str) -> Iterator[str]:
    yield source
    from IPython.core.inputtransformer2 import TransformerManager

    transform = TransformerManager().transform_cell  # type: ignore[no-untyped-call,unused-ignore]
    with suppress(SyntaxError, RuntimeError):
        yield transform(source)
        if "\n" not in source.strip():
            yield transform(f"%{source.strip()}")  # A magic alone in its cell needs no sign.


def magic_of(node: ast.AST) -> Magic | None:
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
            if method in _MAGIC_METHODS[:2] and len(texts) in (2, 3):
                return Magic(*texts)
            if method in _MAGIC_METHODS[2:] and texts:
                return Magic("", texts[0])
    return None


def cells_run_by(magic: Magic, folder: Path) -> list[str] | None:
    """The code in the file that `%run` names, or None if that can't be told."""
    named = re.search(r"""["']([^"']+)["']|(?<!\S)([^-\s]\S*)""", magic.line)
    name = (named[1] or named[2]) if named else ""
    for path in (folder / name, folder / f"{name}.py"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            text = path.read_text(encoding="utf-8-sig")
            if path.suffix != ".ipynb":
                return [text]
            cells = json.loads(text)["cells"]
            return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return None


def dotted(node: ast.AST) -> str:
    """`a.b[0].c()` as `a.b.c`. It starts with a dot if it starts with no name."""
    parts = []
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def root_of(node: ast.AST) -> str | None:
    """The variable that `a.b[0]` is a part of."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
