"""The supervisor's end of a channel, which never blocks its loop."""

import socket
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress

import msgspec

from nbflow.model.messages import Message
from nbflow.system.channel import decode, encode

_CHUNK = 1 << 16


class Wire:
    def __init__(
        self,
        loop: AbstractEventLoop,
        on_message: Callable[[Message], None],
        on_garble: Callable[[Exception], None],
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.is_open = False
        self._loop, self._on_message, self._on_close = loop, on_message, on_close
        self._on_garble = on_garble
        self._received, self._unsent = bytearray(), bytearray()

    def open(self) -> int:
        """Returns the descriptor of the child's end."""
        self.socket, far = socket.socketpair()
        self.is_open, self._descriptor = True, self.socket.fileno()
        self._loop.add_reader(self._descriptor, self.read)
        return far.detach()

    def send(self, message: Message) -> None:
        if not self.is_open:
            return
        was_waiting = bool(self._unsent)
        self._unsent += encode(message)
        if not was_waiting and not self._write():
            self._loop.add_writer(self._descriptor, self._write_more)

    def read(self) -> bool:
        """Whether there was anything to read."""
        if not self.is_open:
            return False
        try:
            chunk = self.socket.recv(_CHUNK, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionError:
            chunk = b""
        if not chunk:
            self.close()
            self._on_close()
            return False
        self._received += chunk
        if b"\n" in chunk:
            *lines, self._received = self._received.split(b"\n")
            for line in lines:
                try:
                    message = decode(line)
                except (ValueError, RecursionError, msgspec.DecodeError) as error:
                    self._on_garble(error)
                else:
                    self._on_message(message)
        return True

    def finish_sending(self) -> None:
        """The child reads the end of its channel."""
        if self.is_open:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._descriptor)
            if self._unsent:
                self._loop.remove_writer(self._descriptor)
            self.socket.close()

    def _write(self) -> bool:
        try:
            del self._unsent[: self.socket.send(self._unsent, socket.MSG_DONTWAIT)]
        except BlockingIOError:
            pass
        except ConnectionError:  # The child is gone, which reading will show.
            self._unsent.clear()
        return not self._unsent

    def _write_more(self) -> None:
        if self._write():
            self._loop.remove_writer(self._descriptor)
