"""What a driver needs of whatever runs its jobs."""

from collections.abc import Callable
from typing import Protocol

from nbflow.model.messages import Idle, Job, Outcome, Waiting
from nbflow.model.spec import PinnedDag, TaskSpec

Progress = Outcome | Idle | Waiting
Report = Callable[[Progress], None]


class Executor(Protocol):
    """Reports exactly one `Outcome` for each job, on the loop's thread, and never during a call."""

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None: ...

    def stop(self, job: int, reason: str) -> None: ...

    def release(self, run: int) -> None:
        """The run has no jobs left, and will get none."""

    def close(self) -> None: ...
