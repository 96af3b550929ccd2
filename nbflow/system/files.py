"""Writing files that survive a crash."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

STATE_FOLDER = ".nbflow"

_PART_BYTES = 8 << 20


def make_folder(folder: Path, *, synced: bool = True) -> None:
    """With its parents, but a project that was moved or deleted is never made again."""
    if folder.is_dir():
        return
    if folder.name == STATE_FOLDER:
        raise FileNotFoundError(errno.ENOENT, "The project was moved or deleted", str(folder))
    make_folder(folder.parent, synced=synced)
    folder.mkdir(exist_ok=True)
    if synced:
        sync_folder(folder.parent)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, whole and synced, or not at all."""
    make_folder(path.parent)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def write_through(file: BinaryIO, data: bytes | bytearray | memoryview) -> None:
    """Has the disk take each part while the next is copied, so the final sync has little to do."""
    whole = memoryview(data)
    for start in range(0, len(whole), _PART_BYTES):
        written = file.write(whole[start : start + _PART_BYTES])
        if written == _PART_BYTES and sys.platform == "linux":
            # Of pages that are still dirty, this only starts the writing.
            os.posix_fadvise(file.fileno(), file.tell() - written, written, os.POSIX_FADV_DONTNEED)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
