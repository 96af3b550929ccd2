"""What a kernel does before and after each task."""

import gc
import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from types import ModuleType
from typing import Any

from nbflow.model.records import StoredValue
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.flow import Flow
from nbflow.notebook.analysis.libraries import FIGURES, GENERATORS, RESULTS
from nbflow.notebook.analysis.outline import SETUP, Order, Outline
from nbflow.notebook.analysis.usage import ANYTHING
from nbflow.notebook.checkpoints import seeds
from nbflow.notebook.checkpoints.conflicts import find_conflict
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.records import Checkpoint, Stock
from nbflow.notebook.checkpoints.shelf import LostCheckpoint, RunName, Shelf, title
from nbflow.notebook.checkpoints.state import checkpoints_of, join, ran_above
from nbflow.notebook.checkpoints.tracking import Tracker
from nbflow.notebook.checkpoints.unsaveable.left_behind import LeftBehind
from nbflow.notebook.checkpoints.unsaveable.live import Beginning, reads_earlier_rows
from nbflow.notebook.checkpoints.workspace import Workspace
from nbflow.store import values
from nbflow.store.packs import digest
from nbflow.system.project import Project

States = Mapping[str, TaskState]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pickling makes many objects and no garbage, and each search goes through all the user's."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Keeper:
    def __init__(
        self,
        shell: Any,
        project: Project,
        run: int,
        outline: Outline,
        name: str = "",
        enabled: bool = True,
        known_as: RunName | None = None,
    ) -> None:
        self._project, self._run = project, run
        self._unkept = None if enabled else "checkpoints are switched off"
        self._flow = Flow(outline)
        self._order = Order({task.task_id: task.upstream for task in outline.tasks})
        self._cells = {SETUP: outline.setup} | {task.task_id: task.cells for task in outline.tasks}
        self._shelf = Shelf(project, run, name, known_as)
        effects = self._flow.effects.values()
        reads = {name for each in effects for name in each.reads}
        imported = {path for e in effects for s in e.statements for path in s.imports.values()}
        self._tracker = Tracker(shell, self._shelf, not self._order.is_line())
        self._workspace = Workspace(shell, self._shelf, self._tracker, Belongings(shell, imported))
        self._workspace.settings.patches = self._flow.patches
        self._workspace.hidden.wanted = reads.intersection(RESULTS.values())
        sizes = itertools.accumulate(map(len, self._cells.values()), initial=1)
        self._shell, self._first_count = shell, dict(zip(self._cells, sizes, strict=False))
        self._left_behind = LeftBehind(
            shell, self._shelf, self._workspace, self._flow, self._first_count
        )
        self._ran: dict[str, TaskState] = {}
        self._identities: dict[str, int] = {}
        self._beginnings: dict[str, Beginning] = {}  # Of tasks that may be tried again.

    @property
    def kernel(self) -> str:
        return self._tracker.kernel

    def needs_setup(self, states: States) -> bool:
        """Setup runs once, and again only if it changed or the whole run was cleared."""
        if self._ran or self._workspace.state.tasks:
            return self._ran.get(SETUP, TaskState.SUCCESS) is not TaskState.SUCCESS
        if any(states.get(task_id) is TaskState.SUCCESS for task_id in self._order.tasks):
            return False
        saved = None if self._unkept else self._shelf.find(SETUP)
        if not saved or saved.state is not TaskState.SUCCESS or saved.code != self._code(SETUP):
            return True
        first = self._shelf.find(self._order.tasks[0])
        if first and first.state is TaskState.SUCCESS and first.code == self._code(first.task_id):
            return True
        lost = (name for name, each in saved.bound.items() if not each.key and not each.recipe)
        return any(map(self._is_read, lost))

    @_without_collection()
    def begin(self, task_id: str, states: States, will_retry: bool = True) -> Stock:
        """Brings the kernel to the state that the task starts from."""
        self._shell.execution_count = self._first_count[task_id]  # So `Out[3]` is Run All's.
        try:
            if self._unkept:
                begun = self._begin_live(task_id, states)
            else:
                with self._workspace.hidden.as_variables():
                    begun = self._begin(task_id, states, will_retry)
        except LostCheckpoint as error:
            begun = Stock(problem=str(error))
        finally:
            self._shelf.rest()
        self._identities = {name: id(each) for name, each in self._assignable(task_id).items()}
        return begun

    @_without_collection()
    def finish(self, task_id: str, state: TaskState, error: BaseException | None) -> Stock:
        try:
            # Previews come first, as drawing a figure changes it.
            xcoms = (
                self._xcoms(task_id) if task_id != SETUP and state is not TaskState.FAILED else {}
            )
            if self._unkept:
                return Stock(xcoms)
            started = time.perf_counter()
            if state is not TaskState.FAILED:
                self._beginnings.pop(task_id, None)
            blank = Checkpoint(
                task_id, state, self._code(task_id), follows=self._beside(task_id, self._ran)
            )
            checkpoint = self._workspace.save(blank, self._flow.effects[task_id], error)
            problem = self._conflict(checkpoint) if state is TaskState.SUCCESS else None
            ready_for = self._next_in_line() if state is TaskState.SUCCESS else None
            seconds = time.perf_counter() - started
            return Stock(xcoms, seconds, problem=problem, ready_for=ready_for)
        except OSError as failure:
            self._unkept = f"a checkpoint couldn't be written ({failure.strerror})"
            return Stock(
                problem=f"The checkpoint of {title(task_id)} couldn't be written: "
                f"{failure.strerror}. Put that right, then resume the run."
            )
        finally:
            self._ran[task_id] = state
            self._shelf.rest()

    def _begin(self, task_id: str, states: States, will_retry: bool) -> Stock:
        workspace, notes = self._workspace, []
        if task_id == SETUP:
            for each in self._order.tasks if self._shelf.folder.exists() else ():
                self._shelf.discard(each)
        above = [] if task_id == SETUP else ran_above(task_id, self._order, states)
        if earlier := self._beginnings.pop(task_id, None):
            workspace.rewind_handles(earlier, task_id)
        if workspace.state.tasks != above:
            state = join(checkpoints_of(above, states, self._shelf), self._order)
            notes = workspace.move_to(state)
        if earlier:
            workspace.rewind_holders(earlier)
        self._shelf.discard(task_id)
        if self._beside(task_id, self._order.tasks):
            for generator in GENERATORS - self._flow.seeded - workspace.state.seeders.keys():
                seeds.scramble(generator)  # Else two branches would draw the same numbers.
            workspace.note_settings()
        if stopped := self._provide(task_id) or self._left_behind.begin(task_id, above):
            return stopped
        seeds.watch()
        effects = self._flow.effects[task_id]
        self._beginnings[task_id] = workspace.note_beginning(effects, will_retry)
        return Stock(notes=tuple(notes))

    def _next_in_line(self) -> str | None:
        state, tasks = self._workspace.state, self._order.tasks
        done = len(state.tasks) - 1
        is_whole = len(state.variables) == len(self._tracker.known)
        if self._tracker.has_branches or not is_whole or state.tasks[1:] != tasks[:done]:
            return None
        return next((each for each in tasks[done : done + 1] if each not in self._ran), None)

    def _provide(self, task_id: str) -> Stock | None:
        """Makes sure of every variable that the task reads."""
        workspace, effects = self._workspace, self._flow.effects[task_id]
        reads = effects.reads | {FIGURES} if effects.continues_figure else effects.reads
        for name, why in workspace.state.clashes.items():
            if name in reads or ANYTHING in reads:
                return Stock(problem=why)
        for name, variable in workspace.missing().items():
            if path := self._points_into(variable.scratch, reads):
                problem = (
                    f"Task {task_id!r} needs {path!r}, a temporary path that ended with {name!r}. "
                    f"{self._shelf.remedy(variable.task)}"
                )
                return Stock(problem=problem)
            is_read = name in reads
            if not (is_read or ANYTHING in reads):
                continue
            is_back = workspace.remake(name)
            if is_read and not is_back:
                problem = f"Task {task_id!r} needs {name!r}. {workspace.why_missing(name)}"
                return Stock(problem=problem, holder=variable.holder)
            if is_read and reads_earlier_rows(name, self._shell.user_ns[name], effects):
                workspace.forget(name)
                problem = (
                    f"Task {task_id!r} fetches from {name!r} the rows of an earlier query, which "
                    f"couldn't be saved. Run that query in this task. {self._shelf.remedy(SETUP)}"
                )
                return Stock(problem=problem, holder=variable.holder)
        return None

    def _points_into(self, scratch: str | None, names: set[str]) -> str | None:
        if not scratch or os.path.exists(scratch):
            return None
        for name, value in self._tracker.variables().items():
            if name in names and isinstance(value, str | PurePath) and scratch in str(value):
                return name
        return None

    def _begin_live(self, task_id: str, states: States) -> Stock:
        above = [] if task_id == SETUP else ran_above(task_id, self._order, states)
        lost = [each for each in above if states.get(each, TaskState.SUCCESS) is TaskState.SUCCESS]
        if any(each not in self._ran for each in lost):
            cause = "the variables above it ended with an earlier kernel"
        elif task_id in self._ran and (changed := self._spoiled_by(task_id)):
            cause = f"its last attempt may have changed {changed!r}"
        else:
            return Stock()
        return Stock(
            problem=f"Can't run {title(task_id)}: {cause}, and {self._unkept}. "
            "Run the notebook from the start."
        )

    def _spoiled_by(self, task_id: str) -> str | None:
        effects = self._flow.effects[task_id]
        written = (effects.binds | effects.mutates) & effects.reads
        return min(written & self._tracker.variables().keys(), default=None)

    def _xcoms(self, task_id: str) -> dict[str, StoredValue]:
        effects = self._flow.effects[task_id]
        if not effects.binds:
            return {}
        assigned = {
            name: value
            for name, value in self._assignable(task_id).items()
            if name in effects.surely_binds or self._identities.get(name) != id(value)
            if not name.startswith("_") and not isinstance(value, ModuleType)
        }
        return values.save_together(assigned, self._project, self._run, self._shelf.xcom_blobs)

    def _assignable(self, task_id: str) -> dict[str, Any]:
        """The variables that the task may assign, as opposed to import or define."""
        effects = self._flow.effects[task_id]
        assigns = effects.assigns
        if ANYTHING not in assigns:
            in_order = (name for each in effects.statements for name in sorted(each.now.binds))
            return self._tracker.variables(filter(assigns.__contains__, in_order))
        declared = effects.binds - assigns
        return {n: each for n, each in self._tracker.variables().items() if n not in declared}

    def _conflict(self, own: Checkpoint) -> str | None:
        """Each writes its checkpoint before it looks, so the later of two finds the other."""
        for task_id in self._beside(own.task_id, self._order.tasks):
            other = self._shelf.find(task_id)
            if other and other.state is TaskState.SUCCESS and other.code == self._code(task_id):
                pair = sorted((own, other), key=lambda each: self._order.position[each.task_id])
                if conflict := find_conflict(pair[0], pair[1], self._flow):
                    return conflict
        return None

    def _beside(self, task_id: str, among: Iterable[str]) -> tuple[str, ...]:
        if not self._tracker.has_branches:
            return ()
        return tuple(each for each in among if self._order.side_by_side(task_id, each))

    def _is_read(self, name: str) -> bool:
        return any(name in self._flow.effects[task_id].reads for task_id in self._order.tasks)

    def _code(self, task_id: str) -> str:
        return digest(json.dumps(self._cells[task_id]).encode())
