"""Showing runs as they go: redrawn in place on a terminal, line by line in a pipe."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from nbflow.client import text
from nbflow.client.watching import LineWatcher
from nbflow.model.base import utcnow
from nbflow.model.states import FINISHED_STATES, TaskState

if TYPE_CHECKING:
    from nbflow.client import Client
    from nbflow.client.views import RunView, TaskView

ACTIVE_SHOWN = 10
_COLOURS = {"✓": "green", "✗": "red", "↯": "yellow", "↻": "yellow", "»": "magenta"}


@contextmanager
def progress(client: "Client", *, to_stderr: bool, with_logs: bool) -> Iterator[LineWatcher]:
    stream = sys.stderr if to_stderr else sys.stdout
    logs_from = client if with_logs else None
    # A cell's `!nbflow` gets a terminal, but its output can't move the cursor.
    if not stream.isatty() or "JPY_PARENT_PID" in os.environ:
        yield LineWatcher(partial(_to_pipe, to_stderr), logs_from)
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(file=stream, highlight=False, soft_wrap=True)

    def show(lines: str) -> None:
        styled = Text.from_ansi(lines)
        for mark, colour in _COLOURS.items():
            styled.highlight_regex(f"(?m)^{mark}", colour)
        console.print(styled)

    watcher = _TerminalWatcher(show, logs_from)
    with Live(
        get_renderable=lambda: Text(watcher.footer(), no_wrap=True, overflow="ellipsis"),
        console=console,
        transient=True,
        redirect_stdout=False,
    ):
        yield watcher


def _to_pipe(to_stderr: bool, lines: str) -> None:
    with suppress(BrokenPipeError):  # A run must outlast `| head`.
        click.echo(lines, err=to_stderr)


class _TerminalWatcher(LineWatcher):
    """Finished tasks scroll past, above a footer with those that run or wait."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._latest: dict[tuple[int, str, int], TaskView] = {}

    def update(self, run: "RunView", changed: "Sequence[TaskView]") -> None:
        self._latest |= {(run.id, task.task_id, task.map_index): task for task in changed}
        ended = (*FINISHED_STATES, TaskState.UP_FOR_RETRY)
        super().update(run, [task for task in changed if task.state in ended])

    def footer(self) -> str:
        tasks, now = list(self._latest.values()), utcnow()
        unfinished = [task for task in tasks if task.state not in FINISHED_STATES]
        active = [task for task in unfinished if task.state is not TaskState.NONE]
        active.sort(key=lambda task: task.state is not TaskState.RUNNING)
        lines = [
            f"{text.task_line(task)}  {text.duration(task.started_at, now)}"
            for task in active[:ACTIVE_SHOWN]
        ]
        done = (
            f"{len(tasks) - len(unfinished)} of {len(tasks)} tasks done." if tasks else "Loading."
        )
        return "\n".join([*lines, f"{done} Ctrl-C cancels."])
