"""A file by which a worker knows that it shares the scheduler's files and key.

One that doesn't would run tasks whose logs and results nobody else can read.
"""

import time
from pathlib import Path

from nbflow.model.errors import NbflowError, StoreError
from nbflow.store import keys, storage
from nbflow.system.files import replacing
from nbflow.system.project import Project

_RENEW_SECONDS = 60  # In case a bucket's rules, or somebody, deleted it.


class Handshake:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._path: Path = project.state / "handshake"
        self._renew_at = 0.0
        self._is_verified = False

    def offer(self) -> None:
        """The driver's side."""
        if time.monotonic() < self._renew_at:
            return
        try:
            with replacing(self._path) as file:
                file.write(keys.encrypt(self._project, "").encode())
        except OSError as error:
            raise StoreError(f"Can't write {self._path}: {error.strerror}.") from None
        if self._project.settings.storage_url:
            storage.storage_of(self._project).upload(self._path)
        self._renew_at = time.monotonic() + _RENEW_SECONDS

    def verify(self) -> None:
        """A worker's side."""
        if self._is_verified:
            return
        try:
            keys.decrypt(self._project, storage.fetched(self._project, self._path).read_text(), "")
        except OSError:
            raise NbflowError(
                "It can't see the scheduler's files. Give both the same `storage_url`, "
                "or mount the project's folder on the worker."
            ) from None
        except keys.WrongKey:
            raise NbflowError(
                "It has another key than the scheduler. Give both the same `fernet_key`."
            ) from None
        except StoreError as error:  # Unlike the database, storage isn't waited for.
            raise NbflowError(str(error)) from None
        self._is_verified = True
