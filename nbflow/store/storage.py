"""Runs' files at `storage_url`, for machines that share no disk. All are encrypted there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from nbflow.model.errors import InputError, NbflowError, StoreError
from nbflow.store import keys
from nbflow.system.files import replacing
from nbflow.system.project import Project

_PART_BYTES = 4 << 20
_REMEMBERED = 10_000


def fetched(project: Project, path: Path) -> Path:
    """For a file that never changes: `path`, brought from storage if it isn't here."""
    if project.settings.storage_url and not path.exists():
        storage_of(project).download(path)
    return path


def latest(project: Project, path: Path) -> Path:
    """`path`, brought up to date if there is storage. What a task here is writing stays."""
    if project.settings.storage_url and not storage_of(project).is_behind(path):
        storage_of(project).download(path)
    return path


def upload_runs(project: Project) -> None:
    """For a project that moves to many machines: the files of the runs that it has had."""
    if project.settings.storage_url:
        storage, top = storage_of(project), project.state / "runs"
        stored = set(storage.files_in(top))
        for path in top.rglob("*"):
            if path.is_file() and path not in stored:
                storage.upload(path)


def discard(project: Project, folder: Path) -> None:
    if project.settings.storage_url:
        storage_of(project).remove(folder)


@cache
def storage_of(project: Project) -> "Storage":
    return Storage(project)


class _NothingNew(Exception):
    pass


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
        cipher = keys.cipher(self._project)
        with (
            suppress(FileNotFoundError),  # Only the local file's; a missing bucket is an error.
            path.open("rb") as file,
            self._explained(),
            self._replacing(self._name(path)) as remote,
        ):
            while part := file.read(_PART_BYTES):
                remote.write(cipher.encrypt(part) + b"\n")

    def download(self, path: Path) -> None:
        """Leaves `path` alone if storage has no such file, or none newer than the last fetched."""
        name = self._name(path)
        with self._explained(), suppress(FileNotFoundError):
            stamp = self._system.ukey(name)
            if self._downloaded.get(path) == stamp and path.exists():
                return
            modified = self._system.modified(name).timestamp()
            self._project.create()  # So that only its owner can read what is decrypted there.
            with suppress(_NothingNew), self._system.open(name) as remote, replacing(path) as file:
                for token in _lines(remote):
                    file.write(keys.decrypt_bytes(self._project, token, f"The file {name}"))
                # A log only grows, and a task here may have it open.
                if path.suffix == ".log" and path.exists() and path.stat().st_size >= file.tell():
                    raise _NothingNew
                file.flush()
                os.utime(file.fileno(), (modified, modified))
            if len(self._downloaded) > _REMEMBERED:
                self._downloaded.clear()
            self._downloaded[path] = stamp

    def has(self, path: Path) -> bool:
        with self._explained():
            return bool(self._system.isfile(self._name(path)))

    def is_behind(self, path: Path) -> bool:
        """Whether this machine changed the file after storage got it. Logs go by length instead."""
        with self._explained(), suppress(FileNotFoundError):
            if path.suffix != ".log":
                changed = path.stat().st_mtime
                return bool(changed > self._system.modified(self._name(path)).timestamp())
        return False

    def files_in(self, folder: Path) -> list[Path]:
        """Where each of storage's files below `folder` belongs on this machine."""
        top = self._name(folder)
        with self._explained():
            names = self._system.find(top)
        # Some servers, and S3's console, list an empty object for a folder.
        below = [Path(name.removeprefix(top).lstrip("/")) for name in names if name[-1] != "/"]
        return [folder / each for each in below if each.parts and ".." not in each.parts]

    def remove(self, path: Path) -> None:
        with self._explained(), suppress(FileNotFoundError):
            self._system.rm(self._name(path), recursive=True)

    @contextmanager
    def _replacing(self, name: str) -> Iterator[BinaryIO]:
        if "file" in self._system.protocol:
            with replacing(Path(name)) as file:
                yield file
            return
        remote = self._system.open(name, "wb")
        try:
            yield remote
        except BaseException:  # Closing it would publish the part that was written.
            remote.discard()
            remote.closed = True
            raise
        remote.close()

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
