"""From what the user named, a file or a DAG id, to the DAG as its file gives it now."""

import glob
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from nbflow.model.errors import InputError, NotFound
from nbflow.model.records import TaskRecord
from nbflow.model.spec import DagSpec, LoadedFile, PinnedDag
from nbflow.model.states import TaskState
from nbflow.notebook.schedule_file import SUFFIX, dag_id_of, notebook_of, read_schedule_file
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.model.catalog import DagRecord
    from nbflow.scheduler.foreground import Foreground
    from nbflow.store.database import Database

Target = str | Path
Load = Callable[[Sequence[Path]], list[LoadedFile]]

NO_DAG = "It defines no DAG. Make one at the top level; a function with @dag must be called there."
_ENDINGS = (".py", ".ipynb", ".toml")


def load_files(project: Project, paths: Sequence[Path]) -> list[LoadedFile]:
    from nbflow.scheduler.foreground import Foreground

    with Foreground(project) as foreground:
        return foreground.load(paths)


def file_named(target: Target) -> Path | None:
    """None if `target` is a DAG id."""
    path = Path(os.path.abspath(os.path.expanduser(target)))
    is_path = isinstance(target, Path) or "/" in target or target.lower().endswith(_ENDINGS)
    if os.path.isfile(path) and (is_path or path.suffix):
        return path
    if not is_path:
        return None
    if os.path.isdir(path):
        raise InputError(f"{target} is a folder. Name a notebook or a DAG file in it.")
    nearby = os.listdir(path.parent) if os.access(path.parent, os.R_OK | os.X_OK) else []
    known = [str(Path(target).with_name(name)) for name in nearby if name.endswith(_ENDINGS)]
    one_down = glob.glob(f"*/{glob.escape(path.name)}")
    if one_down:
        raise NotFound(f"There is no file {str(target)!r}. Did you mean {min(one_down)!r}?")
    raise NotFound.among("file", str(target), known, f"It would be {path}.")


def files_in(project: Project, path: Path) -> list[Path]:
    from nbflow.scheduler.discovery import find_dag_files

    return find_dag_files(path, project.settings) if path.is_dir() else [path]


def with_its_schedule(project: Project, path: Path) -> Path:
    """A notebook in dags/ and the schedule file of its name are one DAG, defined by that file."""
    if path.suffix.lower() != ".ipynb" or not project.relative(path).startswith("dags/"):
        return path
    name = f"{dag_id_of(path)}{SUFFIX}"
    return _schedule_of(path, path.parent / name) or _schedule_of(path, project.dags / name) or path


def _schedule_of(notebook: Path, schedule: Path) -> Path | None:
    if not schedule.is_file():
        return None
    named = notebook_of(schedule, read_schedule_file(schedule))
    return schedule if named.exists() and named.samefile(notebook) else None


def choose(loaded: LoadedFile, dag_id: str | None) -> PinnedDag:
    by_id = {spec.dag_id: spec for spec in loaded.dags}
    if dag_id in by_id:
        return PinnedDag(by_id[dag_id], loaded.source)
    if loaded.errors:
        raise InputError("\n".join(map(str, loaded.errors)))
    if not by_id:
        raise InputError(f"{loaded.file}: {NO_DAG}")
    own = [spec for spec in loaded.dags if not spec.is_imported] or loaded.dags
    outer = [spec for spec in own if spec.parent_dag_id is None]
    if dag_id is None and len(outer) == 1:
        return PinnedDag(outer[0], loaded.source)
    names = ", ".join(by_id)
    if dag_id is None:
        raise InputError(f"{loaded.file} has several DAGs: {names}. Choose one with --dag.")
    raise NotFound.among(f"DAG in {loaded.file} called", dag_id, by_id, f"It has: {names}.")


def load_target(
    database: "Database", target: Target, dag_id: str | None, subdir: Target | None
) -> PinnedDag:
    from nbflow.scheduler.foreground import Foreground

    with Foreground(database.project) as foreground:
        return begin_loading(foreground, target, dag_id, subdir, to_run=False)()[1]


