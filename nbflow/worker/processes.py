"""A child process as its supervisor sees it: messages, calls, output and its end."""

import codecs
import os
import signal
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from nbflow.model.messages import Begin, Call, Message, Ready
from nbflow.system.exits import ExitReader, descendants, kill_group, kill_tree
from nbflow.system.project import Project
from nbflow.system.remote import answer
from nbflow.worker.wire import Wire

if TYPE_CHECKING:
    from nbflow.store.services import StoreServices

GRACE_SECONDS = 1.0
TAIL_CHARACTERS = 8000
_Decoder = codecs.getincrementaldecoder("utf-8")


class Supervisor:
    """What the children of one process share. Use it only from its loop's thread."""

    def __init__(self, project: Project, loop: AbstractEventLoop) -> None:
        self.project, self.loop = project, loop
        self.id = os.urandom(8).hex()
        self.children: set[Child] = set()
        self.exits = ExitReader()

    @cached_property
    def services(self) -> "StoreServices":
        # Imported late, so that children can be starting while SQLAlchemy loads.
        from nbflow.store.database import Database
        from nbflow.store.services import StoreServices

        return StoreServices(Database(self.project))


def _ignore(*_: object) -> None:
    pass


class Child:
    """It can be sent messages before a launcher has started it."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.pid: int | None = None
        self.ready: Ready | None = None
        self.ended = False
        self.is_server = False
        self.is_busy = True  # Whether it may have started other processes.
        self.exit_is_reported = True  # Unless the fork server that would report it has died.
        self.tail = ""
        self.on_start: Callable[[], None] = _ignore
        self.on_message: Callable[[Message], None] = _ignore
        self.on_output: Callable[[str], None] = _ignore
        self.on_exit: Callable[[int | None], None] = _ignore
        self.control = Wire(supervisor.loop, self._receive, self._hung_up)
        self._calls = Wire(supervisor.loop, self._answer)
        self._output, far_output = os.pipe()
        os.set_blocking(self._output, False)
        supervisor.loop.add_reader(self._output, self.read_output)
        self.far_ends = [self.control.far, self._calls.far, far_output]
        self._decoder = _Decoder("replace")
        self._held: list[Message] | None = []
        self._doomed = False
        supervisor.children.add(self)

    def send(self, message: Message) -> None:
        if self._held is None:
            self.control.send(message)
        else:
            self._held.append(message)

    def handed_over(self, orders: Begin) -> None:
        """The launcher has passed `far_ends` on."""
        self._close_far_ends()
        held, self._held = self._held or [], None
        for message in (orders, *held):
            self.send(message)

    def started(self, pid: int) -> None:
        self.pid = pid
        if self._doomed:
            kill_group(pid)
        self.on_start()

    def exited(self, code: int | None) -> None:
        if self.ended:
            return
        while self.control.read():
            pass
        if self.ended:
            return
        self.drain_output()
        self.disconnect()
        self.on_exit(code)

    def terminate(self) -> None:
        """Asks it to end, and a moment later ends all that it had started."""
        if self.pid is None or self.ended:
            self.kill()
            return
        strays = descendants(self.pid)
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)
        self.supervisor.loop.call_later(GRACE_SECONDS, self.kill)
        then = self.on_exit

        def sweep(code: int | None) -> None:
            for pid in strays:
                kill_group(pid)
            then(code)

        self.on_exit = sweep

    def kill(self) -> None:
        self._doomed = True
        if self.ended:
            return
        if self.pid is not None:
            (kill_tree if self.is_busy else kill_group)(self.pid)
        elif self.far_ends:
            self.exited(-signal.SIGKILL)

    def disconnect(self) -> None:
        """Closes our ends, which tells a server or a host to exit."""
        if not self.ended:
            self.ended = True
            self._close_far_ends()
            self.control.close()
            self._calls.close()
            self.supervisor.loop.remove_reader(self._output)
            os.close(self._output)
            self.supervisor.children.discard(self)

    def read_output(self) -> bool:
        try:
            chunk = b"" if self.ended else os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        if chunk:
            text = self._decoder.decode(chunk)
            self.tail = (self.tail + text)[-TAIL_CHARACTERS:]
            self.on_output(text)
        elif not self.ended:
            self.supervisor.loop.remove_reader(self._output)
        return bool(chunk)

    def drain_output(self) -> None:
        # Bounded: something that it left behind may go on writing.
        for _ in range(32):
            if not self.read_output():
                return

    def _receive(self, message: Message) -> None:
        if isinstance(message, Ready):
            self.ready = message
        self.on_message(message)

    def _answer(self, message: Message) -> None:
        if isinstance(message, Call):
            self._calls.send(answer(self.supervisor.services, message))

    def _hung_up(self) -> None:
        if not self.exit_is_reported:
            if self.pid is not None:
                kill_group(self.pid)
            self.exited(None)

    def _close_far_ends(self) -> None:
        while self.far_ends:
            os.close(self.far_ends.pop())
