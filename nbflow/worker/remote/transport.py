"""What gets a session's name to a process on another machine, which then calls `Agent.serve`."""

from collections.abc import Collection
from typing import Protocol

from nbflow.model.messages import Job
from nbflow.model.spec import TaskSpec


class Transport(Protocol):
    """Called from one thread. It raises `NbflowError` if the other side can't be reached."""

    def send(self, session: str, job: Job, task: TaskSpec) -> None:
        """Sending a session twice must be harmless."""

    def waiting(self, session: str, job: Job, task: TaskSpec) -> str:
        """Why nobody has taken the session yet. It is sent again if it may have been lost."""

    def failures(self, sessions: Collection[str]) -> dict[str, str]:
        """Those of them that are known to have died or to be unable to start, with the reason."""

    def finish(self, session: str) -> None:
        """Removes whatever is left of it."""
