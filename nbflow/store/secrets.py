"""Every secret that the project knows of, for masking."""

import os
from collections.abc import Iterator
from contextlib import suppress

from nbflow.model.errors import NbflowError
from nbflow.model.masking import Masker, connection_secrets, variable_secrets
from nbflow.store import connections, variables
from nbflow.store.database import Database
from nbflow.system import environment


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
            with suppress(NbflowError):
                yield from connection_secrets(connections.parse(name, text))
    yield database.project.settings.fernet_key or ""
