"""A port of this machine that leads, through SSH, to one that only the far machine can reach."""

import select
from contextlib import ExitStack, suppress
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any, Self


class Tunnel:
    """Open between `start` and `stop`, or inside `with`. It listens on loopback only."""

    local_bind_host = "127.0.0.1"

    def __init__(self, hook: Any, remote: tuple[str, int], local_port: int) -> None:
        self._hook, self._remote, self.local_bind_port = hook, remote, local_port
        self._open: ExitStack | None = None

    @property
    def local_bind_address(self) -> tuple[str, int]:
        return self.local_bind_host, self.local_bind_port

    def start(self) -> Self:
        if self._open is None:
            with ExitStack() as stack:
                self._transport = stack.enter_context(self._hook.get_ssh_client()).get_transport()
                server = stack.enter_context(_Server(self.local_bind_address, self._carry))  # type: ignore[arg-type]
                self.local_bind_port = server.server_address[1]
                Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
                stack.callback(server.shutdown)
                self._open = stack.pop_all()
        return self

    def stop(self, *error: object) -> None:
        if self._open:
            self._open.close()
        self._open = None

    __enter__, __exit__, close = start, stop, stop

    def _carry(self, near: Any, origin: tuple[str, int], server: object) -> None:
        with self._hook.naming("{}:{}".format(*self._remote)):
            far = self._transport.open_channel("direct-tcpip", self._remote, origin)
        with far, suppress(OSError, EOFError):
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
