"""A real driver on a real database, with a clock and an executor that the test works by hand."""

import asyncio
from datetime import UTC, datetime, timedelta

from nbflow.model.messages import JobKind, Outcome
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec, PinnedDag
from nbflow.model.states import RunType, TaskState
from nbflow.scheduler.driver import Driver
from nbflow.store import dags, run_edits, runs, tasks
from nbflow.worker.processes import Supervisor

START = datetime(2024, 3, 15, tzinfo=UTC)


class HeldJobs:
    """An executor whose jobs end when the test says so."""

    def __init__(self, report):
        self.report, self.jobs, self.stopped, self.started = report, {}, {}, []

    def start(self, job, dag, task):
        self.jobs[job.id] = job
        self.started.append(job)

    def stop(self, job, reason):
        self.stopped[job] = reason

    def release(self, run):
        assert all(job.run.id != run for job in self.jobs.values())

    def close(self):
        self.jobs.clear()

    def end(self, job, state=TaskState.SUCCESS, **fields):
        del self.jobs[job.id]
        self.report(Outcome(job.id, state, **fields))


class Bench:
    def __init__(self, database):
        self.database, self.now, self.driver = database, START, None
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda loop, context: self.faults.append(context))
        self.faults = []
        self.restart()

    def restart(self):
        """As after a crash: whatever the driver had not committed is gone."""
        if self.driver:
            self.driver.close()
        supervisor = Supervisor(self.database.project, self.loop)
        supervisor.services.database = self.database
        self.driver = Driver(supervisor, HeldJobs, "driver", lambda: self.now)
        self.driver.on_fault = lambda error: self.faults.append({"exception": error})
        self.executor = self.driver.executor
        self.driver.start()

    def close(self):
        self.driver.close()
        self.loop.close()

    def step(self, seconds=0):
        self.now += timedelta(seconds=seconds)
        for _ in range(2):
            self.driver.look_around()
            self.loop.run_until_complete(asyncio.sleep(0))
        for fault in self.faults:
            raise fault["exception"]

    def add(
        self, *task_specs, day=0, dag_id="dag", run_type=RunType.MANUAL, run_limit=None, **fields
    ):
        spec = DagSpec(
            dag_id, "dag.py", "dag.py", tasks=task_specs, **({"paused_at_first": False} | fields)
        )
        date = START + timedelta(days=day)
        with self.database.write() as db:
            version = dags.register(db, PinnedDag(spec, ""), self.now)
            return runs.create(
                db,
                dag_id=dag_id,
                version=version,
                run_id=f"day{day}",
                run_type=run_type,
                dates=RunDates(date, date, date, date),
                now=self.now,
                run_limit=run_limit,
            ).id

    def run(self, run):
        with self.database.read() as db:
            return runs.get(db, run)

    def tasks(self, run):
        with self.database.read() as db:
            found = tasks.find(db, run)
        return {task.task_id if task.map_index < 0 else task.key: task for task in found}

    def states(self, run):
        return {name: task.state for name, task in self.tasks(run).items()}

    def running(self, kind=JobKind.EXECUTE):
        return [job for job in self.executor.jobs.values() if job.kind is kind]

    def finish(self, task_id, state=TaskState.SUCCESS, *, index=-1, run=None, **fields):
        job = next(
            job
            for job in self.running()
            if job.task.key == (task_id, index) and run in (None, job.run.id)
        )
        self.executor.end(job, state, **fields)
        self.step()

    def clear(self, run, *task_ids):
        with self.database.write() as db:
            run_edits.clear(db, runs.get(db, run), tasks.find(db, run, task_ids or None), self.now)
