"""What a run has in flight. The store doesn't know it, so a failed commit restores a copy."""

from dataclasses import dataclass, field

from nbflow.model.messages import Job, JobKind
from nbflow.model.records import TaskKey, TaskRecord
from nbflow.model.states import TaskState
from nbflow.scheduler.rules import attempts

TASK_JOBS = (JobKind.EXECUTE, JobKind.WATCH)


@dataclass
class Jobs:
    live: dict[int, Job] = field(default_factory=dict)
    by_task: dict[TaskKey, Job] = field(default_factory=dict)
    holding: set[int] = field(default_factory=set)  # Those that hold slots.
    stopping: set[int] = field(default_factory=set)
    closed_notebooks: set[TaskKey] = field(default_factory=set)
    deadline_missed: bool = False

    def copy(self) -> "Jobs":
        sets = (set(self.holding), set(self.stopping), set(self.closed_notebooks))
        return Jobs(dict(self.live), dict(self.by_task), *sets, self.deadline_missed)

    @property
    def is_poking(self) -> bool:
        """Whether a sensor runs that has given up its slots."""
        running = (job for job in self.by_task.values() if job.kind is JobKind.EXECUTE)
        return any(job.id not in self.holding for job in running)

    def add(self, job: Job) -> None:
        self.live[job.id] = job
        if job.task and job.kind in TASK_JOBS:
            self.by_task[job.task.key] = job

    def remove(self, job: Job) -> None:
        del self.live[job.id]
        self.stopping.discard(job.id)
        if job.task and self.by_task.get(job.task.key) is job:
            del self.by_task[job.task.key]


def is_wanted(job: Job, task: TaskRecord | None) -> bool:
    """Whether `task`, as it stands now, still waits for this job of its own."""
    if task is None or job.task is None or task.try_number != job.task.try_number:
        return False
    if job.kind is JobKind.WATCH:
        return attempts.is_watched(task)
    return task.state is TaskState.RUNNING
