"""A plan's final edges: the user's own, and those that its variables call for."""

from dataclasses import replace
from pathlib import Path

from nbflow.notebook.analysis.outline import Block, Outline
from nbflow.notebook.kernelspecs import KernelSpec
from nbflow.notebook.plan import FAILURE_RULES, Cell, Plan, Task, in_a_line


def can_branch(kernel: KernelSpec, has_checkpoints: bool) -> bool:
    """Branches get their values from checkpoints."""
    return has_checkpoints and kernel.is_this_python


def with_edges(plan: Plan, folder: Path, side_by_side: bool) -> Plan:
    if all(task.after is None for task in plan.tasks):
        return plan
    if not side_by_side:
        return in_a_line(plan)
    from nbflow.notebook.branches import find_edges

    found = find_edges(outline_of(plan, folder))
    tasks: dict[str, Task] = {}
    for task in plan.tasks:
        edges = {above: found[task.name][above] for above in task.upstream}
        waiting = [above for above in found[task.name] if above not in edges]
        for above in waiting:
            # An alert is skipped when all is well, so wait for what it waits for instead.
            if tasks[above].trigger_rule in FAILURE_RULES:
                waiting += tasks[above].upstream
            else:
                edges.setdefault(above, found[task.name].get(above, ""))
        labels = {above: label for above, label in edges.items() if label}
        tasks[task.name] = replace(task, upstream=tuple(edges), labels=labels)
    return replace(plan, tasks=tuple(tasks.values()))


def outline_of(plan: Plan, folder: Path) -> Outline:
    def code(cells: tuple[Cell, ...]) -> tuple[str, ...]:
        return tuple(cell.code for cell in cells)

    blocks = tuple(Block(task.name, code(task.cells), task.upstream) for task in plan.tasks)
    may_raise = frozenset(cell.code for cell in plan.cells() if cell.may_raise)
    return Outline(code(plan.setup), blocks, str(folder), may_raise)
