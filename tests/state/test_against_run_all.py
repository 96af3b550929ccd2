"""Set RUN_ALL_SEEDS to try more notebooks."""

import os
import random

from nbflow.model.states import TaskState
from tests.state.random_notebooks import random_notebook
from tests.support.shells import Run, Stopped, new_shell, planned, run_cells

# 81 moves a shared list in two branches at once, and 178 shares a bound method.
SEEDS = [81, 178, *range(int(os.environ.get("RUN_ALL_SEEDS", 25)))]


def run_all(outline):
    shell = new_shell()
    assert not run_cells(
        shell, [*outline.setup, *(c for task in outline.tasks for c in task.cells)]
    )
    return shell.user_ns["summary"]


def run_roughly(project, outline, seed):
    """In any order that the edges allow, with failures, in kernels that are reused or lost."""
    chance, run = random.Random(seed), Run(project, planned(outline), seed)
    kernel, waiting = run.kernel(), list(run.outline.tasks)
    while waiting:
        done = {task_id for task_id, state in run.states.items() if state is TaskState.SUCCESS}
        task = chance.choice([each for each in waiting if done.issuperset(each.upstream)])
        if chance.random() < 0.3:
            assert kernel.attempt(task.task_id, [*task.cells[: chance.randint(0, 4)], "1 / 0"])
        if chance.random() < 0.4:
            kernel = run.kernel()
        namespace = kernel.do(task.task_id)
        waiting.remove(task)
    return namespace["summary"]


def test_tasks_in_a_line_compute_what_run_all_does(project):
    for seed in SEEDS:
        outline = random_notebook(seed, branches=False)
        assert run_roughly(project, outline, seed) == run_all(outline), seed


def test_branches_compute_what_run_all_does_or_name_the_tag(project):
    stopped = 0
    for seed in SEEDS:
        outline = random_notebook(seed, branches=True)
        try:
            assert run_roughly(project, outline, seed) == run_all(outline), seed
        except Stopped as stop:
            assert "Add the tag after:" in str(stop), seed
            stopped += 1
    assert stopped < len(SEEDS) / 3
