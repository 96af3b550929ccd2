"""The record of updates to assets, which Airflow 2 calls datasets."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.records import AssetEvent
from nbflow.store.columns import records
from nbflow.store.tables import asset_events


def add(db: sa.Connection, events: Iterable[AssetEvent]) -> None:
    rows = [
        {name: value for name, value in asdict(each).items() if name != "id"} for each in events
    ]
    if rows:
        db.execute(asset_events.insert(), rows)


def find(db: sa.Connection, assets: Collection[str], after: int = 0) -> list[AssetEvent]:
    """Oldest first, from the event after the one with the id `after`."""
    select = asset_events.select().where(
        asset_events.c.asset.in_(assets), asset_events.c.id > after
    )
    return records(AssetEvent, db.execute(select.order_by(asset_events.c.id)))


def updated(db: sa.Connection, assets: Collection[str], after: int) -> set[str]:
    """Those that have an event after the one with the id `after`, however many that are."""
    later = sa.select(asset_events.c.id).where(asset_events.c.id > after).limit(1)
    return {asset for asset in assets if db.scalar(later.filter_by(asset=asset))}


def latest_id(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.max(asset_events.c.id))) or 0
