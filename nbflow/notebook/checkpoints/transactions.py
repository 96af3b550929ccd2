"""Takes back what a failed attempt left uncommitted on a connection that its retry will use."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_savepoints = (f"nbflow_attempt_{count}" for count in itertools.count())
_POSTGRES_IS_OPEN = {0: False, 2: True}  # By libpq's status. In the others, nothing can be done.


@dataclass(frozen=True)
class Mark:
    savepoint: str | None = None  # Else no transaction was open.


def mark(connection: Any, will_retry: bool) -> Mark | None:
    """None if it is no connection that can be brought back to this point."""
    with suppress(Exception):
        is_open = _is_in_transaction(connection)
        if is_open is False:
            return Mark()
        if is_open and will_retry and _takes_savepoints(_driver_of(connection)):
            savepoint = next(_savepoints)
            _execute(connection, f"SAVEPOINT {savepoint}")
            return Mark(savepoint)
    return None


def undo(connection: Any, to: Mark) -> bool:
    """Whether it can still be used."""
    if to.savepoint:
        with suppress(Exception):  # It is gone if the attempt ended that transaction.
            _execute(connection, f"ROLLBACK TO SAVEPOINT {to.savepoint}")
            return True
    with suppress(Exception):
        connection.rollback()
        return True
    return False


def _is_in_transaction(connection: Any) -> bool | None:
    if not hasattr(type(connection), "rollback"):
        return None
    packages = _packages_of(connection)
    if "sqlite3" in packages:
        return bool(connection.in_transaction)
    if packages & {"psycopg", "psycopg2"}:
        is_async = hasattr(connection, "__aenter__")
        return None if is_async else _POSTGRES_IS_OPEN.get(connection.info.transaction_status)
    if "pymysql" in packages:
        return bool(connection.server_status & 1)
    if "sqlalchemy" in packages and not hasattr(connection, "__aenter__"):
        return bool(connection.in_transaction())
    return None


def _takes_savepoints(driver: Any) -> bool:
    """PyMySQL would throw away the rows that a streaming cursor has yet to read."""
    return bool(_packages_of(driver) & {"sqlite3", "psycopg", "psycopg2"})


def _driver_of(connection: Any) -> Any:
    is_wrapper = hasattr(type(connection), "exec_driver_sql")
    return connection.connection.dbapi_connection if is_wrapper else connection


def _execute(connection: Any, statement: str) -> None:
    _driver_of(connection).cursor().execute(statement)


def _packages_of(value: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
