"""A notebook's setup and tasks, and the order between them. No code is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from nbflow.model.errors import InputError, NotFound
from nbflow.model.limits import TASKS_PER_DAG
from nbflow.model.states import TriggerRule
from nbflow.notebook.document import CellError, Notebook, language_of
from nbflow.notebook.tags import Marks, merge_fields, read_marks

WHOLE_NOTEBOOK = "notebook"  # The one task of a notebook that has no task tags.

_HEADING = re.compile(r"^ {0,3}#{1,6}[ \t]+(.+)$", re.MULTILINE)
_FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
FAILURE_RULES = (TriggerRule.ONE_FAILED, TriggerRule.ALL_FAILED)


@dataclass(frozen=True)
class Cell:
    """A code cell that runs."""

    index: int  # Its position in the notebook, from 0.
    code: str  # Without its `%%task` line.
    is_parameters: bool = False
    may_raise: bool = False
    is_injected: bool = False  # It sets a run's parameters, just after the cell at `index`.


@dataclass(frozen=True)
class Task:
    name: str
    cells: tuple[Cell, ...]
    start: int  # The position of the cell that is tagged.
    after: tuple[str, ...] | None = None  # As the user wrote it; None without `after:`.
    upstream: tuple[str, ...] = ()  # From `after`, or else from the notebook's order.
    fields: dict[str, Any] = field(default_factory=dict)  # Its options, as `TaskSpec` fields.
    labels: dict[str, str] = field(default_factory=dict)  # The variables on each upstream edge.

    @property
    def trigger_rule(self) -> TriggerRule:
        return TriggerRule(self.fields.get("trigger_rule", TriggerRule.ALL_SUCCESS))


@dataclass(frozen=True)
class Plan:
    setup: tuple[Cell, ...]
    tasks: tuple[Task, ...]  # In notebook order.
    language: str = "python"
    ends: tuple[str, ...] = ()  # What one more task at the bottom would wait for.

    def cells(self) -> Iterator[Cell]:
        yield from self.setup
        for task in self.tasks:
            yield from task.cells

    @cached_property
    def last_work(self) -> Task:
        """The last task that is no alert or clean-up."""
        work = (task for task in reversed(self.tasks) if task.trigger_rule == "all_success")
        return next(work, self.tasks[-1])


def plan_notebook(notebook: Notebook, language: str = "") -> Plan:
    """`notebook` comes from `document`. Raises `CellError`."""
    marked = [_marks(index, cell) for index, cell in enumerate(notebook["cells"])]
    starts = _task_starts(notebook, marked) or {0: WHOLE_NOTEBOOK}
    if len(starts) > TASKS_PER_DAG:
        raise InputError(f"It has {len(starts):,} tasks, over the limit of {TASKS_PER_DAG:,}.")
    bounds = [*starts, len(marked)]
    for index in range(bounds[0]):
        if marked[index].fields or marked[index].after is not None:
            raise CellError(index, "it has task options, but is in no task. Add a task:NAME tag.")

    def code_cells(start: int, end: int) -> tuple[Cell, ...]:
        return tuple(
            Cell(index, marks.code, marks.is_parameters, marks.may_raise)
            for index, marks in enumerate(marked[start:end], start)
            if notebook["cells"][index]["cell_type"] == "code"
            and marks.code.strip()
            and not marks.is_skipped
        )

    order, tasks = _Order(), []
    for (start, name), end in zip(starts.items(), bounds[1:], strict=True):
        fields, after = _task_options(name, marked, range(start, end), starts)
        rule = fields.get("trigger_rule", TriggerRule.ALL_SUCCESS)
        upstream = order.add(name, after, rule)
        tasks.append(Task(name, code_cells(start, end), start, after, upstream, fields))
    language = language or language_of(notebook) or "python"
    ends = order.add("", None, TriggerRule.ALL_SUCCESS)
    return Plan(code_cells(0, bounds[0]), tuple(tasks), language, ends)


def in_a_line(plan: Plan) -> Plan:
    """As if it had no branches. `after:` still says what a trigger rule watches."""
    order, tasks = _Order(), []
    for task in plan.tasks:
        after = None if task.trigger_rule is TriggerRule.ALL_SUCCESS else task.after
        tasks.append(replace(task, upstream=order.add(task.name, after, task.trigger_rule)))
    return replace(plan, tasks=tuple(tasks), ends=order.add("", None, TriggerRule.ALL_SUCCESS))


class _Order:
    """Gives each task the fewest edges that make it wait for everything above it."""

    def __init__(self) -> None:
        # A task drops out once a later one can succeed only if it did.
        self._unimplied: dict[str, TriggerRule] = {}

    def add(self, name: str, after: tuple[str, ...] | None, rule: TriggerRule) -> tuple[str, ...]:
        if after is None:
            # An alert cell is skipped when all is well, which must not skip the work below it.
            ignored = FAILURE_RULES if rule is not TriggerRule.ALL_DONE else ()
            after = tuple(above for above, its in self._unimplied.items() if its not in ignored)
        if rule is TriggerRule.ALL_SUCCESS:
            for above in after:
                self._unimplied.pop(above, None)
        self._unimplied[name] = rule
        return after


def _marks(index: int, cell: dict[str, Any]) -> Marks:
    try:
        return read_marks(cell)
    except InputError as error:
        raise CellError(index, str(error)) from None


def _task_starts(notebook: Notebook, marked: list[Marks]) -> dict[int, str]:
    taken: dict[str, int] = {}
    for index, marks in enumerate(marked):
        if marks.task and taken.setdefault(marks.task, index) != index:
            first = taken[marks.task] + 1
            raise CellError(index, f"cell {first} already starts task {marks.task!r}. Rename one.")
    starts, heading = {}, ""
    for index, (cell, marks) in enumerate(zip(notebook["cells"], marked, strict=True)):
        if cell["cell_type"] == "markdown":
            heading = _last_heading(cell["source"]) or heading
        if marks.task is not None:
            starts[index] = marks.task or _unused(heading or cell["id"], taken)
            taken[starts[index]], heading = index, ""
    return starts


def _last_heading(markdown: str) -> str:
    headings = _HEADING.findall(_FENCED.sub("", markdown))
    title = re.sub(r"<[^>]*>|\]\([^)]*\)", "", headings[-1]) if headings else ""
    return "_".join(re.findall(r"[^\W_]+", title.lower()))[:100]


def _unused(name: str, taken: dict[str, int]) -> str:
    chosen, count = name, 1
    while chosen in taken:
        count += 1
        chosen = f"{name}_{count}"
    return chosen


def _task_options(
    name: str, marked: list[Marks], span: range, starts: dict[int, str]
) -> tuple[dict[str, Any], tuple[str, ...] | None]:
    fields: dict[str, Any] = {}
    after: tuple[str, ...] | None = None
    for index in span:
        try:
            merge_fields(fields, marked[index].fields)
            if (listed := marked[index].after) is not None:
                for above in listed:
                    _check_above(name, above, span.start, starts)
                after = tuple(dict.fromkeys([*(after or ()), *listed]))
        except InputError as error:
            raise CellError(index, str(error)) from None
    return fields, after


def _check_above(name: str, above: str, start: int, starts: dict[int, str]) -> None:
    position = next((index for index, known in starts.items() if known == above), None)
    if position is None:
        raise NotFound.among("task", above, starts.values(), "after: must name a task above.")
    if position >= start:
        raise InputError(
            f"task {name!r} can't wait for {above!r}, in cell {position + 1}: that could make a "
            "cycle. after: must name a task above."
        )
