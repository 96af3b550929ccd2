"""The defaults in a notebook's `parameters` cells, read without running them."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from nbflow.model.params import from_text, kind_of, to_json
from nbflow.model.spec import ParamSpec
from nbflow.notebook.document import CellError
from nbflow.notebook.plan import Cell, Plan

# The last name in a call or an annotation, and the kind of value that it stands for.
_KIND_OF_NAME = {
    **{kind: kind for kind in ("str", "int", "float", "bool", "list", "dict", "tuple", "set")},
    **{kind: kind for kind in ("date", "datetime", "timestamp", "timedelta", "decimal", "path")},
    **dict.fromkeys(("strftime", "isoformat", "getenv", "format", "lower", "upper"), "str"),
    **dict.fromkeys(("now", "utcnow", "strptime"), "datetime"),
    **dict.fromkeys(("sequence", "split", "sorted"), "list"),
    "to_datetime": "timestamp",
}
_SEQUENCES = ("list", "tuple", "set")
_KIND_KEEPING_METHODS = ("replace", "normalize", "floor", "strip", "resolve", "expanduser")
_KIND_OF_NODE: dict[type[ast.AST], str] = {
    ast.JoinedStr: "str",
    ast.List: "list",
    ast.ListComp: "list",
    ast.Dict: "dict",
    ast.DictComp: "dict",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.Compare: "bool",
}
_PLAIN_ASSIGNMENT = re.compile(r"^([^\W\d][\w.]*)\s*(?:<-|=(?!=))\s*(.*)$", re.MULTILINE)
_PLAIN_VALUE = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^#]*)""")
_PLAIN_WORDS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "true": True, "false": False}


def declared_parameters(plan: Plan) -> tuple[ParamSpec, ...]:
    found: dict[str, ParamSpec] = {}
    for cell in plan.cells():
        if cell.is_parameters:
            for param in cell_parameters(cell, plan.language, found):
                found[param.name] = param
    return tuple(found.values())


def stale_defaults(plan: Plan, given: Collection[str]) -> Iterator[tuple[Cell, str, str]]:
    """Each variable that a `parameters` cell computes from a default, and the name overriding it.

    Overrides come after that cell, as in papermill, so such a variable doesn't follow them.
    """
    for cell in plan.cells() if given and plan.language == "python" else ():
        overridden: set[str] = set()
        for statement in _statements(_parse(cell).body) if cell.is_parameters else ():
            for name, value, _ in _assignments(statement):
                if name in given:
                    overridden.add(name)
                elif value and not isinstance(value, ast.Lambda):
                    read = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}
                    if read & overridden:
                        yield cell, name, min(read & overridden)


def cell_parameters(
    cell: Cell, language: str, earlier: dict[str, ParamSpec] | None = None
) -> list[ParamSpec]:
    if language != "python":
        return [_plain_parameter(*found) for found in _PLAIN_ASSIGNMENT.findall(cell.code)]
    known, found, lines = dict(earlier or {}), [], cell.code.split("\n")
    for statement in _statements(_parse(cell).body):
        rest = lines[(statement.end_lineno or 1) - 1].encode()[statement.end_col_offset :].decode()
        description = rest.partition("#")[2].strip()
        for name, value, annotation in _assignments(statement):
            known[name] = _parameter(name, value, annotation, description, known)
            found.append(known[name])
    return found


def _parse(cell: Cell) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse(cell.code)
    code = re.sub(r"(?m)^([ \t]*)(?:%%?|!)(?![ =]).*$", r"\1pass", cell.code)
    code = re.sub(r"(?m)^([ \t]*\w+[ \t]*=[ \t]*)[%!].*$", r"\1...", code)
    try:
        return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise CellError(cell.index, f"its parameters aren't valid Python: {error}.") from None


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try):
            yield from _statements(statement.body + statement.orelse)
        else:
            yield statement


def _assignments(statement: ast.stmt) -> Iterator[tuple[str, ast.expr | None, ast.expr | None]]:
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        yield statement.target.id, statement.value, statement.annotation
    elif isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from ((name, value, None) for name, value in _unpack(target, statement.value))


def _unpack(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple | ast.List):
        values = value.elts if isinstance(value, ast.Tuple | ast.List) else []
        if len(values) != len(target.elts):
            values = [ast.Constant(...)] * len(target.elts)
        for each, its_value in zip(target.elts, values, strict=True):
            yield from _unpack(each, its_value)


def _parameter(
    name: str,
    value: ast.expr | None,
    annotation: ast.expr | None,
    description: str,
    known: dict[str, ParamSpec],
) -> ParamSpec:
    kind, choices = _annotated(annotation) if annotation else ("any", [])
    default = None
    if value is not None:
        inferred = _inferred_kind(value, known)
        if inferred != "any" and (kind, inferred) != ("float", "int"):
            kind = inferred
        with suppress(ValueError, TypeError, RecursionError):
            default = to_json(_constant(value, kind), kind)
    if choices and value is not None and default not in choices:
        choices.append(default)
    schema = {"enum": choices} if choices else {}
    item_kind = _item_kind(value, annotation, known)
    return ParamSpec(name, kind, default, value is None, description, schema, item_kind)


