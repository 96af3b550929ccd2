"""On PostgreSQL the engine commits each statement, and only `write` begins a transaction."""

from contextlib import suppress

from nbflow.store import leases, snapshots


def holders(database, *names):
    with database.read() as db:
        return [leases.holder(db, name) for name in names]


def test_a_write_is_seen_whole_or_not_at_all(database):
    for _ in range(8):  # psycopg begins to prepare a statement at its sixth use.
        with suppress(ZeroDivisionError), database.write() as db:
            leases.take(db, "a", "lost")
            leases.take(db, "b", "lost")
            raise ZeroDivisionError
    with database.write() as db:
        leases.take(db, "a", "kept")
        assert holders(database, "a", "b") == [None, None]
    assert holders(database, "a", "b") == ["kept", None]


def test_lone_statements_still_commit_after_a_backup(database, tmp_path):
    with database.read() as db:
        snapshots.write(db, tmp_path / "copy.db")
    with database.autocommit() as first, database.autocommit() as second:
        leases.take(first, "a", "kept")
        leases.take(second, "b", "kept")
    assert holders(database, "a", "b") == ["kept", "kept"]
