"""Notebooks' schedules, each a `.dag.toml` file in dags/."""

import builtins
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from nbflow.client import alerts, sources
from nbflow.client.reading import editing
from nbflow.client.views import ScheduleView
from nbflow.model import timetables
from nbflow.model.base import utcnow
from nbflow.model.catalog import Claim
from nbflow.model.errors import Conflict, InputError, NotFound
from nbflow.model.params import checked_value, is_template
from nbflow.model.schedule import RunDates, Schedule
from nbflow.model.spec import DagSpec
from nbflow.notebook import schedule_file
from nbflow.notebook.loading import load_notebook_file, load_scheduled
from nbflow.scheduler import catalog, daemon
from nbflow.store import dags, secrets, signals
from nbflow.store.database import Database

NEXT_RUNS = 3


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database, self._project = database, database.project

    def list(self, notebook: sources.Target | None = None) -> builtins.list[ScheduleView]:
        """All of them, or one notebook's."""
        wanted = Path(notebook).resolve() if notebook else None

        def may_be_its(claim: Claim) -> bool:
            named = f"{self._project.root}/{claim.source_file}"
            return not wanted or named.endswith(wanted.name) or os.path.islink(named)

        near = self._files(may_be_its)
        return [
            self._view(path, named, settings)
            for path, named, settings in near
            if wanted in (None, named.resolve())
        ]

    def preview(
        self, schedule: str, timezone: str | None = None, count: int = 5
    ) -> builtins.list[RunDates]:
        """The next runs that a schedule would give."""
        zone = timetables.parse_zone(timezone) if timezone else timetables.local_zone()
        given = Schedule(timetables.parse_ticks(schedule), text=schedule, timezone=zone)
        return timetables.upcoming_runs(given, None, utcnow(), count)

    def save(
        self,
        notebook: sources.Target,
        schedule: str,
        timezone: str | None = None,
        params: Mapping[str, Any] | None = None,
        dag_id: str | None = None,
        settings: Mapping[str, Any] | None = None,
        unpause: bool = True,
    ) -> ScheduleView:
        """Writes or changes a schedule, unpauses it, and makes sure that the scheduler runs.

        What isn't given stays as the file has it. A None in `settings` removes that key.
        With `unpause=False` a paused DAG stays paused, and no scheduler is started for it.
        """
        source, named_id = self._notebook(notebook)
        dag_id = dag_id or named_id
        path, written = self._place(source, dag_id or self._default_id(source))
        written |= {"schedule": schedule.strip()} | schedule_file.tidy_keys(settings or {})
        if timezone:
            written["timezone"] = timetables.parse_zone(timezone)
        if params is not None:
            written["params"] = dict(params)
        spec = load_scheduled(path, written | {"notebook": str(source)}, self._project).dags[0]
        written["timezone"] = spec.schedule.timezone  # So that it means the same on any machine.
        written["params"] = self._typed(spec, written.get("params") or {})
        self._refuse_taken_id(spec)
        self._project.create()
        schedule_file.write_schedule_file(path, source, written, self._project)
        catalog.refresh(self._database, only=spec.file)
        with editing(self._database, signals.DAGS) as look:
            if unpause:
                dags.set_paused(look.db, spec.dag_id, False, utcnow())
            record = dags.get(look.db, spec.dag_id)
        if not (record and record.paused):
            daemon.start(self._database)
        return self._view(path, source, schedule_file.read_schedule_file(path))

    def missing_connections(
        self, targets: Iterable[str]
    ) -> builtins.list[alerts.MissingConnection]:
        """Those that alerts to `targets` would go through, and that aren't defined."""
        return alerts.missing_connections(self._database, targets)

    def remove(self, target: sources.Target) -> str:
        """Deletes the schedule file of a DAG id or a notebook, and returns its name. Runs stay."""
        relative, given = self._project.relative, sources.file_named(target)
        name = relative(given) if given else str(target)
        is_its_file = given is not None and schedule_file.is_schedule_file(given)
        near = self._files(lambda claim: is_its_file or name in (claim.dag_id, claim.source_file))
        found = {
            relative(path): _id_of(path, settings)
            for path, named, settings in near
            if name in ((relative(path), relative(named)) if given else (_id_of(path, settings),))
        }
        if not found:
            known = [_id_of(path, settings) for path, _, settings in self._files(lambda _: True)]
            raise NotFound.among("schedule file for", str(target), known, "Pause the DAG instead.")
        if len(found) > 1:
            names = ", ".join(found.values())
            raise InputError(f"{target} has several schedules: {names}. Name one of them.")
        (file,) = found
        (self._project.root / file).unlink()
        if self._database.exists():
            catalog.refresh(self._database, only=file)
        return file

    def follow_rename(self, old: sources.Target, new: sources.Target) -> builtins.list[str]:
        """Points schedules at a notebook or folder that has moved. Returns the files changed."""
        root = self._project.root
        before, after = (root / self._project.relative(Path(each)) for each in (old, new))
        changed = []
        near = self._files(lambda claim: f"{root}/{claim.source_file}".startswith(str(before)))
        for path, named, settings in near:
            if named.is_relative_to(before) and not named.exists():
                moved = os.path.relpath(after / named.relative_to(before), path.parent.resolve())
                schedule_file.rewrite_schedule_file(path, settings | {"notebook": moved})
                changed.append(self._project.relative(path))
        return changed

    def _files(
        self, matters: Callable[[Claim], bool]
    ) -> Iterator[tuple[Path, Path, dict[str, Any]]]:
        """Each readable schedule file that may matter, with its notebook and its settings."""
        for path in catalog.schedule_files(self._database, matters):
            with suppress(InputError):
                settings = schedule_file.read_schedule_file(path)
                yield path, schedule_file.notebook_of(path, settings), settings

    def _notebook(self, target: sources.Target) -> tuple[Path, str | None]:
        """The notebook, and the id if that is how it was named."""
        path, dag_id = sources.file_named(target), None
        if path is None:
            record = sources.discover(self._database, str(target), reload=False)
            path, dag_id = self._project.root / record.outline.source_file, record.dag_id
        if path.suffix.lower() != ".ipynb":
            raise InputError(
                f"{path.name} isn't a notebook. A Python DAG states its own schedule: "
                "put its file in dags/, then run `nbflow start` and `nbflow dags unpause`."
            )
        return path, dag_id

    def _default_id(self, notebook: Path) -> str:
        own = load_notebook_file(notebook, self._project).dags
        return own[0].dag_id if own else schedule_file.dag_id_of(notebook)

    def _place(self, notebook: Path, dag_id: str) -> tuple[Path, dict[str, Any]]:
        """The file for this id, and what it holds."""
        for path, named, settings in self._files(lambda claim: claim.dag_id == dag_id):
            if _id_of(path, settings) == dag_id:
                if named.exists() and not named.samefile(notebook):
                    raise _taken(dag_id, f"a schedule of {self._project.relative(named)}")
                return path, settings
        path = schedule_file.schedule_path(self._project, dag_id)
        # One that can't be read is for its author to mend, not for us to overwrite.
        return path, schedule_file.read_schedule_file(path) if path.exists() else {}

    def _refuse_taken_id(self, spec: DagSpec) -> None:
        if self._holder(spec.dag_id) == spec.file and (self._project.root / spec.file).exists():
            return  # No other file can take an id from its holder.
        catalog.refresh(self._database)
        if (holder := self._holder(spec.dag_id)) and holder not in (spec.file, spec.source_file):
            raise _taken(spec.dag_id, holder)

    def _holder(self, dag_id: str) -> str | None:
        """The file in dags/ that gave this id when it was last loaded."""
        if not self._database.exists():
            return None
        with self._database.read() as db:
            found = dags.get(db, dag_id)
        return found.file if found and found.in_folder else None

    def _typed(self, spec: DagSpec, given: Mapping[str, Any]) -> dict[str, Any]:
        """Numbers and flags as TOML's own. Other text takes its default's type on load."""
        masker, typed = secrets.masker(self._database), dict(given)
        for param in spec.params:
            value = given.get(param.name)
            if masker.mask_json(value) != value and not isinstance(value, tuple):
                raise InputError(
                    f"The parameter {param.name!r} holds a secret, and schedule files go into git. "
                    'Name the secret instead, as in "{{ var.value.api_token }}".'
                )
            plain = isinstance(value, str) and not is_template(value)
            if plain and isinstance(read := checked_value(param, value, is_text=True), int | float):
                typed[param.name] = read if param.kind != "timedelta" else value
        return typed

    def _view(self, path: Path, notebook: Path, settings: dict[str, Any]) -> ScheduleView:
        loaded = load_notebook_file(path, self._project)
        schedule = loaded.dags[0].schedule if loaded.dags else Schedule()
        return ScheduleView(
            dag_id=_id_of(path, settings),
            file=self._project.relative(path),
            notebook=self._project.relative(notebook),
            settings=msgspec.to_builtins({k: v for k, v in settings.items() if k != "notebook"}),
            words=loaded.errors[0].message if loaded.errors else timetables.describe(schedule),
            timezone=schedule.timezone,
            next_runs=timetables.upcoming_runs(schedule, None, utcnow(), NEXT_RUNS),
        )


def _id_of(path: Path, settings: Mapping[str, Any]) -> str:
    return str(settings.get("dag_id") or schedule_file.dag_id_of(path))


def _taken(dag_id: str, holder: str) -> Conflict:
    return Conflict(
        f"The id {dag_id!r} is taken by {holder}. Choose another name (in a command, with --dag)."
    )
