"""Runs a worker's jobs, for no longer than its claim on them is known to hold."""

import itertools
import shutil
from asyncio import TimerHandle
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from nbflow.model.messages import Job, Outcome
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.store import remote_jobs, versions
from nbflow.system.project import Project
from nbflow.worker.executor import Progress
from nbflow.worker.executors import local_executor
from nbflow.worker.remote.handshake import Handshake
from nbflow.worker.remote.inbox import Inbox
from nbflow.worker.runtime import Runtime

_WARM_RUNS = 4
_WARM_SECONDS = 5


class Runner:
    """The deadline is kept on the loop's thread, since the caller may hang on the database."""

    def __init__(self, project: Project) -> None:
        self._project, self._runtime = project, Runtime(project)
        self._soon = self._runtime.loop.call_soon_threadsafe
        self.database = self._runtime.supervisor.services.database
        self.reports: Inbox[Progress] = Inbox(self.database)
        self.gave_up: str | None = None
        self._executor = self._runtime.call(
            lambda: local_executor(self._runtime.servers, self._hear)
        )
        self._ids = itertools.count(1)
        self._handshake = Handshake(project)
        self._pinned = lru_cache(_WARM_RUNS)(self._read_pinned)
        self._run: int | None = None
        self._warm: dict[int, TimerHandle] = {}  # Runs with no job here, oldest first.
        self._running: set[int] = set()
        self._deadline: TimerHandle | None = None

    def start(self, job: Job) -> tuple[int, TaskSpec]:
        """Returns the id that its reports will have."""
        assert job.task
        self._handshake.verify()
        dag, tasks = self._pinned(job.run.version)
        if job.run.id != self._run and job.run.id not in self._warm:
            self._runtime.supervisor.services.refresh_secrets()
        self._run = job.run.id
        task, job = tasks[job.task.task_id], replace(job, id=next(self._ids))
        if task.notebook is not None:
            folder = (self._project.root / dag.spec.source_file).parent
            with suppress(OSError):  # Its kernel starts there, though only a pinned copy came here.
                folder.mkdir(parents=True, exist_ok=True)
        self._soon(self._start, job, dag, task)
        return job.id, task

    def stop(self, job: int, reason: str) -> None:
        self._soon(self._executor.stop, job, reason)

    def allow_until(self, moment: float, reason: str) -> None:
        """`moment` is on the monotonic clock."""
        self._soon(self._set_deadline, moment, reason)

    def give_up(self, reason: str) -> None:
        """Stops its jobs, which are then reported as lost."""
        self._soon(self._give_up, reason)

    def rest(self, keep_warm: bool) -> None:
        """Between sessions. A warm run's next task finds its DAG file imported."""
        self.reports.stop_listening()
        self._runtime.call(lambda: self._rest(keep_warm))

    def close(self) -> None:
        self._runtime.call(self._executor.close)
        self._runtime.stop()
        self.database.close()
        if self._project.scratch:
            shutil.rmtree(self._project.scratch, ignore_errors=True)

    def _read_pinned(self, version: str) -> tuple[PinnedDag, dict[str, TaskSpec]]:
        with self.database.read() as db:
            dag = versions.pinned(db, version)
        return dag, {task.task_id: task for task in dag.spec.tasks}

    def _rest(self, keep_warm: bool) -> None:
        self._set_deadline(None, "")
        run, self._run = self._run, None
        if run is not None and keep_warm and not self.gave_up:
            self._warm[run] = self._runtime.loop.call_later(_WARM_SECONDS, self._release, run)
        elif run is not None:
            self._release(run)
        if len(self._warm) > _WARM_RUNS:
            self._release(next(iter(self._warm)))
        self.gave_up = None

    def _release(self, run: int) -> None:
        """Ends the run's processes, and deletes this worker's copies of its files."""
        self._take_warm(run)
        self._executor.release(run)
        if self._project.scratch:
            shutil.rmtree(self._project.run_folder(run), ignore_errors=True)

    def _take_warm(self, run: int) -> None:
        if timer := self._warm.pop(run, None):
            timer.cancel()

    def _start(self, job: Job, dag: PinnedDag, task: TaskSpec) -> None:
        self._take_warm(job.run.id)
        if self.gave_up:
            self._hear(replace(remote_jobs.lost(self.gave_up), job=job.id))
        else:
            self._running.add(job.id)
            self._executor.start(job, dag, task)

    def _hear(self, report: Progress) -> None:
        if isinstance(report, Outcome):
            self._running.discard(report.job)
            if self.gave_up:
                report = replace(remote_jobs.lost(self.gave_up), job=report.job)
        self.reports.put(report)

    def _set_deadline(self, moment: float | None, reason: str) -> None:
        if self._deadline:
            self._deadline.cancel()
        if moment is not None:
            self._deadline = self._runtime.loop.call_at(moment, self._give_up, reason)

    def _give_up(self, reason: str) -> None:
        self.gave_up = self.gave_up or reason
        for job in list(self._running):
            self._executor.stop(job, reason)
        if self._run is not None:  # So that its files don't replace those of the next attempt.
            self._executor.release(self._run)
