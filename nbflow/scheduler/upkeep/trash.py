"""Making room. A folder goes in two steps: out of sight at once, then off the disk at leisure."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nbflow.model.limits import MEGABYTE
from nbflow.scheduler.upkeep.usage import size_of
from nbflow.store import storage
from nbflow.system.files import replacing
from nbflow.system.project import Project

RESERVE_BYTES = 4 * MEGABYTE


def discard(project: Project, folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.rename(project.state / f"trash-{os.urandom(8).hex()}")
    storage.discard(project, folder)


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
    freed = 0
    for folder in project.state.glob("trash-*"):
        freed += size_of(folder)
        shutil.rmtree(folder, ignore_errors=True)
    return freed
