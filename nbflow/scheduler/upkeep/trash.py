"""Removing folders in two steps: out of sight at once, then off the disk at leisure."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nbflow.scheduler.upkeep.usage import size_of
from nbflow.store import storage
from nbflow.system.project import Project


def discard(project: Project, folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.rename(project.state / f"trash-{os.urandom(8).hex()}")
    storage.discard(project, folder)


def empty(project: Project) -> int:
    """Returns the bytes freed."""
    freed = 0
    for folder in project.state.glob("trash-*"):
        freed += size_of(folder)
        shutil.rmtree(folder, ignore_errors=True)
    return freed
