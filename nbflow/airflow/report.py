"""Finding every Airflow name that a file needs and nbflow lacks."""

import ast
import linecache
import re
from collections.abc import Iterator
from types import FrameType

from nbflow.airflow import index, plugins

# The bodies of these tasks run in another environment, which may hold Airflow itself.
_RUNS_ELSEWHERE = re.compile(r"virtualenv|external_?python|docker|kubernetes", re.IGNORECASE)
_DATABASE = re.compile(
    r"airflow\.(settings\.(Session|engine|SQL_ALCHEMY_CONN)|utils\.(db|session)|jobs|models)\b"
)


class Unsupported(ModuleNotFoundError):
    """Names what is missing. `line` is that of the first use."""

    def __init__(self, lines: dict[str, int]) -> None:
        self.line = min(lines.values()) or None
        listed = ", ".join(f"{name} (line {at})" if at else name for name, at in lines.items())
        remedies = [*filter(None, map(_suggestion, lines))]
        if any(_DATABASE.match(name) for name in lines):
            remedies.append("Airflow's own database tables and sessions don't exist here.")
        remedies.append("Call the system's own library from a task, or remove the import.")
        super().__init__(f"nbflow doesn't support {listed}. {' '.join(remedies)}")


def _suggestion(dotted: str) -> str | None:
    module, _, name = dotted.rpartition(".")
    if module not in index.LISTINGS:
        return None
    from difflib import get_close_matches

    close = get_close_matches(name, index.names_in(module), n=1, cutoff=0.9)
    return f"Did you mean {close[0]}?" if close else None


def refuse_unsupported(source: str) -> None:
    if missing := unsupported_names(source):
        raise Unsupported(missing)


def unsupported_import(name: str, frame: FrameType | None) -> Unsupported:
    """The error for a failed import, which also lists the rest of the importing file's."""
    while frame and frame.f_globals.get("__name__", "").startswith(
        ("nbflow.", "importlib", "_frozen")
    ):
        frame = frame.f_back
    source = "".join(linecache.getlines(frame.f_code.co_filename)) if frame else ""
    missing = unsupported_names(source)
    is_listed = any(f"{each}.".startswith(f"{name}.") for each in missing)
    return Unsupported(missing if is_listed else {name: 0} | missing)


def unsupported_names(source: str) -> dict[str, int]:
    """Each name, with its first line. What the file is prepared to do without is left out."""
    if not _may_lack_something(source):
        return {}
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}  # Running it will say so.
    missing: dict[str, int] = {}
    for line, dotted in sorted(_uses(tree)):
        is_new = not any(f"{dotted}.".startswith(f"{known}.") for known in missing)
        if is_new and not is_supported(dotted):
            missing[dotted] = line
    return missing


def _may_lack_something(source: str) -> bool:
    """Spares the parsing of most files: they import known names, and no modules, from Airflow."""
    for line in re.findall(r"^.*\bairflow\b.*$", source, re.MULTILINE):
        if not re.search(r"\b(import|from)\b", line):
            continue
        simple = re.fullmatch(r"\s*from (airflow[\w.]*) import ([\w, ]+)\s*", line)
        if not simple or simple[1] not in index.LISTINGS:
            return True
        targets = [index.locate(simple[1], name.strip()) for name in simple[2].split(",")]
        if not all(target and target[1] for target in targets):
            return True
    return False


def is_supported(dotted: str) -> bool:
    module, *names = dotted.split(".")
    for name in names:
        child = f"{module}.{name}"
        if child not in index.LISTINGS:
            target = index.locate(module, name)
            return bool(target or name.startswith("__") or plugins.added_to(module, name))
        if module in index.LISTINGS and name in index.LISTINGS[module].own and name == names[-1]:
            return True
        module = child
    return True


def _uses(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """The Airflow names that are imported, or reached through an imported module."""
    nodes = list(_unconditional(tree, _sent_elsewhere(tree)))
    bound: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                dotted = (prefix + alias.name).removesuffix(".*")
                if dotted.partition(".")[0] == "airflow":
                    yield alias.lineno, dotted
                    whole = prefix or alias.asname
                    bound[alias.asname or alias.name.partition(".")[0]] = (
                        dotted if whole else "airflow"
                    )
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            bound.pop(node.arg, None)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.pop(node.id, None)
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and id(node) not in inner:
            first, _, rest = ast.unparse(node).partition(".")
            is_module = bound.get(first) in index.LISTINGS and re.fullmatch(r"[\w.]+", rest)
            if is_module and not _is_function(bound[first]):
                yield node.lineno, f"{bound[first]}.{rest}"


def _is_function(dotted: str) -> bool:
    package, _, name = dotted.rpartition(".")
    return bool(package) and name in index.LISTINGS[package].own


def _sent_elsewhere(tree: ast.Module) -> set[str]:
    """The names of the functions that another interpreter runs."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            if any(_RUNS_ELSEWHERE.search(ast.unparse(each)) for each in node.decorator_list):
                names.add(node.name)
        elif isinstance(node, ast.Call):
            given = [each.value for each in node.keywords if each.arg == "python_callable"]
            if given and _RUNS_ELSEWHERE.search(ast.unparse(node.func)):
                names.add(ast.unparse(given[0]))
    return names


def _unconditional(tree: ast.Module, elsewhere: set[str]) -> Iterator[ast.AST]:
    """Passes over `if`, as in a version check, and `try`. Those fail when they are reached."""
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        is_elsewhere = isinstance(node, ast.FunctionDef) and node.name in elsewhere
        if not (is_elsewhere or isinstance(node, ast.If | ast.IfExp) or _catches_imports(node)):
            yield node
            pending.extend(ast.iter_child_nodes(node))


def _catches_imports(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        caught = [ast.unparse(each.type) if each.type else "Exception" for each in node.handlers]
    elif isinstance(node, ast.With):
        caught = [text for each in node.items if "suppress" in (text := ast.unparse(each))]
    else:
        return False
    pattern = r"\b(ImportError|ModuleNotFoundError|AttributeError|Exception)\b"
    return any(re.search(pattern, text) for text in caught)
