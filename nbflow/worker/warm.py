"""The fork servers that outlive a run. They import libraries, never the user's own code."""

import os
import sys
from contextlib import suppress

from nbflow import version
from nbflow.model.launch import KERNEL_DEFAULTS
from nbflow.model.messages import Step
from nbflow.system.exits import kill_tree
from nbflow.worker.launchers import Forking, Fresh, Launcher
from nbflow.worker.preloading import TEMPLATING, imported_by, needs_templates, preloadable
from nbflow.worker.processes import Supervisor

_WARM_UP = Step("nbflow.worker.task_process:warm_up", None)
_KEPT_SERVERS = 7


class WarmServers:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.fresh = Fresh(supervisor)
        self._fresh_for_kernels = Fresh(supervisor, KERNEL_DEFAULTS)
        self._servers: dict[tuple[str, ...], Forking] = {}  # The latest used comes last.
        self._latest_is_plain = True
        self._packages, self._own = _packages_stamp(), _own_stamp()
        self.loaded: dict[str, Forking] = {}  # By source: those that loaded a file, for its run.

    def for_run(self, source: str = "") -> Forking:
        """The smallest that suits the file: each megabyte adds a hundredth to a task's cost."""
        plain = not (needs_templates(source) or imported_by(source))
        self._latest_is_plain = plain
        return self._plain() if plain else self.for_loading(source)

    def for_loading(self, source: str = "") -> Forking:
        server = self._server(self._plain(), "nbflow.worker.preloading:preload", TEMPLATING)
        if libraries := imported_by(source):
            return self._server(server, "nbflow.worker.preloading:preload", libraries)
        return server

    def hosts(self) -> Forking:
        return self._server(self.fresh, "nbflow.worker.notebook_host:preload")

    def kernels(self, imports: tuple[str, ...]) -> Forking:
        function = "nbflow.worker.kernel_server:preload"
        return self._server(self._fresh_for_kernels, function, preloadable(imports))

    def warm_for_python(self) -> None:
        (self._plain() if self._latest_is_plain else self.for_loading()).keep_spare(_WARM_UP)

    def warm_for_notebook(self, imports: tuple[str, ...]) -> None:
        self.kernels(imports).warm()
        self.hosts().keep_spare()

    def renew_if_stale(self) -> None:
        """After a package was installed, upgraded or removed, unless that is nbflow itself.

        Its files may be half there, and the scheduler is about to start a driver of their version.
        """
        if (stamp := _packages_stamp()) != self._packages and _own_stamp() == self._own:
            self._packages = stamp
            self.retire()

    def retire(self) -> None:
        for servers in (self.loaded, self._servers):
            while servers:
                servers.popitem()[1].retire()

    def shut_down(self) -> None:
        """Ends every child and waits for it. The loop must have stopped."""
        children = list(self.supervisor.children)
        for child in children:
            if child.pid and not child.is_server:
                child.kill()
        for child in children:
            child.disconnect()  # Each server then reaps its children and exits.
            if child.is_server and child.pid and not child.ready:
                kill_tree(child.pid)
        self.supervisor.syncer.sync()
        self.fresh.join(seconds=3)
        self._fresh_for_kernels.join(seconds=3)

    def _plain(self) -> Forking:
        return self._server(self.fresh, "nbflow.worker.task_process:preload")

    def _server(self, parent: Launcher, function: str, imports: tuple[str, ...] = ()) -> Forking:
        key = (function, *imports)
        server = self._servers.pop(key, None) or Forking(parent, Step(function, imports))
        self._servers[key] = server
        if len(self._servers) > _KEPT_SERVERS:
            self._servers.pop(next(iter(self._servers))).retire()
        return server


def _own_stamp() -> int | None:
    with suppress(OSError):
        return os.stat(version.__file__).st_ctime_ns
    return None


def _packages_stamp() -> list[int]:
    stamp = []
    for folder in sys.path:
        if folder.endswith(("site-packages", "dist-packages")):
            with suppress(OSError):
                stamp.append(os.stat(folder).st_mtime_ns)
    return stamp
