"""The process that runs one notebook for one run: a thread for each job, and the run's kernels."""

import itertools
import threading
import time
from contextlib import suppress

import msgspec

from nbflow.authoring import bridge
from nbflow.model.base import Json
from nbflow.model.errors import NbflowError
from nbflow.model.launch import Launch
from nbflow.model.messages import (
    Assignment,
    Exited,
    Job,
    JobKind,
    Message,
    Outcome,
    Output,
    Spawn,
    Spawned,
    Started,
    Step,
    Stop,
)
from nbflow.model.records import Failure, TaskDetail
from nbflow.model.spec import PinnedDag
from nbflow.model.states import TaskState
from nbflow.notebook.attempt import Attempt
from nbflow.notebook.kernels.provisioning import KernelProcess, start_fresh
from nbflow.notebook.reports import write_copies
from nbflow.notebook.running import NotebookRun
from nbflow.system import memory
from nbflow.system.channel import Channel
from nbflow.worker.notebook_sources import source_of

AUTOSAVE_SECONDS = 2.0


def preload(_: Json) -> None:
    """Importing this module was the preparation."""


def main(channel: Channel) -> None:
    assignment = channel.receive()
    if not isinstance(assignment, Assignment):
        return
    host = Host(channel, assignment.dag)
    try:
        with memory.kills.watched():
            while message := channel.receive():
                host.hear(message)
    finally:
        host.abandon()


class WarmProvisioner:
    """Has the supervisor fork each kernel from a server that has done the imports."""

    def __init__(self, channel: Channel) -> None:
        self.imports: tuple[str, ...] = ()
        self._channel = channel
        self._ids = itertools.count()
        self._processes: dict[int, KernelProcess] = {}

    def __call__(self, launch: Launch) -> KernelProcess:
        request = next(self._ids)
        process = self._processes[request] = KernelProcess()
        step = Step("nbflow.worker.kernel_server:become_kernel", msgspec.to_builtins(launch))
        self._channel.send(Spawn(request, step, self.imports))
        return process

    def hear(self, message: Spawned | Exited) -> None:
        if isinstance(message, Spawned):
            self._processes[message.id].on_start(message.pid)
        else:
            self._processes.pop(message.id).on_exit(message.code, message.output)

    def abandon(self) -> None:
        """No supervisor is left to report exits."""
        for process in list(self._processes.values()):
            process.kill()
            process.on_exit(-9, "")


class Host:
    def __init__(self, channel: Channel, dag: PinnedDag) -> None:
        self._channel, self._dag = channel, dag
        self._warm = WarmProvisioner(channel)
        self._run: NotebookRun | None = None
        self._opening = threading.Lock()
        self._attempts: dict[int, Attempt] = {}
        self._threads: list[threading.Thread] = []
        self._closed = threading.Event()
        self._states: dict[str, TaskState] = {}
        self._states_stamp = ""

    def hear(self, message: Message) -> None:
        match message:
            case Job():
                self._start(self._with_all_states(message))
            case Stop() if attempt := self._attempts.get(message.job):
                attempt.stop(message.reason)
            case Spawned() | Exited():
                self._warm.hear(message)

    def abandon(self) -> None:
        """The supervisor has gone: end the kernels, and save the notebook as far as it got."""
        for attempt in list(self._attempts.values()):
            attempt.stopped = "The nbflow process that ran this notebook has ended."
            attempt.kill()
        self._warm.abandon()
        for thread in self._threads:
            thread.join(1)
        if self._run and not self._closed.is_set():
            self._run.pool.close(abruptly=True)
            self._run.save()

    def _with_all_states(self, job: Job) -> Job:
        if not job.states_stamp:
            return job
        if not job.states_since:
            self._states = {}
        elif job.states_since != self._states_stamp:
            stored = bridge.services().find_tasks(job.run.id)
            self._states = {task.task_id: task.state for task in stored}
        self._states, self._states_stamp = self._states | job.states, job.states_stamp
        return msgspec.structs.replace(job, states=self._states)

    def _start(self, job: Job) -> None:
        self._attempts[job.id] = Attempt(lambda text: self._send(Output(job.id, text)))
        earlier = list(filter(threading.Thread.is_alive, self._threads))
        thread = threading.Thread(target=self._do, args=(job, earlier), daemon=True)
        self._threads = [*earlier, thread]
        thread.start()

    def _do(self, job: Job, earlier: list[threading.Thread]) -> None:
        attempt = self._attempts[job.id]
        try:
            if job.kind is JobKind.CLOSE_NOTEBOOK:
                for thread in earlier:  # After a cancel, they are still stopping.
                    thread.join()
                outcome = self._close(job)
            else:
                outcome = self._attempt(job, attempt)
        except Exception as error:
            outcome = _failed(job, error, attempt)
        del self._attempts[job.id]
        self._send(outcome)

    def _attempt(self, job: Job, attempt: Attempt) -> Outcome:
        source = source_of(self._dag, job)
        if job.kind is JobKind.TASK_DIED:
            source.call_back(job, Outcome(job.id, TaskState.FAILED, job.reason), attempt.write_log)
        elif job.kind is JobKind.EXECUTE:
            source.call_back(job, None, attempt.write_log)
            try:
                outcome = self._open(job).run_task(
                    job, attempt, lambda: self._send(Started(job.id))
                )
            except Exception as error:
                outcome = _failed(job, error, attempt)
            source.call_back(job, outcome, attempt.write_log)
            return outcome
        return Outcome(job.id, TaskState.SUCCESS)

    def _open(self, job: Job) -> NotebookRun:
        with self._opening:
            if self._run is None:
                source = source_of(self._dag, job)
                script, self._warm.imports = source.script(), source.imports
                try:
                    script = source.with_parameters(script, job)
                except Exception:
                    # By the close a task has reported this, and the notebook is still wanted.
                    if job.kind is JobKind.EXECUTE:
                        raise
                is_warm = bridge.project().settings.forks and script.kernel.can_be_forked
                self._run = NotebookRun(script, job, self._warm if is_warm else start_fresh)
                threading.Thread(target=self._autosave, args=(self._run,), daemon=True).start()
            return self._run

    def _close(self, job: Job) -> Outcome:
        run = self._open(job)
        self._closed.set()
        run.pool.close()
        run.secrets.refresh()
        run.executed.forget_unrun(job.states)
        run.save()
        if not run.script.group:
            write_copies(run.executed.path, self._dag.spec, job, bridge.project())
        return Outcome(job.id, TaskState.SUCCESS)

    def _autosave(self, run: NotebookRun) -> None:
        pause = AUTOSAVE_SECONDS
        while not self._closed.wait(pause):
            if not run.executed.is_saved:
                began = time.thread_time()
                with suppress(OSError):  # A task reports a full disk, when it next records.
                    run.save()
                # Saving gets a fiftieth of the time at most, however large the notebook is.
                pause = max(AUTOSAVE_SECONDS, 50 * (time.thread_time() - began))

    def _send(self, message: Message) -> None:
        with suppress(OSError):  # `main` sees that the supervisor has gone.
            self._channel.send(message)


def _failed(job: Job, error: Exception, attempt: Attempt) -> Outcome:
    from nbflow.worker.failures import describe_failure

    failure = describe_failure(error)
    if isinstance(error, NbflowError):
        failure = Failure(str(error))
    attempt.write_log(failure.traceback or f"[nbflow] {failure.message}\n")
    return Outcome(job.id, TaskState.FAILED, failure.message, detail=TaskDetail(failure))
