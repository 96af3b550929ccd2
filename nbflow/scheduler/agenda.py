"""When each scheduled DAG next needs a look, so that an event costs only the DAGs it can affect."""

import logging
from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from nbflow.model.catalog import DagRecord
from nbflow.model.records import RunRecord
from nbflow.scheduler.firing import Fired, fire
from nbflow.store import dags

log = logging.getLogger("nbflow.scheduler")

_DAGS_A_TURN = 200
_AFTER_A_FAULT = timedelta(minutes=1)


class Agenda:
    def __init__(self) -> None:
        self._dags: dict[str, DagRecord] = {}
        self._marks: dict[str, object] = {}
        self._wake_at: dict[str, datetime] = {}
        self._waiting: set[str] = set()
        self._reloaded: set[str] = set()
        self._files_to_reload: set[str] = set()

    def read(self, db: sa.Connection, now: datetime) -> None:
        """After a DAG, or its pause state, has changed."""
        marks = dags.marks_of_active(db)
        changed = {dag_id for dag_id, _ in marks.items() ^ self._marks.items()}
        found = dags.named(db, changed)
        self._marks = marks
        for dag_id in changed:
            self._dags.pop(dag_id, None)
            self._wake_at.pop(dag_id, None)
            self._waiting.discard(dag_id)
        for dag in found:
            if dag.can_fire:
                self._dags[dag.dag_id], self._wake_at[dag.dag_id] = dag, now

    def review_all(self, now: datetime) -> None:
        self._wake_at = dict.fromkeys(self._dags, now)

    def review_waiting(self, now: datetime) -> None:
        self._wake_at |= dict.fromkeys(self._waiting, now)

    def review_consumers(self, now: datetime) -> None:
        consumers = (dag.dag_id for dag in self._dags.values() if dag.outline.schedule.assets)
        self._wake_at |= dict.fromkeys(consumers, now)

    def next_wake(self, held_files: Collection[str]) -> datetime | None:
        if not held_files:
            return min(self._wake_at.values(), default=None)
        free = (at for key, at in self._wake_at.items() if self._dags[key].file not in held_files)
        return min(free, default=None)

    def fire_due(
        self, db: sa.Connection, now: datetime, held_files: Collection[str]
    ) -> list[RunRecord]:
        """If the transaction then fails, call `review_all`."""
        due = sorted(
            (at, dag_id)
            for dag_id, at in self._wake_at.items()
            if at <= now and self._dags[dag_id].file not in held_files
        )
        made = []
        for _, dag_id in due[:_DAGS_A_TURN]:
            dag = dags.get(db, dag_id)
            fired = _fire_alone(db, dag, now) if dag and dag.can_fire else Fired([])
            self._note(dag_id, fired)
            made += fired.made
        return made

    def take_files_to_reload(self) -> set[str]:
        files, self._files_to_reload = self._files_to_reload, set()
        return files

    def _note(self, dag_id: str, fired: Fired) -> None:
        del self._wake_at[dag_id]
        if fired.wake_at:
            self._wake_at[dag_id] = fired.wake_at
        (self._waiting.add if fired.waits_for_room else self._waiting.discard)(dag_id)
        # Once for each used-up list, in case the load gives the same list again.
        if fired.needs_reload and (fired.made or dag_id not in self._reloaded):
            self._reloaded.add(dag_id)
            self._files_to_reload.add(self._dags[dag_id].file)


def _fire_alone(db: sa.Connection, dag: DagRecord, now: datetime) -> Fired:
    try:
        return fire(db, dag, now)
    except sa.exc.SQLAlchemyError:
        raise
    except Exception as error:  # One odd schedule must not stop the others.
        log.exception("Can't schedule %s", dag.dag_id)
        dags.change(db, dag.dag_id, reason=f"Its next run can't be worked out: {error}")
        return Fired([], wake_at=now + _AFTER_A_FAULT)
