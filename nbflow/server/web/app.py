"""Wires the routes up, and serves them."""

import asyncio
import signal
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, StaticFileHandler

import nbflow
from nbflow.model.errors import InputError
from nbflow.model.limits import MEGABYTE
from nbflow.server import rest
from nbflow.server.site import Site
from nbflow.server.web import api, pages
from nbflow.server.web.gate import Gate
from nbflow.system.project import Project

_LARGEST_REQUEST = 16 * MEGABYTE


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    certificate: str | None = None
    key: str | None = None
    behind_proxy: bool = False


class _Bundles(StaticFileHandler):
    def set_extra_headers(self, path: str) -> None:
        self.set_header("Cache-Control", "no-cache")  # Else a browser keeps them past an upgrade.


def application(site: Site) -> Application:
    bundles = {"path": str(Path(nbflow.__file__).with_name("static"))}
    return Application(
        [
            ("/", pages.PageHandler),
            ("/login/?", pages.LoginHandler),
            ("/logout", pages.LogoutHandler),
            (r"/static/(web\.(?:js|css))", _Bundles, bundles),
            (f"{rest.PREFIX}/.*", api.RestHandler),
            (r"/api/([\w.]+)", pages.CallHandler),
            ("/changes", pages.ChangesHandler),
            ("/health", api.HealthHandler),
            ("/metrics", api.MetricsHandler),
        ],
        site=site,
        gate=Gate(site),
        template_path=str(pages.TEMPLATES),
        xsrf_cookies=True,
        xsrf_cookie_kwargs={"httponly": True, "samesite": "Lax"},
        websocket_ping_interval=30,
        log_function=lambda handler: None,  # The audit record has what matters, and no secrets.
    )


def serve(project: Project, address: Address, ready: Callable[[str], None]) -> None:
    """Calls `ready` with its URL, and returns on SIGINT or SIGTERM."""
    if address.key and not address.certificate:
        raise InputError("--ssl-key alone would serve plain HTTP. Give --ssl-cert too.")
    site = Site(project, drives_runs=False)  # This machine may lack all that tasks need.
    site.client.migrate()
    try:
        context = None
        if address.certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(address.certificate, address.key)
        sockets = bind_sockets(address.port, address.host)
    except ssl.SSLError as error:
        raise InputError(f"Can't use --ssl-cert and --ssl-key: {error}. Give PEM files.") from None
    except OSError as error:
        raise InputError(
            f"Can't listen on {address.host}:{address.port}: {error.strerror}. "
            "Give another --port or --hostname."
        ) from None

    async def listen() -> None:
        stopped = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        server = HTTPServer(
            application(site),
            ssl_options=context,
            xheaders=address.behind_proxy,
            max_body_size=_LARGEST_REQUEST,
        )
        server.add_sockets(sockets)
        host = f"[{address.host}]" if ":" in address.host else address.host
        ready(f"{'https' if context else 'http'}://{host}:{sockets[0].getsockname()[1]}/")
        await stopped.wait()
        server.stop()

    asyncio.run(listen())
