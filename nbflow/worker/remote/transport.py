"""What gets a session's name to a process on another machine, which then calls `Agent.serve`."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from nbflow.model.messages import Job
from nbflow.model.spec import TaskSpec


class Session(NamedTuple):
    """Its name, and its first job."""

    name: str
    job: Job
    task: TaskSpec


class Survey(NamedTuple):
    """Reasons, by session."""

    waits: dict[str, str]
    failures: dict[str, str]


class Transport(Protocol):
    """Called from one thread. It raises `NbflowError` if the other side can't be reached."""

    batch_size: int

    def send(self, *sessions: Session) -> None:
        """Sending twice must be harmless. `InputError` means that they can never be sent."""

    def survey(self, unclaimed: Collection[Session], claimed: Collection[Session]) -> Survey:
        """Why sessions wait, and which are known to be dead. It sends again any that were lost."""

    def finish(self, session: str) -> None:
        """Removes whatever is left of it. If that fails, a later survey tries again."""
