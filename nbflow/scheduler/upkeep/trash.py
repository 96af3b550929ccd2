"""Making room. A folder goes in two steps: out of sight at once, then off the disk at leisure."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nbflow.model.limits import MEGABYTE
from nbflow.scheduler.upkeep.usage import size_of
from nbflow.store import storage
from nbflow.system.files import replacing
from nbflow.system.project import Project

RESERVE_BYTES = 4 * MEGABYTE


def discard(project: Project, *paths: Path) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            path.rename(project.state / f"trash-{os.urandom(8).hex()}")
        storage.discard(project, path)


def remove_runs(project: Project, deleted: Iterable[int]) -> int:
    """Returns the bytes freed."""
    discard(project, *map(project.run_folder, deleted))
    return empty(project)


def keep_reserve(project: Project) -> None:
    """Deleting runs begins with a write, so on a full disk it needs some room to be given up."""
    path = project.state / "reserve"
    if not path.exists() and shutil.disk_usage(project.state).free > 2 * RESERVE_BYTES:
        with replacing(path) as file:
            file.write(os.urandom(RESERVE_BYTES))  # Zeros would take no room on some disks.


def release_reserve(project: Project) -> None:
    with suppress(OSError):
        (project.state / "reserve").unlink()


def empty(project: Project) -> int:
    """Returns the bytes freed."""
    paths = list(project.state.glob("trash-*"))
    freed = sum(map(size_of, paths))
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    return freed
