"""Supervises a host: a process that takes many jobs, and may ask for kernels."""

from nbflow.model.messages import (
    Assignment,
    Begin,
    Exited,
    Message,
    Outcome,
    Output,
    Spawn,
    Spawned,
    Started,
    Stop,
)
from nbflow.model.spec import PinnedDag
from nbflow.worker.attempts import Attempt
from nbflow.worker.launchers import launch
from nbflow.worker.processes import Child
from nbflow.worker.warm import WarmServers

_ANSWER_SECONDS = 5
_PARTING_SECONDS = 2


class Host:
    def __init__(self, child: Child, dag: PinnedDag, servers: WarmServers, name: str) -> None:
        self.child = child
        self.attempts: dict[int, Attempt] = {}
        self._servers, self._name = servers, name
        self._kernels: list[Child] = []
        child.on_message, child.on_exit = self._hear, self._ended
        child.send(Assignment(dag))

    def start(self, attempt: Attempt) -> None:
        self.attempts[attempt.job.id] = attempt
        attempt.interrupt = lambda reason: self._stop(attempt, reason)
        self.child.give(attempt.job)

    def close(self) -> None:
        self.child.control.finish_sending()
        self.child.supervisor.loop.call_later(_PARTING_SECONDS, self.child.kill)

    def _stop(self, attempt: Attempt, reason: str) -> None:
        self.child.send(Stop(attempt.job.id, reason))
        self.child.supervisor.loop.call_later(_ANSWER_SECONDS, self._insist, attempt)

    def _insist(self, attempt: Attempt) -> None:
        if not attempt.finished:
            self.child.kill()

    def _hear(self, message: Message) -> None:
        match message:
            case Output() if message.job in self.attempts:
                self.attempts[message.job].write(message.text)
            case Started() if message.job in self.attempts:
                self.attempts[message.job].start_clock()
            case Outcome() if message.job in self.attempts:
                self.attempts.pop(message.job).finish(message)
            case Spawn():
                self._spawn(message)

    def _spawn(self, request: Spawn) -> None:
        kernel = launch(self._servers.kernels(request.imports), Begin((request.step,)))
        kernel.on_start = lambda: self.child.send(Spawned(request.id, kernel.pid or 0))

        def ended(code: int | None) -> None:
            output = f"{kernel.tail}It {kernel.fault}." if kernel.fault else kernel.tail
            self.child.send(Exited(request.id, code, output))

        kernel.on_exit = ended
        self._kernels = [*(each for each in self._kernels if not each.ended), kernel]

    def _ended(self, code: int | None) -> None:
        for kernel in self._kernels:
            kernel.kill()
        how = f"{self._name} {self.child.ending(code)}"
        while self.attempts:
            self.attempts.popitem()[1].died(how, self.child.tail)
