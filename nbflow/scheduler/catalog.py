"""Keeps the store's catalog in step with the files in dags/, loading only what has changed."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, as_completed
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.catalog import Claim, FileRecord, Stamps
from nbflow.model.spec import LoadedFile
from nbflow.notebook.schedule_file import SUFFIX
from nbflow.scheduler.discovery import may_hold_dags
from nbflow.scheduler.recording import record
from nbflow.scheduler.stamps import Survey, stamp_of, variable_stamps
from nbflow.store import dag_files, leases, presence, processes, signals
from nbflow.store.database import Database
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.worker.loader import Loaded

Writer = Callable[..., AbstractContextManager[sa.Connection]]

_PATIENCE = 5
_FEW_SCHEDULES = 3  # Reading this many files is as quick as asking the store about them.


class Catalog:
    """`scan` says what to load, and `commit` stores what the loads gave."""

    def __init__(self, database: Database, *, any_environment: bool = False) -> None:
        self._database, self._project = database, database.project
        self._any_environment = any_environment
        self._survey = Survey(self._project, {})
        self._known: dict[str, FileRecord] = {}
        self._marks: dict[str, object] = {}  # Of the known files' loads.
        self._loading: dict[str, str] = {}  # The stamp of the content that each is loading.
        self._loaded: dict[str, tuple[LoadedFile, Stamps]] = {}
        self._changed: set[str] = set()
        self._doubted: set[str] = set()
        self._seen_through: set[str] = set()
        self._has_lost_files = False

    @property
    def is_loading(self) -> bool:
        return bool(self._loading)

    @property
    def has_news(self) -> bool:
        return bool(self._loaded) or self._has_lost_files

    @property
    def unsettled_files(self) -> set[str]:
        """Files whose DAGs, as the store has them, are known to be out of date."""
        return self._changed

    def is_behind_the_store(self) -> bool:
        """Whether another process has stored a load since the last scan."""
        with self._database.read() as db:
            return dag_files.load_marks(db) != self._marks

    def scan(self, forced: Iterable[str] = ()) -> list[str]:
        with self._database.read() as db:
            self._survey = Survey(self._project, variable_stamps(db))
            marks = dag_files.load_marks(db)
            kept = {name: self._known[name] for name, _ in marks.items() & self._marks.items()}
            self._known = kept | dag_files.find(db, marks.keys() - kept.keys())
            self._marks = {name: marks[name] for name in self._known}
        return self._to_load(forced)

    def scan_for(self, file: str) -> list[str]:
        """Looks only at one file, and at the schedules that could take a notebook's place."""
        name = Path(file).name.lower()
        endings = (name, SUFFIX) if name.endswith(".ipynb") else (name,)
        with self._database.read() as db:
            self._survey = Survey(self._project, variable_stamps(db), endings)
            self._known = dag_files.find(db, {file, *self._survey.files})
        return self._to_load(())

    def _to_load(self, forced: Iterable[str]) -> list[str]:
        survey, known = self._survey, self._known
        current = partial(survey.is_current, any_environment=self._any_environment)
        fresh = {name for name, file in known.items() if current(name, file.stamps)}
        stale = survey.files.keys() - fresh
        gone = known.keys() - survey.files.keys()
        self._has_lost_files |= bool(gone)
        # A file whose input never stops changing must still get its runs.
        self._changed = gone | {
            name
            for name in stale & known.keys()
            if name not in self._seen_through or self.was_edited(name)
        }
        return [
            name
            for name in sorted(stale | (survey.files.keys() & set(forced)))
            if self._loading.get(name) != survey.files[name] and name not in self._loaded
        ]

    def load(
        self, names: Iterable[str], load: Callable[[Path, "Loaded"], None], done: Callable[[], None]
    ) -> None:
        survey, began = self._survey, time.time_ns()

        def finish(name: str, loaded: LoadedFile) -> None:
            if self._loading.get(name) == survey.files[name]:  # Else a later load replaced it.
                del self._loading[name]
                stamps = survey.stamps(replace(loaded, file=name))
                self._loaded[name] = loaded, self._doubt_inputs(name, stamps, began)
            done()

        for name in names:
            self._loading[name] = survey.files[name]
            if may_hold_dags(self._project.root / name):
                load(self._project.root / name, partial(finish, name))
            else:
                finish(name, LoadedFile(name))

    def commit(self, write: Writer) -> None:
        with write(signals.DAGS) as db:
            # Another process may have stored a later load of a file that has changed since.
            loads = [
                (loaded, stamps)
                for name, (loaded, stamps) in self._loaded.items()
                if stamps.file == stamp_of(self._project.root / name)
            ]
            record(db, loads, self._known.keys() - self._survey.files.keys(), utcnow())
        self._seen_through.update(self._loaded)
        self._loaded.clear()
        self._has_lost_files = False

    def was_edited(self, name: str) -> bool:
        known = self._known.get(name)
        return known is None or known.stamps.file != self._survey.files[name]

    def loaded_before(self, moment: datetime) -> list[str]:
        """Files that may depend on what can't be watched, such as a database or the date."""
        return [
            name
            for name, file in self._known.items()
            if name in self._survey.files
            if file.errors or (file.claims and name.lower().endswith(".py"))
            if not file.loaded_at or file.loaded_at <= moment
        ]

    def failed_quickly(self) -> list[str]:
        """Files worth another try: the kernel or the server that one lacked may be there now."""
        return [
            name
            for name, file in self._known.items()
            if name in self._survey.files
            if file.errors and "load_timeout" not in file.errors[0].message
        ]

    def reads_variables(self) -> bool:
        return any(file.stamps.variables or file.errors for file in self._known.values())

    def folders(self) -> set[Path]:
        return set(self._survey.listing.folders)

    def inputs(self) -> set[Path]:
        """What loads read outside the listed folders, and what links in them point to."""
        names = {name for file in self._known.values() for name in file.stamps.inputs}
        paths = {self._project.root / name for name in names}
        links = [*filter(Path.is_symlink, paths), *self._survey.listing.links]
        return paths | {link.resolve() for link in links}

    def _doubt_inputs(self, name: str, stamps: Stamps, began: int) -> Stamps:
        """An input that changed during the load may have been read before the change.

        So the file loads again, but only once, since it may write that input itself.
        """
        changes = (int(mark.split(":")[1]) for mark in stamps.inputs.values() if mark)
        if name in self._doubted or max(changes, default=0) < began:
            self._doubted.discard(name)
            return stamps
        self._doubted.add(name)
        return replace(stamps, inputs=dict.fromkeys(stamps.inputs, "?"))


