"""One attempt at one task: runs cells in a kernel, and works out how that ended."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import psutil

from nbflow.model.errors import NbflowError
from nbflow.model.records import Failure
from nbflow.model.states import TaskState
from nbflow.notebook.executed import ExecutedNotebook
from nbflow.notebook.kernels.kernel import Kernel, KernelDied, Progress, Raised
from nbflow.notebook.kernels.wire import KernelMessage
from nbflow.notebook.outputs import LogText
from nbflow.notebook.plan import Cell

INTERRUPT_SECONDS = 1.0
_SKIPS = {"AirflowSkipException", "SkipTask"}
_FINAL = {"AirflowFailException", "FailTask", "UnsafeValue", "StdinNotImplementedError"}


@dataclass(frozen=True)
class Ending:
    state: TaskState
    reason: str = ""
    failure: Failure | None = None
    may_retry: bool = True
    exited: bool = False  # By `sys.exit(0)`, not by the skip exception.

    @classmethod
    def failed(cls, reason: str) -> "Ending":
        return cls(TaskState.FAILED, reason, Failure(reason))

    @classmethod
    def refused(cls, reason: str) -> "Ending":
        """Trying again would end the same way, and `reason` says what to do instead."""
        return cls(TaskState.FAILED, reason, Failure(reason, has_remedy=True), may_retry=False)


class Attempt:
    _executed: ExecutedNotebook

    def __init__(self, write_log: Callable[[str], None]) -> None:
        self.notes: list[str] = []
        self.stopped: str | None = None  # Why it was told to stop.
        self.write_log = write_log
        self._log = LogText()
        self._kernel: Kernel | None = None
        self._in_cells = False
        self._older_processes: set[psutil.Process] = set()
        self._last: tuple[Cell, Progress] | None = None
        self._switching = threading.Lock()

    def use(self, kernel: Kernel, executed: ExecutedNotebook) -> None:
        """Hears the kernel's output, and lets `stop` reach it, until `release`."""
        with self._switching:
            if kernel is not self._kernel:
                self._kernel, self._executed, kernel.listener = kernel, executed, self
                self._older_processes = kernel.process.descendants()
            if self.stopped:
                raise NbflowError(self.stopped)

    def release(self) -> None:
        with self._switching:
            kernel, self._kernel = self._kernel, None
            if kernel:
                kernel.listener = None
                if self.stopped:
                    kernel.process.kill_descendants(spare=self._older_processes)
                    kernel.forget_interrupt()

    def stop(self, reason: str) -> None:
        """Interrupts first: that shows where the cell was, and keeps the kernel for a retry."""
        with self._switching:
            self.stopped = reason
            if self._kernel and self._in_cells:
                self._kernel.interrupt()
        timer = threading.Timer(INTERRUPT_SECONDS, self.kill)
        timer.daemon = True
        timer.start()

    def kill(self) -> None:
        with self._switching:
            if self._kernel:
                self._kernel.process.kill()

    def note(self, text: str) -> None:
        self.notes.append(text)
        self._log.add_line(f"[nbflow] {text}")

    def say(self, text: str) -> None:
        self._log.add_line(f"[nbflow] {text}")
        self.on_pause()

    def run(self, cells: Sequence[Cell]) -> Ending:
        assert self._kernel
        self._executed.reset(cells)
        self._last, self._in_cells, death = None, True, None
        try:
            if cells and not self.stopped:
                self._kernel.run(cells)
        except KernelDied as error:
            death = str(error)
        finally:
            self._in_cells = False
        if text := self._log.drain(to_end=True):
            self.write_log(text)
        return self.ending(self.stopped or death)

    def on_progress(self, cell: Cell, progress: Progress) -> None:
        self._last = cell, progress
        error = progress.error
        failed = error is not None and not cell.may_raise and not _ends_early(error)
        self._executed.on_progress(cell, progress, failed)
        for text in progress.notes if progress.count is not None else ():
            self.note(f"Cell {cell.index + 1}: {text}")

    def on_message(self, cell: Cell | None, message: KernelMessage) -> None:
        self._executed.on_message(cell, message)
        self._log.take(message)

    def on_pause(self) -> None:
        if text := self._log.drain():
            self.write_log(text)

    def ending(self, cut_short: str | None) -> Ending:
        """How the last cells ended. `cut_short` says why, if the kernel never finished them."""
        if not self._last:
            return Ending.failed(cut_short) if cut_short else Ending(TaskState.SUCCESS)
        cell, progress = self._last
        number = max(cell.index, 0) + 1
        if cut_short:
            traceback = self._executed.traceback(cell) if progress.error else ""
            self._executed.fail(cell, cut_short)
            return Ending(TaskState.FAILED, cut_short, Failure(cut_short, traceback, number))
        if not (error := progress.error) or cell.may_raise:
            return Ending(TaskState.SUCCESS)
        if _ends_early(error):
            why = f": {error.text}" if error.text and not error.clean_exit else "."
            return Ending(
                TaskState.SKIPPED,
                f"Cell {number} ended the run early{why}",
                exited=error.clean_exit,
            )
        message = _one_line(error)
        failure = Failure(message, self._executed.traceback(cell), number)
        may_retry = _FINAL.isdisjoint(error.classes)
        return Ending(TaskState.FAILED, f"Cell {number}: {message}", failure, may_retry)


def _ends_early(error: Raised) -> bool:
    return error.clean_exit or not _SKIPS.isdisjoint(error.classes)


def _one_line(error: Raised) -> str:
    if "StdinNotImplementedError" in error.classes:
        return "It asks for input, but a run has no keyboard. Make that value a parameter."
    name, first = error.classes[0], error.text.strip().partition("\n")[0]
    return first if first.startswith(name) else ": ".join(filter(None, (name, first)))
