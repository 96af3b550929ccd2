"""Every secret that the project knows of, for masking."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from nbflow.model.errors import NbflowError
from nbflow.model.masking import Masker, connection_secrets, variable_secrets
from nbflow.store import connections, variables
from nbflow.store.database import Database
from nbflow.system import environment
from nbflow.system.settings import Settings

_STORAGE_KEYS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def masker(database: Database) -> Masker:
    return Masker(known(database))


def known(database: Database) -> Iterator[str]:
    for variable in variables.stored(database):
        yield from variable_secrets(variable.key, variable.value or "")
    for connection in connections.stored(database):
        yield from connection_secrets(connection)
    for name, text in os.environ.items():
        if name.startswith(environment.VARIABLE_PREFIXES):
            yield from variable_secrets(name, text)
        elif name.startswith(environment.CONNECTION_PREFIXES):
            from nbflow.model.connection_formats import from_text

            with suppress(NbflowError):
                yield from connection_secrets(from_text(name, text))
    yield from _of_settings(database.project.settings)


def _of_settings(settings: Settings) -> Iterator[str]:
    """A task that prints its environment must not show a reader of logs the way into the store."""
    yield settings.fernet_key or ""
    yield from variable_secrets("", json.dumps(settings.storage_options))
    if settings.storage_url:
        yield from (os.environ.get(name, "") for name in _STORAGE_KEYS)
    for url in (settings.database_url, settings.broker_url, settings.storage_url):
        # With the name, or a password such as `postgres` would be hidden wherever it is a word.
        if login := re.search(r"://([^:/@]*:.+)@", url or ""):
            yield login[1]
