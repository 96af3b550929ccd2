"""A project's folder, and where things lie in it."""

import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nbflow.model.errors import InputError
from nbflow.system.airflow_options import Sections, all_options, option_text
from nbflow.system.files import STATE_FOLDER, replacing
from nbflow.system.settings import Settings, read_settings

SCRATCH_VARIABLE = "NBFLOW_SCRATCH"


@dataclass(frozen=True)
class Project:
    root: Path
    scratch: Path | None = None  # Stands in for the state folder on a remote worker.

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The project around `start`, or the one that would be started there."""
        if home := os.environ.get("NBFLOW_HOME"):
            scratch = os.environ.get(SCRATCH_VARIABLE)
            return cls(Path(home).expanduser().resolve(), Path(scratch) if scratch else None)
        start = (start or Path.cwd()).resolve()
        for folder in (start, *start.parents):
            marked = any((folder / name).exists() for name in (STATE_FOLDER, "nbflow.toml", "dags"))
            # A stranger's `dags` in a shared parent such as /tmp must not capture our commands.
            if marked and (folder == start or not folder.stat().st_mode & 0o002):
                return cls(folder)
            if (folder / ".git").exists():
                break
        if home := os.environ.get("AIRFLOW_HOME"):
            return cls(Path(home).expanduser().resolve())
        return cls(start)

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.root)

    @cached_property
    def airflow_options(self) -> Sections:
        return all_options(self.root)

    @cached_property
    def airflow_local_settings(self) -> Path | None:
        folders = self.root / "config", self.plugins, self.dags
        files = (folder / "airflow_local_settings.py" for folder in folders)
        return next(filter(Path.is_file, files), None)

    @cached_property
    def dags(self) -> Path:
        return self._code_folder("dags")

    @cached_property
    def plugins(self) -> Path:
        return self._code_folder("plugins")

    def _code_folder(self, name: str) -> Path:
        """The project's own, unless that holds nothing and Airflow's settings name another."""
        own, named = self.root / name, option_text(self.root, "core", f"{name}_folder")
        if named and (self.root / named).is_dir() and not any(own.glob("*")):
            return (self.root / named).resolve()
        return own

    @cached_property
    def state(self) -> Path:
        return self.scratch or self.root / STATE_FOLDER

    def create(self) -> None:
        if (self.state / ".gitignore").exists():
            self._keep_private()
            return
        try:
            if not self.scratch:
                self.dags.mkdir(parents=True, exist_ok=True)
            self.state.mkdir(mode=0o700, exist_ok=True)
            self.state.chmod(0o700)
            with replacing(self.state / ".gitignore") as file:
                file.write(b"*\n")
        except OSError as error:
            raise InputError(
                f"Can't start a project in {self.root}: {error.strerror}. "
                "Set NBFLOW_HOME to a folder that you can write to."
            ) from None

    def _keep_private(self) -> None:
        """Unpacking an archive, or mounting a volume, can open the state to other users."""
        with suppress(OSError):
            if self.state.stat().st_mode & 0o077:
                self.state.chmod(0o700)

    def relative(self, path: Path) -> str:
        """How the store names a file, so that a project can be moved. Undo it with `root /`."""
        # Only the folder is resolved: a link in dags/ keeps its own name.
        inside = os.path.join(self.root, "")
        whole = os.path.abspath(path)
        if not whole.startswith(inside):
            whole = str(path.parent.resolve() / path.name)
        return "." if whole == str(self.root) else whole.removeprefix(inside)

    def run_folder(self, run: int) -> Path:
        """Holds all of a run's files: logs, values, checkpoints and executed notebooks."""
        return self.state / "runs" / str(run)

    def log_path(self, run: int, task_id: str, map_index: int, try_number: int) -> Path:
        return self.state / f"runs/{run}/logs/{file_name(task_id, map_index)}.{try_number}.log"

    def run_log_path(self, run: int) -> Path:
        """What callbacks, alerts and the DAG file's own top level wrote."""
        return self.run_folder(run) / "logs" / "run.log"

    def notebook_path(self, run: int, name: str = "", map_index: int = -1) -> Path:
        """The executed notebook: a notebook DAG's own, or that of the task or group `name`."""
        stem = file_name(name, map_index) if name else "output"
        return self.run_folder(run) / f"{stem}.ipynb"


def file_name(name: str, map_index: int = -1) -> str:
    """A readable name that is safe in a path, and distinct even where letter case is ignored."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
    index = f".{map_index}" if map_index >= 0 else ""
    return f"{readable}-{zlib.crc32(name.encode()):08x}{index}"
