"""Ending a process with all that it started, and saying how one ended."""

import os
import signal
from contextlib import suppress
from importlib import import_module
from pathlib import Path

OWNER_VARIABLE = "NBFLOW_OWNER"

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


def _out_of_memory_kills() -> int:
    for name in ("/sys/fs/cgroup/memory.events", "/proc/vmstat"):
        with suppress(OSError, IndexError):
            return int(Path(name).read_text().split("oom_kill ")[1].split()[0])
    return 0


class ExitReader:
    """Tells an out-of-memory kill from another by the system's count of them."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._kills = _out_of_memory_kills()

    def describe(self, code: int | None) -> str:
        """Completes a sentence such as "The task's process ..."."""
        if code is None:
            return "ended unexpectedly"
        if code >= 0:
            return f"exited with status {code}"
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        if code == -signal.SIGKILL and _out_of_memory_kills() > self._kills:
            self._kills += 1
            return f"ran out of memory and was killed by the system ({name})"
        return f"was killed by {name}"
