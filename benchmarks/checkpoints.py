"""Checkpoints of one large DataFrame, beside a plain write, a hash and dill.

Run it as `python -m benchmarks.checkpoints [MEGABYTES]`.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dill
import xxhash
from IPython.core.interactiveshell import InteractiveShell

from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Block, Outline
from nbflow.notebook.checkpoints.keeper import Keeper
from nbflow.system.project import Project

COLUMNS = 10
DONE = dict.fromkeys(("make", "idle", "change"), TaskState.SUCCESS)


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def notebook(megabytes: int) -> Outline:
    shape = megabytes * 1_000_000 // (8 * COLUMNS), COLUMNS
    tasks = {
        "make": f"df = pd.DataFrame(np.random.default_rng(0).random({shape}), copy=False)",
        "idle": "rows = len(df)",
        "change": "df.iloc[0, 0] = 2.0",
        "use": "first = df.iloc[0, 0]",
    }
    blocks = tuple(Block(name, (code,)) for name, code in tasks.items())
    return Outline(("import numpy as np, pandas as pd",), blocks)


def plain_write(path: Path, data: Any) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def in_new_process(how: str, folder: Path, megabytes: int) -> float:
    command = [sys.executable, "-m", __spec__.name, str(megabytes), how, str(folder)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def load(megabytes: int, how: str, folder: Path) -> float:
    import pandas  # noqa: F401  Neither side is timed on importing it.

    if how == "dill":
        return seconds(lambda: dill.load_session(folder / "dill"))
    shell = InteractiveShell()
    keeper = Keeper(shell, Project(folder), 1, notebook(megabytes))
    taken = seconds(lambda: keeper.begin("use", DONE))
    assert shell.user_ns["df"].iloc[0, 0] == 2
    return taken


def measure(megabytes: int, folder: Path) -> None:
    shell, outline = InteractiveShell(), notebook(megabytes)
    Project(folder).state.mkdir(exist_ok=True)
    keeper = Keeper(shell, Project(folder), 1, outline)
    cells = {SETUP: outline.setup} | {task.task_id: task.cells for task in outline.tasks}

    def run(task_id: str) -> float:
        keeper.begin(task_id, DONE)
        shell.run_cell(cells[task_id][0]).raise_error()
        return seconds(lambda: keeper.finish(task_id, TaskState.SUCCESS, None))

    def stored() -> int:
        return sum(path.stat().st_size for path in folder.rglob("checkpoints/*"))

    run(SETUP)
    empty = peak_bytes()
    run("make")
    before = stored()
    idle, written = run("idle"), stored() - before
    changed, memory = run("change"), (peak_bytes() - empty) / (megabytes * 1_000_000)
    data = shell.user_ns["df"].to_numpy().ravel("K")
    hashed = seconds(lambda: xxhash.xxh3_128_digest(data))
    plain = seconds(lambda: plain_write(folder / "plain", data))
    for name in shell.user_ns.keys() - {"df", "__name__", "__builtins__"}:
        del shell.user_ns[name]
    dill.dump_session(folder / "dill", main=shell.user_module)
    ours, theirs = (in_new_process(how, folder, megabytes) for how in ("nbflow", "dill"))

    print(f"A DataFrame of {megabytes} MB")
    print(f"untouched  {idle:.3f} s, {written} bytes written; one hash takes {hashed:.3f} s")
    print(f"changed    {changed:.3f} s, {changed / plain:.2f}x a synced write (goal: 1.5x at most)")
    print(f"memory     {memory:.2f}x the frame at the peak (goal: 1.25x at most)")
    print(f"restored   {ours:.3f} s, {theirs / ours:.1f}x as fast as dill (goal: 2x at least)")


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    if len(sys.argv) > 2:
        print(load(size, sys.argv[2], Path(sys.argv[3])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(size, Path(scratch))
