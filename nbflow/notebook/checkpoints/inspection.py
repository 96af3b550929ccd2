"""A run's checkpoints, seen from outside the run."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nbflow.model.records import UNMAPPED
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Order
from nbflow.notebook.checkpoints import hidden
from nbflow.notebook.checkpoints.records import Checkpoint
from nbflow.notebook.checkpoints.shelf import LostCheckpoint, RunName, Shelf, checkpoint_folder
from nbflow.notebook.checkpoints.state import checkpoints_of, join, ran_above
from nbflow.store import storage
from nbflow.system.project import Project, file_name


@dataclass(frozen=True)
class Restored:
    names: tuple[str, ...]
    missing: dict[str, str]  # With the reasons.
    frame: str | None  # Where the task failed, if that was inside a function.
    frame_locals: dict[str, Any]


def restore(
    shell: Any,
    project: Project,
    run: int,
    tasks: Sequence[TaskSpec],
    states: Mapping[str, TaskState],
    task_id: str,
    before: bool = False,
    known_as: RunName | None = None,
    map_index: int = UNMAPPED,
) -> Restored:
    """Loads the variables of one notebook's `tasks` into `shell`, whose other names stay."""
    from nbflow.notebook.checkpoints.modules import Belongings
    from nbflow.notebook.checkpoints.tracking import Tracker
    from nbflow.notebook.checkpoints.workspace import Workspace

    _fetch(project, run)
    shelf = _shelf(project, run, tasks[0], known_as, map_index)
    order = Order({task.task_id: task.upstream for task in tasks})
    checkpoints = list(checkpoints_of(ran_above(task_id, order, states), states, shelf))
    if not before and checkpoints[0].state is TaskState.SUCCESS:
        checkpoints.append(shelf.read(task_id))
    if checkpoints[0].folder not in sys.path:
        sys.path.append(checkpoints[0].folder)  # For the modules beside the notebook.
    workspace = Workspace(shell, shelf, Tracker(shell, shelf, False), Belongings(shell))
    workspace.settings.start = checkpoints[0].folder
    state = join(checkpoints, order)
    with workspace.hidden.as_variables():
        workspace.move_to(state)
        absent = (name for name in workspace.missing() if name not in hidden.NAMES)
        missing = {n: workspace.why_missing(n) for n in absent if not workspace.remake(n)}
    for name in missing.keys() | state.clashes.keys():
        shell.user_ns.pop(name, None)  # An older value must not pass for the run's.
    missing |= state.clashes
    last = checkpoints[-1]
    names = tuple(name for name in state.variables if name not in missing.keys() | hidden.NAMES)
    return Restored(names, missing, last.frame, _frame_locals(last, workspace))


def lost_tasks(project: Project, run: int, kept: Sequence[TaskSpec]) -> dict[str, str]:
    """Those of the tasks that can't be kept after all, and why."""
    _fetch(project, run)
    lost = {}
    for task in kept:
        shelf = _shelf(project, run, task)
        for needed in (SETUP, task.task_id):
            if not shelf.path(needed).exists():
                lost[task.task_id] = "its checkpoint is gone"
            with suppress(LostCheckpoint):
                shelf.read(needed)
                continue
            lost.setdefault(task.task_id, "its checkpoint can't be read")
    return lost


def _frame_locals(checkpoint: Checkpoint, workspace: Any) -> dict[str, Any]:
    found, loader = {}, workspace.loader(workspace.state, {})
    for name, variable in checkpoint.frame_locals.items():
        with suppress(Exception):  # The others are still worth seeing.
            found[name] = loader.load(variable.key)
    return found


def _shelf(
    project: Project,
    run: int,
    task: TaskSpec,
    known_as: RunName | None = None,
    map_index: int = UNMAPPED,
) -> Shelf:
    return Shelf(
        project, run, file_name(task.notebook, map_index) if task.notebook else "", known_as
    )


def _fetch(project: Project, run: int) -> None:
    if project.settings.storage_url:
        for path in storage.storage_of(project).files_in(checkpoint_folder(project, run)):
            storage.latest(project, path)
