"""Which statements can safely run again, to make a value that couldn't be saved."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from nbflow.notebook.analysis.usage import Statement
from nbflow.notebook.checkpoints.graph import Walk
from nbflow.notebook.checkpoints.records import Recipe, Variable
from nbflow.notebook.checkpoints.unsaveable import handles
from nbflow.notebook.checkpoints.unsaveable.reach import Reach

_CONFIGURES = re.compile(
    r"\.(set|create_(function|aggregate|collation)|register|enable|load_ext|autocommit)\w*\(|"
    r"\.(execute|sql)\(((\w+\.)?text\()?f?['\"](\s|\\n)*(pragma|set|use|attach|load|install)\b",
    re.IGNORECASE,
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


def recipe_for(
    name: str,
    statements: Sequence[Statement],
    unsaveable: Mapping[str, Any],
    variables: Mapping[str, Variable],
    only_definitions: bool,
    walk: Walk,
) -> Recipe | None:
    """`unsaveable` and `variables` are as the statements left them."""
    group = _made_together(name, statements, unsaveable)
    inside = [handle for each in group for handle in walk.handles_in(unsaveable[each])]
    is_inward = all(map(handles.is_self_contained, inside))
    outward = set() if is_inward else {n for n in group if handles.leads_outside(unsaveable[n])}
    needed, written_below, inputs = set(group), set[str](), {}
    chosen: list[Statement] = []
    for statement in reversed(statements):
        now = statement.now
        written_below |= now.binds | now.mutates
        changes = (now.mutates | (now.reads & group if is_inward else set())) & needed
        is_configuring = bool(now.stores or _CONFIGURES.search(statement.text))
        if not (now.binds & needed or changes - outward or (changes and is_configuring)):
            continue
        if not _may_repeat(statement, only_definitions, is_inward, walk):
            return None
        chosen.append(statement)
        needed -= now.surely_binds
        for read in now.reads:
            if read in unsaveable or read in written_below:
                needed.add(read)
            elif read in variables:
                inputs[read] = variables[read]
    if needed & group or any(map(handles.is_output_file, inside)):
        return None
    if only_definitions and needed & variables.keys():
        return None
    return Recipe(tuple(each.text for each in chosen[::-1]), tuple(group), inputs, bool(outward))


def _may_repeat(statement: Statement, only_definitions: bool, is_inward: bool, walk: Walk) -> bool:
    if isinstance(statement.node, _DEFINITIONS):
        return True
    if only_definitions or statement.opens_for_writing or statement.magics:
        return False
    reach = Reach(statement.node, walk.belongings)
    return not reach.acts_outside() and (is_inward or not reach.writes_to_database())


def _made_together(
    name: str, statements: Sequence[Statement], unsaveable: Mapping[str, Any]
) -> set[str]:
    """A cursor and its connection, say, are made again together or not at all."""
    links = [
        (each.now.binds | each.now.reads) & unsaveable.keys()
        for each in statements
        if isinstance(each.node, ast.Assign | ast.AnnAssign) and each.now.binds & unsaveable.keys()
    ]
    group = {name}
    while more := {each for link in links if link & group for each in link} - group:
        group |= more
    return group
