"""Runs' files at `storage_url`, for machines that share no disk. All are encrypted there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from nbflow.model.errors import InputError, NbflowError, StoreError
from nbflow.store import keys
from nbflow.system.files import replacing
from nbflow.system.project import Project

_PART_BYTES = 4 << 20


def fetched(project: Project, path: Path) -> Path:
    """For a file that never changes: `path`, brought from storage if it isn't here."""
    return latest(project, path) if project.settings.storage_url and not path.exists() else path


def latest(project: Project, path: Path) -> Path:
    """`path`, brought up to date if there is storage."""
    if project.settings.storage_url:
        storage_of(project).download(path)
    return path


def discard(project: Project, folder: Path) -> None:
    if project.settings.storage_url:
        storage_of(project).remove(folder)


@cache
def storage_of(project: Project) -> "Storage":
    return Storage(project)


class Storage:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._downloaded: dict[Path, str] = {}
        try:
            import fsspec

            options = {"use_listings_cache": False} | project.settings.storage_options
            self._system, self._root = fsspec.url_to_fs(project.settings.storage_url, **options)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Can't use `storage_url`: {error}. It needs fsspec, and for S3 s3fs."
            ) from None

    def upload(self, path: Path) -> None:
        cipher, name = keys.cipher(self._project), self._name(path)
        with self._explained(), suppress(FileNotFoundError), path.open("rb") as file:
            if "file" in self._system.protocol:
                target: Any = replacing(Path(name))
            else:
                target = self._system.open(name, "wb")  # Object stores show it once it is whole.
            with target as remote:
                while part := file.read(_PART_BYTES):
                    remote.write(cipher.encrypt(part) + b"\n")

    def download(self, path: Path) -> None:
        """Leaves `path` alone if storage has no such file, or none newer than the last fetched."""
        name = self._name(path)
        with self._explained(), suppress(FileNotFoundError):
            stamp = self._system.ukey(name)
            if self._downloaded.get(path) == stamp and path.exists():
                return
            with self._system.open(name, "rb") as remote, replacing(path) as file:
                for token in _lines(remote):
                    file.write(keys.decrypt_bytes(self._project, token, f"The file {name}"))
            self._downloaded[path] = stamp

    def files_in(self, folder: Path) -> list[Path]:
        """Where each of storage's files below `folder` belongs on this machine."""
        top = self._name(folder)
        with self._explained():
            names = self._system.find(top)
        return [folder / name.removeprefix(top).lstrip("/") for name in names if ".." not in name]

    def remove(self, folder: Path) -> None:
        with self._explained(), suppress(FileNotFoundError):
            self._system.rm(self._name(folder), recursive=True)

    def _name(self, path: Path) -> str:
        return f"{self._root.rstrip('/')}/{path.relative_to(self._project.state).as_posix()}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except NbflowError:
            raise
        except Exception as error:  # Each file system has errors of its own.
            raise StoreError(f"Can't use the storage at {self._root}: {error}") from error


def _lines(file: Any) -> Iterator[bytes]:
    # fsspec's own `readline` copies its buffer again for every block.
    rest = b""
    while block := file.read(2 * _PART_BYTES):
        *lines, rest = (rest + block).split(b"\n")
        yield from lines
    if rest:
        yield rest
