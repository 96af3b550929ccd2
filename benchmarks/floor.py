"""What this machine charges for the guarantees alone, with none of nbflow's logic.

python -m benchmarks.floor
"""

import gc
import mmap
import os
import resource
import signal
import socket
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from statistics import median

ROUNDS = 300
FRAME_BYTES = 320_000_000
IMPORTS = {
    "only this script's imports": (),
    "what a DAG file needs": ("logging", "pendulum", "cloudpickle", "nbflow.operators.python"),
}


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in usages)


def fork_cost() -> float:
    """The CPU time of a child that does nothing."""
    gc.freeze()
    began = cpu_seconds()
    for _ in range(ROUNDS):
        if not (pid := os.fork()):
            os._exit(0)
        os.waitpid(pid, 0)
    return (cpu_seconds() - began) / ROUNDS


def timed(work: Callable[[], object], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def commit(database: sqlite3.Connection) -> None:
    database.execute("INSERT INTO t VALUES (1)")


def chain_cost(database: sqlite3.Connection) -> float:
    """For each task: a process forked ahead of need, which only answers, and a commit."""

    def fork_ahead() -> socket.socket:
        near, far = socket.socketpair()
        if not os.fork():
            far.send(far.recv(1))
            os._exit(0)
        far.close()
        return near

    def step() -> None:
        with spares.pop(0) as task:
            task.send(b".")
            spares.append(fork_ahead())
            task.recv(1)
        commit(database)

    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system reaps them.
    spares = [fork_ahead()]
    seconds = timed(lambda: [step() for _ in range(100)], 3) / 100
    spares.pop().send(b".")
    with suppress(ChildProcessError):
        os.wait()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return seconds


def write_cost(folder: Path, data: mmap.mmap, flags: int = 0) -> float:
    def write() -> None:
        descriptor = os.open(folder / os.urandom(8).hex(), os.O_WRONLY | os.O_CREAT | flags)
        os.write(descriptor, data)
        os.close(descriptor)

    return timed(write, 3)


def main() -> None:
    def show(what: str, seconds: float) -> None:
        print(f"| {what} | {seconds * 1000:.3g} ms |", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        database = sqlite3.connect(folder / "floor.db", isolation_level=None)
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(x)"
        )
        show("A synced SQLite commit", timed(lambda: commit(database), ROUNDS))
        for imports, modules in IMPORTS.items():
            for module in modules:
                import_module(module)
            show(f"CPU to fork and exit, with {imports}", fork_cost())
            show(f"A task of a chain, with {imports}", chain_cost(database))
        data = mmap.mmap(-1, FRAME_BYTES)  # Aligned, as direct writes must be.
        data.write(os.urandom(1_000_000) * (FRAME_BYTES // 1_000_000))
        show("Writing 320 MB without a sync", write_cost(folder, data))
        show("Writing it with a sync", write_cost(folder, data, os.O_SYNC))
        show("The same, past the cache", write_cost(folder, data, os.O_SYNC | os.O_DIRECT))


if __name__ == "__main__":
    main()
