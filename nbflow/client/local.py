"""Runs in the caller's own process and environment.

`Client` starts the loading before it imports this module, so that the two take their time together.
"""

import os
import shlex
import shutil
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from nbflow.client import sources, starting
from nbflow.client.alterations import with_successes
from nbflow.client.backfills import Backfill
from nbflow.client.reading import Moment, editing, moment_of, reading
from nbflow.client.starting import Overrides
from nbflow.client.views import ResumeStep, RunView
from nbflow.client.watching import INTERRUPTED, Watcher
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, NbflowError, NotFound, StoreError
from nbflow.model.records import RunRecord
from nbflow.model.spec import DEFAULT_POOL, DagSpec, LoadedFile, PinnedDag
from nbflow.model.states import RunState
from nbflow.scheduler.foreground import Foreground
from nbflow.scheduler.upkeep import checkpoints
from nbflow.store import dags, history, pools, runs, signals
from nbflow.system.files import replacing

_QUIET_SECONDS = 0.5
_RUNS_SEARCHED = 200
_STOPS = {
    signal.SIGINT: INTERRUPTED,
    signal.SIGTERM: "Cancelled by SIGTERM",
    signal.SIGHUP: "Cancelled because its terminal closed",
}


class LocalRuns:
    def __init__(self, foreground: Foreground, watcher: Watcher | None) -> None:
        self._foreground, self._watcher = foreground, watcher or Watcher()
        self._database = foreground.database

    def start(
        self,
        loaded: LoadedFile,
        dag: PinnedDag,
        overrides: Overrides,
        date: Moment | None,
        run_id: str | None,
        mark_success: str | None = None,
    ) -> RunRecord:
        altered = with_successes(dag, mark_success) if mark_success else None
        conf = overrides.checked(dag.spec)
        dated = None if date is None else moment_of(date, dag.spec)
        self._refuse_unknown_pools(dag.spec)
        for warning in dag.spec.warnings:
            self._watcher.warning(warning)
        self._warn_of_shared_id(dag.spec)
        owner = self._own(loaded)
        with editing(self._database, signals.RUNS, signals.DAGS, create=True) as look:
            run = starting.manual(look, dag, conf, dated, run_id, owner, altered)
        self._drive(run)
        return run

    def resume(
        self, loaded: LoadedFile, dag: PinnedDag, overrides: Overrides, which: Moment | None
    ) -> tuple[RunRecord, list[ResumeStep]]:
        run, old = self._run_to_resume(dag.spec, str(which) if which else None)
        if old.file != dag.spec.file and old.source_file == dag.spec.source_file:
            # The run came from a schedule file, whose settings go on applying.
            dag = sources.as_it_is_now(self._database, old, self._foreground.load)
        owner = self._own(loaded)
        with editing(self._database, signals.RUNS, signals.DAGS) as look:
            run = look.run(run.dag_id, run.run_id)
            steps = starting.resumed(look, run, dag, overrides, owner)
        self._watcher.resuming(steps)
        self._drive(run)
        return run, steps

    def backfill(self, loaded: LoadedFile, dag: PinnedDag, backfill: Backfill) -> list[RunView]:
        self._refuse_unknown_pools(backfill.alterations.applied_to(dag).spec)
        self._warn_of_shared_id(dag.spec)
        owner = self._own(loaded)
        with editing(self._database, signals.RUNS, signals.DAGS, create=True) as look:
            dags.register(look.db, dag, utcnow())
            steps = backfill.make(look, dag, owner)
        self._drive(None)
        with reading(self._database) as look:
            return [look.run_view(look.run(dag.spec.dag_id, step.run_id)) for step in steps]

    def _refuse_unknown_pools(self, spec: DagSpec) -> None:
        """A mistyped pool would keep the caller waiting for ever."""
        pooled = [task for task in spec.tasks if task.pool != DEFAULT_POOL]
        known: Collection[str] = ()
        if pooled and self._database.exists():
            with self._database.read() as db:
                known = pools.find(db)
        for task in pooled:
            if task.pool not in known:
                remedy = f"Create it with: nbflow pools set {shlex.quote(task.pool)} 1"
                problem = NotFound.among("pool", task.pool, known, remedy)
                where = f"Cell {task.cells[0] + 1}" if task.cells else f"Task {task.task_id}"
                raise InputError(f"{spec.source_file}: {where}: {problem}")

    def _warn_of_shared_id(self, spec: DagSpec) -> None:
        if not self._database.exists():
            return
        with self._database.read() as db:
            holder = dags.get(db, spec.dag_id)
        if holder and holder.in_folder and holder.outline.source_file != spec.source_file:
            self._watcher.warning(
                f"{holder.outline.source_file} has the id {spec.dag_id!r} too, so this joins its "
                f"runs. To keep them apart, give {spec.source_file} another id or name."
            )

    def _drive(self, first: RunRecord | None) -> None:
        """Until this process owns no run. One interrupt cancels them; a second waits no longer."""
        with _cancelling_on_signals(self._foreground.cancel):
            self._follow(first)
        # Else a project with no scheduler would keep every checkpoint.
        with suppress(OSError, StoreError):
            checkpoints.prune(self._database, utcnow())

    def _follow(self, waiting: RunRecord | None) -> None:
        with reading(self._database) as look:
            for change in self._foreground.changes(_QUIET_SECONDS):
                if change:
                    waiting, (run, tasks) = None, change
                    self._watcher.update(look.run_view(run), [*map(look.task_view, tasks)])
                elif waiting and (waiting := self._if_queued(waiting)):
                    self._watcher.update(look.run_view(waiting), [])

    def _if_queued(self, run: RunRecord) -> RunRecord | None:
        """Why a run waits for its turn is written without a change to report."""
        with self._database.read() as db:
            found = runs.get(db, run.id)
        return found if found and found.state is RunState.QUEUED else None

    def _own(self, loaded: LoadedFile) -> str:
        neighbours = {spec.dag_id: spec for spec in loaded.dags}

        @cache
        def find_unknown_dag(dag_id: str) -> None:
            from nbflow.scheduler import catalog

            catalog.refresh(self._database)
            if dag_id in neighbours:
                with self._database.write(signals.DAGS) as db:
                    dags.register(db, PinnedDag(neighbours[dag_id], loaded.source), utcnow())

        return self._foreground.own(find_unknown_dag)

    def _run_to_resume(self, spec: DagSpec, run_id: str | None) -> tuple[RunRecord, DagSpec]:
        """Two files may share an id, so it must be a run of this file, or of one that moved."""
        if self._database.exists():
            with reading(self._database) as look:
                found = history.recent_runs(look.db, spec.dag_id, _RUNS_SEARCHED)
                for run in [look.run(spec.dag_id, run_id)] if run_id else found:
                    old = look.spec(run.version)
                    moved = not (self._database.project.root / old.source_file).exists()
                    if moved or old.source_file == spec.source_file:
                        return run, old
        raise NotFound(f"{spec.source_file} has no run to resume. Run it without --resume.")


