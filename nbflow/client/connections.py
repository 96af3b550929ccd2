"""Connections: how hooks reach outside systems."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from nbflow.client.views import ConnectionView
from nbflow.model.base import Json
from nbflow.model.connection_formats import parse_extra
from nbflow.model.errors import Conflict, InputError, NotFound
from nbflow.model.masking import MASK, Masker, connection_secrets, is_sensitive, variable_secrets
from nbflow.model.records import ConnectionRecord
from nbflow.store import connections
from nbflow.store.database import Database


class Connections:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, conn_id: str) -> ConnectionRecord:
        """The connection with its secrets, from the environment or else the database."""
        found = connections.get(self._database, conn_id)
        if found is None:
            raise self._missing(conn_id)
        return found

    def add(self, connection: ConnectionRecord) -> None:
        if not self.load([connection]):
            raise Conflict(
                f"The connection {connection.conn_id!r} exists already. Delete it first, "
                "or add --overwrite."
            )

    def save(self, connection: ConnectionRecord, keep_secrets: bool = True) -> None:
        """Adds or replaces it. A form never saw the secrets, so those that it left alone stay."""
        stored = self._stored().get(connection.conn_id)
        if stored and keep_secrets:
            unchanged = connection.password in (None, MASK)
            connection = replace(
                connection,
                host=stored.host if MASK in (connection.host or "") else connection.host,
                password=stored.password if unchanged else connection.password or None,
                extra=_restored_extra(connection, stored),
            )
        self.load([connection], overwrite=True)

    def delete(self, conn_id: str) -> None:
        if not (self._database.exists() and connections.delete(self._database, conn_id)):
            raise self._missing(conn_id)

    def test(self, connection: str | ConnectionRecord) -> tuple[bool, str]:
        """Whether it works, and what happened."""
        from nbflow.authoring.connection import test_connection

        return test_connection(self.get(connection) if isinstance(connection, str) else connection)

    def export(self, strict: bool = True) -> list[ConnectionRecord]:
        """Every stored connection, with its secrets. Unless `strict`, unreadable ones are blank."""
        found = connections.stored(self._database)
        for each in found if strict else ():
            self.get(each.conn_id)  # Raises if another key encrypted it.
        return found

    def load(self, given: Iterable[ConnectionRecord], overwrite: bool = False) -> list[str]:
        """Stores all of them or none, and returns the ids of those that weren't passed over."""
        taken = () if overwrite else self._stored()
        new = [_checked(each) for each in given if each.conn_id not in taken]
        connections.put(self._database, *new)
        return [each.conn_id for each in new]

    def list(self) -> list[ConnectionView]:
        return [
            ConnectionView(
                each.conn_id,
                each.conn_type,
                each.description,
                each.host,
                each.port,
                each.schema,
                each.login,
                bool(each.password),
                each.extra,
            )
            for each in map(without_secrets, self._stored().values())
        ]

    def _stored(self) -> dict[str, ConnectionRecord]:
        return {each.conn_id: each for each in connections.stored(self._database)}

    def _missing(self, conn_id: str) -> NotFound:
        remedy = "`nbflow connections add` adds one."
        return NotFound.among("connection", conn_id, self._stored(), remedy)


def without_secrets(connection: ConnectionRecord) -> ConnectionRecord:
    extra, masker = connection.extra and MASK, Masker(connection_secrets(connection))
    with suppress(InputError):
        if table := parse_extra(connection.conn_id, connection.extra):
            extra = json.dumps(masker.mask_json(_masked(table)))
    # The host alone tells what in it is secret: a password `postgres` leaves that host's name be.
    host = connection.host and Masker(variable_secrets("", connection.host)).mask(connection.host)
    return replace(connection, host=host, password=connection.password and MASK, extra=extra)


def _masked(value: Json) -> Json:
    """Hides by name, which also covers secrets too short to be searched for."""
    if not isinstance(value, dict):
        return value
    return {key: MASK if is_sensitive(key) else _masked(each) for key, each in value.items()}


def _restored_extra(edited: ConnectionRecord, stored: ConnectionRecord) -> str | None:
    shown = without_secrets(stored).extra
    if edited.extra == shown:
        return stored.extra
    if MASK not in (edited.extra or ""):
        return edited.extra
    tables = (parse_extra(stored.conn_id, text) for text in (edited.extra, shown, stored.extra))
    return json.dumps(_restored(*tables))


def _restored(edited: Json, shown: Json, stored: Json) -> Json:
    if edited == shown:
        return stored
    if not all(isinstance(each, dict) for each in (edited, shown, stored)):
        return edited
    return {key: _restored(each, shown.get(key), stored.get(key)) for key, each in edited.items()}


def _checked(connection: ConnectionRecord) -> ConnectionRecord:
    if not re.fullmatch(r"[\w#!()\-.:/\\]{1,250}", connection.conn_id):
        raise InputError(
            f"{connection.conn_id[:40]!r} can't be a connection's id. "
            "Use up to 250 letters, digits, dashes, dots and underscores."
        )
    parse_extra(connection.conn_id, connection.extra)
    return connection
