"""Measures Airflow DAG files: loading and the command line against Airflow, mapping and sensors.

python -m benchmarks.airflow_files [files] [commands] [mapping] [sensors] [--scale 0.1]

Airflow's side needs the environment that `python -m benchmarks.compare` installs, or `--airflow`.
"""

import argparse
import resource
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.peers import ROOT
from benchmarks.peers.scratch import Scratch, family
from nbflow.model.services import RunQuery
from nbflow.model.states import TaskState
from nbflow.store import runs, tasks
from nbflow.store.database import Database
from nbflow.system.project import Project

OURS = Path(sys.executable).parent.parent
HEADER = """
from datetime import datetime
from pathlib import Path
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.sensors.filesystem import FileSensor

with DAG("{name}", schedule=None, start_date=datetime(2024, 1, 1), max_active_tasks=10_000):
    @task
    def numbers(n, as_paths=False):
        return [(Path if as_paths else str)(f"part-{{number}}") for number in range(n)]

    @task
    def same(x):
        return str(x)

    {body}
"""
SMALL = 'same(numbers(3)) >> BashOperator(task_id="b", bash_command="echo {{ ds }}")'
# Each has this many tasks for every item.
MAPPINGS = {
    "a pickled list": (1, "same.expand(x=numbers({n}, as_paths=True))"),
    "a list, twice": (2, "same.expand(x=same.expand(x=numbers({n})))"),
}
SENSORS = '[FileSensor(task_id=f"s{{i}}", filepath="no", poke_interval=3600) for i in range({n})]'
BAG = "from airflow.models import DagBag; assert DagBag('dags').size() == {n}"


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self):
        return f"{self.wall:7.2f} s ({self.cpu:.2f} s of CPU)"


def write_dag(scratch, name, body):
    (scratch.home / "dags").mkdir(exist_ok=True)
    (scratch.home / "dags" / f"{name}.py").write_text(HEADER.format(name=name, body=body))


def new_home(venv):
    scratch = Scratch(venv, "", 0)
    scratch.configure("airflow3")
    if venv != OURS:
        del scratch.env["AIRFLOW__CORE__EXECUTOR"]  # Airflow 2 refuses it with SQLite.
        scratch.run("airflow db migrate", scratch.home)
    return scratch


def cost(scratch, command):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    return Cost(scratch.run(command, scratch.home), used() - before)


def median_cost(scratch, command, times=3):
    costs = [cost(scratch, command) for _ in range(times + 1)][1:]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def compare(label, ours, theirs):
    ratio = f"   Airflow {theirs}   {theirs.wall / ours.wall:.1f}x" if theirs else ""
    print(f"{label:44}{ours}{ratio}")


def files(scale, airflow):
    count = int(1000 * scale)

    def bag(venv):
        with new_home(venv) as scratch:
            for number in range(count):
                write_dag(scratch, f"d{number}", SMALL)
            hook = "import nbflow.airflow as a; a.install(); " if venv == OURS else ""
            loaded = cost(scratch, f'python -c "{hook}{BAG.format(n=count)}"')
            return loaded, cost(scratch, "nbflow dags list") if venv == OURS else None

    theirs = airflow and bag(airflow)[0]
    in_one, apart = bag(OURS)
    compare(f"{count:,} files, in a DagBag", in_one, theirs)
    compare(f"{count:,} files, a process each, and stored", apart, theirs)


def commands(scale, airflow):
    def both(venv, program):
        with new_home(venv) as scratch:
            for number in range(10):
                write_dag(scratch, f"d{number}", SMALL)
            tested = median_cost(scratch, f"{program} dags test d0")
            return median_cost(scratch, f"{program} dags list"), tested

    theirs = both(airflow, "airflow") if airflow else (None, None)
    for row in zip(("dags list", "dags test"), both(OURS, "nbflow"), theirs, strict=True):
        compare(*row)


def mapping(scale, airflow):
    """What a run of two items costs is taken off, so that start-up doesn't flatter large runs."""
    few, many = int(1000 * scale), int(10_000 * scale)
    for label, (layers, body) in MAPPINGS.items():
        costs = {}
        for n in (2, few, many):
            with new_home(OURS) as scratch:
                write_dag(scratch, "mapped", body.format(n=n))
                costs[n] = cost(scratch, "nbflow run dags/mapped.py --json")
            compare(f"{n:,} items of {label}", costs[n], None)
        for position, unit in enumerate(Cost._fields):
            small, large = (
                1000 * (costs[n][position] - costs[2][position]) / (n - 2) / layers
                for n in (few, many)
            )
            print(
                f"Mapped over {label:20}{unit:5}{small:6.2f} ms a task at {few:,}, "
                f"{large:6.2f} at {many:,}: {large / small:.2f}x",
            )


def sensors(scale, airflow):
    """The processes that remain are the run's own, so their number must not grow."""
    for count in (int(10 * scale) + 1, int(1000 * scale)):
        with new_home(OURS) as scratch:
            write_dag(scratch, "waiting", SENSORS.format(n=count))
            scratch.serve("nbflow run dags/waiting.py --json")
            (command,), project = scratch.services, Project(scratch.home)
            while waiting_in(project) < count:
                scratch.require(command.poll() is None, "The run ended")
                time.sleep(1)
            time.sleep(3)
            before = family([command.pid])
            time.sleep(10)
            used = sum(family([command.pid]).values()) - sum(before.values())
        print(f"{count:,} waiting sensors: {len(before)} processes, {10 * used:.1f}% of a core")


def waiting_in(project):
    database = Database(project)
    try:
        if not database.exists():
            return 0
        with database.read() as db:
            found = [task for run in runs.find(db, RunQuery()) for task in tasks.find(db, run.id)]
        return sum(task.state is TaskState.UP_FOR_RESCHEDULE for task in found)
    finally:
        database.close()


def main():
    sys.stdout.reconfigure(line_buffering=True)
    measures = {each.__name__: each for each in (files, commands, mapping, sensors)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measures", nargs="*", help=f"of: {', '.join(measures)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--airflow", type=Path, default=ROOT / "airflow3", metavar="VENV")
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(measures):
        parser.error(f"there is no measure called {unknown.pop()}")
    airflow = arguments.airflow if (arguments.airflow / "bin" / "airflow").exists() else None
    for name in arguments.measures or measures:
        measures[name](arguments.scale, airflow)


if __name__ == "__main__":
    main()
