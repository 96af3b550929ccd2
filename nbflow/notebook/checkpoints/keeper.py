"""What a kernel does before and after each task."""

from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from nbflow.model.base import Record
from nbflow.model.records import StoredValue
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Outline
from nbflow.store import values
from nbflow.system.project import Project


class Begun(Record):
    notes: tuple[str, ...] = ()
    problem: str | None = None
    holder: str | None = None


class Finished(Record):
    xcoms: dict[str, StoredValue] = {}
    seconds: float | None = None
    notes: tuple[str, ...] = ()
    problem: str | None = None


class Keeper:
    def __init__(
        self, shell: Any, project: Project, run: int, outline: Outline, name: str = "",
        enabled: bool = True,
    ) -> None:  # fmt: skip
        self._shell, self._project, self._run = shell, project, run
        self._is_set_up = False
        self._before: dict[str, int] = {}

    def needs_setup(self, states: Mapping[str, TaskState]) -> bool:
        return not self._is_set_up

    def begin(self, task_id: str, states: Mapping[str, TaskState]) -> Begun:
        self._before = {name: id(value) for name, value in self._shell.user_ns.items()}
        return Begun()

    def finish(self, task_id: str, state: TaskState, error: BaseException | None) -> Finished:
        self._is_set_up |= state == TaskState.SUCCESS
        xcoms = {}
        for name, value in list(self._shell.user_ns.items()):
            is_new = self._before.get(name) != id(value) and name[0] != "_" and task_id != SETUP
            if is_new and not isinstance(value, ModuleType | FunctionType | type):
                with suppress(Exception):
                    xcoms[name] = values.save(value, self._project, self._run)
        return Finished(xcoms)
