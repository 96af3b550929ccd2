"""The two ways to start a child: in a new interpreter, or forked from a prepared server."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from nbflow.model.messages import Begin, Exited, Message, Ready, Spawned, Step
from nbflow.system import memory
from nbflow.system.exits import OWNER_VARIABLE
from nbflow.system.project import SCRATCH_VARIABLE
from nbflow.worker.forkserver import ID_BYTES
from nbflow.worker.processes import Child, Supervisor

# With more, the server and its supervisor could each wait for the other to read.
_MOST_UNANSWERED = 64


class Launcher(Protocol):
    supervisor: Supervisor

    def start(self, child: Child, orders: Begin) -> None: ...

    def assign_spare(self, orders: Begin) -> Child | None: ...


def launch(launcher: Launcher, orders: Begin) -> Child:
    """No callback of the child's is called before this returns."""
    if spare := launcher.assign_spare(orders):
        return spare
    child = Child(launcher.supervisor)
    try:
        child.connect()
    except OSError as error:
        child.could_not_start(error)
    else:
        launcher.start(child, orders)
    return child


class Fresh:
    def __init__(self, supervisor: Supervisor, defaults: dict[str, str] | None = None) -> None:
        self.supervisor, self._defaults = supervisor, defaults or {}
        self._waiters: list[threading.Thread] = []

    def start(self, child: Child, orders: Begin) -> None:
        control, calls, output = child.far_ends
        root, loop = self.supervisor.project.root, self.supervisor.loop
        marks = {"NBFLOW_HOME": str(root), OWNER_VARIABLE: self.supervisor.id}
        if scratch := self.supervisor.project.scratch:
            marks[SCRATCH_VARIABLE] = str(scratch)
        try:
            # -P: a user's `random.py` in the project must not shadow what nbflow imports.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "nbflow.worker.child", str(control), str(calls)],
                cwd=root if root.is_dir() else None,
                env={**self._defaults, **os.environ, **marks},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(control, calls),
                start_new_session=True,
            )
        except OSError as error:
            child.could_not_start(error)
            return
        memory.put_ahead_of_us(process.pid)  # Before its orders, so that each fork inherits it.
        child.handed_over(orders)
        child.pid = process.pid
        loop.call_soon(child.started, process.pid)
        waiter = threading.Thread(target=self._wait, args=(process, child), daemon=True)
        self._waiters = [*filter(threading.Thread.is_alive, self._waiters), waiter]
        waiter.start()

    def assign_spare(self, orders: Begin) -> None:
        return None

    def join(self, seconds: float) -> None:
        for waiter in self._waiters:
            waiter.join(seconds)

    def _wait(self, process: subprocess.Popen[bytes], child: Child) -> None:
        code = process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(RuntimeError):  # The loop has closed.
            self.supervisor.loop.call_soon_threadsafe(child.exited, code)


class Forking:
    """Starts children that have called `step`: once in a server if that is safe, else each anew."""

    def __init__(self, parent: Launcher, step: Step, patience: float | None = None) -> None:
        self.supervisor = parent.supervisor
        self.on_output: Callable[[str], None] = lambda text: None
        self._parent, self._step, self._patience = parent, step, patience
        self.forkable = self.supervisor.project.settings.forks
        self.server: Child | None = None
        self._waiting: list[tuple[Child, Begin]] = []
        self._children: dict[int, Child] = {}
        self._unanswered: set[int] = set()
        self._ids = itertools.count()
        self._spare: Child | None = None
        self._retired = False

    def warm(self) -> None:
        if self.forkable and not self.server:
            self.serve_from(launch(self._parent, Begin((self._step,), serve=True)))

    def serve_from(self, server: Child) -> None:
        self.server, server.is_server = server, True
        server.on_message, server.on_exit = self._hear, self._server_ended
        server.on_output = lambda text: self.on_output(text)
        self._expect_ready(server)

    def keep_spare(self, *warm_up: Step) -> None:
        """Starts the next child ahead of need."""
        if self._spare is None or self._spare.ended:
            self._spare = launch(self, Begin(warm_up, stand_by=True))
            self._spare.is_busy = False

    def assign_spare(self, orders: Begin) -> Child | None:
        spare, self._spare = self._spare, None
        if spare and not spare.ended:
            spare.assign(orders)
            return spare
        if not self.forkable and (spare := self._parent.assign_spare(self._with_step(orders))):
            self._expect_ready(spare)
            return spare
        return None

    def start(self, child: Child, orders: Begin) -> None:
        if not self.forkable:
            self._expect_ready(child)
            self._parent.start(child, self._with_step(orders))
            return
        self.warm()
        server, has_room = self.server, len(self._unanswered) < _MOST_UNANSWERED
        if not (server and server.ready and server.control.is_open and has_room):
            self._waiting.append((child, orders))
            return
        request = next(self._ids)
        try:
            socket.send_fds(server.control.socket, [request.to_bytes(ID_BYTES)], child.far_ends)
        except ConnectionError:  # The server has just died; its successor will be asked.
            self._waiting.append((child, orders))
        except OSError as error:
            child.could_not_start(error)
        else:
            self._children[request] = child
            self._unanswered.add(request)
            child.handed_over(orders)

    def retire(self) -> None:
        """The server ends once its children have."""
        self._retired = True
        if spare := self._spare:
            self._spare = None
            spare.kill()
        self._waiting = [each for each in self._waiting if not each[0].ended]
        if self.server and not self._children and not self._waiting:
            server, self.server = self.server, None
            server.on_exit = lambda code: None
            server.is_busy = server.ready is None
            server.kill()

    def _with_step(self, orders: Begin) -> Begin:
        return replace(orders, steps=(self._step, *orders.steps))

    def _expect_ready(self, child: Child) -> None:
        def give_up() -> None:
            if not child.ready and not child.ended:
                child.fault = f"took over {patience:g} s to load the file (see `load_timeout`)"
                child.kill()

        if patience := self._patience or 0:
            loop, then = self.supervisor.loop, child.on_start

            def started() -> None:
                loop.call_later(patience, give_up)
                then()

            child.on_start = started

    def _hear(self, message: Message) -> None:
        match message:
            case Ready():
                self.forkable = message.forkable
                self._start_waiting()
            case Spawned():
                self._unanswered.discard(message.id)
                self._children[message.id].started(message.pid)
            case Exited() if message.id in self._unanswered:  # Its code is the fork's errno.
                self._unanswered.discard(message.id)
                error = OSError(message.code, os.strerror(message.code or 0))
                self._children.pop(message.id).could_not_start(error)
            case Exited():
                self._children.pop(message.id).exited(message.code)
        if self._waiting and not self._unanswered:
            self._start_waiting()
        if self._retired:
            self.retire()

    def _start_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        for child, orders in waiting:
            if not child.ended:
                self.start(child, orders)

    def _server_ended(self, code: int | None) -> None:
        server, self.server = self.server, None
        orphans, self._children, self._unanswered = self._children, {}, set()
        for child in orphans.values():  # They go on, and show their end by hanging up.
            child.exit_is_reported = False
            if not child.control.is_open:
                child.exited(None)
        if server and not server.ready:
            waiting, self._waiting = self._waiting, []
            for child, _ in waiting:
                child.tail, child.fault = server.tail, server.fault
                child.exited(code)
        self._start_waiting()
