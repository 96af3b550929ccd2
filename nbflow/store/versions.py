"""The versions of DAGs that runs are pinned to. Equal content is stored once."""

from hashlib import sha256

import msgspec
import sqlalchemy as sa

from nbflow.model.spec import DagSpec, PinnedDag
from nbflow.store.tables import dags, sources, versions


def save(db: sa.Connection, dag: PinnedDag) -> str:
    source = _digest(dag.source.encode())
    version = _digest(source.encode() + msgspec.json.encode(dag.spec))
    if db.scalar(sa.select(versions.c.version).filter_by(version=version)) is None:
        if db.scalar(sa.select(sources.c.digest).filter_by(digest=source)) is None:
            db.execute(sources.insert(), {"digest": source, "text": dag.source})
        db.execute(versions.insert(), {"version": version, "source": source, "spec": dag.spec})
    return version


def pinned(db: sa.Connection, version: str) -> PinnedDag:
    query = sa.select(versions.c.spec, sources.c.text).join_from(versions, sources)
    return PinnedDag(*db.execute(query.where(versions.c.version == version)).one())


def spec(db: sa.Connection, version: str) -> DagSpec:
    found: DagSpec = db.execute(sa.select(versions.c.spec).filter_by(version=version)).scalar_one()
    return found


def current(db: sa.Connection, dag_id: str) -> str | None:
    found: str | None = db.scalar(sa.select(dags.c.version).filter_by(dag_id=dag_id))
    return found


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:24]