def checked_output(root: Path, spec: DagSpec, output: sources.Target) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(output)))
    if spec.kind != "notebook":
        raise InputError(f"--output is for notebooks, and {spec.file} is a Python DAG.")
    if path.exists() and path.samefile(root / spec.source_file):
        raise InputError(f"--output names the source notebook, {output}. Give it another name.")
    if path.suffix.lower() != ".ipynb" or path.is_dir():
        raise InputError(f"--output must name a file that ends in .ipynb, not {output}.")
    folder = next(each for each in path.parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Can't write {output}: {folder} is not a folder that you can write to.")
    return path


def copy_notebook(executed: str, output: Path) -> None:
    try:
        with open(executed, "rb") as source, replacing(output) as copy:
            shutil.copyfileobj(source, copy)
    except OSError as error:
        raise NbflowError(
            f"Can't write {output}: {error.strerror}. The executed notebook is {executed}."
        ) from None


@contextmanager
def _cancelling_on_signals(cancel: Callable[[str], None]) -> Iterator[None]:
    # A handler runs in the middle of anything, an import or a query, so it leaves that alone.
    cancelling: list[threading.Thread] = []

    def interrupt(number: int, _: object) -> None:
        if not cancelling:
            reason = _STOPS[signal.Signals(number)]
            cancelling.append(threading.Thread(target=cancel, args=(reason,)))
            cancelling[0].start()
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    numbers = list(_STOPS) if threading.current_thread() is threading.main_thread() else []
    if signal.SIGHUP in numbers and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        numbers.remove(signal.SIGHUP)  # Under nohup.
    before: dict[int, Callable[..., object] | int | None] = {
        number: signal.signal(number, interrupt) for number in numbers
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        for thread in cancelling:
            thread.join()