def is_kept_elsewhere(database: Database) -> bool:
    """Whether a team's DAGs come from another folder than this, which may be stale or empty."""
    project = database.project
    if not project.settings.database_url:
        return False
    with database.read() as db:
        leader = leases.holder(db, leases.SCHEDULER)
        found = [each for each in processes.find(db) if each.id == leader]
    if found and presence.seems_alive(database, found[0]):
        return not presence.works_in(project, found[0])
    return not Survey(project, {}).files


def refresh(database: Database, only: str | None = None) -> None:
    """Brings the catalog up to date, with or without a scheduler. Quick if nothing has changed.

    Beside a scheduler, which will finish the job, it waits only a few seconds for a slow file.
    `only` is the one file that matters to the caller.
    """
    if not database.exists() and not Survey(database.project, {}).files:
        return
    if not only and is_kept_elsewhere(database):
        return
    attended = _is_attended(database)
    if attended and not only and _is_up_to_date(database):
        return
    catalog, names = _scanned(database, only, attended)
    if names:
        _load_and_wait(database.project, catalog, names, _PATIENCE if attended else None)
    if catalog.has_news:
        catalog.commit(database.write)


def schedule_files(database: Database, matters: Callable[[Claim], bool]) -> list[Path]:
    """Those in dags/, less the ones that are unedited since they made a claim of no matter."""
    project, stored = database.project, {}
    found = Survey(project, {}, (SUFFIX,)).files
    if len(found) > _FEW_SCHEDULES and database.exists():
        with database.read() as db:
            stored = dag_files.claims(db, SUFFIX)

    def may_matter(name: str, stamp: str) -> bool:
        stamps, claims = stored.get(name, (Stamps(), ()))
        # A path out of the project leads elsewhere once the project has moved.
        is_sure = claims and stamps.file == stamp and not claims[0].source_file.startswith("/")
        return not is_sure or matters(claims[0])

    return [project.root / name for name, stamp in found.items() if may_matter(name, stamp)]


def needs_no_load(database: Database, file: str) -> bool:
    """Whether a file in dags/, and any schedule that could take its place, is as it was stored."""
    if is_kept_elsewhere(database):
        return True
    catalog, names = _scanned(database, file, _is_attended(database))
    return not (names or catalog.unsettled_files)


def _is_attended(database: Database) -> bool:
    with database.read() as db:
        schedulers = [each for each in processes.find(db) if each.role == "scheduler"]
    return any(presence.seems_alive(database, each) for each in schedulers)


def _scanned(database: Database, only: str | None, attended: bool) -> tuple[Catalog, list[str]]:
    """With the files to load. Where no scheduler does, that includes the routine reloads."""
    catalog = Catalog(database, any_environment=attended)
    names = catalog.scan_for(only) if only else catalog.scan()
    if not attended:
        long_ago = utcnow() - timedelta(seconds=database.project.settings.reload_interval)
        names = sorted({*names, *catalog.failed_quickly(), *catalog.loaded_before(long_ago)})
    return catalog, names


def _is_up_to_date(database: Database) -> bool:
    """The usual case beside a scheduler, which takes half the time of a scan to tell."""
    with database.read() as db:
        survey, stored = Survey(database.project, variable_stamps(db)), dag_files.stamps(db)
    return len(stored) == len(survey.files) and all(
        survey.is_current(name, stamps, any_environment=True) for name, stamps in stored.items()
    )


def _load_and_wait(
    project: Project, catalog: Catalog, names: list[str], patience: float | None
) -> None:
    from nbflow.scheduler.foreground import Foreground

    pending: dict[Future[LoadedFile], Loaded] = {}
    with Foreground(project) as foreground, suppress(TimeoutError):

        def load(path: Path, done: "Loaded") -> None:
            pending[foreground.start_loading([path])[0]] = done

        catalog.load(names, load, lambda: None)
        for future in as_completed(pending, patience):
            pending[future](future.result())
