"""A process that has done its imports once, and forks a child for each request."""

import gc
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

from nbflow.model.messages import Exited, Ready, Spawned
from nbflow.system.channel import Channel
from nbflow.system.exits import kill_tree
from nbflow.worker.randomness import Randomness

ID_BYTES = 8
_PARTING_SECONDS = 0.3


class ForkServer:
    """Prepare the process inside `with`, so that it can tell whether forking is still safe."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._children: dict[int, int] = {}  # Request ids by pid.

    def __enter__(self) -> Self:
        self._descriptors = _open_descriptors()
        self._randomness = Randomness()
        return self

    def __exit__(self, *_: object) -> None:
        self._randomness.settle()

    def serve(self, result: Any) -> tuple[int, int] | None:
        """Returns in each child, with its descriptors, and in the server when it should exit."""
        forkable = _open_descriptors() <= self._descriptors and not _has_threads()
        self._channel.send(Ready(forkable, result))
        if not forkable:
            return None
        gc.freeze()  # A collection in a child would otherwise copy every page.
        exits, exit_writer = os.pipe()
        os.set_blocking(exit_writer, False)
        requests = socket.socket(fileno=self._channel.descriptor)
        requests.setblocking(True)  # Whatever default timeout the user's file has set.
        # The wrapper in `signal` would cost each child 50 page faults, to find no name for ours.
        set_handler = import_module("_signal").signal
        handler = set_handler(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(exit_writer, warn_on_full_buffer=False)
        with suppress(ConnectionError):
            if descriptors := self._fork_on_request(requests, exits):
                signal.set_wakeup_fd(-1)
                set_handler(signal.SIGCHLD, handler)
                for descriptor in (requests.detach(), exits, exit_writer):
                    os.close(descriptor)
                return self._become_child(*descriptors)
        self._end_children()
        return None

    def _fork_on_request(self, requests: socket.socket, exits: int) -> list[int] | None:
        poll = select.poll()  # `select` can't take the high descriptors of a busy supervisor.
        for each in (requests, exits):
            poll.register(each, select.POLLIN)
        while True:
            readable = dict(poll.poll())
            if requests.fileno() in readable:
                request, descriptors, _, _ = socket.recv_fds(requests, ID_BYTES, 3)
                if not request:
                    return None
                if (news := self._fork(int.from_bytes(request))) is None:
                    return descriptors
                for descriptor in descriptors:
                    os.close(descriptor)
                self._channel.send(news)
            if exits in readable:
                os.read(exits, 4096)
                for exited in self._reap():
                    self._channel.send(exited)

    def _fork(self, request: int) -> Spawned | Exited | None:
        """None in the child."""
        try:
            pid = os.fork()
        except OSError as error:
            return Exited(request, error.errno or 0)
        if not pid:
            return None
        self._children[pid] = request
        return Spawned(request, pid)

    def _become_child(self, control: int, calls: int, output: int) -> tuple[int, int]:
        os.setpgid(0, 0)  # The server has left the terminal already, and a session costs more.
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        self._randomness.renew()
        return control, calls

    def _reap(self) -> list[Exited]:
        ended = []
        with suppress(ChildProcessError):
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = found
                if pid in self._children:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(pid, signal.SIGKILL)
                    ended.append(Exited(self._children.pop(pid), os.waitstatus_to_exitcode(status)))
        return ended

    def _end_children(self) -> None:
        """Their channels have closed too, so servers and hosts get a moment to end their own."""
        deadline = time.monotonic() + _PARTING_SECONDS
        while self._children and time.monotonic() < deadline:
            if not self._reap():
                time.sleep(0.001)
        for pid in self._children:
            kill_tree(pid)
            os.waitpid(pid, 0)


def _open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def _has_threads() -> bool:
    if threading.active_count() > 1:
        return True
    if not _native_threads():
        return False
    # OpenBLAS ends its threads when the process forks, which makes it safe. Others stay.
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    return _native_threads() > 0


def _native_threads() -> int:
    count = 0
    with suppress(OSError):
        for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
            with suppress(OSError), open(f"/proc/self/task/{thread}/comm") as name:
                count += not name.read().startswith("jemalloc")  # It looks after itself on a fork.
    return count
