"""Which kernel runs which task. A line of tasks shares one, and each branch gets its own."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nbflow.model.errors import NbflowError
from nbflow.notebook.attempt import Attempt
from nbflow.notebook.kernels.kernel import Kernel


class KernelPool:
    def __init__(
        self, start: Callable[[], Kernel], order: Sequence[str], side_by_side: bool
    ) -> None:
        """Without `side_by_side` there is only ever one kernel, and tasks take turns."""
        self._start, self._side_by_side = start, side_by_side
        self._position = {task_id: position for position, task_id in enumerate(order)}
        self._last_task: dict[Kernel, str] = {}
        self._busy: set[Kernel] = set()
        self._in_progress: list[str] = []
        self._changed = threading.Condition()

    @contextmanager
    def in_progress(self, task_id: str) -> Iterator[None]:
        with self._changed:
            self._in_progress.append(task_id)
        try:
            yield
        finally:
            with self._changed:
                self._in_progress.remove(task_id)
                self._changed.notify_all()

    @contextmanager
    def lend(
        self, task_id: str, upstream: Sequence[str], attempt: Attempt, wanted: Kernel | None = None
    ) -> Iterator[Kernel]:
        """A kernel for this task alone, which may still be starting.

        `wanted` holds a value that can't be saved, so its users take it in the notebook's order.
        """
        with self._changed:
            while not self._is_turn_of(task_id, wanted):
                if attempt.stopped:
                    raise NbflowError(attempt.stopped)
                self._changed.wait(0.2)
            kernel = wanted if wanted and wanted.alive else self._nearest(task_id, upstream)
            self._last_task[kernel] = task_id
            self._busy.add(kernel)
        try:
            yield kernel
        finally:
            with self._changed:
                self._busy.remove(kernel)
                self._changed.notify_all()

    def close(self, *, abruptly: bool = False) -> None:
        while self._last_task:
            self._last_task.popitem()[0].close(abruptly=abruptly)

    def _is_turn_of(self, task_id: str, wanted: Kernel | None) -> bool:
        if wanted:
            first = min(self._in_progress, key=self._position.__getitem__)
            return first == task_id and wanted not in self._busy
        return self._side_by_side or not self._busy

    def _nearest(self, task_id: str, upstream: Sequence[str]) -> Kernel:
        """The idle kernel with least to restore: its own, else its latest upstream task's."""
        for dead in [each for each in self._last_task.keys() - self._busy if not each.alive]:
            del self._last_task[dead]
            dead.close()

        def nearness(kernel: Kernel) -> tuple[bool, bool, int]:
            last = self._last_task[kernel]
            return last == task_id, last in upstream, self._position[last]

        idle = self._last_task.keys() - self._busy
        return max(idle, key=nearness) if idle else self._start()
