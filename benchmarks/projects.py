"""Projects to measure on: a new one, and one with many DAGs and years of history."""

import os
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.client import Client
from nbflow.model.base import utcnow
from nbflow.model.records import TaskRecord
from nbflow.model.states import TaskState
from nbflow.store import dags, tables
from nbflow.system.project import Project

TASKS_PER_RUN = 10
SOURCE = """
import time
from nbflow import DAG, PythonOperator
with DAG("{name}", schedule="{schedule}", description="{text}", is_paused_upon_creation=False):
    for number in range({tasks}):
        PythonOperator(task_id=f"t{{number}}", python_callable=time.time)
"""


@contextmanager
def new_project():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve() / "project")
        os.environ["XDG_DATA_HOME"] = str(Path(tempfile.gettempdir()) / "nbflow-benchmarks")
        project.create()
        yield project


@contextmanager
def scheduled_project(dag_count, task_count):
    """The client of a project whose scheduler runs. Half of its history is the DAG `timed`'s."""
    with new_project() as project, Client(project) as client:
        write_dag(project, "timed")
        for number in range(dag_count - 1):
            write_dag(project, f"other_{number}", f"{number % 60} {number % 24} 29 2 *")
        client.scheduler.start()
        try:
            wait_until(lambda: len(client.dags.ids()) == dag_count, 0.2)
            add_history(client.database, task_count)
            yield client
        finally:
            client.scheduler.stop()


def write_dag(project, name, schedule="0 0 29 2 *", text=""):
    source = SOURCE.format(name=name, schedule=schedule, text=text, tasks=TASKS_PER_RUN)
    (project.dags / f"{name}.py").write_text(source)


def add_history(database, task_count):
    """A run every half hour until yesterday, of which one in fifty failed."""
    run_count, yesterday = task_count // TASKS_PER_RUN, utcnow() - timedelta(days=1)
    moments = ("queued_at", "run_after", "logical_date", "dated", "tick", "started_at", "ended_at")

    def run(number):
        dag = known[number // 2 % len(known)] if number % 2 else known[-1]
        return dict.fromkeys(moments, yesterday - timedelta(minutes=30) * (run_count - number)) | {
            "dag_id": dag.dag_id,
            "run_id": f"old_{number}",
            "version": dag.version,
            "run_type": "scheduled",
            "state": "success" if number % 50 else "failed",
            "conf": {},
            "reason": "",
            "revision": 0,
            "asset_events": (),
        }

    with database.write() as db:
        known, runs = dags.find(db), tables.runs.c
        if run_count:
            db.execute(tables.runs.insert(), list(map(run, range(run_count))))
        task = asdict(TaskRecord(0, "", state=TaskState.SUCCESS, try_number=1))
        names = sa.union_all(
            *(sa.select(sa.literal(f"t{n}").label("name")) for n in range(TASKS_PER_RUN))
        ).subquery()
        row = {name: sa.literal(value, tables.tasks.c[name].type) for name, value in task.items()}
        row |= {"run": runs.id, "task_id": names.c.name}
        row |= {"started_at": runs.started_at, "ended_at": runs.ended_at}
        every = sa.select(*row.values()).select_from(tables.runs.join(names, sa.true()))
        db.execute(tables.tasks.insert().from_select(list(row), every.order_by(runs.id)))


def wait_until(condition, pause=0.005):
    """Returns the seconds that it took."""
    began = time.monotonic()
    while not condition():
        if time.monotonic() > began + 300:
            raise TimeoutError
        time.sleep(pause)
    return time.monotonic() - began