def current(
    database: "Database", target: Target, dag_id: str | None = None, subdir: Target | None = None
) -> PinnedDag:
    """Like `load_target`, but a DAG in dags/ is loaded only if something that it read changed."""
    if subdir or file_named(target):
        return load_target(database, target, dag_id, subdir)
    if stored := _stored_if_current(database, _recorded(database, str(target))):
        return stored
    found = discover(database, str(target))
    return _stored_if_current(database, found) or as_it_is_now(database, found.outline)


def begin_loading(
    foreground: "Foreground",
    target: Target,
    dag_id: str | None,
    subdir: Target | None,
    to_run: bool = True,
) -> Callable[[], tuple[LoadedFile, PinnedDag]]:
    """Returns early where `target` is a file. Call the result to wait for its DAG."""
    project, path = foreground.project, file_named(target)
    if path and dag_id and path.suffix.lower() == ".ipynb":
        path = _schedule_of(path, project.dags / f"{dag_id}{SUFFIX}") or path
    started = path and foreground.start_loading([with_its_schedule(project, path)], to_run=to_run)
    if started and path and path.suffix.lower() != ".py":
        # Reading it is quick and starts its kernel, the slowest part. Imports would hold that up.
        started[0].result()
    notebook_files = (f"{project.dags}/{target}{ending}" for ending in (SUFFIX, ".ipynb"))
    if not (path or any(map(os.path.exists, notebook_files))):
        foreground.expect_python()  # While the database is opened, to find the id's file.

    def load(paths: Sequence[Path]) -> list[LoadedFile]:
        loading = foreground.start_loading(paths, to_run=to_run and len(paths) == 1)
        return [future.result() for future in loading]

    def finish() -> tuple[LoadedFile, PinnedDag]:
        if started:
            loaded = _apart_from_namesakes(foreground.database, started[0].result(), dag_id)
            return loaded, choose(loaded, dag_id)
        loaded = _load_id(foreground.database, load, str(target), subdir)
        return loaded, choose(loaded, dag_id or str(target))

    return finish


def _load_id(database: "Database", load: Load, dag_id: str, subdir: Target | None) -> LoadedFile:
    """The file that gives the DAG now, in `subdir` if there is one."""
    project = database.project
    if subdir:
        loaded = load(files_in(project, Path(os.path.abspath(subdir))))
        by_id = {spec.dag_id: each for each in loaded for spec in each.dags}
        errors = "\n".join(str(error) for each in loaded for error in each.errors)
        if dag_id not in by_id:
            raise NotFound.among(f"DAG in {subdir} called", dag_id, by_id, errors)
        return by_id[dag_id]
    # Where the catalog's file still gives it, no other file need be loaded.
    known = _recorded(database, dag_id)
    if known and known.in_folder and (project.root / known.file).is_file():
        (found,) = load([project.root / known.file])
        if found.errors or any(spec.dag_id == dag_id for spec in found.dags):
            return found
    (found,) = load([existing(project, discover(database, dag_id).file, dag_id)])
    return _apart_from_namesakes(database, found, dag_id)


def _apart_from_namesakes(
    database: "Database", loaded: LoadedFile, wanted: str | None
) -> LoadedFile:
    """A notebook whose id is another file's goes by its path, so that it has runs of its own."""
    spec, project = next(iter(loaded.dags), None), database.project
    if not spec or spec.kind != "notebook" or spec.file != spec.source_file:
        return loaded
    by_path = dag_id_of(Path(spec.file.replace("/", ".").lstrip(".")))
    by_path = f"project.{by_path}" if by_path == spec.dag_id else by_path
    earlier, holder = _recorded(database, by_path), _recorded(database, spec.dag_id)
    other = project.dags / f"{spec.dag_id}.ipynb"
    if holder and (holder.in_folder or not spec.file.startswith("dags/")):
        other = project.root / holder.outline.source_file
    is_taken = other.exists() and not other.samefile(project.root / spec.file)
    if wanted == spec.dag_id or not (is_taken or (earlier and earlier.file == spec.file)):
        return loaded
    return replace(loaded, dags=(replace(spec, dag_id=by_path),))


