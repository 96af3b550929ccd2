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


class MirroredExecutor:
    """An outcome is reported only once the files that it names are in storage."""

    def __init__(self, servers: WarmServers, report: Report) -> None:
        self._project, self._loop = servers.supervisor.project, servers.supervisor.loop
        self._storage, self._report = storage_of(self._project), report
        self._local = LocalExecutor(servers, self._hear)
        self._thread = ThreadPoolExecutor(1)  # One, so that transfers keep their order.
        self._runs: dict[int, int] = {}  # By job.
        self._stops: dict[int, str] = {}
        self._stamps: dict[int, dict[Path, tuple[int, int]]] = {}  # Of what storage has, by run.
        self._notebooks: set[int] = set()
        self._timer = self._loop.call_later(_LIVE_SECONDS, self._send_live)

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        def begin() -> None:
            self._local.start(job, dag, task)
            if job.id in self._stops:
                self._local.stop(job.id, self._stops[job.id])

        self._runs[job.id] = job.run.id
        whole = job.kind is JobKind.ALERT or (task is not None and task.notebook is not None)
        self._transfer(job.id, lambda: self._fetch(job, whole), begin)

    def stop(self, job: int, reason: str) -> None:
        self._stops[job] = reason
        self._local.stop(job, reason)

    def release(self, run: int) -> None:
        self._local.release(run)
        self._thread.submit(self._stamps.pop, run, None)
        self._thread.submit(self._notebooks.discard, run)

    def close(self) -> None:
        self._timer.cancel()
        self._local.close()
        self._thread.shutdown(cancel_futures=True)

    def _hear(self, report: Progress) -> None:
        if isinstance(report, Outcome):
            run = self._runs[report.job]
            self._transfer(report.job, lambda: self._send(run), lambda: self._finish(report))
        else:
            self._report(report)

    def _finish(self, outcome: Outcome) -> None:
        del self._runs[outcome.job]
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
        run, wanted = job.run.id, []
        folder = self._project.run_folder(run)
        if whole and run not in self._notebooks:
            # Logs are their own attempts' business, and values are fetched when they are read.
            lazy = (folder / "logs", folder / "values")
            wanted += [each for each in self._storage.files_in(folder) if each.parent not in lazy]
            self._notebooks.add(run)
        if (task := job.task) and (task.detail.resumptions or job.kind is not JobKind.EXECUTE):
            wanted.append(self._project.log_path(run, *task.key, task.try_number))
        if job.kind is not JobKind.EXECUTE:
            wanted.append(self._project.run_log_path(run))
        stamps = self._stamps.setdefault(run, self._scan(run) if run not in self._stamps else {})
        for path in wanted:
            if _stamp(path) == stamps.get(path):  # Else it has changed here, and is yet to be sent.
                self._storage.download(path)
                if stamp := _stamp(path):
                    stamps[path] = stamp

    def _send(self, run: int, only: str = "") -> None:
        stamps = self._stamps.get(run, {})
        for path, stamp in self._scan(run, only).items():
            if stamps.get(path) != stamp:
                self._storage.upload(path)
                stamps[path] = stamp

    def _send_live(self) -> None:
        def send_logs(run: int) -> None:
            with suppress(NbflowError):
                self._send(run, "logs")

        self._timer = self._loop.call_later(_LIVE_SECONDS, self._send_live)
        for run in set(self._runs.values()):
            self._thread.submit(send_logs, run)

    def _scan(self, run: int, only: str = "") -> dict[Path, tuple[int, int]]:
        paths = (self._project.run_folder(run) / only).rglob("*")
        stamps = {path: _stamp(path) for path in paths if path.suffix != ".partial"}
        return {path: stamp for path, stamp in stamps.items() if stamp}


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        if path.is_file():
            status = path.stat()
            return status.st_mtime_ns, status.st_size
    return None
