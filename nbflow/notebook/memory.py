"""Gets a kernel's variables ready for a task, and takes stock of them afterwards."""

from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from nbflow.model.records import RunRecord, StoredValue
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Outline
from nbflow.notebook.checkpoints.records import Stock
from nbflow.notebook.kernels.kernel import Kernel

States = Mapping[str, TaskState]

_KEEPER = "nbflow.notebook.kernels.keeping"
# R copies on change, so holding the bindings holds the values, and costs nothing.
_R_HOLD = "options(nbflow.held = as.list(globalenv(), all.names = TRUE))"
_R_PUT_BACK = (
    "rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv()); "
    'invisible(list2env(getOption("nbflow.held"), globalenv()))'
)


class Memory(Protocol):
    kernel_id: str = ""

    def needs_setup(self, states: States) -> bool: ...

    def begin(self, task_id: str, states: States, will_retry: bool) -> Stock: ...

    def finish(self, task_id: str, state: TaskState, meanwhile: Callable[[], None]) -> Stock: ...


class Checkpointed:
    """In a kernel that has nbflow."""

    def __init__(
        self, kernel: Kernel, run: RunRecord, outline: Outline, name: str, enabled: bool
    ) -> None:
        self._kernel = kernel
        self._told: States = {}
        self._last = SETUP
        self._ready_for: str | None = None
        shape = msgspec.to_builtins(outline)
        self.kernel_id: str = kernel.call(
            f"{_KEEPER}:start",
            run=run.id,
            outline=shape,
            name=name,
            enabled=enabled,
            dag_id=run.dag_id,
            run_id=run.run_id,
        )

    def needs_setup(self, states: States) -> bool:
        if self._last != SETUP:
            return False
        return bool(self._kernel.call(f"{_KEEPER}:needs_setup", changed=self._untold(states)))

    def begin(self, task_id: str, states: States, will_retry: bool) -> Stock:
        changed = self._untold(states)
        arguments = {"task_id": task_id, "changed": changed, "will_retry": will_retry}
        is_ready, self._ready_for = task_id == self._ready_for, None
        others = changed.keys() - {task_id, self._last}
        if is_ready and states.get(self._last) is TaskState.SUCCESS and not others:
            self._kernel.call_with_next(f"{_KEEPER}:begin_surely", **arguments)
            return Stock()
        return msgspec.convert(self._kernel.call(f"{_KEEPER}:begin", **arguments), Stock)

    def finish(self, task_id: str, state: TaskState, meanwhile: Callable[[], None]) -> Stock:
        finished = self._kernel.start_call(f"{_KEEPER}:finish", task_id=task_id, state=state)
        try:
            meanwhile()
        finally:
            stock = msgspec.convert(finished(), Stock)
        self._last, self._ready_for = task_id, stock.ready_for
        return stock

    def _untold(self, states: States) -> dict[str, TaskState]:
        told, self._told = self._told, states
        differing = () if states is told else states.items() ^ told.items()
        return {task_id: states.get(task_id, TaskState.NONE) for task_id, _ in differing}


class LiveOnly:
    """In R, or a Python without nbflow: the variables last as long as the kernel does."""

    kernel_id = ""

    def __init__(self, kernel: Kernel, outline: Outline) -> None:
        self._kernel = kernel
        self._order = [task.task_id for task in outline.tasks]
        self._ran: dict[str, TaskState] = {}
        self._held_for: str | None = None

    def needs_setup(self, states: States) -> bool:
        return SETUP not in self._ran

    def begin(self, task_id: str, states: States, will_retry: bool) -> Stock:
        is_task = task_id != SETUP
        above = self._order[: self._order.index(task_id)] if is_task else self._order
        lost = [each for each in above if states.get(each) is TaskState.SUCCESS]
        if lost := [each for each in lost if each not in self._ran]:
            return self._refusal(f"the variables of {lost[0]!r} ended with an earlier kernel")
        if task_id in self._ran:
            if self._held_for != task_id:
                return self._refusal(f"what {task_id!r} changed before can't be undone")
            self._command("put_back_variables", _R_PUT_BACK)
        self._held_for = None
        if will_retry and is_task and self._command("hold_variables", _R_HOLD):
            self._held_for = task_id
        return Stock()

    def finish(self, task_id: str, state: TaskState, meanwhile: Callable[[], None]) -> Stock:
        meanwhile()
        notes: tuple[str, ...] = ()
        if task_id == self._order[0] and len(self._order) > 1:
            notes = (f"{self._why()}, so a resume starts over, and branches run in order.",)
        self._ran[task_id] = state
        if not self._kernel.has_agent or state is TaskState.FAILED:
            return Stock(notes=notes)
        changed = self._kernel.call("changed_plain_variables")
        return Stock({name: StoredValue(text) for name, text in changed.items()}, notes=notes)

    def _command(self, in_python: str, in_r: str) -> bool:
        if self._kernel.has_agent:
            self._kernel.call(in_python)
            return True
        return self._kernel.spec.language == "r" and self._kernel.run_unseen(in_r)

    def _refusal(self, cause: str) -> Stock:
        return Stock(problem=f"{self._why()}, and {cause}. Run the notebook from the start.")

    def _why(self) -> str:
        spec = self._kernel.spec
        lack = "lacks this version of nbflow" if spec.language == "python" else "isn't Python"
        return f"There are no checkpoints, as the kernel {spec.name!r} {lack}"
