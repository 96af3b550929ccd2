"""Linux's out-of-memory killer: whom it has killed, and whom it should pick. Elsewhere, nothing."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

LOOK_SECONDS = 1.0
DYING_SECONDS = 15  # A kill is counted at once, but a huge process takes a while to end.
HANDICAP_BYTES = 256 << 20  # More than a driver or a scheduler takes.

_PROC = Path("/proc")
_GROUPS = Path("/sys/fs/cgroup")


class Kills:
    """The system only counts its kills, so each is matched to a death by its time."""

    def __init__(self) -> None:
        self._first_seen: dict[int, float] = {}
        self._claimed: dict[int, object] = {}

    def count(self) -> int:
        """Call it every `LOOK_SECONDS` while a process works, to tell old kills from new."""
        count = _read_count()
        self._first_seen.setdefault(count, time.monotonic())
        return count

    def claim(self, after: int) -> bool:
        """Whether a recent kill, past the first `after`, is left to explain one more death."""
        count, claim = self.count(), object()
        long_ago = time.monotonic() - DYING_SECONDS
        old = [number for number, at in self._first_seen.copy().items() if at < long_ago]
        recent = range(max([after, *old]) + 1, count + 1)
        return any(self._claimed.setdefault(number, claim) is claim for number in recent)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Counts from a thread, for a caller that has no event loop."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(LOOK_SECONDS):
                self.count()

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


kills = Kills()


def put_ahead_of_us(pid: int) -> None:
    """Has the killer pick this process, or one that it starts, before the caller.

    It picks the largest, and beside many small tasks that would be their driver. The handicap is
    no greater than that needs, or tasks would die for the sake of any other program's leak.
    """
    with suppress(OSError):
        own = int((_PROC / "self/oom_score_adj").read_bytes())
        thousandths = -(-1000 * HANDICAP_BYTES // _limit())
        (_PROC / f"{pid}/oom_score_adj").write_bytes(b"%d" % min(own + thousandths, 1000))


def _limit() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _of_our_groups("memory.max", "memory.limit_in_bytes"):
        with suppress(ValueError):  # It says "max".
            limits.append(int(file.read_bytes()))
    return min(limits)


def _read_count() -> int:
    with suppress(OSError, IndexError), open(_counter(), "rb", buffering=0) as file:
        return int(file.read().split(b"oom_kill ")[1].split()[0])
    return 0


@cache
def _counter() -> Path:
    """The narrowest there is: on a shared machine, other users run out of memory too."""
    return next(_of_our_groups("memory.events", "memory.oom_control"), _PROC / "vmstat")


def _of_our_groups(name: str, name_in_version_1: str) -> Iterator[Path]:
    """That file of this process's control group, and of each group around it."""
    with suppress(OSError):
        for line in os.fsdecode((_PROC / "self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                group = Path(path.lstrip("/"))
                for folder in (group, *group.parents):
                    file = (
                        _GROUPS
                        / controllers
                        / folder
                        / (name_in_version_1 if controllers else name)
                    )
                    if file.exists():
                        yield file
