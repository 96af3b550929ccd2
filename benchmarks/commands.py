"""Times the commands that only read, on a new project and on a large one.

python -m benchmarks.commands [--dags 1000] [--tasks 1000000]
"""

import argparse
import subprocess
import sys
import time
from statistics import median

from benchmarks.scheduler import add_history, new_project, write_dag
from nbflow.scheduler.catalog import refresh
from nbflow.store.database import Database

COMMANDS = (
    "--help",
    "status",
    "dags list",
    "dags list-runs -d timed",
    "dags next-execution timed",
    "tasks list timed",
    "logs timed",
    "xcom timed",
    "variables list",
    "pools list",
)


def seconds(command, folder):
    began = time.perf_counter()
    arguments = [sys.executable, "-m", "nbflow", *command.split()]
    subprocess.run(arguments, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began


def measure(dag_count, task_count):
    with new_project() as project:
        for name in ["timed", *(f"other_{number}" for number in range(dag_count - 1))]:
            write_dag(project, name)
        refresh(database := Database(project))
        add_history(database, task_count)
        seconds("run timed", project.root)
        return {each: median(seconds(each, project.root) for _ in range(3)) for each in COMMANDS}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    arguments = parser.parse_args()
    new, large = measure(1, 0), measure(arguments.dags, arguments.tasks)
    print("| Command | New project, ms | Large project, ms |\n|---|---|---|")
    for command in COMMANDS:
        print(f"| `{command}` | {1000 * new[command]:.0f} | {1000 * large[command]:.0f} |")


if __name__ == "__main__":
    main()
