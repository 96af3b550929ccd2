"""What each file in dags/ gave when it was last loaded."""

from collections.abc import Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.catalog import FileRecord
from nbflow.model.errors import LoadError
from nbflow.store.columns import records
from nbflow.store.dialects import upsert
from nbflow.store.tables import files


def find(db: sa.Connection) -> dict[str, FileRecord]:
    rows = db.execute(files.select().order_by(files.c.file))
    return {record.file: record for record in records(FileRecord, rows)}


def errors(db: sa.Connection) -> list[LoadError]:
    rows = db.execute(sa.select(files.c.errors, files.c.clashes).order_by(files.c.file))
    return [error for failures, clashes in rows for error in (*failures, *clashes)]


def put(db: sa.Connection, given: Iterable[FileRecord]) -> None:
    upsert(db, files, [asdict(record) for record in given])


def delete(db: sa.Connection, names: Iterable[str]) -> None:
    for name in names:
        db.execute(files.delete().filter_by(file=name))
