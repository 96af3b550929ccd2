"""Whether code can tell in which order a set has its items."""

import ast
from collections.abc import Collection, Iterable

_BLIND_FUNCTIONS = ("len", "sorted", "min", "max", "bool", "any", "all", "isin", "is_in")
_BLIND_METHODS = ("add", "discard", "remove", "update", "issubset", "issuperset", "isdisjoint")


def may_see_order(statements: Iterable[ast.stmt], names: Collection[str]) -> str | None:
    """The first of the names that is used in a way that may depend on it."""
    blind: set[ast.AST] = set()
    for node in (each for statement in statements for each in ast.walk(statement)):
        match node:
            case ast.Name(name) if name in names and node not in blind:
                return name
            case ast.Assign([whole]) | ast.AugAssign(whole) | ast.AnnAssign(whole):
                blind.add(whole)
            case ast.Compare(_, [ast.In() | ast.NotIn()], [whole]):
                blind.add(whole)
            case ast.Call(ast.Attribute(whole, method)) if method in _BLIND_METHODS:
                blind.add(whole)
            case ast.Call(ast.Name(function) | ast.Attribute(attr=function), [whole], []):
                blind.update([_source_of(whole)] if function in _BLIND_FUNCTIONS else ())
    return None


def _source_of(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("map" | "filter"), [_, source]):
            return source
        case ast.GeneratorExp(_, [loop]) | ast.ListComp(_, [loop]):
            return loop.iter
    return node
