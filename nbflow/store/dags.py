"""The catalog of DAGs: each one's current version, pause state and place in its schedule."""

import glob
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.catalog import DagRecord
from nbflow.model.errors import NotFound
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec, PinnedDag
from nbflow.store import assets, dag_files, tables, versions
from nbflow.store.columns import holds, records, undecoded
from nbflow.store.dialects import among, upsert
from nbflow.store.tables import dags, files, missed_ticks, runs

MISSED_KEPT = 1_000

_ONE = dags.select().where(dags.c.dag_id == sa.bindparam("wanted"))
_CHANGE = dags.update().where(dags.c.dag_id == sa.bindparam("wanted"))


def find(
    db: sa.Connection, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[DagRecord]:
    select = dags.select().where(*conditions).order_by(dags.c.dag_id).limit(limit)
    return records(DagRecord, db.execute(select))


def ids(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[str]:
    return sorted(db.scalars(sa.select(dags.c.dag_id).where(*conditions)).all())


def matching(
    db: sa.Connection, pattern: str, tags: Collection[str], only_active: bool, paused: bool | None
) -> list[str]:
    """The ids that hold `pattern`, in any case. In it `%` is any text and `_` any character."""
    wanted: list[sa.ColumnElement[bool]] = [dags.c.in_folder] if only_active else []
    wanted += [] if paused is None else [dags.c.paused == paused]
    if pattern.isascii():  # SQLite knows the case of no other letters.
        wanted.append(dags.c.dag_id.ilike(f"%{pattern.replace('/', '//')}%", escape="/"))
    if tags:
        near = find(db, *wanted, sa.or_(*(holds(dags.c.outline, tag) for tag in tags)))
        found = sorted(dag.dag_id for dag in near if not set(tags).isdisjoint(dag.outline.tags))
    else:
        found = ids(db, *wanted)
    if pattern.isascii():
        return found
    shell_style = f"*{glob.escape(pattern).replace('%', '*').replace('_', '?').lower()}*"
    return [dag_id for dag_id in found if fnmatchcase(dag_id.lower(), shell_style)]


def named(db: sa.Connection, dag_ids: Collection[str]) -> list[DagRecord]:
    return find(db, among(db, dags.c.dag_id, dag_ids)) if dag_ids else []


def marks_of_active(db: sa.Connection) -> dict[str, object]:
    """Each changes with its DAG's definition or activation, and is far quicker to read."""
    select = sa.select(dags.c.dag_id, dags.c.version, undecoded(dags.c.active_since))
    rows = db.execute(select.where(dags.c.in_folder, ~dags.c.paused)).all()
    return {dag_id: (version, since) for dag_id, version, since in rows}


def holding(db: sa.Connection, text: str) -> list[DagRecord]:
    """All whose outline has this key or this value, and perhaps others. It decodes no more."""
    return find(db, holds(dags.c.outline, text))


def mentioning(db: sa.Connection, words: Iterable[str]) -> list[DagRecord]:
    """All whose outline has each of these words, in any letter case, and perhaps others."""
    text = sa.type_coerce(dags.c.outline, sa.Text)
    folded = " ".join(words).casefold().replace("ss", " ")  # That may stand for ß.
    # Only these characters stand in JSON as they are, and have a case that SQLite knows.
    parts = set(re.findall(r"[\w.-]+", folded, re.ASCII))
    return find(db, *(text.icontains(part, autoescape=True) for part in parts))


def with_assets(db: sa.Connection) -> list[DagRecord]:
    """All that wait for an asset or update one, and perhaps others."""
    naming = sa.select(tables.versions.c.version).where(tables.NAMES_ASSETS)
    return find(db, dags.c.version.in_(naming))


def run_lately(db: sa.Connection, count: int) -> list[DagRecord]:
    """The `count` DAGs whose runs were made last."""
    latest = sa.select(sa.func.max(runs.c.id)).where(runs.c.dag_id == dags.c.dag_id)
    order = (latest.scalar_subquery().desc().nulls_last(), dags.c.dag_id)
    return named(db, db.scalars(sa.select(dags.c.dag_id).order_by(*order).limit(count)).all())


def get(db: sa.Connection, dag_id: str) -> DagRecord | None:
    return next(iter(records(DagRecord, db.execute(_ONE, {"wanted": dag_id}))), None)


def require(db: sa.Connection, dag_id: str) -> DagRecord:
    if found := get(db, dag_id):
        return found
    raise NotFound.among("DAG", dag_id, ids(db), "`nbflow dags list` shows those that there are.")


def in_folder(
    db: sa.Connection, dag_ids: Collection[str] | None = None
) -> dict[str, tuple[str, str]]:
    """The file and the version of each DAG that dags/ gives, or of each of these."""
    select = sa.select(dags.c.dag_id, dags.c.file, dags.c.version).where(dags.c.in_folder)
    if dag_ids is not None:
        select = select.where(among(db, dags.c.dag_id, dag_ids))
    return {dag_id: (file, version) for dag_id, file, version in db.execute(select).all()}


def register(db: sa.Connection, dag: PinnedDag, now: datetime) -> str:
    """Records a DAG that is run by hand, and returns its version. It displaces none in dags/."""
    version, known = versions.save(db, dag), get(db, dag.spec.dag_id)
    if known is None:
        add(db, dag.spec, version, now, in_folder=False)
    elif not known.in_folder and known.file == dag.spec.file:
        change(db, known.dag_id, **definition(dag.spec, version), problem="")
    # A file in dags/ that is only broken for now keeps its DAG, and its pause state.
    elif not known.in_folder and not db.scalar(sa.select(files.c.file).filter_by(file=known.file)):
        change(db, known.dag_id, **definition(dag.spec, version), problem="", paused=True)
    return version


def add(db: sa.Connection, spec: DagSpec, version: str, now: datetime, *, in_folder: bool) -> None:
    row = {"dag_id": spec.dag_id, "in_folder": in_folder, "paused": spec.paused_at_first}
    db.execute(dags.insert(), row | definition(spec, version) | activation(db, now))


def definition(spec: DagSpec, version: str) -> dict[str, Any]:
    return {"version": version, "file": spec.file, "outline": replace(spec, tasks=(), groups=())}


def activation(db: sa.Connection, now: datetime) -> dict[str, Any]:
    """Ticks and asset events from before a DAG became active aren't its concern."""
    return {"active_since": now, "last_asset_event": assets.latest_id(db)}


def change(db: sa.Connection, dag_id: str, /, **fields: Any) -> None:
    db.execute(_CHANGE, {"wanted": dag_id} | fields)


def set_paused(
    db: sa.Connection, dag_id: str, paused: bool, now: datetime, reason: str = ""
) -> None:
    if require(db, dag_id).paused != paused:
        change(db, dag_id, paused=paused, reason=reason, **({} if paused else activation(db, now)))


def delete(db: sa.Connection, dag: DagRecord, now: datetime) -> None:
    """Leaves its runs. If its file is still in dags/, it turns up again, paused."""
    db.execute(missed_ticks.delete().filter_by(dag_id=dag.dag_id))
    db.execute(dags.delete().filter_by(dag_id=dag.dag_id))
    dag_files.outdate(db, dag.file, now)


def missed(db: sa.Connection, dag_id: str, limit: int = MISSED_KEPT) -> list[RunDates]:
    """Ticks that were passed over and have no run yet, newest first."""
    has_run = sa.exists().where(runs.c.dag_id == dag_id, runs.c.dated == missed_ticks.c.tick)
    select = sa.select(missed_ticks.c.dates).filter_by(dag_id=dag_id).where(~has_run)
    return list(db.scalars(select.order_by(missed_ticks.c.tick.desc()).limit(limit)))


def add_missed(db: sa.Connection, dag_id: str, passed: Sequence[RunDates]) -> None:
    if not passed:
        return
    upsert(
        db,
        missed_ticks,
        [
            {"dag_id": dag_id, "tick": dates.logical_date or dates.run_after, "dates": dates}
            for dates in passed
        ],
    )
    ticks = sa.select(missed_ticks.c.tick).filter_by(dag_id=dag_id)
    oldest = ticks.order_by(missed_ticks.c.tick.desc()).offset(MISSED_KEPT).limit(1)
    if too_old := db.scalar(oldest):
        db.execute(
            missed_ticks.delete().filter_by(dag_id=dag_id).where(missed_ticks.c.tick <= too_old)
        )


def forget_missed_after(db: sa.Connection, dag_id: str, now: datetime) -> None:
    db.execute(missed_ticks.delete().filter_by(dag_id=dag_id).where(missed_ticks.c.tick > now))
