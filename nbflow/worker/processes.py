"""A child process as its supervisor sees it: messages, calls, output and its end."""

import codecs
import errno
import os
import resource
import signal
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from nbflow.model.errors import summary
from nbflow.model.excerpts import end_of
from nbflow.model.messages import Begin, Call, Job, Message, Ready, Reply
from nbflow.system.exits import ExitReader, descendants, kill_group, kill_tree
from nbflow.system.project import Project
from nbflow.system.remote import answer
from nbflow.system.syncing import Syncer
from nbflow.worker.wire import Wire

if TYPE_CHECKING:
    from nbflow.store.services import StoreServices

GRACE_SECONDS = 1.0
TAIL_CHARACTERS = 8000
_OWN_DESCRIPTORS = 40  # Kept back for the database, wake-ups and imports.
_CHUNK = 1 << 16
_CHATTY_READS, _CHATTY_SECONDS = 50, 0.002
_Decoder = codecs.getincrementaldecoder("utf-8")


class Supervisor:
    """What the children of one process share. Use it only from its loop's thread."""

    def __init__(self, project: Project, loop: AbstractEventLoop) -> None:
        self.project, self.loop = project, loop
        self.id = os.urandom(8).hex()
        self.children: set[Child] = set()
        self.syncer = Syncer()

    @cached_property
    def services(self) -> "StoreServices":
        # Imported late, so that children can be starting while SQLAlchemy loads.
        from nbflow.store.database import Database
        from nbflow.store.services import StoreServices

        return StoreServices(Database(self.project))

    def require_room(self, descriptor: int) -> None:
        """`descriptor` is the latest opened. Children must leave room for their logs and us."""
        wanted = descriptor + len(self.children) + _OWN_DESCRIPTORS
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            if 0 <= hard < wanted:
                raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            with suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def not_started(error: OSError) -> str:
    """Completes a sentence such as "The task's process ..."."""
    remedies = {
        errno.EMFILE: ". Raise `ulimit -n`, or lower the setting `parallelism`",
        errno.EAGAIN: ". Raise `ulimit -u`, or lower the setting `parallelism`",
        errno.ENOMEM: ". Free some memory, or lower the setting `parallelism`",
    }
    return f"could not be started: {error.strerror}{remedies.get(error.errno or 0, '')}"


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
        self.fault = ""  # Why it never began, or why we ended it.
        self.on_start: Callable[[], None] = _ignore
        self.on_message: Callable[[Message], None] = _ignore
        self.on_output: Callable[[str], None] = _ignore
        self.on_exit: Callable[[int | None], None] = _ignore
        self.control = Wire(supervisor.loop, self._receive, self._garbled, self._hung_up)
        self._calls = Wire(supervisor.loop, self._answer, self._garbled)
        self._output: int | None = None
        self.far_ends: list[int] = []
        self._decoder = _Decoder("replace")
        self._held: list[Message] | None = []
        self._reads = 0
        self._exits = ExitReader()
        self._doomed = self._has_steps = False
        supervisor.children.add(self)

    def connect(self) -> None:
        for wire in (self.control, self._calls):
            self.far_ends.append(wire.open())
        self._output, far_output = os.pipe()
        self.far_ends.append(far_output)
        os.set_blocking(self._output, False)
        self._watch_output()
        self.supervisor.require_room(far_output)

    def could_not_start(self, error: OSError) -> None:
        self.fault = not_started(error)
        self._close_descriptors()
        self.supervisor.loop.call_soon(self.exited, None)

    def ending(self, code: int | None) -> str:
        """Completes a sentence such as "The task's process ..."."""
        return self.fault or self._exits.describe(code)

    def give(self, work: Job | Begin) -> None:
        self.is_busy = True
        self._exits = ExitReader()  # Whatever ran out of memory until now was another process.
        self.send(work)

    def send(self, message: Message) -> None:
        if self._held is None:
            self.control.send(message)
        else:
            self._held.append(message)

    def handed_over(self, orders: Begin) -> None:
        """The launcher has passed `far_ends` on."""
        self._close_far_ends()
        held, self._held, self._has_steps = self._held or [], None, bool(orders.steps)
        for message in (orders, *held):
            self.send(message)

    def assign(self, orders: Begin) -> None:
        """For one that has stood by."""
        self._has_steps, self.tail = bool(orders.steps), ""
        self.give(orders)
        if self.pid is not None:
            self.supervisor.loop.call_soon(self.started, self.pid)

    def started(self, pid: int) -> None:
        self.pid = pid
        if self._doomed:
            kill_group(pid)
        self.on_start()
        if not self._has_steps:  # Then it doesn't say so itself.
            self._receive(Ready())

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
            self._close_descriptors()
            self.supervisor.children.discard(self)

    def read_output(self) -> bool:
        if self._output is None:
            return False
        try:
            chunk = os.read(self._output, _CHUNK)
        except BlockingIOError:
            return False
        if chunk:
            text = self._decoder.decode(chunk)
            self.tail = end_of(self.tail + text, TAIL_CHARACTERS)
            self._reads += 1
            if self._reads > _CHATTY_READS and len(chunk) < _CHUNK // 4:
                self._let_output_gather(self._output)
            self.on_output(text)
        else:
            self._close_output()
        return bool(chunk)

    def drain_output(self) -> None:
        # Bounded: something that it left behind may go on writing.
        for _ in range(32):
            if not self.read_output():
                return

    def _watch_output(self) -> None:
        if self._output is not None:
            self.supervisor.loop.add_reader(self._output, self.read_output)

    def _let_output_gather(self, descriptor: int) -> None:
        """Waking for each line would take a whole core, and slow the one that prints."""
        if self.supervisor.loop.remove_reader(descriptor):
            self.supervisor.loop.call_later(_CHATTY_SECONDS, self._watch_output)

    def _receive(self, message: Message) -> None:
        if isinstance(message, Ready):
            self.ready = message
        self.on_message(message)

    def _answer(self, message: Message) -> None:
        if isinstance(message, Call):
            try:
                self._calls.send(answer(self.supervisor.services, message))
            except Exception as error:  # One task's odd request must not end all the others.
                problem = f"nbflow can't do {message.method}: {summary(error)}"
                self._calls.send(Reply(error=problem))

    def _garbled(self, error: Exception) -> None:
        self.fault = f"sent a message that nbflow can't read ({error})"
        self.kill()

    def _hung_up(self) -> None:
        if not self.exit_is_reported:
            if self.pid is not None:
                kill_group(self.pid)
            self.exited(None)

    def _close_descriptors(self) -> None:
        self._close_far_ends()
        self.control.close()
        self._calls.close()
        self._close_output()

    def _close_output(self) -> None:
        if self._output is not None:
            self.supervisor.loop.remove_reader(self._output)
            os.close(self._output)
            self._output = None

    def _close_far_ends(self) -> None:
        while self.far_ends:
            os.close(self.far_ends.pop())
