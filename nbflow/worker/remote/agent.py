"""A worker's side: claims a session, does its jobs, and records their outcomes itself."""

import logging
import os
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from nbflow.model.errors import InputError, NbflowError, StoreError
from nbflow.model.messages import Idle, JobKind, Outcome
from nbflow.model.states import TaskState
from nbflow.store import remote_jobs, signals
from nbflow.store.database import Database
from nbflow.store.remote_jobs import OpenJob
from nbflow.system.project import Project
from nbflow.worker.executor import Progress
from nbflow.worker.remote.runner import Runner

log = logging.getLogger(__name__)

_BEAT_SECONDS = 2
_GIVE_UP_SECONDS = 14  # Before the driver counts this worker as lost and retries elsewhere.
_CLAIM_SECONDS = 60
_YIELD_SECONDS = 5  # How long a notebook with nothing to do keeps a worker that others wait for.
_UNKNOWN = (
    "The task %s isn't in this worker's database. Unless its run has just ended, check "
    "`database_url`, and that no other project uses this `broker_url`."
)


def check_worker_settings(project: Project) -> None:
    settings = project.settings
    if not Database(project).exists():
        raise InputError(
            "A worker needs the scheduler's database. Set `database_url`, "
            "or start it in the project's folder."
        )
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
    """Serves one session. Its runner outlives it, and keeps fork servers warm for the next."""

    def __init__(self, runner: Runner, session: str) -> None:
        self._runner, self._database, self._session = runner, runner.database, session
        self._holder = f"{os.uname().nodename}:{os.getpid()} {os.urandom(6).hex()}"
        self._live: dict[int, OpenJob] = {}  # Until the outcome is recorded.
        self._seen: set[str] = set()
        self._unrecorded: list[Progress] = []
        self._was_held = self._is_notebook = self._last_has_ended = self._is_over = False
        self._busy_at = time.monotonic()

    def serve(self) -> None:
        """Returns at once if the session was claimed before."""
        try:
            while True:
                try:
                    self._turn()
                except StoreError:
                    if not self._was_held and time.monotonic() - self._busy_at > _CLAIM_SECONDS:
                        raise
                if self._is_over:
                    return
                # Only a notebook gets further jobs, which mustn't wait for the next beat.
                topic = signals.JOBS if self._is_notebook else None
                self._unrecorded += self._runner.reports.take(_BEAT_SECONDS, topic)
        finally:
            self._runner.rest(keep_warm=not self._is_notebook)

    def _turn(self) -> None:
        self._record()
        if self._live:
            self._busy_at = time.monotonic()
        elif self._last_has_ended or (self._was_held and self._leave()):
            self._is_over = True
            return
        asked_at = time.monotonic()
        with self._database.autocommit() as db:
            is_held = remote_jobs.hold(db, self._session, self._holder)
            jobs = remote_jobs.open_in(db, self._session) if is_held else []
            if not (is_held or self._was_held or remote_jobs.statuses(db, [self._session])):
                log.warning(_UNKNOWN, self._session)
        if is_held:
            self._was_held = True
            cut_off = f"Its worker couldn't reach the database for {_GIVE_UP_SECONDS} s"
            self._runner.allow_until(asked_at + _GIVE_UP_SECONDS, cut_off)
            self._obey(jobs)
        elif self._live:
            self._runner.give_up("This worker lost its claim")
        else:
            self._is_over = True

    def _record(self) -> None:
        if not self._unrecorded:
            return
        with self._database.autocommit() as db:
            for report in self._unrecorded:
                if isinstance(report, Outcome):
                    remote_jobs.record(db, self._live[report.job].key, report)
                elif isinstance(report, Idle):
                    remote_jobs.mark_idle(db, self._live[report.job].key)
        self._database.notify(signals.OUTCOMES)
        reports, self._unrecorded = self._unrecorded, []
        for job in [self._live.pop(each.job).job for each in reports if isinstance(each, Outcome)]:
            self._busy_at = time.monotonic()
            self._last_has_ended |= not self._is_notebook or job.kind is JobKind.CLOSE_NOTEBOOK

    def _leave(self) -> bool:
        """Ends a session with nothing running, if it should. A notebook goes on from a checkpoint.

        Without this, idle notebooks could hold every worker while the driver's slots are all held
        by tasks that wait for a worker.
        """
        reason = self._runner.gave_up
        if self._is_notebook and not reason:
            if time.monotonic() - self._busy_at < _YIELD_SECONDS:
                return False
            with self._database.autocommit() as db:
                if not remote_jobs.any_unclaimed(db):
                    return False
        with self._database.write(signals.OUTCOMES) as db:
            if not reason and remote_jobs.open_in(db, self._session):
                return False
            remote_jobs.end(db, self._session, reason or "")
        return True

    def _obey(self, jobs: list[OpenJob]) -> None:
        for each in jobs:
            if each.key not in self._seen:
                self._start(each)
                self._seen.add(each.key)
        stops = {each.key: each.stop for each in jobs if each.stop}
        for job_id, each in self._live.items():
            if each.key in stops:
                self._runner.stop(job_id, stops[each.key])

    def _start(self, opened: OpenJob) -> None:
        if not (refusal := opened.stop):
            try:
                job_id, task = self._runner.start(opened.job)
            except StoreError:
                raise
            except NbflowError as error:
                refusal = f"Its worker couldn't start it: {error}"
            else:
                self._live[job_id] = opened
                self._is_notebook = task.notebook is not None
                return
        with self._database.write(signals.OUTCOMES) as db:
            remote_jobs.record(db, opened.key, Outcome(0, TaskState.FAILED, refusal))


def main() -> None:
    """A pod's command: `python -m nbflow.worker.remote.agent SESSION`."""
    try:
        with closing(Runner(worker_project())) as runner:
            signal.signal(
                signal.SIGTERM, lambda *_: runner.give_up("Its pod was deleted or evicted")
            )
            Agent(runner, sys.argv[1]).serve()
    except NbflowError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
