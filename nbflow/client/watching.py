"""Hearing how runs in this process get on."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nbflow.client import text
from nbflow.client.views import ResumeStep, RunView, TaskView
from nbflow.model.states import RunState, RunType, TaskState

if TYPE_CHECKING:
    from nbflow.client import Client

INTERRUPTED = "Cancelled by Ctrl-C or an interrupt"


class Watcher:
    """Hears nothing; override what you need. It is called between turns, so it must be quick."""

    def warning(self, message: str) -> None:
        """Something about the DAG's file that doesn't stop it from running."""

    def resuming(self, steps: Sequence[ResumeStep]) -> None:
        """What a resume keeps and what it runs."""

    def update(self, run: RunView, changed: Sequence[TaskView]) -> None:
        """The run as it is now, and its tasks that changed since the last call."""


class LineWatcher(Watcher):
    """Tells each change in a line. Given a client, it adds each attempt's log as that ends."""

    def __init__(self, show: Callable[[str], None], logs_from: "Client | None" = None) -> None:
        self._show, self._logs_from = show, logs_from
        self._runs: dict[int, str] = {}

    def warning(self, message: str) -> None:
        self._show(f"Warning: {message}")

    def resuming(self, steps: Sequence[ResumeStep]) -> None:
        self._show("\n".join(text.resume_lines(steps)))

    def update(self, run: RunView, changed: Sequence[TaskView]) -> None:
        lines = []
        waits = run.reason if run.state is RunState.QUEUED else ""
        if run.id not in self._runs:
            lines.append(f"{run.dag_id}: run {run.run_id}")
        if waits and waits != self._runs.get(run.id):
            lines.append(f"{text.mark(run.state)} {waits}")
        self._runs[run.id] = waits
        one_of_many = len(self._runs) > 1 or run.run_type is RunType.BACKFILL_JOB
        suffix = f"  ({run.dag_id} {run.run_id})" if one_of_many else ""
        for task in changed:
            if self._logs_from and task.started_at and task.ended_at:
                parts = self._logs_from.tasks.whole_log(
                    run.dag_id, run.run_id, task.task_id, task.map_index, task.try_number
                )
                lines += "".join(parts).splitlines()
            if _is_news(task):
                lines.append(text.task_line(task) + suffix)
        if lines:
            self._show("\n".join(lines))


def _is_news(task: TaskView) -> bool:
    about_to_run = (TaskState.NONE, TaskState.SCHEDULED, TaskState.QUEUED)
    return task.state not in about_to_run or bool(task.reason)
