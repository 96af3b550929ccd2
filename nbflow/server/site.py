"""One project, as a long-lived server holds it."""

import os
import threading
from pathlib import Path

from nbflow.client import Client
from nbflow.model.errors import InputError
from nbflow.server.access import Forbidden
from nbflow.server.changes import ChangeFeed
from nbflow.system.project import Project


class Site:
    """`folders` are those, besides the project's, in which a caller may name a notebook."""

    def __init__(self, project: Project, *folders: Path, drives_runs: bool = True) -> None:
        self.project = project
        self.drives_runs = drives_runs  # Whether a run goes ahead here while no scheduler runs.
        self.changes = ChangeFeed(lambda: self.client)
        self._folders = [folder.resolve() for folder in (project.root, *folders)]
        self._lock = threading.Lock()
        self._opened: tuple[object, Client] | None = None

    @property
    def client(self) -> Client:
        """A new one once the settings have changed, or the project was deleted and begun again."""
        marks = [
            _stamp(self.project.root / "nbflow.toml"),
            _stamp(self.project.state / ".gitignore"),
        ]
        with self._lock:
            if self._opened is None or self._opened[0] != marks:
                self._opened = marks, Client(Project(self.project.root))
            return self._opened[1]

    def path(self, given: str) -> Path:
        """`given` is absolute or relative to the project, and may not lead out, even by a link."""
        if "\0" in given:
            raise InputError("A path can't hold a NUL character.")
        path = Path(os.path.normpath(self.project.root / given))
        if not any(Path(os.path.realpath(path)).is_relative_to(each) for each in self._folders):
            raise Forbidden(f"{given} is outside the project, {self.project.root}. Move it inside.")
        return path


def _stamp(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None
