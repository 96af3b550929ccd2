"""How much disk a project takes."""

import os
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from nbflow.model.base import Record
from nbflow.store.database import Database
from nbflow.system.project import Project

_MEASURED_RUNS = 100


class DiskUse(Record, omit_defaults=False):
    """In bytes. A database on a server isn't counted."""

    total: int = 0
    database: int = 0
    logs: int = 0
    values: int = 0
    checkpoints: int = 0
    notebooks: int = 0
    backups: int = 0
    free: int = 0
    estimated: bool = False  # Older runs were sampled, so that a long history answers quickly.

    def __str__(self) -> str:
        kinds = ("database", "logs", "values", "checkpoints", "notebooks", "backups")
        parts = [f"{kind} {in_words(size)}" for kind in kinds if (size := getattr(self, kind))]
        whole = f"{'about ' if self.estimated else ''}{in_words(self.total)}"
        detail = f" ({', '.join(parts)})" if parts else ""
        return f"{whole}{detail}; {in_words(self.free)} free"


def disk_use(database: Database) -> DiskUse:
    project = database.project
    runs = sorted(run_folders(project), reverse=True)
    newest, older = runs[:_MEASURED_RUNS], runs[_MEASURED_RUNS:]
    sample = older[:: len(older) // _MEASURED_RUNS + 1]
    sizes = _sizes(project, newest)
    for kind, size in _sizes(project, sample).items():
        sizes[kind] += size * len(older) // len(sample)
    sizes["database"] = sum(map(size_of, project.state.glob("nbflow.db*")))
    sizes["logs"] += sum(map(size_of, project.state.glob("scheduler.log*")))
    sizes["backups"] = size_of(project.state / "backups")
    free = shutil.disk_usage(
        next(filter(Path.exists, (project.state, *project.state.parents)))
    ).free
    return DiskUse(sizes.total(), free=free, estimated=len(sample) < len(older), **sizes)


def run_folders(project: Project) -> list[int]:
    with suppress(FileNotFoundError):
        return [int(name) for name in os.listdir(project.state / "runs") if name.isdecimal()]
    return []


def size_of(path: str | Path) -> int:
    """Files may vanish while they are counted."""
    with suppress(OSError):
        if os.path.isdir(path) and not os.path.islink(path):
            return sum(size_of(entry.path) for entry in list(os.scandir(path)))
        found = os.lstat(path)
        return found.st_size // max(found.st_nlink, 1)  # A checkpoint shares files with XComs.
    return 0


def in_words(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def _sizes(project: Project, runs: list[int]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for run in runs:
        with suppress(OSError):
            for path in list(project.run_folder(run).iterdir()):
                kind = path.name if path.name in ("logs", "values", "checkpoints") else "notebooks"
                sizes[kind] += size_of(path)
    return sizes
