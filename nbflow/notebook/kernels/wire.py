"""Jupyter's wire protocol, over IPC sockets in a private folder.

jupyter_client would add a tenth of a cold run to import, and parses dates in every message.
"""

import hmac
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import zmq

from nbflow.model.base import utcnow

_PORTS = {"shell": 1, "iopub": 2, "stdin": 3, "control": 4, "hb": 5}
_DELIMITER = b"<IDS|MSG>"
_BURST = 500


@dataclass(frozen=True)
class KernelMessage:
    type: str
    parent: str
    content: dict[str, Any]
    buffers: list[bytes]
    is_reply: bool


class Wire:
    def __init__(self, folder: Path) -> None:
        self._key, self._session, self._sent = os.urandom(16).hex(), os.urandom(8).hex(), 0
        self._address = folder / "k"
        self.connection_file = folder / "kernel.json"
        ports = {f"{name}_port": port for name, port in _PORTS.items()}
        transport = {"transport": "ipc", "ip": str(self._address)}
        signing = {"key": self._key, "signature_scheme": "hmac-sha256"}
        self.connection_file.write_text(json.dumps(ports | transport | signing))
        self._poller = zmq.Poller()
        self._shell = self._connect(zmq.DEALER, "shell")
        self._iopub = self._connect(zmq.SUB, "iopub")
        self._iopub.subscribe(b"")

    def wake_on(self, descriptor: int) -> None:
        self._poller.register(descriptor, zmq.POLLIN)

    def send(self, kind: str, content: dict[str, Any]) -> str:
        self._sent += 1
        header = {
            "msg_id": f"{self._session}-{self._sent}",
            "msg_type": kind,
            "session": self._session,
            "username": "nbflow",
            "date": utcnow().isoformat(),
            "version": "5.3",
        }
        parts = [json.dumps(part).encode() for part in (header, {}, {}, content)]
        signature = hmac.new(self._key.encode(), b"".join(parts), "sha256").hexdigest()
        self._shell.send_multipart([_DELIMITER, signature.encode(), *parts])
        return header["msg_id"]

    def receive(self, timeout: float) -> Iterator[KernelMessage]:
        """What has arrived, after waiting up to `timeout` seconds for something."""
        self._poller.poll(int(timeout * 1000))
        for socket in (self._iopub, self._shell):
            for _ in range(_BURST):
                try:
                    frames = socket.recv_multipart(zmq.NOBLOCK)
                except zmq.Again:
                    break
                header, parent, _, content, *buffers = frames[frames.index(_DELIMITER) + 2 :]
                kind, parent_id = _decode(header)["msg_type"], _decode(parent).get("msg_id", "")
                yield KernelMessage(
                    kind, parent_id, _decode(content), buffers, socket is self._shell
                )

    def close(self) -> None:
        self._shell.close()
        self._iopub.close()

    def _connect(self, kind: int, channel: str) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger, socket.rcvhwm = 0, 10_000
        socket.reconnect_ivl = 2  # Milliseconds. We connect before the kernel listens.
        socket.connect(f"ipc://{self._address}-{_PORTS[channel]}")
        self._poller.register(socket, zmq.POLLIN)
        return socket


def _decode(part: bytes) -> dict[str, Any]:
    try:
        decoded = msgspec.json.decode(part)
    except (msgspec.DecodeError, UnicodeError):  # A cell may print what is no valid text.
        loose = json.loads(part.decode(errors="replace"))
        decoded = json.loads(json.dumps(loose, ensure_ascii=False).encode(errors="replace"))
    return decoded if isinstance(decoded, dict) else {}
