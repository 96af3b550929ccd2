"""Measures a running scheduler: its delays and its idle cost, on an empty project and a large one.

python -m benchmarks.scheduler [--dags 1000] [--tasks 1000000] [--idle 60]
python -m benchmarks.scheduler --memory 100000
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil
from msgspec.structs import asdict

from nbflow.model.base import utcnow
from nbflow.model.records import TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import TaskState
from nbflow.scheduler import daemon
from nbflow.scheduler.catalog import refresh
from nbflow.store import dags, runs, signals, tables
from nbflow.store.database import Database
from nbflow.system.project import Project

TASKS_PER_RUN = 10
SOURCE = """
from nbflow import DAG, PythonOperator
with DAG("{name}", schedule="{schedule}", description="{text}", is_paused_upon_creation=False):
    PythonOperator(task_id="t", python_callable=int)
"""
BUSY_TASKS = 100
BUSY = f"""
from nbflow import DAG, PythonOperator
with DAG("busy", schedule="@continuous", max_active_runs=1, is_paused_upon_creation=False):
    for number in range({BUSY_TASKS}):
        PythonOperator(task_id=f"t{{number}}", python_callable=int)
"""


def write_dag(project, name, schedule="@yearly", text=""):
    source = SOURCE.format(name=name, schedule=schedule, text=text)
    (project.dags / f"{name}.py").write_text(source)


def add_history(database, task_count):
    """Half of it belongs to the DAG that is measured."""
    with database.write() as db:
        known, long_ago = dags.find(db), utcnow() - timedelta(days=400)
        for number in range(1, task_count // TASKS_PER_RUN + 1):
            dag = known[number // 2 % len(known)] if number % 2 else known[-1]
            dates = ("queued_at", "run_after", "logical_date", "dated", "tick", "ended_at")
            run = dict.fromkeys(dates, long_ago + timedelta(minutes=number)) | {
                "id": number,
                "dag_id": dag.dag_id,
                "run_id": f"old_{number}",
                "version": dag.version,
                "run_type": "scheduled",
                "state": "success",
                "conf": {},
                "reason": "",
                "revision": 0,
                "asset_events": (),
            }
            db.execute(tables.runs.insert(), run)
            made = (
                TaskRecord(number, f"t{n}", state=TaskState.SUCCESS) for n in range(TASKS_PER_RUN)
            )
            db.execute(tables.tasks.insert(), list(map(asdict, made)))


def seconds_until(condition):
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + 300:
            raise TimeoutError
        time.sleep(0.01)
    return time.monotonic() - began


def measure(database, idle_seconds):
    def read(function, *arguments):
        with database.read() as db:
            return function(db, *arguments)

    def edit(text, schedule="@yearly"):
        write_dag(database.project, "timed", schedule, text)
        return seconds_until(lambda: read(dags.get, "timed").outline.description == text)

    edits = []
    for number in range(5):
        edits.append(edit(str(number)))
        time.sleep(1)
    figures = {"An edit is live after (ms, median)": 1000 * statistics.median(edits)}
    began = utcnow()
    edit("ticking", "1s")
    time.sleep(20)
    with database.write(signals.DAGS) as db:
        dags.set_paused(db, "timed", True, utcnow())
    made = [run for run in read(runs.find, RunQuery(("timed",), since=began)) if run.ended_at]
    for label, field in (("is queued", "queued_at"), ("has ended", "ended_at")):
        delays = [(getattr(run, field) - run.run_after).total_seconds() for run in made]
        figures[f"A tick's run {label} after (ms, median)"] = 1000 * statistics.median(delays)
    time.sleep(20)  # Past the housework that follows runs.
    status = daemon.status(database)
    ours = {each.role: psutil.Process(each.pid) for each in (*status.schedulers, *status.drivers)}
    before = {role: sum(process.cpu_times()[:2]) for role, process in ours.items()}
    time.sleep(idle_seconds)
    for role, process in ours.items():
        used = sum(process.cpu_times()[:2]) - before[role]
        figures[f"Idle {role} (% of a core)"] = 100 * used / idle_seconds
        figures[f"Idle {role} (MB)"] = process.memory_info().rss / 1e6
    return figures


@contextmanager
def new_project():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve() / "project")
        os.environ["XDG_DATA_HOME"] = folder
        project.create()
        yield project


def measure_project(dag_count, task_count, idle_seconds):
    with new_project() as project:
        for name in ["timed", *(f"other_{number}" for number in range(dag_count - 1))]:
            write_dag(project, name)
        database = Database(project)
        refresh(database)
        add_history(database, task_count)
        daemon.start(database)
        try:
            time.sleep(3)
            return measure(database, idle_seconds)
        finally:
            daemon.stop(database.project)


def measure_memory(task_count):
    """The scheduler's and the driver's megabytes, after each fifth of that many tasks."""
    with new_project() as project:
        (project.dags / "busy.py").write_text(BUSY)
        database = Database(project)
        daemon.start(database)
        try:
            for fifth in range(1, 6):
                seconds_until(partial(has_run, database, fifth * task_count // 5 // BUSY_TASKS))
                status = daemon.status(database)
                ours = (psutil.Process(each.pid) for each in (*status.schedulers, *status.drivers))
                yield " + ".join(f"{process.memory_info().rss / 1e6:.1f}" for process in ours)
        finally:
            daemon.stop(database.project)


def has_run(database, count):
    time.sleep(0.2)
    with database.read() as db:
        return runs.get(db, count + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--idle", type=float, default=60, help="seconds")
    parser.add_argument("--memory", type=int, metavar="TASKS", help="only follow memory use")
    arguments = parser.parse_args()
    if arguments.memory:
        for megabytes in measure_memory(arguments.memory):
            print(f"Scheduler + driver: {megabytes} MB", flush=True)
        return
    empty = measure_project(1, 0, arguments.idle)
    large = measure_project(arguments.dags, arguments.tasks, arguments.idle)
    print(f"{'':44}{'empty':>10}{'large':>10}")
    for label, figure in empty.items():
        print(f"{label:44}{figure:10.2f}{large[label]:10.2f}")


if __name__ == "__main__":
    main()