def _item_kind(
    value: ast.expr | None, annotation: ast.expr | None, known: dict[str, ParamSpec]
) -> str:
    kinds = set()
    if isinstance(value, ast.List | ast.Tuple | ast.Set):
        kinds = {_inferred_kind(item, known) for item in value.elts}
    for part in ast.walk(annotation) if annotation and not kinds else ():
        if isinstance(part, ast.Subscript) and _annotated(part.value)[0] in _SEQUENCES:
            kinds.add(_annotated(part.slice)[0])
    return kinds.pop() if len(kinds) == 1 and kinds.isdisjoint((*_SEQUENCES, "dict")) else "any"


def _constant(value: ast.expr, kind: str) -> Any:
    if not isinstance(value, ast.Call) or value.keywords:
        return ast.literal_eval(value)
    arguments = [ast.literal_eval(argument) for argument in value.args]
    if _last_name(value.func) in ("date", "datetime"):
        return (date if kind == "date" else datetime)(*arguments)
    if kind in ("path", "decimal", "timestamp", "date", "datetime") and len(arguments) == 1:
        return from_text(kind, str(arguments[0]))
    raise ValueError("It is known only once the cell runs.")


def _inferred_kind(value: ast.expr, known: dict[str, ParamSpec]) -> str:
    match value:
        case ast.Constant(constant):
            return kind_of(constant)
        case ast.Name(name) if name in known:
            return known[name].kind
        case ast.UnaryOp(operator, operand):
            return "bool" if isinstance(operator, ast.Not) else _inferred_kind(operand, known)
        case ast.IfExp(body=either) | ast.BoolOp(values=[*_, either]):
            return _inferred_kind(either, known)
        case ast.BinOp(left, operator, right):
            return _combined(_inferred_kind(left, known), operator, _inferred_kind(right, known))
        case ast.Call(ast.Attribute(owner, "today" | "now" | "fromisoformat" | "cwd" | "home")):
            return _KIND_OF_NAME.get(_last_name(owner), "any")
        case ast.Call(ast.Attribute(owner, method)) if method in _KIND_KEEPING_METHODS:
            return _inferred_kind(owner, known)
        case ast.Call(ast.Attribute(owner, "get")) | ast.Subscript(owner):
            return "str" if _last_name(owner) == "environ" else "any"
        case ast.Call(function):
            return _KIND_OF_NAME.get(_last_name(function), "any")
    return _KIND_OF_NODE.get(type(value), "any")


def _combined(left: str, operator: ast.operator, right: str) -> str:
    if {left, right} <= {"int", "float"}:
        return "float" if isinstance(operator, ast.Div) or "float" in (left, right) else "int"
    if left in ("date", "datetime", "timestamp"):
        return "timedelta" if left == right else left
    return left if left in ("str", "path", "list", "tuple") else "any"


def _annotated(annotation: ast.expr) -> tuple[str, list[Any]]:
    match annotation:
        case ast.BinOp(inner, ast.BitOr(), ast.Constant(None)):
            return _annotated(inner)
        case ast.Subscript(outer, inner) if _last_name(outer) == "optional":
            return _annotated(inner)
        case ast.Subscript(outer, inner) if _last_name(outer) == "literal":
            listed = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            choices = [each.value for each in listed if isinstance(each, ast.Constant)]
            if len(choices) == len(listed) and len(kinds := set(map(kind_of, choices))) == 1:
                return kinds.pop(), choices
            return "any", []
        case ast.Subscript(outer):
            return _annotated(outer)
    return _KIND_OF_NAME.get(_last_name(annotation), "any"), []


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "attr", "") or getattr(node, "id", "")).lower()


def _plain_parameter(name: str, rest: str) -> ParamSpec:
    """A line such as `name <- 5` in R, Julia or another language."""
    text = _PLAIN_VALUE.findall(rest)[0].strip().rstrip(";")
    default: Any = _PLAIN_WORDS.get(text)
    kind = "list" if text.startswith(("c(", "[")) else "any"
    if text.startswith(("as.Date(", "Sys.Date(")):
        kind = "date"
    elif re.fullmatch(r"-?\d+L", text):
        default = int(text[:-1])
    elif default is None:
        with suppress(ValueError, SyntaxError):
            default = ast.literal_eval(text)
        if kind_of(default) == "int":
            default = float(default)  # R's plain numbers are doubles, so 2.5 may replace 2.
    if default is not None:
        kind = kind_of(default)
    description = rest[len(text) :].partition("#")[2].strip()
    return ParamSpec(name, kind, to_json(default, kind), description=description)
