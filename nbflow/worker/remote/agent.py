"""A worker's side: claims a session, does its jobs, and records their outcomes itself."""

import itertools
import os
import queue
import select
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from nbflow.model.errors import InputError, StoreError
from nbflow.model.messages import Idle, Job, JobKind, Outcome
from nbflow.model.spec import PinnedDag
from nbflow.store import remote_jobs, signals, versions
from nbflow.system.project import Project
from nbflow.worker.executor import Progress
from nbflow.worker.executors import local_executor
from nbflow.worker.runtime import Runtime

_BEAT_SECONDS = 2
_GIVE_UP_SECONDS = 14  # Before the driver counts this worker as lost and retries elsewhere.


def check_worker_settings(project: Project) -> None:
    settings = project.settings
    if settings.storage_url and not (settings.database_url and settings.fernet_key):
        raise InputError(
            "With `storage_url`, a worker needs the scheduler's `database_url` and `fernet_key`."
        )


def worker_project() -> Project:
    """With `storage_url`, a worker keeps files only while it needs them, in a folder of its own."""
    project = Project.find()
    check_worker_settings(project)
    if not project.settings.storage_url:
        return project
    return Project(project.root, Path(tempfile.mkdtemp(prefix="nbflow-worker-")))


class Agent:
    """Serves one session at a time, and keeps its fork servers warm between them."""

    def __init__(self, project: Project) -> None:
        self._project, self._runtime = project, Runtime(project)
        self._services = self._runtime.supervisor.services
        self._database = self._services.database
        self._name = f"{os.uname().nodename}:{os.getpid()}"
        self._reports: queue.SimpleQueue[Progress] = queue.SimpleQueue()
        self._bell, self._ringer = os.pipe()
        self._executor = self._runtime.call(
            lambda: local_executor(self._runtime.servers, self._hear)
        )
        self._ids = itertools.count(1)
        self._dag: tuple[str, PinnedDag] | None = None
        self._last_run: int | None = None

    def serve(self, session: str) -> None:
        """Returns at once if the session was claimed before."""
        with self._database.write() as db:
            if not remote_jobs.claim(db, session, self._name):
                return
            waiting = remote_jobs.open_in(db, session)
        self._live: dict[int, tuple[str, Job]] = {}
        self._seen: set[str] = set()
        self._is_notebook = self._is_over = False
        try:
            self._work(session, waiting)
        finally:
            self._abandon()
            if self._is_notebook:
                self._release()

    def close(self) -> None:
        self._runtime.call(self._executor.close)
        self._runtime.stop()
        self._database.close()
        if self._project.scratch:
            shutil.rmtree(self._project.scratch, ignore_errors=True)

    def _hear(self, report: Progress) -> None:
        self._reports.put(report)
        os.write(self._ringer, b".")

    def _work(self, session: str, waiting: list[tuple[str, Job, str | None]]) -> None:
        unrecorded: list[Progress] = []
        beaten_at = time.monotonic()
        self._obey(waiting)
        with ExitStack() as stack:
            # Only a notebook gets further jobs, which mustn't wait for the next beat.
            listeners = (
                [stack.enter_context(closing(self._database.listen()))] if self._is_notebook else []
            )
            while not self._is_over and time.monotonic() - beaten_at < _GIVE_UP_SECONDS:
                if (
                    self._bell
                    in select.select(
                        [self._bell, *(each.fileno() for each in listeners)],
                        [],
                        [],
                        _BEAT_SECONDS / 2,
                    )[0]
                ):
                    os.read(self._bell, 1 << 16)
                while not self._reports.empty():
                    unrecorded.append(self._reports.get())
                try:
                    for listener in listeners:
                        listener.drain()
                except StoreError:
                    listeners = []
                with suppress(StoreError):
                    if unrecorded or time.monotonic() - beaten_at >= _BEAT_SECONDS:
                        self._record(session, unrecorded)
                        unrecorded, beaten_at = [], time.monotonic()
                    if not self._is_over:
                        with self._database.read() as db:
                            waiting = remote_jobs.open_in(db, session)
                        self._obey(waiting)
        for report in unrecorded:
            self._reports.put(report)

    def _record(self, session: str, reports: list[Progress]) -> None:
        with self._database.write(*[signals.JOBS] * bool(reports)) as db:
            is_held = remote_jobs.beat(db, session, self._name)
            for report in reports:
                key = self._live[report.job][0]
                if isinstance(report, Outcome):
                    remote_jobs.change(db, key, outcome=report)
                elif isinstance(report, Idle):
                    remote_jobs.change(db, key, idle=True)
        ended = [self._live.pop(each.job)[1] for each in reports if isinstance(each, Outcome)]
        last = any(not self._is_notebook or job.kind is JobKind.CLOSE_NOTEBOOK for job in ended)
        self._is_over = last or not is_held

    def _obey(self, waiting: list[tuple[str, Job, str | None]]) -> None:
        for key, job, _ in waiting:
            if key not in self._seen:
                self._start(key, replace(job, id=next(self._ids)))
        stops = {key: reason for key, _, reason in waiting if reason}
        for job_id, (key, _) in self._live.items():
            if key in stops:
                self._runtime.loop.call_soon_threadsafe(self._executor.stop, job_id, stops[key])

    def _start(self, key: str, job: Job) -> None:
        if self._dag is None or self._dag[0] != job.run.version:
            with self._database.read() as db:
                self._dag = job.run.version, versions.pinned(db, job.run.version)
            self._tasks = {task.task_id: task for task in self._dag[1].spec.tasks}
        if job.run.id != self._last_run:
            self._release()
            self._services.refresh_secrets()
        dag, task = self._dag[1], self._tasks[job.task.task_id] if job.task else None
        if task and task.notebook is not None:
            self._is_notebook = True
            with suppress(OSError):  # Its kernel starts there, though only a pinned copy came here.
                (self._project.root / dag.spec.source_file).parent.mkdir(
                    parents=True, exist_ok=True
                )
        self._seen.add(key)
        self._live[job.id], self._last_run = (key, job), job.run.id
        self._runtime.loop.call_soon_threadsafe(self._executor.start, job, dag, task)

    def _abandon(self) -> None:
        """Ends what the driver no longer counts on, before it can be retried elsewhere."""
        for job_id in self._live:
            self._runtime.loop.call_soon_threadsafe(
                self._executor.stop, job_id, "This worker lost its claim"
            )
        while self._live:
            if isinstance(report := self._reports.get(), Outcome):
                del self._live[report.job]

    def _release(self) -> None:
        run, self._last_run = self._last_run, None
        if run is not None:
            self._runtime.call(lambda: self._executor.release(run))
            if self._project.scratch:
                shutil.rmtree(self._project.run_folder(run), ignore_errors=True)


def main() -> None:
    """A pod's command: `python -m nbflow.worker.remote.agent SESSION`."""
    with closing(Agent(worker_project())) as agent:
        agent.serve(sys.argv[1])


if __name__ == "__main__":
    main()
