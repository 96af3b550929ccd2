"""The `requests` session behind `HttpHook`, apart so that DAG files load without requests."""

import socket
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection

from nbflow.model.masking import is_sensitive

_PROBE_OPTIONS = ("TCP_KEEPIDLE", "TCP_KEEPCNT", "TCP_KEEPINTVL")


class PrivateSession(requests.Session):
    """Keeps a connection's own headers, which often hold keys, from any host it is sent on to."""

    def __init__(
        self, own_headers: dict[str, str], keep_alive: tuple[int, int, int] | None, adapter: Any
    ) -> None:
        super().__init__()
        self.own_headers = own_headers
        self.headers.update(own_headers)
        adapter = adapter or _keeping_alive(keep_alive)
        for scheme in ("http://", "https://"):
            self.mount(scheme, adapter)

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        if self.should_strip_auth(response.request.url, prepared_request.url):  # type: ignore[no-untyped-call, unused-ignore]
            for name in (*self.own_headers, *filter(is_sensitive, prepared_request.headers)):
                prepared_request.headers.pop(name, None)
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call, unused-ignore]


def _keeping_alive(probes: tuple[int, int, int] | None) -> HTTPAdapter:
    adapter = HTTPAdapter()
    if probes:
        options = [
            *HTTPConnection.default_socket_options,
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        ]
        options += [
            (socket.IPPROTO_TCP, getattr(socket, name), value)
            for name, value in zip(_PROBE_OPTIONS, probes, strict=True)
            if hasattr(socket, name)
        ]
        adapter.poolmanager.connection_pool_kw["socket_options"] = options
    return adapter
