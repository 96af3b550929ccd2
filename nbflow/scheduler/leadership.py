"""One scheduler leads, by a lease, and the others stand by."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from nbflow.model.base import utcnow
from nbflow.model.records import ProcessRecord
from nbflow.store import leases, presence, processes, signals
from nbflow.store.database import Database

TAKEOVER_SECONDS = 3.0

_BEAT_BESIDE_OTHERS = 0.6
_BEAT_ALONE = 5.0
_FORGET_SECONDS = 60


class Deposed(Exception):
    """Another scheduler took the lease while this one was frozen or cut off."""


class Leadership:
    def __init__(self, database: Database) -> None:
        self.me = processes.this_process("scheduler", utcnow())
        self.leads = False
        self.others: list[ProcessRecord] = []
        self._database = database
        self._silence = processes.Silence()
        self._announced = False
        self._note = presence.announce(database.project, self.me)

    @property
    def beat_seconds(self) -> float:
        """A lone scheduler has no one to reassure, and lets the disk rest."""
        alone = not any(other.role == "scheduler" for other in self.others)
        return _BEAT_ALONE if alone else _BEAT_BESIDE_OTHERS

    def beat(self) -> None:
        with self._database.write() as db:
            processes.beat(db, self.me, utcnow())
            others = [each for each in processes.find(db) if each.id != self.me.id]
            self.others = [each for each in others if self._remains(db, each)]
            holder = leases.holder(db, leases.SCHEDULER)
            leader = next((each for each in self.others if each.id == holder), None)
            leads = leader is None or self._silence.seconds(leader) > TAKEOVER_SECONDS
            if leads and holder != self.me.id:
                leases.take(db, leases.SCHEDULER, self.me.id)
        if leads != self.leads or not self._announced:
            self._database.notify(signals.PROCESSES)
        self.leads, self._announced = leads, True

    @contextmanager
    def write(self, *topics: str) -> Iterator[sa.Connection]:
        """A transaction that only the leader can commit."""
        with self._database.write(*topics) as db:
            if leases.holder(db, leases.SCHEDULER) != self.me.id:
                self.leads = False
                raise Deposed
            yield db

    def resign(self) -> None:
        with self._database.write(signals.PROCESSES) as db:
            leases.release(db, self.me.id)
            processes.forget(db, self.me.id)
        self.leads = False

    def close(self) -> None:
        self._note.close()

    def _remains(self, db: sa.Connection, other: ProcessRecord) -> bool:
        """A dead driver's record stays in the store, for the driver that recovers its runs."""
        lost = not processes.is_local(other) and self._silence.seconds(other) > _FORGET_SECONDS
        if not (lost or presence.is_gone(self._database, other)):
            return True
        if other.role == "scheduler":
            processes.forget(db, other.id)
            presence.withdraw(self._database.project, other.id)
        return False
