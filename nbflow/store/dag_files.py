"""What each file in dags/ gave when it was last loaded."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.catalog import Claim, FileRecord, Stamps
from nbflow.model.errors import LoadError
from nbflow.store.columns import holds, records, undecoded
from nbflow.store.dialects import among, upsert
from nbflow.store.tables import HAS_ERRORS, files


def find(db: sa.Connection, names: Iterable[str] | None = None) -> dict[str, FileRecord]:
    return _where(db) if names is None else _where(db, among(db, files.c.file, names))


def naming(db: sa.Connection, names: Iterable[str]) -> dict[str, FileRecord]:
    """All whose claims have one of these DAG ids or source files, and perhaps others."""
    return _where(db, sa.or_(*(holds(files.c.claims, name) for name in names)))


def with_errors(db: sa.Connection) -> dict[str, FileRecord]:
    return _where(db, HAS_ERRORS)


def stamps(db: sa.Connection) -> dict[str, Stamps]:
    return dict(db.execute(sa.select(files.c.file, files.c.stamps)).all())


def claims(db: sa.Connection, ending: str) -> dict[str, tuple[Stamps, tuple[Claim, ...]]]:
    select = sa.select(files.c.file, files.c.stamps, files.c.claims)
    rows = db.execute(select.where(files.c.file.endswith(ending))).all()
    return {file: (stamps, claims) for file, stamps, claims in rows}


def load_marks(db: sa.Connection) -> dict[str, object]:
    """Each changes when its file is loaded again, and is far quicker to read than its record."""
    return dict(db.execute(sa.select(files.c.file, undecoded(files.c.loaded_at))).all())


def errors(db: sa.Connection) -> list[LoadError]:
    return [error for file in with_errors(db).values() for error in (*file.errors, *file.clashes)]


def put(db: sa.Connection, given: Iterable[FileRecord]) -> None:
    upsert(db, files, [asdict(record) for record in given])


def delete(db: sa.Connection, names: Iterable[str]) -> None:
    for name in names:
        db.execute(files.delete().filter_by(file=name))


def outdate(db: sa.Connection, name: str, now: datetime) -> None:
    """Has the file loaded again."""
    db.execute(files.update().filter_by(file=name).values(stamps=Stamps(), loaded_at=now))


def _where(
    db: sa.Connection, *conditions: sa.ColumnElement[bool] | sa.TextClause
) -> dict[str, FileRecord]:
    rows = db.execute(files.select().where(*conditions).order_by(files.c.file))
    return {record.file: record for record in records(FileRecord, rows)}
