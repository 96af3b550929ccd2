"""Notices that the scheduler's project has gone, or that its code or settings are out of date."""

import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from nbflow import version
from nbflow.scheduler.stamps import stamp_of
from nbflow.system.project import Project

log = logging.getLogger("nbflow.scheduler")

_SETTLE_SECONDS = 0.5
_INSTALL_SECONDS = 60
_TRIAL = """
import nbflow.scheduler.service
from nbflow.system.project import Project
Project.find().settings
"""


class Renewal:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._state = os.open(project.state, os.O_RDONLY)  # Held, so its number isn't reused.
        self._own = self._seen = self._stamps()
        self._changed_at = self._try_at = 0.0
        self._complaint = ""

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
        self._look()
        now = time.monotonic()
        if self._seen == self._own or now < self._try_at:
            return False
        # An installation may not be finished, so it is tried again, ever less often.
        self._try_at = now + (now - self._changed_at)
        try:
            command = [sys.executable, "-P", "-c", _TRIAL]
            subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
        except (OSError, subprocess.SubprocessError) as error:
            said = str(getattr(error, "stderr", "") or error).strip().rpartition("\n")[2]
            if said != self._complaint:
                log.error("Going on as before, since a restart would fail: %s", said)
            self._complaint = said
            return False
        return True

    def is_being_installed(self) -> bool:
        """While nbflow's files are being replaced, a new run would fail to import them."""
        self._look()
        return (
            self._seen[0] != self._own[0] and time.monotonic() < self._changed_at + _INSTALL_SECONDS
        )

    def _look(self) -> None:
        if (stamps := self._stamps()) != self._seen:
            self._seen, self._changed_at = stamps, time.monotonic()
            self._try_at = self._changed_at + _SETTLE_SECONDS

    def _stamps(self) -> tuple[str, str]:
        return stamp_of(Path(version.__file__)), stamp_of(self._project.root / "nbflow.toml")
