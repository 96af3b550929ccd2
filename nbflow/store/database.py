"""The connection to a project's database. Other store modules are functions over a transaction."""

import select
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nbflow.model.errors import InputError, StoreError
from nbflow.store import dialects, schema, signals
from nbflow.system.filesystems import is_networked
from nbflow.system.project import Project

LOCK_WAIT_SECONDS = 30
# Without these, a server that has vanished would hang its callers for a quarter of an hour.
_NETWORK_LIMITS = {
    "connect_timeout": "10",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
}


class Database:
    """Opens, creates and migrates on first use. Threads may share it."""

    def __init__(self, project: Project, url: str | sa.URL | None = None) -> None:
        self.project = project
        self.path = project.state / "nbflow.db"
        self.url = _parse(
            url or project.settings.database_url or sa.URL.create("sqlite", database=str(self.path))
        )
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._has_project = False

    @property
    def network_limits(self) -> dict[str, str]:
        return {name: text for name, text in _NETWORK_LIMITS.items() if name not in self.url.query}

    @property
    def is_on_network_disk(self) -> bool:
        return self.is_sqlite and is_networked(Path(self.url.database or ""))

    def exists(self) -> bool:
        """Whether there is anything to read. Commands that only read start no project."""
        return bool(self.project.settings.database_url) or self.path.exists()

    def start_project(self) -> None:
        """Only once, so that a folder which is moved or deleted is not made again."""
        if not self._has_project:
            self.project.create()
            self._has_project = True

    @cached_property
    def engine(self) -> sa.Engine:
        if self.is_sqlite:  # Only reading a team's database starts no project here.
            self.start_project()
        engine = self._sqlite_engine() if self.is_sqlite else self._server_engine()
        with self._explained():
            schema.prepare(engine, self.project)
        return engine

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """No transaction: each statement stands alone."""
        with self._explained(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *topics: str) -> Iterator[sa.Connection]:
        """One synced transaction, alone among writers. Listeners hear `topics` after its commit."""
        self.start_project()
        with self._explained(), self.engine.begin() as connection:
            dialects.lock_out_other_writers(connection)
            yield connection
        self.notify(*topics)

    # For writes that each stand alone. On PostgreSQL they wait for no other writer.
    autocommit = read

    def notify(self, *topics: str) -> None:
        if topics:
            signals.notify(self, topics)

    def listen(self) -> signals.Listener:
        return signals.listen(self)

    def close(self) -> None:
        if "engine" in vars(self):
            self.engine.dispose()

    def _sqlite_engine(self) -> sa.Engine:
        engine = sa.create_engine(self.url, connect_args={"timeout": LOCK_WAIT_SECONDS})
        # WAL needs shared memory, which network file systems don't give.
        journal = "TRUNCATE" if self.is_on_network_disk else "WAL"

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, _: Any) -> None:
            connection.isolation_level = None  # `write` begins transactions itself.
            dialects.set_journal_mode(connection, journal, LOCK_WAIT_SECONDS)
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
            if journal != "WAL":  # Else a large write would shut out readers, its own thread's too.
                connection.execute("PRAGMA cache_spill=OFF")

        return engine

    def _server_engine(self) -> sa.Engine:
        try:
            engine = sa.create_engine(
                self.url, isolation_level="AUTOCOMMIT", connect_args=self.network_limits
            )
        except ImportError:
            raise InputError(
                "PostgreSQL needs its driver. Install it with: pip install 'psycopg[binary]'"
            ) from None

        @sa.event.listens_for(engine, "checkout")
        def replace_if_closed(connection: Any, *_: Any) -> None:
            # A server speaks unasked only to say goodbye, so this needs no round trip.
            watch = select.poll()
            watch.register(connection.fileno(), select.POLLIN)
            if watch.poll(0):
                raise sa.exc.DisconnectionError

        return engine

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if dialects.is_about_a_value(error):  # Trying again would never help.
                raise InputError(f"The database can't hold this value: {cause}.") from error
            remedy = next((text for sign, text in _REMEDIES.items() if sign in cause), _CHECK)
            where = self.url.database if self.is_sqlite else self.url
            raise StoreError(f"Can't use the database at {where}: {cause}. {remedy}") from error


_CHECK = "Check `database_url`, and that the database is up."
_REMEDIES = {
    "too many clients": "Raise PostgreSQL's max_connections.",
    "locked": "Close the program that holds it open for writing.",
    "full": "Free some disk space, as with `nbflow db clean`; nothing recorded is lost.",
    "disk I/O": "Nothing recorded is lost. If the disk is full, `nbflow db clean` makes room.",
    "not a database": "Restore it from a backup.",
    "malformed": "Restore it from a backup.",
}


def _parse(address: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgres", "postgresql"):
        # Messages show the URL, and hide a password only in its usual place.
        (password, *_) = url.normalized_query.get("password", [None])
        url = url.set(drivername="postgresql+psycopg", password=password)
        return url.difference_update_query(["password"])
    if url.get_backend_name() != "sqlite":
        raise InputError(
            "`database_url` must be like postgresql://user:password@host/name or sqlite:///file."
        )
    return url
