"""What a supervisor and its child processes say to each other.

A task process takes one `Job`, reports its `Outcome` and exits. A host (a notebook's, or the
triggerer) takes many, perhaps at once, until its channel closes. Both first get an `Assignment`.
"""

from datetime import datetime
from enum import StrEnum

from nbflow.model.base import Json, Record
from nbflow.model.records import (
    AssetEvent,
    RunRecord,
    StoredValue,
    TaskDetail,
    TaskRecord,
    XComRecord,
)
from nbflow.model.spec import PinnedDag
from nbflow.model.states import TaskState


class Assignment(Record, tag=True):
    """The DAG that a host's jobs belong to."""

    dag: PinnedDag


class JobKind(StrEnum):
    EXECUTE = "execute"  # One attempt, or its continuation after a reschedule or a deferral.
    WATCH = "watch"  # Run a deferred task's trigger, and report DEFERRED with its event.
    TASK_DIED = "task_died"  # Call the failure or retry callback of a task whose process died.
    RUN_ENDED = "run_ended"  # Call the DAG's callback. `run.state` is the final one.
    SLA_MISSED = "sla_missed"
    CLOSE_NOTEBOOK = "close_notebook"  # Write the executed notebook and end its kernels.
    ALERT = "alert"
    RENDER = "render"  # Only render the task's templates.


class Job(Record, tag=True):
    id: int
    kind: JobKind
    run: RunRecord
    task: TaskRecord | None = None
    will_retry: bool = False  # If this attempt fails.
    reason: str = ""
    states: dict[str, TaskState] = {}  # For a notebook's jobs: the state of each of its tasks.
    test_mode: bool = False
    inputs: tuple[XComRecord, ...] = ()  # Some XComs that it may read, to save asking for them.
    states_stamp: str = ""  # Names this job's `states`, so that the next can build on them.
    states_since: str = ""  # If set, `states` has only the changes since the job with this stamp.


class Stop(Record, tag=True):
    """Asks a host to end a job now, and to report its outcome as FAILED."""

    job: int
    reason: str


class Outcome(Record, tag=True):
    """SUCCESS, SKIPPED, FAILED, UP_FOR_RESCHEDULE or DEFERRED. Retrying is not the child's call."""

    job: int
    state: TaskState
    reason: str = ""
    may_retry: bool = True
    xcoms: dict[str, StoredValue] = {}  # Recorded in the same commit as the state.
    detail: TaskDetail = TaskDetail()
    wake_at: datetime | None = None
    asset_events: tuple[AssetEvent, ...] = ()  # The supervisor adds any other declared outlet.
    died: bool = False  # Set by the supervisor: the process ended without a word.
    retry_at_once: bool = False  # The fault was nbflow's or a machine's, not the task's.


class Output(Record, tag=True):
    """Text for a job's log, from a host. A task process just writes to its own output."""

    job: int
    text: str


class Idle(Record, tag=True):
    """A poking sensor gives up its slots, so that what it waits for can run."""

    job: int


class Waiting(Record):
    """Why a job that was handed to another machine has not begun. Empty once it has."""

    job: int
    reason: str


class Call(Record, tag=True):
    """A use of `Services`."""

    method: str
    arguments: dict[str, Json]


class Reply(Record, tag=True):
    value: Json = None
    error: str | None = None
    error_type: str | None = None


class Step(Record):
    """A function to call, as `module:name`, with one JSON argument."""

    function: str
    argument: Json = None


class Spawn(Record, tag=True):
    """A host asks for a process forked from the warm kernel server, in a group of its own."""

    id: int
    step: Step
    imports: tuple[str, ...] = ()  # The notebook's; the server preloads those that it can.


class Spawned(Record, tag=True):
    id: int
    pid: int


class Exited(Record, tag=True):
    id: int
    code: int | None  # Negative for a signal. Unknown if its fork server died first.
    output: str = ""  # The end of what it wrote to its own descriptors.


class Begin(Record, tag=True):
    """A new process's first message: call each step, then `entry(channel)` if there is one."""

    steps: tuple[Step, ...] = ()
    entry: str | None = None
    serve: bool = False  # Become a fork server instead.
    stand_by: bool = False  # Send any result, and wait for another `Begin` instead.


class Ready(Record, tag=True):
    """A process has called its steps. `result` is the last one's."""

    forkable: bool = True
    result: Json = None


class Started(Record, tag=True):
    """A host has reached the task's own code, so its timeout starts now."""

    job: int


Message = (
    Assignment | Job | Stop | Outcome | Output | Idle | Call | Reply
    | Spawn | Spawned | Exited | Begin | Ready | Started
)  # fmt: skip
