"""The two routes that carry the views' transport, for any Tornado server that logs users in."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from nbflow.model.errors import NbflowError
from nbflow.server.access import Role, status_of

if TYPE_CHECKING:
    from nbflow.server.site import Site

T = TypeVar("T")

# Our own, so that a connection test that hangs never holds up the host's work.
_THREADS = ThreadPoolExecutor(16, thread_name_prefix="nbflow")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)


async def answer(handler: RequestHandler, work: Callable[[], bytes]) -> None:
    """Sends the JSON that `work` returns, or its error as `{"message": ...}`."""
    try:
        body = await in_thread(work)
    except NbflowError as error:
        handler.set_status(status_of(error))
        body = json.dumps({"message": str(error)}).encode()
    except Exception as error:
        # Its text may hold a secret, so only the server's own log gets it.
        handler.log_exception(type(error), error, error.__traceback__)
        handler.set_status(HTTPStatus.INTERNAL_SERVER_ERROR)
        message = f"nbflow met an unexpected {type(error).__name__}. The server's log has more."
        body = json.dumps({"message": message}).encode()
    handler.set_header("Content-Type", "application/json")
    handler.set_header("Cache-Control", "no-store")
    handler.finish(body)


async def answer_call(
    handler: RequestHandler, site: Callable[[], "Site"], role: Role, name: str
) -> None:
    """`POST api/NAME`, whose body is the operation's arguments."""

    def work() -> bytes:
        from nbflow.server.operations import call

        return call(site(), role, name, handler.request.body)

    await answer(handler, work)


class ChangesSocket(WebSocketHandler):
    """`changes`, which sends lists of topics. A subclass checks the login and calls `follow`."""

    _unsubscribe: Callable[[], None] | None = None

    def follow(self, site: "Site") -> None:
        from nbflow.server.changes import ALL

        if self.ws_connection is None:
            return
        loop = asyncio.get_running_loop()

        def tell(topics: list[str]) -> None:
            with suppress(RuntimeError):  # The server has stopped.
                loop.call_soon_threadsafe(self._send, topics)

        self._unsubscribe = site.changes.subscribe(tell)
        self._send([ALL])

    def on_message(self, message: str | bytes) -> None:
        """Views only listen."""

    def on_close(self) -> None:
        if self._unsubscribe:
            self._unsubscribe()

    def _send(self, topics: list[str]) -> None:
        with suppress(WebSocketClosedError):
            self.write_message(json.dumps(topics))
