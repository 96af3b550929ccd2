"""Which kernel runs which task. All of a run's tasks share one, and take turns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nbflow.model.messages import Job
from nbflow.notebook.kernels.kernel import Kernel


class KernelPool:
    def __init__(self, start: Callable[[], Kernel]) -> None:
        self._start = start
        self._kernel: Kernel | None = None
        self._turn = threading.Lock()

    @contextmanager
    def lend(self, job: Job) -> Iterator[Kernel]:
        """A kernel for this job alone. It may be new, and still be starting."""
        with self._turn:
            if self._kernel and not self._kernel.alive:
                self.close()
            self._kernel = self._kernel or self._start()
            yield self._kernel

    def close(self, *, abruptly: bool = False) -> None:
        kernel, self._kernel = self._kernel, None
        if kernel:
            kernel.close(abruptly=abruptly)
