"""A process that has done its imports once, and forks a child for each request."""

import errno
import gc
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

from nbflow.model.messages import Exited, Ready, Spawned
from nbflow.system.channel import Channel
from nbflow.system.exits import kill_tree, set_handler
from nbflow.worker.fork_hooks import LockHooks
from nbflow.worker.randomness import Randomness

ID_BYTES = 8
_ANCILLARY_BYTES = 64
_PARTING_SECONDS = 0.3


class ForkServer:
    """Prepare the process inside `with`, so that it can tell whether forking is still safe.

    After a fork, each page that either side touches is copied, and calling a Python function
    touches several. So the code around the fork calls few.
    """

    def __init__(self, channel: Channel, calls: Channel) -> None:
        self._channel, self._calls = channel, calls
        self._children: dict[int, int] = {}  # Request ids by pid.
        self._lock_hooks = LockHooks()

    def __enter__(self) -> Self:
        self._descriptors = _open_descriptors()
        self._randomness = Randomness()
        return self

    def __exit__(self, *_: object) -> None:
        self._randomness.settle()

    def serve(self, result: Any) -> bool:
        """True in each child, whose own the two channels then are. False when it should exit."""
        forkable = _open_descriptors() <= self._descriptors and not _has_threads()
        self._channel.send(Ready(forkable, result))
        if not forkable:
            return False
        gc.freeze()  # A collection in a child would otherwise copy every page.
        exits, exit_writer = os.pipe()
        os.set_blocking(exit_writer, False)
        self._requests = socket.socket(fileno=self._channel.descriptor)
        self._requests.setblocking(True)  # Whatever default timeout the user's file has set.
        self._poll = select.poll()  # `select` can't take the high descriptors of a busy supervisor.
        for each in (self._requests, exits):
            self._poll.register(each, select.POLLIN)
        handler = set_handler(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(exit_writer, warn_on_full_buffer=False)
        self._lock_hooks.pause()
        try:
            descriptors = self._fork_on_request(exits)
        except ConnectionError:
            descriptors = ()
        if not descriptors:
            self._end_children()
            return False
        signal.set_wakeup_fd(-1)
        set_handler(signal.SIGCHLD, handler)
        os.close(exits)
        os.close(exit_writer)
        self._become_child(*descriptors)
        return True

    def _fork_on_request(self, exits: int) -> tuple[int, ...]:
        """Returns a child's descriptors in that child, and none once the supervisor has gone."""
        while True:
            for readable, _ in self._poll.poll():
                if readable == exits:
                    os.read(exits, 4096)
                    for exited in self._reap():
                        self._channel.send(exited)
                    continue
                data, ancillary, _, _ = self._requests.recvmsg(ID_BYTES, _ANCILLARY_BYTES)
                if not data:
                    return ()
                request = int.from_bytes(data)
                descriptors = tuple(memoryview(ancillary[0][2]).cast("i")) if ancillary else ()
                try:
                    if len(descriptors) < 3:
                        raise OSError(errno.EMFILE, "")
                    pid = os.fork()
                except OSError as error:
                    self._channel.send(Exited(request, error.errno or 0))
                else:
                    if not pid:
                        return descriptors
                    self._children[pid] = request
                    self._channel.send(Spawned(request, pid))
                for descriptor in descriptors:
                    os.close(descriptor)

    def _become_child(self, control: int, calls: int, output: int) -> None:
        os.setpgid(0, 0)  # The server has left the terminal already, and a session costs more.
        self._requests.detach()
        for descriptor, channel in ((control, self._channel), (calls, self._calls)):
            os.set_blocking(descriptor, True)
            os.dup2(descriptor, channel.descriptor, inheritable=False)
            os.close(descriptor)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        self._lock_hooks.resume()
        self._randomness.renew()

    def _reap(self) -> list[Exited]:
        ended = []
        while self._children and (found := os.waitpid(-1, os.WNOHANG))[0]:
            pid, status = found
            if pid in self._children:
                ended.append(Exited(self._children.pop(pid), os.waitstatus_to_exitcode(status)))
                try:  # noqa: SIM105
                    os.killpg(pid, signal.SIGKILL)
                except OSError:
                    pass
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
