"""Which tasks a resume or a clear runs again. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from nbflow.client.views import ResumeStep
from nbflow.model.records import TaskRecord
from nbflow.model.spec import DagSpec, TaskSpec
from nbflow.model.states import TaskState

_SUCCEEDED = "It succeeded."
_WHY_UNFINISHED = {
    TaskState.FAILED: "It failed.",
    TaskState.UP_FOR_RETRY: "It failed.",
    TaskState.SKIPPED: "It was skipped.",
}


def changed_tasks(old: DagSpec, new: DagSpec) -> dict[str, str]:
    """The tasks whose earlier result no longer follows from the file, and why."""
    before = {task.task_id: task for task in old.tasks}
    changed = {}
    for task in new.tasks:
        if task.task_id not in before:
            changed[task.task_id] = "It is new."
        elif set(task.upstream) != set(before[task.task_id].upstream):
            changed[task.task_id] = "It follows other tasks now."
        elif task.fingerprint != before[task.task_id].fingerprint:
            changed[task.task_id] = "Its code, the setup or a parameter changed."
    return changed


def plan_resume(
    spec: DagSpec, rows: Collection[TaskRecord], outdated: Mapping[str, str], succeeded: bool
) -> tuple[list[ResumeStep], list[TaskRecord]]:
    """What happens to each task, and the rows to clear. `succeeded` tells how the run ended."""
    by_task: dict[str, list[TaskRecord]] = defaultdict(list)
    for row in rows:
        by_task[row.task_id].append(row)
    outlived = _upstream_of_a_success(spec, rows)
    reasons: dict[str, str] = {}
    cleared: list[TaskRecord] = []
    for task in spec.tasks:
        own = [row for row in by_task[task.task_id] if row.state is not TaskState.REMOVED]
        # A cancel skips tasks too, so a skip stands only if the run went on past it.
        skip_stands = succeeded or task.task_id in outlived
        stands = (TaskState.SUCCESS, TaskState.SKIPPED) if skip_stands else (TaskState.SUCCESS,)
        unfinished = [row for row in own if row.state not in stands]
        earlier = next((up for up in task.upstream if up in reasons), None)
        if task.task_id in outdated:
            reasons[task.task_id] = outdated[task.task_id]
        elif unfinished or not own:
            reasons[task.task_id] = _why_unfinished(unfinished, len(own))
        elif earlier:
            reasons[task.task_id] = f"It follows {earlier}, which runs again."
        cleared += by_task[task.task_id] if earlier or task.task_id in outdated else unfinished
    for task_id in setups_and_teardowns(spec, reasons) - reasons.keys():
        reasons[task_id] = "It sets up or tears down for a task that runs again."
        cleared += by_task[task_id]
    steps = [
        ResumeStep(
            task.task_id,
            task.task_id not in reasons,
            reasons.get(task.task_id) or _why_kept(task, by_task[task.task_id]),
        )
        for task in spec.tasks
    ]
    return steps, cleared


def with_edit_noted(steps: list[ResumeStep]) -> list[ResumeStep]:
    """Nothing tells which Python tasks an edit reaches, so those that succeeded are kept."""
    said = "It succeeded before the file was edited. If the edit is to this task, clear it."
    return [replace(step, reason=said) if step.reason == _SUCCEEDED else step for step in steps]


def with_relatives(
    spec: DagSpec,
    rows: Collection[TaskRecord],
    named: Collection[TaskRecord],
    upstream: bool,
    downstream: bool,
) -> list[TaskRecord]:
    """The rows that a clear names, and those before or after them."""
    names, keys = {task.task_id for task in named}, {task.key for task in named}
    before = [up for task in spec.tasks if task.task_id in names for up in task.upstream]
    related = upstream_of(spec, before if upstream else ())
    related |= _after(spec, names if downstream else ())
    return [task for task in rows if task.key in keys or task.task_id in related]


def with_consequences(
    spec: DagSpec,
    rows: Collection[TaskRecord],
    chosen: Collection[TaskRecord],
    outdated: Collection[str],
) -> list[TaskRecord]:
    """Adds what must run again with `chosen`.

    A notebook's tasks share their variables, so there that is all that follows a cleared or an
    edited task.
    """
    names, keys = {task.task_id for task in chosen}, {task.key for task in chosen}
    in_notebook = {task.task_id for task in spec.tasks if task.notebook is not None}
    edited = in_notebook.intersection(outdated)
    related = edited | (_after(spec, edited | (names & in_notebook)) & in_notebook)
    related |= setups_and_teardowns(spec, names)
    return [task for task in rows if task.key in keys or task.task_id in related]


def downstream_of(spec: DagSpec, task_ids: Iterable[str]) -> set[str]:
    """These tasks and all that follow them."""
    found = set(task_ids)
    for task in spec.tasks:
        if not found.isdisjoint(task.upstream):
            found.add(task.task_id)
    return found


def upstream_of(spec: DagSpec, task_ids: Iterable[str]) -> set[str]:
    """These tasks and all that they follow."""
    found = set(task_ids)
    for task in reversed(spec.tasks):
        if task.task_id in found:
            found.update(task.upstream)
    return found


def setups_and_teardowns(spec: DagSpec, task_ids: Collection[str]) -> set[str]:
    """The pairs that enclose these tasks: what was torn down must be set up again."""
    setups = {task.task_id for task in spec.tasks if task.is_setup}
    before, after = upstream_of(spec, task_ids) & setups, downstream_of(spec, task_ids)
    found: set[str] = set()
    for task in spec.tasks:
        if task.is_teardown and task.task_id in after and before.intersection(task.upstream):
            found |= {task.task_id} | before.intersection(task.upstream)
    return found


def _after(spec: DagSpec, task_ids: Collection[str]) -> set[str]:
    following = (task for task in spec.tasks if any(up in task_ids for up in task.upstream))
    return downstream_of(spec, (task.task_id for task in following))


def _upstream_of_a_success(spec: DagSpec, rows: Iterable[TaskRecord]) -> set[str]:
    done = {row.task_id for row in rows if row.state is TaskState.SUCCESS}
    work = (task for task in spec.tasks if task.task_id in done and not task.is_teardown)
    return upstream_of(spec, (up for task in work for up in task.upstream))


def _why_unfinished(unfinished: list[TaskRecord], total: int) -> str:
    if 0 < len(unfinished) < total:
        return f"{len(unfinished)} of its {total} mapped tasks didn't succeed."
    state = unfinished[0].state if unfinished else TaskState.NONE
    return _WHY_UNFINISHED.get(state, "It hasn't run.")


def _why_kept(task: TaskSpec, rows: list[TaskRecord]) -> str:
    if all(row.state is not TaskState.SUCCESS for row in rows):
        return "It stays skipped."
    return "It succeeded, and is unchanged." if task.fingerprint else _SUCCEEDED
