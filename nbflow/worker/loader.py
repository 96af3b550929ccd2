"""Loads DAG files. Python files load in other processes, so a broken one harms no other."""

import os
from asyncio import TimerHandle
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from nbflow.model.errors import LoadError, summary
from nbflow.model.excerpts import ends_of
from nbflow.model.limits import ERROR_CHARACTERS
from nbflow.model.messages import Begin, Message, Ready, Step
from nbflow.model.spec import LoadedFile
from nbflow.worker.launchers import Forking, launch
from nbflow.worker.processes import Child
from nbflow.worker.warm import WarmServers

Loaded = Callable[[LoadedFile], None]

_SLOW_SECONDS = 0.5  # A load that takes longer stops holding up the files behind it.
_MOST_SLOW = 32


@dataclass(eq=False)
class _Load:
    path: Path
    done: Loaded
    to_run: bool
    timers: list[TimerHandle] = field(default_factory=list)


class Loader:
    def __init__(self, servers: WarmServers) -> None:
        self._servers, self._supervisor = servers, servers.supervisor
        self._queue: deque[_Load] = deque()
        self._notebooks: deque[_Load] = deque()
        self._quick: set[_Load] = set()
        self._running: set[_Load] = set()

    def load(self, path: Path, done: Loaded, urgent: bool = False, to_run: bool = False) -> None:
        """Calls `done` later, on the loop, whatever the file does.

        With `to_run` the process is kept, so that a run needn't load the file again.
        """
        is_python = path.suffix.lower() == ".py"
        queue = self._queue if is_python else self._notebooks
        (queue.appendleft if urgent else queue.append)(_Load(path, done, to_run))
        if is_python:
            self._supervisor.loop.call_soon(self._start_more)
        elif len(queue) == 1:
            self._supervisor.loop.call_soon(self._load_notebook)

    def _load_notebook(self) -> None:
        """One a turn of the loop, so that a thousand hold up no tick."""
        from nbflow.notebook.loading import load_notebook_file

        load = self._notebooks.popleft()
        if self._notebooks:
            self._supervisor.loop.call_soon(self._load_notebook)
        try:
            loaded = load_notebook_file(load.path, self._supervisor.project)
            msgspec.json.encode(loaded)  # What can't be stored would hold up every other file.
        except Exception as error:  # One odd file must not stop the scheduler that reads it.
            loaded = self._failed(load.path, f"Can't read it: {summary(error)}")
        load.done(loaded)

    def _start_more(self) -> None:
        if self._queue and not self._running:
            self._servers.renew_if_stale()
        width = 2 * (os.cpu_count() or 1)
        while self._queue and len(self._quick) < width and len(self._running) < width + _MOST_SLOW:
            self._start(self._queue.popleft())

    def _start(self, load: _Load, used: tuple[Forking, Child] | None = None) -> None:
        """`used` is a process in which another file has left no trace, and its server."""
        keep = load.to_run and self._supervisor.project.settings.forks
        source = peek(load.path)
        server = self._servers.for_run(source) if keep else self._servers.for_loading(source)
        module = "python_dags:load_to_run" if keep else "shared_loading:load"
        step = Step(f"nbflow.worker.{module}", str(load.path))
        orders = Begin((step,), serve=keep, stand_by=not keep)
        if used and used[0] is server and not keep:
            child = used[1]
            child.assign(orders)
        else:
            child = launch(server, orders)
            if used:
                used[1].control.finish_sending()
        self._quick.add(load)
        self._running.add(load)
        child.on_start = partial(self._start_clock, load, child)
        child.on_message = partial(self._hear, load, child, server, orders)
        child.on_exit = partial(self._ended, load, child)

    def _start_clock(self, load: _Load, child: Child) -> None:
        loop, patience = self._supervisor.loop, self._supervisor.project.settings.load_timeout

        def make_way() -> None:
            self._quick.discard(load)
            self._start_more()

        def give_up() -> None:
            remedy = "Move slow work from the top of the file into a task, or raise the setting"
            message = f"Loading took over {patience:g} s. {remedy} `load_timeout`."
            child.kill()
            self._finish(load, self._failed(load.path, message))

        if load in self._running:
            load.timers += (
                loop.call_later(_SLOW_SECONDS, make_way),
                loop.call_later(patience, give_up),
            )

    def _hear(
        self, load: _Load, child: Child, server: Forking, orders: Begin, message: Message
    ) -> None:
        if not (isinstance(message, Ready) and load in self._running):
            return
        try:
            loaded, reusable = msgspec.convert(message.result, tuple[LoadedFile, bool])
        except msgspec.ValidationError as error:
            problem = "A setting has the wrong type, or is a number that isn't finite"
            loaded, reusable = self._failed(load.path, f"{problem}: {error}."), False
        if reusable and orders.serve and message.forkable:
            kept = self._servers.loaded[loaded.source] = Forking(server, orders.steps[0])
            kept.serve_from(child)
        elif reusable and orders.stand_by and self._queue and not child.ended:
            self._start(self._queue.popleft(), (server, child))
        else:
            child.control.finish_sending()
        self._finish(load, loaded)

    def _ended(self, load: _Load, child: Child, code: int | None) -> None:
        if load in self._running:
            said = f"The process that loaded it {child.ending(code)}.\n{child.tail}"
            self._finish(load, self._failed(load.path, said.strip()))

    def _finish(self, load: _Load, loaded: LoadedFile) -> None:
        for timer in load.timers:
            timer.cancel()
        self._running.discard(load)
        self._quick.discard(load)
        self._start_more()
        load.done(self._masked(loaded))

    def _failed(self, path: Path, message: str) -> LoadedFile:
        file = self._supervisor.project.relative(path)
        return LoadedFile(file, errors=(LoadError(file, message),))

    def _masked(self, loaded: LoadedFile) -> LoadedFile:
        if not loaded.errors:
            return loaded
        mask = self._supervisor.services.masker.mask
        errors = (
            replace(e, message=ends_of(mask(e.message), ERROR_CHARACTERS)) for e in loaded.errors
        )
        return replace(loaded, errors=tuple(errors))


def peek(path: Path) -> str:
    """Enough of a file to guess its imports. Loading it reports any fault."""
    try:
        with path.open(encoding="latin-1") as file:
            return file.read(1_000_000)
    except OSError:
        return ""
