"""Pools: named limits on how many tasks run at once."""

from collections import Counter
from collections.abc import Mapping

from nbflow.client.inputs import checked_name
from nbflow.client.views import PoolView
from nbflow.model.base import Json
from nbflow.model.errors import Conflict, InputError, NotFound
from nbflow.model.spec import DEFAULT_POOL
from nbflow.store import pools, signals
from nbflow.store.database import Database
from nbflow.store.pools import UNLIMITED, PoolRecord

MOST_SLOTS = 1_000_000_000


class Pools:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> PoolView:
        known = {pool.name: pool for pool in self.list()}
        if name not in known:
            raise NotFound.among("pool", name, known, "`nbflow pools set` adds one.")
        return known[name]

    def set(self, name: str, slots: int, description: str = "") -> PoolView:
        return self.load({name: {"slots": slots, "description": description}})[0]

    def delete(self, name: str) -> None:
        self.get(name)
        if name == DEFAULT_POOL:
            raise Conflict(f"{name} can't be deleted. Set its slots to -1 to lift its limit.")
        with self._database.write(signals.SLOTS) as db:
            pools.delete(db, name)

    def export(self) -> dict[str, Json]:
        return {
            pool.name: {
                "slots": pool.slots,
                "description": pool.description,
                "include_deferred": False,
            }
            for pool in self.list()
        }

    def load(self, given: Mapping[str, Json]) -> list[PoolView]:
        """Sets all of an export's pools, or none."""
        new = [_record(name, fields) for name, fields in given.items()]
        with self._database.write(signals.SLOTS) as db:
            pools.put(db, *new)
        names = {pool.name for pool in new}
        return [pool for pool in self.list() if pool.name in names]

    def list(self) -> list[PoolView]:
        if not self._database.exists():
            return [PoolView(DEFAULT_POOL, UNLIMITED, 0, "Default pool")]
        used: Counter[str] = Counter()
        with self._database.read() as db:
            for holding in pools.holdings(db):
                used[holding.pool] += holding.slots
            found = pools.find(db).values()
        return [
            PoolView(each.name, each.slots, used[each.name], each.description) for each in found
        ]


def _record(name: str, fields: Json) -> PoolRecord:
    if not isinstance(fields, dict):
        raise InputError(f'The pool {name!r} must be an object such as {{"slots": 4}}.')
    fields = {key.strip().lower(): value for key, value in fields.items()}
    try:
        slots = int(str(fields.get("slots")))
    except ValueError:
        slots = None
    if slots is None or not UNLIMITED <= slots <= MOST_SLOTS:
        raise InputError(f"The pool {name!r} needs a whole number of slots, or -1 for no limit.")
    if fields.get("include_deferred"):
        raise InputError(
            f"The pool {name!r} sets include_deferred, but a deferred task never holds a slot "
            "in nbflow. Leave it out."
        )
    return PoolRecord(checked_name("pool", name), slots, str(fields.get("description") or ""))
