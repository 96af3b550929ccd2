"""Starts the background processes. It imports no database code, so a command can do this first."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

from nbflow.system.exits import kill_group
from nbflow.system.project import Project

START_SECONDS = 90

# What a kernel or a run sets for itself must not reach every later run.
_NOT_INHERITED = ("NBFLOW_OWNER", "JPY_", "AIRFLOW_CTX_", "PYDEVD_")


def log_path(project: Project) -> Path:
    return project.state / "scheduler.log"


def module_command(module: str) -> list[str]:
    # -P keeps the project's own files from standing in for the modules that we import.
    return [sys.executable, "-P", "-m", module]


def spawn(project: Project, module: str, *descriptors: int) -> subprocess.Popen[bytes]:
    """In a session of its own, writing to the scheduler's log."""
    with log_path(project).open("ab") as output:
        return subprocess.Popen(
            [*module_command(module), *map(str, descriptors)],
            cwd=project.root,
            env=_environment(project),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
        )


class Candidate:
    """A process that does a scheduler's imports at once, and becomes one only on `appoint`."""

    def __init__(self, project: Project) -> None:
        project.create()
        self._log = log_path(project)
        self._log_size = self._log.stat().st_size if self._log.exists() else 0
        self._line, far_end = socket.socketpair()
        with far_end:
            self._process = spawn(project, "nbflow.scheduler.detach", far_end.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._line.close()
        if self._process.poll() is None:
            kill_group(self._process.pid)
            self._process.wait()

    def appoint(self) -> None:
        """Returns once it has registered, or failed."""
        with suppress(OSError):
            self._line.settimeout(START_SECONDS)
            self._line.sendall(b".")
            self._line.recv(1)
            self._process.wait()

    def last_words(self) -> str:
        said = self._log.read_bytes()[self._log_size :].decode(errors="replace")
        return said.strip().rpartition("\n")[2]


def _environment(project: Project) -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    if "inline" in kept.get("MPLBACKEND", ""):
        del kept["MPLBACKEND"]
    if paths := kept.get("PYTHONPATH"):
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return kept | {"NBFLOW_HOME": str(project.root)}
