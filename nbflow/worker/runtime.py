"""A supervisor on a thread of its own, for callers that block or whose own loop is running."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from nbflow.system.project import Project
from nbflow.worker.processes import Supervisor
from nbflow.worker.warm import WarmServers

T = TypeVar("T")


class Runtime:
    def __init__(self, project: Project) -> None:
        self.loop = asyncio.new_event_loop()
        self.supervisor = Supervisor(project, self.loop)
        self.servers = WarmServers(self.supervisor)
        self._thread = threading.Thread(target=self.loop.run_forever, name="nbflow", daemon=True)
        self._thread.start()

    def call(self, function: Callable[[], T]) -> T:
        """Calls it on the loop's thread, and waits."""

        async def call() -> T:
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result()

    def stop(self) -> None:
        """Ends every child. Close the loop afterwards."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.servers.shut_down()
