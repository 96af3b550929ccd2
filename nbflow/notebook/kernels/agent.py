"""Runs inside an ipykernel, and adds the requests that run many cells in one round trip.

Each cell still goes through the kernel's own `do_execute`. The kernel may belong to another
environment, so this file imports nothing of nbflow's and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import _thread
import asyncio
import atexit
import codecs
import copy
import gc
import importlib
import io
import json
import os
import runpy
import select
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from functools import wraps
from subprocess import CalledProcessError
from typing import Any

PLAIN_CHARACTERS = 64_000
QUIET_SCRIPT = "--no-raise-error"


class Relay:
    """Passes what subprocesses and C code write to a descriptor on to the cell's output.

    ipykernel does so too, but may be behind when a cell ends, and then output goes astray.
    """

    def __init__(self, stream: Any, descriptor: int) -> None:
        self.stream, self.lock = stream, threading.Lock()
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.pipe, writer = os.pipe()
        os.set_blocking(self.pipe, False)
        os.dup2(writer, descriptor)
        with suppress(OSError):
            os.dup2(writer, stream.fileno())
        os.close(writer)
        self.flush_stream, self.is_between_requests = stream.flush, False
        stream.flush = self.flush_if_asked
        _thread.start_new_thread(self.watch, ())  # Unseen by `threading`, and tied to no cell.

    def watch(self) -> None:
        with suppress(OSError, EOFError):
            while select.select([self.pipe], [], []):
                self.pass_on()

    def pass_on(self) -> None:
        with self.lock, suppress(BlockingIOError):
            written = os.read(self.pipe, 1 << 20)
            if not written:
                raise EOFError
            self.stream.write(self.decoder.decode(written))

    def flush(self) -> None:
        with suppress(OSError, EOFError):
            self.pass_on()
        if getattr(self.stream, "_flush_pending", True):
            self.flush_stream()

    def flush_if_asked(self) -> None:
        """ipykernel flushes after each request, and waits for another thread even for nothing."""
        if not self.is_between_requests or getattr(self.stream, "_flush_pending", True):
            self.flush_stream()


class Agent:
    def __init__(self, shell: Any, folder: str) -> None:
        self.shell, self.kernel = shell, shell.kernel
        self.stop_file = os.path.join(folder, "stop")
        # Unlike a message, a line written here survives a kill in the very next statement.
        self.progress = os.open(os.path.join(folder, "progress"), os.O_WRONLY | os.O_APPEND)
        self.relays = (Relay(sys.stdout, 1), Relay(sys.stderr, 2))
        self.error: BaseException | None = None
        self.notes: list[str] = []
        self.seen: dict[str, str] = {}
        self.held: dict[str, Any] = {}
        self.watches_scripts = False
        self.pid = os.getpid()

    def install(self) -> None:
        self.kernel.shell_handlers["nbflow_request"] = self.handle
        self.shell.events.register("post_run_cell", self.remember_error)
        self.shell.ask_exit = self.exit
        warnings.filterwarnings("ignore", "To exit: use")
        self.watch_commands()
        self.kernel.iopub_thread.schedule(self.drop_no_output)

    async def handle(self, stream: Any, ident: Any, request: dict[str, Any]) -> None:
        self.kernel._publish_status = lambda *_, **__: None  # The reply says as much.
        for relay in self.relays:
            relay.is_between_requests = False
        content = request["content"]
        reply: dict[str, Any] = {"value": None}
        try:
            for function, arguments in content["first"]:
                self.call(function, arguments)
            if "cells" in content:
                await self.run(ident, request)
            else:
                reply["value"] = self.call(content["function"], content["arguments"])
        except BaseException as error:
            reply = {"error": describe(error), "traceback": traceback.format_exc()}
        self.kernel.set_parent(ident, request)
        self.answer(request, reply)

    def answer(self, request: dict[str, Any], reply: dict[str, Any]) -> None:
        """Among the outputs, and behind even those that their thread is sending just now."""
        for relay in self.relays:
            relay.flush()
            relay.is_between_requests = True
        session, outputs = self.kernel.session, self.kernel.iopub_thread
        frames = session.serialize(session.msg("nbflow_reply", reply, request), b"nbflow")
        outputs.schedule(lambda: outputs.send_multipart(frames))

    def call(self, function: str, arguments: dict[str, Any]) -> Any:
        module, _, name = function.rpartition(":")
        return getattr(importlib.import_module(module) if module else self, name)(**arguments)

    def extend(self, file: str, **arguments: Any) -> None:
        runpy.run_path(file)["install"](self.shell, **arguments)

    async def run(self, ident: Any, request: dict[str, Any]) -> None:
        header = request["header"]
        for position, (code, may_raise) in enumerate(request["content"]["cells"]):
            if os.path.exists(self.stop_file):
                break
            # Outputs name this as their parent, which tells the host whose they are.
            own = {**header, "msg_id": f"{header['msg_id']}/{position}"}
            self.kernel.set_parent(ident, {**request, "header": own})
            self.report(position=position)
            self.error, self.notes = None, []
            if QUIET_SCRIPT in code and not self.watches_scripts:
                self.watch_scripts()
            self.kernel.execution_count += 1
            reply = await self.kernel.do_execute(code, False, True, {}, False)
            if os.getpid() != self.pid:
                os._exit(0)  # The cell forked, and this is the child.
            for relay in self.relays:
                relay.flush()
            error = None
            if reply["status"] != "ok":
                error = describe(self.error or RuntimeError("A result could not be displayed."))
            self.report(position=position, count=reply["execution_count"], error=error)
            if error and not may_raise:
                break
            await asyncio.sleep(0)  # Background tasks get their turn, as between real requests.

    def report(self, **progress: Any) -> None:
        progress.update(at=time.time(), notes=self.notes)
        os.write(self.progress, json.dumps(progress).encode() + b"\n")

    def remember_error(self, result: Any) -> None:
        self.error = result and (result.error_before_exec or result.error_in_exec)

    def exit(self) -> None:
        """`exit()` would let the cell go on and then stop the kernel. Make it `sys.exit()`."""
        raise SystemExit(getattr(self.shell, "keepkernel_on_exit", 0) or 0)

    def watch_commands(self) -> None:
        zmqshell: Any = importlib.import_module("ipykernel.zmqshell")
        run_command = zmqshell.system

        def system(command: str) -> Any:
            # It gets a terminal that nobody types into, where a question would wait for ever.
            is_posix = not os.environ.get("SHELL", "").endswith(("csh", "fish", "nu", "xonsh"))
            status = run_command(f"exec </dev/null; {command}" if is_posix else command)
            if status:
                self.notes.append(f"`{command.strip()}` exited with status {status}")
            return status

        zmqshell.system = system

    def watch_scripts(self) -> None:
        """Notes the status that `%%bash --no-raise-error` keeps to itself."""
        scripts: Any = importlib.import_module("IPython.core.magics.script").ScriptMagics
        run_script = scripts.shebang

        @wraps(run_script)
        def shebang(magics: Any, line: str, cell: str) -> Any:
            __tracebackhide__ = True
            try:
                return run_script(magics, line.replace(QUIET_SCRIPT, ""), cell)
            except CalledProcessError as error:
                if QUIET_SCRIPT not in line:
                    raise
                self.notes.append(f"its script exited with status {error.returncode}")

        scripts.shebang, self.watches_scripts = shebang, True

    def drop_no_output(self) -> None:
        import zmq

        with suppress(zmq.ZMQError):
            self.kernel.iopub_thread.socket.setsockopt(zmq.XPUB_NODROP, 1)

    def nbflow_version(self) -> str | None:
        try:
            # A checkout in the notebook's folder is found even where its libraries are missing.
            importlib.import_module("nbflow.notebook.kernels.inside")
            return str(importlib.import_module("nbflow.version").__version__)
        except Exception:
            return None

    def changed_plain_variables(self) -> dict[str, str]:
        """The JSON text of each small, plain variable that differs from the last call."""
        before, self.seen = self.seen, {}
        for name, value in list(self.shell.user_ns.items()):
            if not name.startswith("_") and name not in self.shell.user_ns_hidden:
                with suppress(TypeError, ValueError, RecursionError):
                    text = json.dumps(value, allow_nan=False)
                    if len(text) <= PLAIN_CHARACTERS and json.loads(text) == value:
                        self.seen[name] = text
        return {name: text for name, text in self.seen.items() if before.get(name) != text}

    def hold_variables(self) -> None:
        """Keeps a copy for a retry, where there are no checkpoints."""
        self.held = {}
        copied: dict[int, Any] = {}
        for name, value in list(self.shell.user_ns.items()):
            self.held[name] = value
            if not name.startswith("_") and name not in self.shell.user_ns_hidden:
                known = len(copied)
                try:
                    self.held[name] = copy.deepcopy(value, copied)
                except Exception:  # A module or a connection stays itself.
                    for half_made in list(copied)[known:]:
                        del copied[half_made]

    def put_back_variables(self) -> None:
        for name in self.shell.user_ns.keys() - self.held.keys():
            del self.shell.user_ns[name]
        self.shell.user_ns.update(self.held)

    def wind_up(self) -> None:
        """What a clean exit does for the user's code, without the slow closing of sockets."""
        app, shell = self.kernel.parent, self.shell
        for handler in (app.close, self.kernel.iopub_thread.stop, shell.atexit_operations):
            atexit.unregister(handler)
        atexit._run_exitfuncs()
        for each in gc.get_objects():
            if issubclass(type(each), io.IOBase) and is_users_file(each):
                with suppress(Exception):
                    each.flush()
        # Releasing the variables closes archives and writers that were left open.
        shell.user_ns.get("Out", {}).clear()
        shell.user_ns.clear()
        gc.collect()


def is_users_file(file: Any) -> bool:
    return not type(file).__module__.startswith("ipykernel")


def describe(error: BaseException) -> dict[str, Any]:
    try:
        text = str(error)
    except Exception:
        text = ""
    if len(text) > 10_000:
        text = text[:10_000] + "…"  # The dots tell the masker that a secret may be cut.
    return {
        "classes": [kind.__name__ for kind in type(error).__mro__],
        "text": text.encode(errors="replace").decode(),
        "clean_exit": isinstance(error, SystemExit) and error.code in (None, 0),
    }
