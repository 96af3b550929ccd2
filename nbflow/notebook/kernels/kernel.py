"""One running kernel. One thread at a time may use it; any may interrupt or kill it."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import msgspec

from nbflow.model.base import Json, Record
from nbflow.model.errors import NbflowError
from nbflow.notebook.kernels.provisioning import Provisioner, plan_launch
from nbflow.notebook.kernels.wire import KernelMessage, Wire
from nbflow.notebook.kernelspecs import KernelSpec
from nbflow.notebook.plan import Cell
from nbflow.version import __version__

START_SECONDS = 120
WIND_UP_SECONDS = 10
_AGENT = Path(__file__).with_name("agent.py")
_ANSWER = "nbflow_reply"
_LONGEST_FOLDER = 60  # A socket's whole path is limited to about 100 bytes.


class KernelDied(NbflowError):
    pass


class Raised(Record):
    classes: tuple[str, ...]  # The exception's class, then its bases.
    text: str
    clean_exit: bool = False


class Progress(Record):
    """A cell began, or with a `count` it ended."""

    position: int
    at: float
    count: int | None = None
    error: Raised | None = None
    notes: tuple[str, ...] = ()


class Listener(Protocol):
    def on_progress(self, cell: Cell, progress: Progress) -> None: ...

    def on_message(self, cell: Cell | None, message: KernelMessage) -> None: ...

    def on_pause(self) -> None:
        """Nothing more has arrived for now."""


class Kernel:
    def __init__(self, spec: KernelSpec, notebook: Path, provisioner: Provisioner) -> None:
        """Starts the process, in the notebook's folder. `wait_until_ready` must follow."""
        self.spec = spec
        self.has_agent = self.has_nbflow = False
        self.language_info: dict[str, Json] = {}
        self.listener: Listener | None = None
        parent = None if len(tempfile.gettempdir()) <= _LONGEST_FOLDER else "/tmp"
        self.folder = Path(tempfile.mkdtemp(prefix="nbflow-", dir=parent))
        self._wire = Wire(self.folder)
        self._progress = (self.folder / "progress").open("a+b", buffering=0)
        self._progress_read = 0
        self._running: Sequence[Cell] = ()
        self._cells: dict[str, Cell] = {}  # By the id that their outputs name as parent.
        self._hears_output = False
        self._postponed: list[Json] = []
        try:
            self.process = provisioner(plan_launch(spec, self._wire.connection_file, notebook))
        except BaseException:
            self._release()
            raise
        self._wire.wake_on(self.process.exit_descriptor)

    @property
    def alive(self) -> bool:
        return not self.process.ended.is_set()

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        # What is published before our subscription arrives is lost, so ask until we hear.
        while not self.language_info or not self._hears_output:
            info = self._request("kernel_info_request", {}, deadline, until_idle=False)
            self.language_info = info.get("language_info") or {"name": self.spec.language}
            self._wait(lambda _: self._hears_output, time.monotonic() + 0.02)
        if self.language_info.get("name") == "python":
            install = f"['Agent'](get_ipython(), {str(self.folder)!r}).install()"
            code = f"__import__('runpy').run_path({str(_AGENT)!r}){install}"
            self.has_agent = self.run_unseen(code)
            self.has_nbflow = self.has_agent and self.call("nbflow_version") == __version__

    def run(self, cells: Sequence[Cell]) -> None:
        """Runs them in order, up to the first error. `listener` hears what happens."""
        if not self.has_agent:
            self._run_one_by_one(cells)
            return
        self._running = cells
        request = self._ask_agent(cells=[(cell.code, cell.may_raise) for cell in cells])
        self._cells |= {f"{request}/{position}": cell for position, cell in enumerate(cells)}
        reply = self._reply_to(request)
        if "KeyboardInterrupt" not in reply.get("error", {}).get("classes", ()):  # Between cells.
            _value_of(reply, "Running the cells")

    def run_unseen(self, code: str) -> bool:
        """Runs code of nbflow's own, and tells whether it worked."""
        return self._request("execute_request", _execute(code, silent=True)).get("status") == "ok"

    def call(self, function: str, /, **arguments: Json) -> Json:
        """Calls `module:name`, or a method of the agent, in the kernel's main thread."""
        return self.start_call(function, **arguments)()

    def start_call(self, function: str, /, **arguments: Json) -> Callable[[], Json]:
        """Like `call`, but what it returns waits for the value."""
        request = self._ask_agent(function=function, arguments=arguments)
        return lambda: _value_of(self._reply_to(request), function)

    def call_with_next(self, function: str, /, **arguments: Json) -> None:
        """Saves a round trip: it goes with the next `call` or `run`, and comes before that."""
        self._postponed.append((function, arguments))

    def interrupt(self) -> None:
        with suppress(OSError):
            (self.folder / "stop").touch()  # In case the cell catches KeyboardInterrupt.
        self.process.interrupt()

    def forget_interrupt(self) -> None:
        (self.folder / "stop").unlink(missing_ok=True)

    def wind_up(self) -> None:
        """Lets the user's exit handlers run and open files flush, then ends every process."""
        self.listener = None
        with suppress(NbflowError):
            if self.alive and self.has_agent:
                request = self._ask_agent(function="wind_up", arguments={})
                self._reply_to(request, time.monotonic() + WIND_UP_SECONDS)
            elif self.alive and self.language_info:
                self._wire.send("shutdown_request", {"restart": False})
                self.process.ended.wait(2)
        self._kill()

    def close(self, *, abruptly: bool = False) -> None:
        if abruptly:
            self._kill()
        else:
            self.wind_up()
        os.close(self.process.exit_descriptor)
        self._release()

    def _kill(self) -> None:
        self.process.kill()
        if self.process.pid:
            self.process.ended.wait(WIND_UP_SECONDS)

    def _release(self) -> None:
        self._wire.close()
        self._progress.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _ask_agent(self, **content: Json) -> str:
        first, self._postponed = self._postponed, []
        return self._wire.send("nbflow_request", {"first": first, **content})

    def _run_one_by_one(self, cells: Sequence[Cell]) -> None:
        assert self.listener
        for position, cell in enumerate(cells):
            if (self.folder / "stop").exists():
                return
            self.listener.on_progress(cell, Progress(position, time.time()))
            request = self._wire.send("execute_request", _execute(cell.code))
            self._cells[request] = cell
            reply, error = self._reply_to(request), None
            if reply.get("status") != "ok":
                name = str(reply.get("ename") or "error")
                name = name.capitalize() if name.isupper() else name  # R says ERROR.
                error = Raised((name,), str(reply.get("evalue", "")))
            count = reply.get("execution_count") or 0
            self.listener.on_progress(cell, Progress(position, time.time(), count, error))
            if error and not cell.may_raise:
                return

    def _request(
        self, kind: str, content: Json, deadline: float | None = None, until_idle: bool = True
    ) -> dict[str, Any]:
        return self._reply_to(self._wire.send(kind, content), deadline, until_idle)

    def _reply_to(
        self, request: str, deadline: float | None = None, until_idle: bool = True
    ) -> dict[str, Any]:
        replies: list[dict[str, Any]] = []
        is_idle = not until_idle

        def is_done(message: KernelMessage | None) -> bool:
            nonlocal is_idle
            if message and message.parent == request:
                is_agents = message.type == _ANSWER  # It comes last, among the outputs.
                is_idle |= is_agents or message.content.get("execution_state") == "idle"
                if is_agents or message.is_reply:
                    replies.append(message.content)
            return is_idle and bool(replies)

        if not self._wait(is_done, deadline):
            raise KernelDied(f"The kernel {self.spec.name!r} didn't answer in time.")
        return replies[0]

    def _wait(
        self, is_done: Callable[[KernelMessage | None], bool], deadline: float | None
    ) -> bool:
        done = is_done(None)
        while not done:
            patience = 1 if deadline is None else min(1, deadline - time.monotonic())
            if patience <= 0:
                return False
            was_alive, heard = self.alive, False
            if not was_alive:
                time.sleep(0.01)  # Its last messages may still be on their way.
            for message in self._wire.receive(patience):
                heard = True
                self._pass_on(message)
                done |= is_done(message)
            self._read_progress()
            if self.listener:
                self.listener.on_pause()
            if not (was_alive or heard or done):
                raise self._death()
        return True

    def _pass_on(self, message: KernelMessage) -> None:
        if not message.is_reply:
            self._hears_output = True
            if self.listener and message.type not in ("status", "execute_input", _ANSWER):
                self.listener.on_message(self._cells.get(message.parent), message)

    def _read_progress(self) -> None:
        descriptor, start = self._progress.fileno(), self._progress_read
        new = os.pread(descriptor, os.fstat(descriptor).st_size - start, start)
        whole = new[: new.rfind(b"\n") + 1]
        self._progress_read += len(whole)
        for line in whole.splitlines() if self.listener else ():
            assert self.listener
            progress = msgspec.json.decode(line, type=Progress)
            self.listener.on_progress(self._running[progress.position], progress)

    def _death(self) -> KernelDied:
        ending = self.process.how_it_ended()
        if self.language_info:
            return KernelDied(f"The kernel died: it {ending}.")
        said = self.process.last_words.strip().rpartition("\n")[2]
        return KernelDied(
            f"The kernel {self.spec.name!r} didn't start: it {ending}. {said}".strip()
        )


def _value_of(reply: dict[str, Any], asked: str) -> Json:
    if "error" not in reply:
        return reply["value"]
    if "NbflowError" in reply["error"]["classes"]:
        raise NbflowError(reply["error"]["text"])
    raise RuntimeError(f"{asked} failed in the kernel:\n{reply['traceback']}")


def _execute(code: str, silent: bool = False) -> dict[str, Json]:
    flags = {"silent": silent, "store_history": not silent, "allow_stdin": False}
    return {"code": code, "user_expressions": {}, "stop_on_error": False, **flags}
