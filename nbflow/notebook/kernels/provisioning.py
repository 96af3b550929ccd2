"""A kernel's process. A provisioner starts one: here a fresh one, in a run's host a forked one."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from string import Template

import psutil

from nbflow.model.errors import NbflowError
from nbflow.model.launch import KERNEL_DEFAULTS, Launch
from nbflow.notebook.kernelspecs import KernelSpec
from nbflow.system.exits import ExitReader

LAST_WORDS_BYTES = 4000
# Runs leave no trace in the user's IPython history, and don't queue for its lock.
_IPYKERNEL_ARGUMENTS = ("--HistoryManager.enabled=False",)
# ipykernel stops capturing the output of subprocesses if it finds the first of these.
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "JPY_PARENT_PID", "JPY_INTERRUPT_EVENT", "NBFLOW_NOTEBOOK")


class KernelProcess:
    """Leads its own process group. `exit_descriptor` becomes readable when it has ended."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self.code: int | None = None
        self.last_words = ""
        self.ended = threading.Event()
        self.exit_descriptor, self._exit_writer = os.pipe()
        self._doomed = False
        self._exits = ExitReader()

    def on_start(self, pid: int) -> None:
        self.pid = pid
        if self._doomed:
            self.kill()

    def on_exit(self, code: int | None, last_words: str) -> None:
        self.code, self.last_words = code, last_words
        self._signal_group(signal.SIGKILL)
        self.ended.set()
        os.close(self._exit_writer)

    def interrupt(self) -> None:
        self._signal_group(signal.SIGINT)

    def descendants(self) -> set[psutil.Process]:
        with suppress(psutil.Error):
            if self.pid and not self.ended.is_set() and _may_have_children(self.pid):
                return set(psutil.Process(self.pid).children(recursive=True))
        return set()

    def kill_descendants(self, spare: set[psutil.Process]) -> None:
        for child in self.descendants() - spare:
            with suppress(psutil.Error):
                child.kill()

    def kill(self) -> None:
        self._doomed = True
        self.kill_descendants(spare=set())
        self._signal_group(signal.SIGKILL)

    def how_it_ended(self) -> str:
        return self._exits.describe(self.code)

    def _signal_group(self, number: int) -> None:
        if self.pid and not self.ended.is_set():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)


Provisioner = Callable[[Launch], KernelProcess]


def plan_launch(spec: KernelSpec, connection_file: Path, notebook: Path) -> Launch:
    def filled(argument: str) -> str:
        with_file = argument.replace("{connection_file}", str(connection_file))
        return with_file.replace("{resource_dir}", spec.folder)

    env = KERNEL_DEFAULTS | {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
    env |= {key: Template(value).safe_substitute(env) for key, value in spec.env.items()}
    env |= {"NBFLOW_RUN": "1", "JPY_SESSION_NAME": str(notebook)}
    extra = _IPYKERNEL_ARGUMENTS if spec.is_ipykernel else ()
    return Launch((*map(filled, spec.argv), *extra), env, str(notebook.parent))


def start_fresh(launch: Launch) -> KernelProcess:
    try:
        child = subprocess.Popen(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env | {"JPY_PARENT_PID": str(os.getpid())},  # It ends when we do.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise NbflowError(f"Can't start the kernel: {error.filename}: {error.strerror}.") from None
    process, tail = KernelProcess(), bytearray()
    process.on_start(child.pid)

    def keep_tail() -> None:
        assert child.stdout
        with child.stdout as pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                tail[:] = (tail + chunk)[-LAST_WORDS_BYTES:]

    def watch() -> None:
        code = child.wait()
        reader.join(0.1)  # A surviving child may hold the pipe open.
        process.on_exit(code, tail.decode(errors="replace"))

    reader = threading.Thread(target=keep_tail, daemon=True)
    reader.start()
    threading.Thread(target=watch, daemon=True).start()
    return process


def _may_have_children(pid: int) -> bool:
    """Linux can say no without the scan of every process that psutil makes."""
    try:
        threads = Path(f"/proc/{pid}/task").iterdir()
        return any((thread / "children").read_bytes() for thread in threads)
    except OSError:
        return True
