"""Ending a process with all that it started, and saying how one ended."""

import os
import signal
from contextlib import suppress
from importlib import import_module

from nbflow.system import memory

OWNER_VARIABLE = "NBFLOW_OWNER"
OUT_OF_MEMORY = "ran out of memory and was killed by the system (SIGKILL)"

# `signal.signal` without its search for the old handler's name, which costs a new fork 50 pages.
set_handler = import_module("_signal").signal


def kill_group(pid: int) -> None:
    for kill in (os.killpg, os.kill):  # A process that was only just forked leads no group yet.
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def descendants(pid: int) -> list[int]:
    import psutil

    try:
        return [each.pid for each in psutil.Process(pid).children(recursive=True)]
    except (psutil.Error, OSError):
        return []


def kill_tree(pid: int) -> None:
    """Also reaches descendants that left the process group."""
    for each in (pid, *descendants(pid)):
        kill_group(each)


def kill_owned(owner: str, number: int = signal.SIGKILL) -> None:
    """Signals what a driver started, found by the mark that it put in their environment."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(OWNER_VARIABLE) == owner and process.pid != os.getpid():
                process.send_signal(number)


class ExitReader:
    """Tells an out-of-memory kill from another. Make one as a process begins a piece of work."""

    def __init__(self) -> None:
        self._earlier_kills = memory.kills.count()

    def ran_out_of_memory(self) -> bool:
        """Ask once, of a process that SIGKILL has just ended."""
        return memory.kills.claim(after=self._earlier_kills)

    def describe(self, code: int | None) -> str:
        """Completes a sentence such as "The task's process ..."."""
        if code is None:
            return "ended unexpectedly"
        if code >= 0:
            return f"exited with status {code}"
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        if code == -signal.SIGKILL and self.ran_out_of_memory():
            return OUT_OF_MEMORY
        return f"was killed by {name}"
