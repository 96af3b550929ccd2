"""What each file in dags/ gave when it was last loaded."""

from collections.abc import Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.catalog import FileRecord
from nbflow.model.errors import LoadError
from nbflow.store.columns import records, undecoded
from nbflow.store.dialects import among, upsert
from nbflow.store.tables import HAS_ERRORS, files


def find(db: sa.Connection, names: Iterable[str] | None = None) -> dict[str, FileRecord]:
    select = files.select().order_by(files.c.file)
    if names is not None:
        select = select.where(among(db, files.c.file, names))
    return {record.file: record for record in records(FileRecord, db.execute(select))}


def load_marks(db: sa.Connection) -> dict[str, object]:
    """Each changes when its file is loaded again, and is far quicker to read than its record."""
    return dict(db.execute(sa.select(files.c.file, undecoded(files.c.loaded_at))).all())


def errors(db: sa.Connection) -> list[LoadError]:
    select = sa.select(files.c.errors, files.c.clashes).order_by(files.c.file)
    rows = db.execute(select.where(HAS_ERRORS))
    return [error for failures, clashes in rows for error in (*failures, *clashes)]


def put(db: sa.Connection, given: Iterable[FileRecord]) -> None:
    upsert(db, files, [asdict(record) for record in given])


def delete(db: sa.Connection, names: Iterable[str]) -> None:
    for name in names:
        db.execute(files.delete().filter_by(file=name))