def discover(database: "Database", dag_id: str, reload: bool = True) -> "DagRecord":
    """The DAG's record, after a look at dags/. Without `reload`, that is only if it is unknown."""
    from nbflow.scheduler import catalog
    from nbflow.store import dag_files, dags

    found = _recorded(database, dag_id)
    if found and (not reload or catalog.is_kept_elsewhere(database)):
        return found
    if found and found.in_folder:  # While its file still gives it, no other need be loaded.
        catalog.refresh(database, only=found.file)
        if (found := _recorded(database, dag_id)) and found.in_folder:
            return found
    catalog.refresh(database)
    if found := _recorded(database, dag_id):
        return found
    known, remedy = [], f"Name a file, or put it in {database.project.dags}."
    if database.exists():
        with database.read() as db:
            known, errors = dags.ids(db), dag_files.errors(db)
        remedy = f"These files didn't load:\n{_some(errors)}" if errors else remedy
    if nearby := next((dag_id + end for end in _ENDINGS if os.path.isfile(dag_id + end)), None):
        known, remedy = [], f"Did you mean the file {nearby}?"
    raise NotFound.among("DAG", dag_id, known, remedy)


def as_it_is_now(database: "Database", old: DagSpec, load: Load | None = None) -> PinnedDag:
    """The DAG that a resume or a clear moves a run of `old` to."""
    from nbflow.scheduler import catalog

    project, file = database.project, old.file
    known = _recorded(database, old.dag_id)
    # Python may read what can't be watched, such as a database, so it is always loaded.
    is_own_notebook = old.kind == "notebook" and known and known.file == file
    may_be_stored = not load and (is_own_notebook or catalog.is_kept_elsewhere(database))
    if may_be_stored and (stored := _stored_if_current(database, known)):
        return stored
    if known and not (project.root / file).exists():
        file = known.file  # It was renamed.
    if old.kind == "notebook" and not (project.root / file).exists():
        file = old.source_file if old.dag_id == dag_id_of(Path(old.source_file)) else file
    paths = [existing(project, file, old.dag_id)]
    (loaded,) = load(paths) if load else load_files(project, paths)
    return choose(_apart_from_namesakes(database, loaded, old.dag_id), old.dag_id)


def existing(project: Project, file: str, dag_id: str) -> Path:
    if not (project.root / file).is_file():
        raise NotFound(
            f"The file of {dag_id}, {file}, is gone. Put it back, or name its new place."
        )
    return project.root / file


def lost_tasks(
    project: Project, spec: DagSpec, rows: Sequence[TaskRecord], running: Collection[str]
) -> dict[str, str]:
    """Tasks that succeeded, but whose variables the `running` ones could no longer restore."""
    notebooks = {task.notebook for task in spec.tasks if task.task_id in running} - {None}
    done = {row.task_id for row in rows if row.state is TaskState.SUCCESS}.difference(running)
    kept = [t for t in spec.tasks if t.notebook in notebooks and t.task_id in done and not t.width]
    if not kept:
        return {}
    from nbflow.notebook.checkpoints import inspection

    lost = inspection.lost_tasks(project, rows[0].run, kept)
    return {task_id: f"It succeeded, but {why}." for task_id, why in lost.items()}


def _stored_if_current(database: "Database", known: "DagRecord | None") -> PinnedDag | None:
    from nbflow.scheduler import catalog
    from nbflow.store import versions

    if not (known and known.in_folder and catalog.needs_no_load(database, known.file)):
        return None
    latest = _recorded(database, known.dag_id)  # The scheduler may just have stored an edit.
    with database.read() as db:
        return versions.pinned(db, latest.version) if latest and latest.in_folder else None


def _recorded(database: "Database", dag_id: str) -> "DagRecord | None":
    from nbflow.store import dags

    if not database.exists():
        return None
    with database.read() as db:
        return dags.get(db, dag_id)


def _some(errors: Sequence[object]) -> str:
    return "\n".join(map(str, errors[:3]))
