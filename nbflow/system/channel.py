"""Messages over a socket, each a line of JSON."""

import json
import os
import select
import threading

import msgspec

from nbflow.model.messages import Message

_CHUNK = 1 << 14
_encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Message).decode


def encode(message: Message) -> bytes:
    try:
        return _encode(message) + b"\n"
    except UnicodeEncodeError:  # An error's text may hold a lone surrogate.
        text = json.dumps(msgspec.to_builtins(message), ensure_ascii=False)
        return text.encode(errors="replace") + b"\n"


class Channel:
    """A child's blocking end. Any thread may send; one at a time may receive.

    It works on the bare descriptor: in a new fork, socket and file objects cost as much as a task.
    """

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        os.set_blocking(descriptor, True)
        self.descriptor = descriptor
        self._received = bytearray()
        self._sending = threading.Lock()

    def send(self, message: Message) -> None:
        unsent = memoryview(encode(message))
        with self._sending:
            while unsent:
                unsent = unsent[os.write(self.descriptor, unsent) :]

    def receive(self) -> Message | None:
        """The next message, or None once the supervisor has closed its end or died."""
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            try:
                chunk = os.read(self.descriptor, _CHUNK)
            except ConnectionError:
                return None
            if not chunk:
                return None
            self._received += chunk
        line = self._received[:end]
        del self._received[: end + 1]
        return decode(line)

    def has_message(self) -> bool:
        """Whether one has begun to arrive."""
        poll = select.poll()
        poll.register(self.descriptor, select.POLLIN)
        return bool(self._received or poll.poll(0))

    def close(self) -> None:
        os.close(self.descriptor)
