"""One job under supervision: its log, its deadline and its single outcome."""

from asyncio import TimerHandle
from collections.abc import Callable
from functools import cached_property

import msgspec
from msgspec.structs import replace

from nbflow.model.excerpts import ends_of
from nbflow.model.limits import ERROR_CHARACTERS
from nbflow.model.masking import Masker
from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.records import Failure, StoredValue, TaskDetail
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState
from nbflow.worker.logs import Log
from nbflow.worker.processes import Supervisor

_START_UP_SECONDS = 60  # Allowed on top of a timeout, until the task's own code begins.
_CHORE_SECONDS = 600  # For callbacks, alerts and closing a notebook.
_TASK_JOBS = (JobKind.EXECUTE, JobKind.WATCH, JobKind.TASK_DIED)


class Attempt:
    def __init__(
        self,
        supervisor: Supervisor,
        job: Job,
        task: TaskSpec | None,
        done: Callable[[Outcome], None],
    ) -> None:
        self.job = job
        self.interrupt: Callable[[str], object] = lambda reason: None
        self.echo: Callable[[str], None] | None = None  # Takes the output in place of the log.
        self.finished = False
        self._supervisor, self._done = supervisor, done
        self._stopped: str | None = None
        self._timer: TimerHandle | None = None
        self._timeout: float | None = _CHORE_SECONDS
        if job.kind in (JobKind.EXECUTE, JobKind.WATCH):
            self._timeout = task.timeout if task and job.kind is JobKind.EXECUTE else None
        self.start_clock(_START_UP_SECONDS)

    @cached_property
    def log(self) -> Log:
        project, run, task = self._supervisor.project, self.job.run.id, self.job.task
        if task and self.job.kind in _TASK_JOBS:
            path = project.log_path(run, task.task_id, task.map_index, task.try_number)
        else:
            path = project.run_log_path(run)
        return Log(path, self._supervisor.services.masker, syncer=self._supervisor.syncer)

    def write(self, text: str) -> None:
        if self.echo:
            self.echo(text)
        else:
            self.log.write(text)

    def start_clock(self, allowance: float = 0) -> None:
        if self._timeout is not None and not self.finished:
            self._cancel_timer()
            reason = f"Timed out after {self._timeout:g} s"
            self._timer = self._supervisor.loop.call_later(
                self._timeout + allowance, self.stop, reason
            )

    def stop(self, reason: str) -> None:
        if not self.finished and self._stopped is None:
            self._stopped = reason
            self.write(f"[nbflow] {reason}: stopping the task.\n")
            self.interrupt(reason)

    def died(self, how: str, output: str = "") -> None:
        if self.finished:
            return
        reason = self._stopped or how
        if self._stopped is None:
            self.write(f"{output}[nbflow] {reason}.\n")
        detail = TaskDetail(failure=Failure(reason, output))
        self.finish(Outcome(self.job.id, TaskState.FAILED, reason, detail=detail, died=True))

    def finish(self, outcome: Outcome) -> None:
        if self.finished:
            return
        self.finished = True
        self._cancel_timer()
        self.close_log()
        if self._stopped and outcome.state is TaskState.FAILED:
            outcome = replace(outcome, reason=self._stopped)
        self._done(_shortened(_masked(outcome, self._supervisor.services.masker)))

    def close_log(self) -> None:
        if "log" in vars(self):
            self.log.close()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


def _masked(outcome: Outcome, masker: Masker) -> Outcome:
    """Masks what is stored to be shown. Values stay whole, for the tasks that read them."""
    if not masker.secrets:
        return outcome
    detail, failure = outcome.detail, outcome.detail.failure
    detail = replace(
        detail,
        failure=failure and _reworded(failure, masker.mask),
        rendered=masker.mask_json(detail.rendered),
        notes=tuple(map(masker.mask, detail.notes)),
        map_label=masker.mask_json(detail.map_label),
    )
    xcoms = {key: _masked_preview(value, masker) for key, value in outcome.xcoms.items()}
    return replace(outcome, reason=masker.mask(outcome.reason), detail=detail, xcoms=xcoms)


def _shortened(outcome: Outcome) -> Outcome:
    """An error may quote a whole table. It is masked first, since a cut could split a secret."""
    if failure := outcome.detail.failure:
        outcome = replace(outcome, detail=replace(outcome.detail, failure=_reworded(failure, _cut)))
    return replace(outcome, reason=_cut(outcome.reason))


def _reworded(failure: Failure, change: Callable[[str], str]) -> Failure:
    return replace(failure, message=change(failure.message), traceback=change(failure.traceback))


def _cut(text: str) -> str:
    return ends_of(text, ERROR_CHARACTERS, " [{:,} characters are left to the log] ")


def _masked_preview(value: StoredValue, masker: Masker) -> StoredValue:
    if not (preview := value.preview):
        return value
    table = preview.table and msgspec.convert(
        {
            name: masker.mask_json(part)
            for name, part in msgspec.structs.asdict(preview.table).items()
        },
        type(preview.table),
    )
    return replace(value, preview=replace(preview, text=masker.mask(preview.text), table=table))
