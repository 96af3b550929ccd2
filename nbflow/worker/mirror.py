"""Keeps runs' files in step with `storage_url`, around the jobs of a local executor."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from nbflow.model.errors import NbflowError
from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.records import Failure, TaskDetail
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.store.storage import storage_of
from nbflow.worker.executor import Progress, Report
from nbflow.worker.local import LocalExecutor
from nbflow.worker.warm import WarmServers

_LIVE_SECONDS = 5
_MISLEADING_IF_STALE = (".checkpoint", ".journal")

Stamp = tuple[int, int]


class MirroredExecutor:
    """An outcome is reported only once the files that it names are in storage."""

    def __init__(self, servers: WarmServers, report: Report) -> None:
        self._project, self._loop = servers.supervisor.project, servers.supervisor.loop
        self._storage, self._report = storage_of(self._project), report
        self._local = LocalExecutor(servers, self._hear)
        self._thread = ThreadPoolExecutor(1)  # One, so that transfers keep their order.
        self._jobs: dict[int, Job] = {}
        self._stops: dict[int, str] = {}
        self._stamps: dict[int, dict[Path, Stamp]] = {}  # Of what storage has, by run.
        self._notebooks: set[int] = set()
        self._live_sent: Future[None] | None = None
        self._timer = self._loop.call_later(_LIVE_SECONDS, self._send_live)

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        def begin() -> None:
            if job.id in self._stops:
                self._finish(Outcome(job.id, TaskState.FAILED, self._stops[job.id]))
            else:
                self._local.start(job, dag, task)

        self._jobs[job.id] = job
        whole = job.kind is JobKind.ALERT or (task is not None and task.notebook is not None)
        self._transfer(job.id, lambda: self._fetch(job, whole), begin)

    def stop(self, job: int, reason: str) -> None:
        if job in self._jobs:
            self._stops[job] = reason
            self._local.stop(job, reason)

    def release(self, run: int) -> None:
        """Of any job that is still running, only the log is sent after this."""
        self._local.release(run)
        self._thread.submit(self._stamps.pop, run, None)
        self._thread.submit(self._notebooks.discard, run)

    def close(self) -> None:
        self._timer.cancel()
        self._local.close()
        self._thread.shutdown(cancel_futures=True)

    def _hear(self, report: Progress) -> None:
        if isinstance(report, Outcome):
            job = self._jobs[report.job]
            self._transfer(job.id, lambda: self._send_results(job), lambda: self._finish(report))
        else:
            self._report(report)

    def _finish(self, outcome: Outcome) -> None:
        del self._jobs[outcome.job]
        self._stops.pop(outcome.job, None)
        self._report(outcome)

    def _transfer(self, job: int, work: Callable[[], None], then: Callable[[], None]) -> None:
        def done(future: Future[None]) -> None:
            if error := future.exception():
                detail = TaskDetail(failure=Failure(str(error)))
                self._finish(Outcome(job, TaskState.FAILED, str(error), detail=detail))
            else:
                then()

        def hand_over(future: Future[None]) -> None:
            if not future.cancelled():
                self._loop.call_soon_threadsafe(done, future)

        self._thread.submit(work).add_done_callback(hand_over)

    def _fetch(self, job: Job, whole: bool) -> None:
        run, executes = job.run.id, job.kind is JobKind.EXECUTE
        wanted = [] if executes else [self._project.run_log_path(run)]
        if whole and not (executes and run in self._notebooks):
            # Logs are their own attempts' business, and values are fetched when they are read.
            unwanted = {"logs", "values"} if executes else {"logs", "values", "checkpoints"}
            stored = self._storage.files_in(self._project.run_folder(run))
            wanted += [each for each in stored if each.parent.name not in unwanted]
        if job.task and (job.task.detail.resumptions or not executes):
            wanted.append(self._log_of(job))
        if run not in self._stamps:
            self._stamps[run] = self._scan(run)
        stamps = self._stamps[run]
        for path in wanted:
            if _stamp(path) == stamps.get(path):  # Else it has changed here, and is yet to be sent.
                self._storage.download(path)
                if stamp := _stamp(path):
                    stamps[path] = stamp
        if whole and executes:
            self._notebooks.add(run)

    def _send_results(self, job: Job) -> None:
        run, log = job.run.id, self._log_of(job)
        if run not in self._stamps:
            self._storage.upload(log)
            return
        stamps, present = self._stamps[run], self._scan(run)
        self._send(stamps, present)
        for path in stamps.keys() - present.keys():
            if path.suffix in _MISLEADING_IF_STALE:
                self._storage.remove(path)
            del stamps[path]
        if self._project.scratch and job.kind is JobKind.EXECUTE:
            log.unlink(missing_ok=True)  # Or a wide fan's logs would be scanned after every task.

    def _send(self, stamps: dict[Path, Stamp], present: dict[Path, Stamp]) -> None:
        for path, stamp in present.items():
            if stamps.get(path) != stamp:
                # A value never changes, and a task may have fetched this one.
                if path.parent.name != "values" or not self._storage.has(path):
                    self._storage.upload(path)
                stamps[path] = stamp

    def _send_live(self) -> None:
        def send_log(job: Job) -> None:
            log = self._log_of(job)
            if job.run.id in self._stamps and (stamp := _stamp(log)):
                with suppress(NbflowError):
                    self._send(self._stamps[job.run.id], {log: stamp})

        self._timer = self._loop.call_later(_LIVE_SECONDS, self._send_live)
        if self._live_sent is None or self._live_sent.done():  # Else slow storage builds a backlog.
            for job in self._jobs.values():
                self._live_sent = self._thread.submit(send_log, job)

    def _log_of(self, job: Job) -> Path:
        if task := job.task:
            return self._project.log_path(job.run.id, *task.key, task.try_number)
        return self._project.run_log_path(job.run.id)

    def _scan(self, run: int) -> dict[Path, Stamp]:
        paths = self._project.run_folder(run).rglob("*")
        stamps = {path: _stamp(path) for path in paths if path.suffix != ".partial"}
        return {path: stamp for path, stamp in stamps.items() if stamp}


def _stamp(path: Path) -> Stamp | None:
    with suppress(FileNotFoundError):
        if path.is_file():
            status = path.stat()
            return status.st_mtime_ns, status.st_size
    return None
