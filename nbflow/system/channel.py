"""Messages over a socket, each a line of JSON."""

import json
import socket
import threading

import msgspec

from nbflow.model.messages import Message

_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Message).decode


def encode(message: Message) -> bytes:
    try:
        return _encode(message) + b"\n"
    except UnicodeEncodeError:  # An error's text may hold a lone surrogate.
        text = json.dumps(msgspec.to_builtins(message), ensure_ascii=False)
        return text.encode(errors="replace") + b"\n"


class Channel:
    """A child's blocking end. Any thread may send; one at a time may receive."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor)
        self.socket.set_inheritable(False)
        self._lines = self.socket.makefile("rb")
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        with self._sending:
            self.socket.sendall(encode(message))

    def receive(self) -> Message | None:
        """The next message, or None once the supervisor has closed its end or died."""
        try:
            line = self._lines.readline()
        except ConnectionError:
            return None
        return decode(line) if line.endswith(b"\n") else None

    def has_message(self) -> bool:
        """Whether `receive` would return without waiting."""
        blocking = self.socket.getblocking()
        self.socket.setblocking(False)
        try:
            return bool(self._lines.peek(1))
        except ConnectionError:
            return True
        finally:
            self.socket.setblocking(blocking)

    def close(self) -> None:
        self._lines.close()
        self.socket.close()
