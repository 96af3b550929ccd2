"""Tells a notebook's host the states of its tasks, at a cost that doesn't grow with their number.

A host that has missed a job, or has just started, reads them all from the store.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from nbflow.model.messages import Job, JobKind
from nbflow.model.records import UNMAPPED, TaskKey
from nbflow.scheduler.rules.board import Board


class NotebookStates:
    """For one board: make another whenever the run is read afresh."""

    def __init__(self, board: Board, owner: str) -> None:
        self._board, self._owner = board, owner
        self._stamps: dict[str, str] = {}  # Of each notebook's last job.
        self._untold: dict[str, set[str]] = {}

    def note(self, changed: Iterable[TaskKey]) -> None:
        for task_id, _ in changed if self._untold else ():
            task = self._board.graph.tasks.get(task_id)  # An edit may have removed it.
            if task and task.notebook is not None and task.notebook in self._untold:
                self._untold[task.notebook].add(task_id)

    def added_to(self, job: Job) -> Job:
        board, task = self._board, job.task
        if task is None or (name := board.graph.tasks[task.task_id].notebook) is None:
            return job
        members: Iterable[str] = board.graph.notebooks[name]
        if job.kind is JobKind.EXECUTE and task.map_index == UNMAPPED:
            self.note(board.changed)
            members, stamp = self._untold.get(name, members), f"{self._owner}/{job.id}"
            job = replace(job, states_stamp=stamp, states_since=self._stamps.get(name, ""))
            self._stamps[name], self._untold[name] = stamp, set()
        return replace(job, states={each: board.state_at(each, task.map_index) for each in members})
