import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.errors import StoreError
from nbflow.model.records import Failure, TaskDetail, TaskRecord
from nbflow.store import tasks
from nbflow.store.database import Database
from tests.support.history import add_run


def test_many_rows_at_once_are_stored_as_one_at_a_time_would_be(database):
    run, odd = add_run(database, utcnow()), 'it\'s "é"\n\\ %s :rows'
    detail = TaskDetail(failure=Failure("a\0b"))
    first = TaskRecord(run, odd, reason=odd, started_at=utcnow(), detail=detail)
    second = TaskRecord(run, "second")
    with database.write() as db:
        tasks.put(db, [second])
        tasks.put(db, [replace(first, reason="replaced"), first, replace(second, try_number=2)])
        assert tasks.find(db, run) == [first, replace(second, try_number=2)]


@pytest.mark.parametrize("door", ["write", "autocommit"])
def test_a_connection_lost_in_a_write_is_reported_once(project, postgres_url, door, caplog):
    database = Database(project, postgres_url)
    record = TaskRecord(add_run(database, utcnow()), "a")

    def write_after_losing_the_connection():
        with getattr(database, door)() as db, database.read() as other:
            backend = db.scalar(sa.func.pg_backend_pid())
            other.scalar(sa.func.pg_terminate_backend(backend, 10_000))
            tasks.put(db, [record])

    with pytest.raises(StoreError, match="terminating connection"):
        write_after_losing_the_connection()
    assert not caplog.records
    with database.write() as db:
        tasks.put(db, [record])
    database.close()
