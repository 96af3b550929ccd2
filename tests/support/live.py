"""A project with real schedulers, and an outside ledger of what its tasks did."""

import subprocess
from contextlib import suppress

import psutil
import pytest

from nbflow.model.base import utcnow
from nbflow.model.services import RunRequest
from nbflow.scheduler import daemon, launching
from nbflow.store import dags, runs, signals, tasks, triggering
from nbflow.store.database import Database
from tests.support.commands import write
from tests.support.history import dag_of, runs_of
from tests.support.servers import wait_for

# A step notes its start and its end. While the file `hold-NAME` exists, it waits between them.
STEPS = """
import os, time

def step(name):
    def note(event):
        with open(os.environ["LEDGER_FOLDER"] + "/ledger", "a") as ledger:
            ledger.write(f"{event} {name} {os.getpid()}\\n")
    note("start")
    while os.path.exists(os.environ["LEDGER_FOLDER"] + "/hold-" + name):
        time.sleep(0.02)
    note("end")
"""


class Live:
    def __init__(self, project):
        self.project, self.database = project, Database(project)
        self._started = []
        write(project.dags / "steps.py", STEPS)

    def start(self):
        """One more scheduler, once it has registered."""
        self.project.create()
        with launching.log_path(self.project).open("ab") as log:
            command = launching.module_command("nbflow.scheduler.service")
            process = subprocess.Popen(command, cwd=self.project.root, stdout=log, stderr=log)
        self._started.append(process)
        wait_for(lambda: process.pid in self.scheduler_pids(), "the scheduler")
        return process

    def scheduler_pids(self):
        return [each.pid for each in daemon.status(self.database).schedulers]

    def driver_pid(self):
        return wait_for(lambda: daemon.status(self.database).drivers, "a driver")[-1].pid

    def processes(self):
        """All that this test has started, however far down."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("LEDGER_FOLDER") == str(self.project.root):
                    found.append(process)
        return [process for process in found if process != psutil.Process()]

    def kill_everything(self):
        while found := self.processes():
            for send in (psutil.Process.suspend, psutil.Process.kill):
                for process in found:
                    with suppress(psutil.Error):
                        send(process)
        for process in self._started:
            process.wait()

    def dag(self, dag_id="a", where=lambda dag: dag.in_folder):
        def found():
            dag = dag_of(self.database, dag_id)
            return dag and where(dag) and dag

        return wait_for(found, f"the DAG {dag_id}")

    def unpause(self, dag_id="a"):
        self.dag(dag_id)
        with self.database.write(signals.DAGS) as db:
            dags.set_paused(db, dag_id, False, utcnow())

    def trigger(self, dag_id="a"):
        self.dag(dag_id)
        with self.database.write(signals.RUNS) as db:
            return triggering.trigger(db, RunRequest(dag_id), utcnow(), None).id

    def runs(self, dag_id="a", state=None):
        return [run for run in runs_of(self.database, dag_id) if state in (None, run.state)]

    def ended(self, run_id):
        def found():
            with self.database.read() as db:
                run = runs.get(db, run_id)
            return run.state in ("success", "failed") and run

        return wait_for(found, "the run's end")

    def tasks(self, run_id):
        with self.database.read() as db:
            return {task.task_id: task for task in tasks.find(db, run_id)}

    def hold(self, name):
        (self.project.root / f"hold-{name}").touch()

    def release(self, name):
        (self.project.root / f"hold-{name}").unlink()

    def ledger(self, event="start"):
        """The step and the process id of each such event."""
        path = self.project.root / "ledger"
        lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [(name, int(pid)) for kind, name, pid in lines if kind == event]

    def steps(self, event="start"):
        return [name for name, _ in self.ledger(event)]

    def started(self, name, times=1):
        """The process id of the step's latest start."""
        wait_for(lambda: self.steps().count(name) >= times, f"the step {name}")
        return dict(self.ledger())[name]

    def log(self):
        return launching.log_path(self.project).read_text()


@pytest.fixture
def live(project, monkeypatch):
    monkeypatch.setenv("LEDGER_FOLDER", str(project.root))
    site = Live(project)
    yield site
    site.kill_everything()
    site.database.close()
    with suppress(FileNotFoundError):
        print(site.log())
