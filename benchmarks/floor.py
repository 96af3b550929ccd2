"""What this machine charges for the guarantees alone, with none of nbflow's logic.

python -m benchmarks.floor
"""

import gc
import os
import resource
import sqlite3
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median

ROUNDS = 300
FRAME_BYTES = 320_000_000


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


def commit_cost(folder: Path) -> float:
    database = sqlite3.connect(folder / "floor.db", isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t(x)")
    return timed(lambda: database.execute("INSERT INTO t VALUES (1)"), ROUNDS)


def write_cost(folder: Path, data: bytes, sync: bool) -> float:
    def write() -> None:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False, buffering=0) as file:
            file.write(data)
            if sync:
                os.fsync(file.fileno())

    return timed(write, 3)


def main() -> None:
    def show(what: str, seconds: float) -> None:
        print(f"| {what} | {seconds * 1000:.3g} ms |", flush=True)

    show("CPU to fork and exit, with only this script's imports", fork_cost())
    for library in ("logging", "jinja2", "pendulum", "msgspec", "cloudpickle"):
        import_module(library)
    show("The same, with logging, Jinja, pendulum, msgspec and cloudpickle", fork_cost())
    with tempfile.TemporaryDirectory() as name:
        show("A synced SQLite commit", commit_cost(Path(name)))
        data = os.urandom(1_000_000) * (FRAME_BYTES // 1_000_000)
        show("Writing 320 MB and syncing it", write_cost(Path(name), data, sync=True))
        show("Writing 320 MB without a sync", write_cost(Path(name), data, sync=False))


if __name__ == "__main__":
    main()
