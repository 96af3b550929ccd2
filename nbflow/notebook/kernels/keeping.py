"""The calls that reach a kernel's checkpoint keeper, with JSON in and out."""

import sys
from typing import Any

import msgspec

from nbflow.authoring import bridge
from nbflow.model.base import Json
from nbflow.model.errors import NbflowError
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import Outline
from nbflow.notebook.checkpoints.keeper import Keeper

_keeper: Keeper
_states: dict[str, TaskState] = {}


def start(run: int, outline: Json, name: str, enabled: bool, dag_id: str, run_id: str) -> str:
    global _keeper
    shape = msgspec.convert(outline, Outline)
    _keeper = Keeper(_shell(), bridge.project(), run, shape, name, enabled, (dag_id, run_id))
    return _keeper.kernel


def needs_setup(changed: Json) -> bool:
    return _keeper.needs_setup(_states_with(changed))


def begin(task_id: str, changed: Json, will_retry: bool) -> Json:
    return msgspec.to_builtins(_keeper.begin(task_id, _states_with(changed), will_retry))


def begin_surely(task_id: str, changed: Json, will_retry: bool) -> None:
    """It comes with the task's cells, so only an error can hold those back."""
    if problem := _keeper.begin(task_id, _states_with(changed), will_retry).problem:
        raise NbflowError(problem)


def finish(task_id: str, state: str) -> Json:
    agent = _shell().kernel.shell_handlers["nbflow_request"].__self__
    error = agent.error if state == TaskState.FAILED else None
    return msgspec.to_builtins(_keeper.finish(task_id, TaskState(state), error))


def _states_with(changed: Json) -> dict[str, TaskState]:
    _states.update({task_id: TaskState(state) for task_id, state in changed.items()})
    return _states


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython()
