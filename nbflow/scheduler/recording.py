"""Brings the table of DAGs into line with what the files in dags/ gave."""

from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import PurePath
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.catalog import Claim, DagRecord, FileRecord, Stamps
from nbflow.model.schedule import Listed, Once
from nbflow.model.spec import DagSpec, LoadedFile, PinnedDag
from nbflow.model.states import Dialect
from nbflow.notebook.schedule_file import is_schedule_file
from nbflow.scheduler.claims import settle
from nbflow.store import dag_files, dags, versions

_MOST_SOUGHT = 20  # Past this many names, reading every file's record is quicker.
_DIALECTS = {
    Dialect.NBFLOW: "nbflow",
    Dialect.AIRFLOW_2: "Airflow 2",
    Dialect.AIRFLOW_3: "Airflow 3",
}


def record(
    db: sa.Connection,
    loads: Iterable[tuple[LoadedFile, Stamps]],
    gone: Collection[str],
    now: datetime,
) -> None:
    new = [_file_record(db, loaded, stamps, now) for loaded, stamps in loads]
    old = dag_files.find(db, [*gone, *(each.file for each in new)]).values()
    dag_files.delete(db, gone)
    dag_files.put(db, new)
    files = _affected(db, old, new)
    held = dags.in_folder(db, _names([*old, *files.values()]))
    winners, clashes = settle(files.values(), {dag_id: file for dag_id, (file, _) in held.items()})
    for name, file in files.items():
        if file.clashes != (own := tuple(clash for clash in clashes if clash.file == name)):
            dag_files.put(db, [replace(file, clashes=own)])
    for dag_id, (name, claim) in winners.items():
        if held.get(dag_id) != (name, claim.version):
            _define(db, versions.spec(db, claim.version), claim.version, now)
    for dag_id in held.keys() - winners.keys():
        dags.change(db, dag_id, in_folder=False, problem=_problem(held[dag_id][0], files))


def _affected(
    db: sa.Connection, old: Collection[FileRecord], new: Collection[FileRecord]
) -> dict[str, FileRecord]:
    """The files that share a DAG id or a notebook with a changed one, however indirectly."""
    # A broken schedule holds back notebooks that it doesn't name.
    if any(each.errors and is_schedule_file(PurePath(each.file)) for each in (*old, *new)):
        return dag_files.find(db)
    found = dag_files.with_errors(db) | {each.file: each for each in new}
    sought: set[str] = set()
    while names := _names([*old, *found.values()]) - sought:
        if len(names) > _MOST_SOUGHT:
            return dag_files.find(db)
        found |= dag_files.naming(db, names)
        sought |= names
    return dict(sorted(found.items()))


def _names(files: Iterable[FileRecord]) -> set[str]:
    return {name for file in files for c in file.claims for name in (c.dag_id, c.source_file)}


def _file_record(
    db: sa.Connection, loaded: LoadedFile, stamps: Stamps, now: datetime
) -> FileRecord:
    claims = tuple(
        Claim(
            spec.dag_id,
            spec.source_file,
            versions.save(db, PinnedDag(spec, loaded.source)),
            spec.is_imported,
        )
        for spec in loaded.dags
    )
    return FileRecord(loaded.file, loaded.errors, claims, stamps=stamps, loaded_at=now)


def _define(db: sa.Connection, spec: DagSpec, version: str, now: datetime) -> None:
    known = dags.get(db, spec.dag_id)
    if known is None:
        dags.add(db, spec, version, now, in_folder=True)
        return
    fields = dags.definition(spec, version) | {"in_folder": True, "problem": ""}
    if spec.schedule.assets and not known.outline.schedule.assets:
        fields |= dags.activation(db, now)
    dags.change(db, spec.dag_id, **fields | consequences(known, spec, now))


def consequences(known: DagRecord, spec: DagSpec, now: datetime) -> dict[str, Any]:
    """What else changes when a DAG is defined anew."""
    old, new = known.outline.schedule, spec.schedule
    fields: dict[str, Any] = {}
    rescheduled = (old.ticks, old.timezone) != (new.ticks, new.timezone)
    both_listed = isinstance(old.ticks, Listed) and isinstance(new.ticks, Listed)
    if (rescheduled and not both_listed) or not (known.in_folder or known.problem):
        fields["active_since"] = now
    if isinstance(new.ticks, Once) and spec.dialect is Dialect.NBFLOW:
        put_off = new.start_date != old.start_date and (new.start_date or now) > now
        if old.ticks != new.ticks or put_off:
            fields["last_tick"] = None
    if not known.paused and (reason := _why_pause(known, spec)):
        fields |= {"paused": True, "reason": reason}
    return fields


def _why_pause(known: DagRecord, spec: DagSpec) -> str:
    if known.outline.dialect != spec.dialect:
        return (
            f"An edit changed it from {_DIALECTS[known.outline.dialect]} to "
            f"{_DIALECTS[spec.dialect]}, which dates runs differently. "
            "Check its next runs, then unpause it."
        )
    if is_schedule_file(PurePath(known.file)) and not is_schedule_file(PurePath(spec.file)):
        return f"Its schedule, {known.file}, was removed."
    return ""


def _problem(name: str, files: dict[str, FileRecord]) -> str:
    if name not in files:
        return f"Its file, {name}, is gone from dags/ or is ignored."
    if errors := files[name].errors:
        return f"Its file, {name}, doesn't load: {errors[0].message}"
    return f"Its file, {name}, no longer defines it. `nbflow check dags` shows any errors."
