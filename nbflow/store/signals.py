"""Wake-ups between processes: named pipes beside SQLite, LISTEN and NOTIFY on PostgreSQL.

A wake-up may be lost, so every listener also sweeps now and then.
"""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

from nbflow.model.errors import StoreError

if TYPE_CHECKING:
    from nbflow.store.database import Database

DAGS = "dags"  # A DAG, its pause state or a load error changed.
RUNS = "runs"  # A run was created, cleared, cancelled, released or ended, or a task was marked.
PROGRESS = "progress"  # Tasks changed state. Only views care.
SLOTS = "slots"  # A pool changed, or a slot that others may wait for came free.
ASSETS = "assets"
JOBS = "jobs"  # A job for another machine was added or stopped.
OUTCOMES = "outcomes"  # Another machine recorded how a job went.
SECRETS = "secrets"  # A variable or a connection changed.
PROCESSES = "processes"  # A scheduler or a driver started or stopped.


class Listener(Protocol):
    def fileno(self) -> int:
        """Readable when `drain` has topics."""

    def drain(self) -> set[str]:
        """Never blocks. Raises `StoreError` if the connection is lost; listen anew then."""

    def close(self) -> None: ...


def listen(database: "Database") -> Listener:
    return _PipeListener(database) if database.is_sqlite else _ServerListener(database)


def notify(database: "Database", topics: Sequence[str]) -> None:
    text = " ".join(topics) + " "
    if not database.is_sqlite:
        with suppress(StoreError), database.autocommit() as connection:
            connection.exec_driver_sql("SELECT pg_notify('nbflow', %s)", (text,))
        return
    with suppress(OSError):
        for pipe in list(database.project.state.joinpath("wake").glob("*.pipe")):
            try:
                with open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as file:
                    file.write(text.encode())
            except OSError as error:
                # On a shared disk, only its own host can tell that a pipe's reader is gone.
                if error.errno == errno.ENXIO and pipe.name.startswith(f"{os.uname().nodename}@"):
                    pipe.unlink(missing_ok=True)


class _PipeListener:
    def __init__(self, database: "Database") -> None:
        database.start_project()
        folder = database.project.state / "wake"
        folder.mkdir(exist_ok=True)
        self._path = folder / f"{os.uname().nodename}@{os.urandom(6).hex()}.pipe"
        unopened = self._path.with_suffix(".new")
        os.mkfifo(unopened, 0o600)
        self._descriptor = os.open(unopened, os.O_RDWR | os.O_NONBLOCK)
        unopened.rename(self._path)

    def fileno(self) -> int:
        return self._descriptor

    def drain(self) -> set[str]:
        try:
            return set(os.read(self._descriptor, 1 << 20).decode().split())
        except BlockingIOError:
            return set()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


class _ServerListener:
    def __init__(self, database: "Database") -> None:
        import psycopg

        arguments: Any = database.engine.dialect.create_connect_args(database.url)[1]
        arguments |= database.network_limits
        try:
            self._connection: Any = psycopg.connect(autocommit=True, **arguments)
            self._connection.execute("LISTEN nbflow")
        except psycopg.Error as error:
            raise StoreError(f"Can't reach the database: {error}") from error
        self._descriptor = int(self._connection.fileno())

    def fileno(self) -> int:
        return self._descriptor

    def drain(self) -> set[str]:
        import psycopg

        try:
            heard = self._connection.notifies(timeout=0)
            return {topic for each in heard for topic in each.payload.split()}
        except psycopg.Error as error:
            raise StoreError(f"Lost the connection to the database: {error}") from error

    def close(self) -> None:
        self._connection.close()
