"""Runs a notebook's tasks in IPython shells of this process, as a run's kernels would."""

import io
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Block, Outline
from nbflow.notebook.branches import find_edges
from nbflow.notebook.checkpoints.keeper import Keeper
from nbflow.notebook.checkpoints.shelf import Shelf


def new_shell():
    main = sys.modules["__main__"]
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
    sys.modules["__main__"] = main
    shell.showtraceback = lambda *arguments, **options: None
    return shell


def run_cells(shell, cells):
    """Returns the error that stopped them, if any."""
    main, sys.modules["__main__"] = sys.modules["__main__"], shell.user_module
    try:
        for cell in cells:
            with redirect_stdout(io.StringIO()):
                result = shell.run_cell(cell)
            if error := result.error_before_exec or result.error_in_exec:
                return error
    finally:
        sys.modules["__main__"] = main


def outline(setup="", **tasks):
    """Each task is its code, or its code and then the tasks that `after:` names."""
    blocks = [
        Block(name, (task,)) if isinstance(task, str) else Block(name, task[:1], task[1:])
        for name, task in tasks.items()
    ]
    return planned(Outline((setup,), tuple(blocks)))


def planned(given):
    edges = find_edges(given)
    blocks = (Block(task.task_id, task.cells, tuple(edges[task.task_id])) for task in given.tasks)
    return Outline(given.setup, tuple(blocks))


class Stopped(Exception):
    """nbflow refused to go on."""


@dataclass
class Run:
    project: object
    outline: Outline
    number: int = 1
    states: dict = field(default_factory=dict)
    xcoms: dict = field(default_factory=dict)

    def __post_init__(self):
        self.project.state.mkdir(exist_ok=True)

    def checkpoint(self, task_id):
        return Shelf(self.project, self.number).read(task_id)

    def kernel(self, **options):
        shell = new_shell()
        return Kernel(
            self, shell, Keeper(shell, self.project, self.number, self.outline, **options)
        )


@dataclass
class Kernel:
    run: Run
    shell: InteractiveShell
    keeper: Keeper

    def do(self, *task_ids):
        """Runs tasks that must succeed, and returns the namespace."""
        for task_id in task_ids:
            if error := self.attempt(task_id):
                raise error
        return self.shell.user_ns

    def attempt(self, task_id, cells=None):
        outline, states = self.run.outline, self.run.states
        if task_id != SETUP and self.keeper.needs_setup(states):
            self.do(SETUP)
        if problem := self.keeper.begin(task_id, states).problem:
            raise Stopped(problem)
        own = next((task.cells for task in outline.tasks if task.task_id == task_id), outline.setup)
        error = run_cells(self.shell, cells or own)
        states[task_id] = TaskState.FAILED if error else TaskState.SUCCESS
        finished = self.keeper.finish(task_id, states[task_id], error)
        if finished.problem:
            raise Stopped(finished.problem)
        self.run.xcoms[task_id] = finished.xcoms
        return error
