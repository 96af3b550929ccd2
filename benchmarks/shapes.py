"""Whole commands on shapes of work that nothing was tuned to, at one size and at ten times that.

python -m benchmarks.shapes [SHAPE...] [--scale 0.1]
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

from benchmarks.projects import new_project

PYTHON = "from datetime import datetime\nfrom nbflow import DAG, BashOperator, task\n"


def python(body, arguments=""):
    Path("dags/shape.py").write_text(f"{PYTHON}with DAG('shape', {arguments}):\n    {body}\n")
    return ["run", "dags/shape.py"]


def notebook(*sources, output=""):
    outputs = [{"output_type": "stream", "name": "stdout", "text": output}] if output else []
    cells = [
        {
            "cell_type": "code",
            "source": source,
            "metadata": {},
            "outputs": outputs,
            "execution_count": None,
        }
        for source in sources
    ]
    document = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    Path("shape.ipynb").write_text(json.dumps(document))
    return ["run", "shape.ipynb"]


def diamonds(count):
    step = "task(lambda *values: 1, task_id='t')"
    return python(
        f"top = {step}()\n    for _ in range({count // 3}): top = {step}({step}(top), {step}(top))"
    )


def heavy_imports(count):
    return python(
        "import matplotlib.pyplot, pandas, pyarrow.parquet, requests, sqlalchemy\n"
        f"    for n in range({count}): task(lambda: len(pandas.Series([1])), task_id=f't{{n}}')()"
    )


def backfill(count):
    python(
        "task(lambda: 1, task_id='t')()",
        "schedule='@hourly', start_date=datetime(2020, 1, 1), timezone='UTC'",
    )
    last = time.strftime("%Y-%m-%dT%H:00:00Z", time.gmtime(1577836800 + (count - 1) * 3600))
    return ["dags", "backfill", "shape", "-s", "2020-01-01T00:00:00Z", "-e", last]


SHAPES = {
    "diamonds": (100, "tasks", diamonds),
    "bash": (
        100,
        "tasks",
        lambda n: python(
            f"[BashOperator(task_id=f't{{n}}', bash_command='true') for n in range({n})]"
        ),
    ),
    "mapped": (
        1000,
        "tasks",
        lambda n: python(f"task(lambda n: n, task_id='t').expand(n=list(range({n})))"),
    ),
    "heavy-imports": (20, "tasks", heavy_imports),
    "backfill": (100, "runs", backfill),
    "chatty": (
        100_000,
        "log lines",
        lambda n: python(
            f"task(lambda: [print('line', n) for n in range({n})] and None, task_id='t')()"
        ),
    ),
    "cells": (500, "cells", lambda n: notebook("x = 0", *["x += 1"] * n)),
    "notebook-tasks": (
        100,
        "tasks",
        lambda n: notebook("x = 0", *(f"%%task t{i}\nx += 1" for i in range(n))),
    ),
    "saved-outputs": (5, "MB", lambda n: notebook(*["x = 1"] * 10, output="x" * 100_000 * n)),
    "small-objects": (
        100_000,
        "objects",
        lambda n: notebook(
            f"%%task a\nrows = [{{'n': n}} for n in range({n})]", "%%task b\nsize = len(rows)"
        ),
    ),
}


def measure(make, size):
    """Seconds by the clock, and of CPU."""
    with new_project() as project, chdir(project.root):
        command = [sys.executable, "-m", "nbflow", *make(size)]
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - began, sum(after[:2]) - sum(before[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shapes", nargs="*", help=f"of: {', '.join(SHAPES)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    arguments = parser.parse_args()
    print("| Shape | Size | Seconds | At 10x | Ratio | Ratio of CPU |\n|---|---|---|---|---|---|")
    for name in arguments.shapes or SHAPES:
        usual, unit, make = SHAPES[name]
        size = max(round(usual * arguments.scale), 1)
        (small, small_cpu), (large, large_cpu) = measure(make, size), measure(make, 10 * size)
        figures = f"{small:.2f} | {large:.2f} | {large / small:.1f} | {large_cpu / small_cpu:.1f}"
        print(f"| {name} | {size:,} {unit} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
