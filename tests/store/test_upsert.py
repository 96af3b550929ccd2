from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.records import Failure, TaskDetail, TaskRecord
from nbflow.store import tasks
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
