"""Loads DAG files. Python files load in other processes, so a broken one harms no other."""

import os
from asyncio import TimerHandle
from collections import deque
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nbflow.model.errors import LoadError, summary
from nbflow.model.messages import Begin, Message, Ready, Step
from nbflow.model.spec import LoadedFile
from nbflow.worker.launchers import Forking, launch
from nbflow.worker.processes import Child
from nbflow.worker.warm import WarmServers

Loaded = Callable[[LoadedFile], None]

_SLOW_SECONDS = 0.5  # A load that takes longer stops holding up the files behind it.
_MOST_SLOW = 32


class Loader:
    def __init__(self, servers: WarmServers) -> None:
        self._servers, self._supervisor = servers, servers.supervisor
        self._queue: deque[tuple[Path, Loaded]] = deque()
        self._notebooks: deque[tuple[Path, Loaded]] = deque()
        self.to_run: set[Path] = set()  # Their processes are kept, so that a run needn't load them.
        self._quick: set[Child] = set()
        self._running: set[Child] = set()

    def load(self, path: Path, done: Loaded, urgent: bool = False) -> None:
        """Calls `done` later, on the loop, whatever the file does."""
        is_python = path.suffix.lower() == ".py"
        queue = self._queue if is_python else self._notebooks
        (queue.appendleft if urgent else queue.append)((path, done))
        if is_python:
            self._supervisor.loop.call_soon(self._start_more)
        elif len(queue) == 1:
            self._supervisor.loop.call_soon(self._load_notebook)

    def _load_notebook(self) -> None:
        """One a turn of the loop, so that a thousand hold up no tick."""
        from nbflow.notebook.loading import load_notebook_file

        path, done = self._notebooks.popleft()
        if self._notebooks:
            self._supervisor.loop.call_soon(self._load_notebook)
        try:
            loaded = load_notebook_file(path, self._supervisor.project)
            msgspec.json.encode(loaded)  # What can't be stored would hold up every other file.
        except Exception as error:  # One odd file must not stop the scheduler that reads it.
            loaded = self._failed(path, f"Can't read it: {summary(error)}")
        done(loaded)

    def _start_more(self) -> None:
        if self._queue and not self._running:
            self._servers.renew_if_stale()
        width = 2 * (os.cpu_count() or 1)
        while self._queue and len(self._quick) < width and len(self._running) < width + _MOST_SLOW:
            self._start(*self._queue.popleft())

    def _start(self, path: Path, done: Loaded, used: tuple[Forking, Child] | None = None) -> None:
        """`used` is a process in which another file has left no trace, and its server."""
        loop, patience = self._supervisor.loop, self._supervisor.project.settings.load_timeout
        parent = self._servers.python(peek(path))
        keep = path in self.to_run and parent.forkable
        self.to_run.discard(path)
        step = Step(f"nbflow.worker.{'python_dags' if keep else 'shared_loading'}:load", str(path))
        orders = Begin((step,), serve=keep, stand_by=not keep)
        if used and used[0] is parent and not keep:
            child = used[1]
            child.assign(orders)
        else:
            child = launch(parent, orders)
            if used:
                used[1].control.finish_sending()
        self._quick.add(child)
        self._running.add(child)
        timers: list[TimerHandle] = []

        def finish(loaded: LoadedFile, may_go_on: bool = False) -> None:
            for timer in timers:
                timer.cancel()
            self._running.discard(child)
            self._quick.discard(child)
            if may_go_on and self._queue and not child.ended:
                self._start(*self._queue.popleft(), (parent, child))
            elif not child.is_server:
                child.control.finish_sending()
            self._start_more()
            done(self._masked(loaded))

        def make_way() -> None:
            self._quick.discard(child)
            self._start_more()

        def give_up() -> None:
            remedy = "Move slow work from the top of the file into a task, or raise the setting"
            finish(
                self._failed(path, f"Loading took over {patience:g} s. {remedy} `load_timeout`.")
            )
            child.kill()

        def started() -> None:
            if child in self._running:
                timers.append(loop.call_later(_SLOW_SECONDS, make_way))
                timers.append(loop.call_later(patience, give_up))

        def hear(message: Message) -> None:
            if not (isinstance(message, Ready) and child in self._running):
                return
            result = [message.result, False] if keep else message.result
            try:
                loaded, left_no_trace = msgspec.convert(result, tuple[LoadedFile, bool])
            except msgspec.ValidationError as error:
                problem = "A setting has the wrong type, or is a number that isn't finite"
                finish(self._failed(path, f"{problem}: {error}."))
                return
            if keep and message.forkable:
                server = self._servers.loaded[loaded.source] = Forking(parent, step)
                server.serve_from(child)
            finish(loaded, left_no_trace)

        def ended(code: int | None) -> None:
            if child in self._running:
                said = f"The process that loaded it {child.ending(code)}.\n{child.tail}"
                finish(self._failed(path, said.strip()))

        child.on_start, child.on_message, child.on_exit = started, hear, ended

    def _failed(self, path: Path, message: str) -> LoadedFile:
        file = self._supervisor.project.relative(path)
        return LoadedFile(file, errors=(LoadError(file, message),))

    def _masked(self, loaded: LoadedFile) -> LoadedFile:
        if not loaded.errors:
            return loaded
        mask = self._supervisor.services.masker.mask
        return replace(
            loaded, errors=tuple(replace(e, message=mask(e.message)) for e in loaded.errors)
        )


def peek(path: Path) -> str:
    """Enough of a file to guess its imports. Loading it reports any fault."""
    try:
        with path.open(encoding="latin-1") as file:
            return file.read(1_000_000)
    except OSError:
        return ""
