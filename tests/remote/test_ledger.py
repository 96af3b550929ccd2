"""Drivers and workers meeting in the store, one step at a time."""

import pytest
from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.messages import Job, JobKind, Outcome, Waiting
from nbflow.model.records import TaskRecord
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.store import remote_jobs, runs, tasks
from nbflow.worker.remote import ledger, sessions
from nbflow.worker.remote.ledger import Ledger, Release, Start, Stop
from nbflow.worker.remote.sessions import Sessions
from nbflow.worker.remote.transport import Survey
from tests.support.history import add_run, spec_of

DONE = Outcome(0, TaskState.SUCCESS)


class Driver:
    """A ledger, with itself as the transport."""

    batch_size = 1

    def __init__(self, database, name):
        self.sent, self.finished, self.fault = [], [], None
        self._sessions = Sessions(self, lambda: None)
        self._ledger = Ledger(database, name, self._sessions)

    def turn(self, *orders):
        self._ledger.store(orders)
        self._ledger.collect()
        self._sessions.clean_up()
        reports, self.returned = self._ledger.take_results()
        return reports

    def send(self, session):
        if self.fault:
            raise self.fault
        self.sent.append(session.name)

    def survey(self, unclaimed, claimed):
        return Survey({}, {})

    def finish(self, session):
        self.finished.append(session)


class Store:
    def __init__(self, database):
        self._database, self.run = database, add_run(database, utcnow(), state="running")

    def __getattr__(self, name):
        def call(*arguments):
            with self._database.write() as db:
                return getattr(remote_jobs, name)(db, *arguments)

        return call

    def put(self, task):
        with self._database.write() as db:
            tasks.put(db, [task])
            return runs.get(db, self.run)

    def start(self, name, notebook=None, kind=JobKind.EXECUTE):
        task = TaskRecord(self.run, name, state=TaskState.RUNNING, try_number=1)
        job = Job(ord(name), kind, self.put(task), task)
        return Start(name, job, PinnedDag(spec_of(), ""), TaskSpec(name, notebook=notebook))

    def cancel(self, start):
        self.put(replace(start.job.task, state=TaskState.FAILED, reason="Cancelled"))


@pytest.fixture
def store(database, monkeypatch):
    for module in (ledger, sessions):
        monkeypatch.setattr(module, "CHECK_SECONDS", 0)
    return Store(database)


def test_an_old_driver_that_wakes_leaves_an_adopted_task_alone(database, store):
    old, new = Driver(database, "old"), Driver(database, "new")
    old.turn(start := store.start("a"))
    assert store.hold("a", "worker")
    new.turn(store.start("a"))

    (report,) = old.turn(Stop(start.job.id, "Its driver was lost"), Release(store.run))

    assert report.state is TaskState.FAILED
    assert (old.finished, new.sent) == ([], [])
    assert [each.stop for each in store.open_in("a")] == [None]
    store.record("a", DONE)
    assert new.turn() == [replace(DONE, job=start.job.id)]


def test_a_cancel_reaches_a_worker_with_no_driver_and_ends_an_unclaimed_job(database, store):
    driver, held, waiting = Driver(database, "d"), store.start("a"), store.start("b")
    driver.turn(held, waiting)
    store.hold("a", "worker")
    store.cancel(held), store.cancel(waiting)
    assert [each.stop for each in store.open_in("a")] == ["Cancelled"]

    reports = driver.turn(*(Stop(each.job.id, "Cancelled") for each in (held, waiting)))

    assert [each.job for each in reports] == [waiting.job.id]
    assert not store.hold("b", "worker")


def test_a_silent_workers_late_word_doesnt_count(database, store, monkeypatch):
    driver = Driver(database, "d")
    driver.turn(store.start("a"))
    store.hold("a", "host:1 token")
    monkeypatch.setattr(sessions, "LOST_SECONDS", -1)
    assert driver.turn() == []  # It has just beaten.

    (lost,) = driver.turn()

    assert lost.retry_at_once and "host:1, was lost" in lost.reason
    store.record("a", DONE)
    assert not store.hold("a", "host:1 token")
    assert store.news(["a"])["a"].state is TaskState.FAILED


def test_the_next_driver_finds_a_notebooks_worker_between_tasks(database, store):
    Driver(database, "old").turn(store.start("a", notebook=""))
    store.hold("a", "worker"), store.record("a", DONE)
    new = Driver(database, "new")

    new.turn(store.start("b", ""), store.start("c", "", JobKind.CLOSE_NOTEBOOK))
    new.turn(store.start("d", ""))  # Cleared while it closes.

    assert sorted(each.key for each in store.open_in("a")) == ["b", "c"]
    assert new.sent[-1] == "d"


def test_a_notebook_that_no_worker_has_is_closed_without_one(database, store):
    driver, close = Driver(database, "d"), store.start("a", "", JobKind.CLOSE_NOTEBOOK)
    driver.turn(close)
    assert (driver.returned, driver.sent) == ([close], [])


def test_a_run_that_is_cleared_as_it_is_released_keeps_its_new_job(database, store):
    driver = Driver(database, "d")
    assert driver.turn(Release(store.run), store.start("a")) == []
    assert store.hold("a", "worker")


def test_a_task_waits_for_a_broker_but_fails_on_a_wrong_setting(database, store):
    driver = Driver(database, "d")
    driver.fault = NbflowError("The broker is down")
    assert driver.turn(start := store.start("a")) == [Waiting(start.job.id, "The broker is down")]
    driver.fault = InputError("Set broker_url")
    assert driver.turn()[-1].reason == "Set broker_url"
