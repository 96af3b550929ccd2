"""Writes an attempt's log, masked."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from nbflow.model.limits import LOG_BYTES, MEGABYTE
from nbflow.model.masking import Masker
from nbflow.system.files import make_folder
from nbflow.system.syncing import Syncer

_KEPT_END = 200_000
_GAP = b"\n[nbflow] Some text is missing here, since it couldn't be written. Was the disk full?\n"


class Log:
    """Makes no file until there is something to write. A full disk loses text but fails nothing."""

    def __init__(
        self, path: Path, masker: Masker, limit: int = LOG_BYTES, syncer: Syncer | None = None
    ) -> None:
        self._path, self._masker, self._limit, self._syncer = path, masker, limit, syncer
        self._file: BinaryIO | None = None
        self._held = ""
        self._size = 0
        self._end = b""
        self._has_gap = False

    def write(self, text: str) -> None:
        text, self._held = self._masker.mask_stream(self._held + text)
        self._append(text.encode(errors="replace"))

    def close(self) -> None:
        self._append(self._masker.mask(self._held).encode(errors="replace"))
        if self._end:
            left_out = self._size - self._limit - len(self._end)
            kept = f"{self._limit / MEGABYTE:g} MB"
            cut = f"\n[nbflow] A log keeps {kept}: {left_out} bytes are cut here.\n"
            self._put((cut.encode() if left_out else b"") + self._end)
        if self._file:
            with suppress(OSError):
                self._file.close()
            if self._syncer:
                self._syncer.add(self._path)
        self._file, self._held, self._end = None, "", b""

    def _append(self, content: bytes) -> None:
        if content and not self._size:
            with suppress(OSError):  # A sensor's attempt comes back to its log at each poke.
                self._size = min(self._path.stat().st_size, self._limit)
        room = max(self._limit - self._size, 0)
        self._size += len(content)
        self._put(content[:room])
        self._end = (self._end + content[room:])[-_KEPT_END:]

    def _put(self, content: bytes) -> None:
        if content:
            gap = _GAP if self._has_gap else b""
            try:
                self._file = self._file or self._open()
                self._has_gap = self._file.write(gap + content) != len(gap) + len(content)
            except OSError:
                self._has_gap = True

    def _open(self) -> BinaryIO:
        try:
            return open(self._path, "ab", buffering=0)
        except FileNotFoundError:
            make_folder(self._path.parent, synced=False)
            return open(self._path, "ab", buffering=0)
