"""Notices that the scheduler's project has gone, or that its code or settings are out of date."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from nbflow import version
from nbflow.scheduler.stamps import stamp_of
from nbflow.system.project import Project

log = logging.getLogger("nbflow.scheduler")

_TRIAL = """
import nbflow.scheduler.service
from nbflow.system.project import Project
Project.find().settings
"""


class Renewal:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._state = os.open(project.state, os.O_RDONLY)  # Held, so its number isn't reused.
        self._tried = self._seen = self._stamps()

    def project_is_gone(self) -> bool:
        try:
            here = os.path.samestat(os.stat(self._project.state), os.fstat(self._state))
            return not (here and (self._project.state / ".gitignore").exists())
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            return False  # A network disk may come back.

    def should_restart(self) -> bool:
        """Once a change has settled, and only if a new scheduler would start."""
        before, self._seen = self._seen, self._stamps()
        if self._seen == self._tried or self._seen != before:
            return False
        self._tried = self._seen
        try:
            command = [sys.executable, "-P", "-c", _TRIAL]
            subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            said = str(getattr(error, "stderr", "") or error).strip().rpartition("\n")[2]
            log.error("Going on as before, since a restart would fail: %s", said)
            return False
        return True

    def _stamps(self) -> tuple[str, str]:
        return stamp_of(Path(version.__file__)), stamp_of(self._project.root / "nbflow.toml")
