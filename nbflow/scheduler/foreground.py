"""Loads files and drives runs in the caller's own process, with no daemon.

Its loop has a thread of its own, so it also works in a kernel, whose loop is running. Nothing here
imports SQLAlchemy until it must, so that child processes can be starting meanwhile.
"""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nbflow.model.errors import StoreError
from nbflow.model.messages import Job, Outcome
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.spec import LoadedFile, PinnedDag
from nbflow.system.project import Project
from nbflow.worker.executor import Executor, Progress, Report
from nbflow.worker.executors import local_executor
from nbflow.worker.loader import Loader
from nbflow.worker.local import LocalExecutor
from nbflow.worker.runtime import Runtime
from nbflow.worker.warm import WarmServers

if TYPE_CHECKING:
    from nbflow.scheduler.driver import Driver
    from nbflow.store.database import Database

Change = tuple[RunRecord, list[TaskRecord]]

_BATCH_SECONDS = 0.05
_STORE_PATIENCE = 60  # Failed commits in a row, half a second apart.


class Foreground:
    """Create runs with `owner=foreground.own()`, then follow `changes()` to their end."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._runtime = runtime = Runtime(project)
        self._loop, self._call = runtime.loop, runtime.call
        self._supervisor, self._servers = runtime.supervisor, runtime.servers
        self._loop.set_exception_handler(self._fault)
        self._loader = Loader(self._servers)
        self._driver: Driver | None = None
        self._news: queue.SimpleQueue[Change | BaseException | None] = queue.SimpleQueue()
        self._pending: set[Future[Any]] = set()
        self._ended = threading.Event()
        self._store_errors = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def database(self) -> "Database":
        return self._call(lambda: self._supervisor.services.database)

    def load(self, paths: Sequence[Path]) -> list[LoadedFile]:
        """Starts no project."""
        return [future.result() for future in self.start_loading(paths)]

    def expect_python(self) -> None:
        """Starts the process that Python files load from, before it is known which to load."""
        self._call(lambda: self._servers.for_run().warm())

    def start_loading(
        self, paths: Sequence[Path], *, to_run: bool = False
    ) -> list[Future[LoadedFile]]:
        """`to_run` also starts the processes that a run of the file will need."""
        futures: list[Future[LoadedFile]] = [self._future() for _ in paths]

        def loaded(future: Future[LoadedFile], file: LoadedFile) -> None:
            if to_run and file.dags and file.dags[0].kind == "notebook":
                self._servers.warm_for_notebook(file.dags[0].imports)
            future.set_result(file)

        load = partial(self._loader.load, to_run=to_run)
        for path, future in zip(paths, futures, strict=True):
            self._loop.call_soon_threadsafe(load, path, partial(loaded, future))
        return futures

    def own(
        self,
        find_unknown_dag: Callable[[str], object] = lambda dag_id: None,
        make_executor: Callable[[WarmServers, Report], Executor] = local_executor,
    ) -> str:
        """The owner's id. Runs that tasks trigger get it too.

        `find_unknown_dag` may register another DAG before a task uses it.
        It blocks this object's loop, so it must load with another `Foreground`.
        """
        from nbflow.scheduler.driver import Driver

        def start() -> None:
            services = self._supervisor.services
            services.owner, services.find_unknown_dag = self._supervisor.id, find_unknown_dag
            if self._driver is None:
                driver = Driver(self._supervisor, partial(make_executor, self._servers), "run")
                driver.on_change = lambda run, tasks: self._news.put((run, tasks))
                driver.on_turn, driver.on_store_error = self._after_turn, self._store_failed
                driver.start()
                self._driver = driver

        self._call(start)
        return self._supervisor.id

    def changes(self, patience: float | None = None) -> Iterator[Change | None]:
        """Each commit's run and changed tasks, until no run is left.

        Gives None after `patience` seconds of quiet.
        After a KeyboardInterrupt, `cancel` and then call this again.
        """
        self._call(self._look_around)
        while True:
            if self._news.empty():
                # Reading in batches leaves the interpreter to the driver, which is in a hurry.
                self._ended.wait(_BATCH_SECONDS)
                self._ended.clear()
            try:
                news = self._news.get(timeout=patience)
            except queue.Empty:
                yield None
                continue
            if isinstance(news, BaseException):
                raise news
            if news is not None:
                yield news
            elif self._call(self._is_done) and self._news.empty():
                return

    def cancel(self, reason: str) -> None:
        from nbflow.scheduler import recovery

        recovery.cancel_owned(self.database, self._supervisor.id, reason)

    def perform(self, job: Job, dag: PinnedDag, echo: Callable[[str], None]) -> Outcome:
        """Runs one job whatever the rules say, and records no state. `echo` gets masked output."""
        future: Future[Outcome] = self._future()
        held = ""  # What may be the start of a secret.

        def hear(text: str) -> None:
            nonlocal held
            safe, held = self._supervisor.services.masker.mask_stream(held + text)
            echo(safe)

        def report(outcome: Progress) -> None:
            if isinstance(outcome, Outcome):
                echo(self._supervisor.services.masker.mask(held))
                future.set_result(outcome)

        def start() -> LocalExecutor:
            executor = LocalExecutor(self._servers, report)
            executor.echo = hear
            wanted = job.task and job.task.task_id
            executor.start(job, dag, next((t for t in dag.spec.tasks if t.task_id == wanted), None))
            return executor

        executor = self._call(start)
        try:
            return future.result()
        finally:
            self._call(executor.close)

    def close(self) -> None:
        """Ends every process that it started. A run that has not ended fails."""
        if self._loop.is_closed():
            return
        try:
            self._runtime.stop()
            if self._driver:
                self._driver.close()
        finally:
            self._loop.close()
            if "services" in vars(self._supervisor):
                self._supervisor.services.database.close()

    def _look_around(self) -> None:
        if self._driver:
            self._driver.look_around()
        else:
            self._news.put(None)

    def _is_done(self) -> bool:
        from nbflow.scheduler import recovery

        driver, database = self._driver, self._supervisor.services.database
        return driver is None or not (driver.runs or recovery.owns_runs(database, driver.id))

    def _after_turn(self) -> None:
        self._store_errors = 0
        if self._driver and not self._driver.runs:
            self._news.put(None)
            self._ended.set()

    def _store_failed(self, error: StoreError) -> None:
        self._store_errors += 1
        if self._store_errors == _STORE_PATIENCE:
            self._news.put(error)

    def _fault(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception") or RuntimeError(context["message"])
        self._news.put(error)
        for future in list(self._pending):
            future.set_exception(error)

    def _future(self) -> Future[Any]:
        future: Future[Any] = Future()
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future
