"""Reading part of a log, in time that doesn't depend on its size."""

import codecs
import os
from pathlib import Path

from nbflow.model.errors import InputError
from nbflow.model.limits import MEGABYTE

CHUNK_BYTES = 256_000
_MOST_BYTES = 16 * MEGABYTE
_LONGEST_CHARACTER = 4


def read_range(path: Path, start: int | None, limit: int, live: bool) -> tuple[str, int, int, int]:
    """The text, where it starts and ends, and the log's size. No `start` means the tail."""
    if limit < 1 or (start or 0) < 0:
        raise InputError("A part of a log needs a start of 0 or more, and a limit of 1 or more.")
    limit = min(max(limit, _LONGEST_CHARACTER), _MOST_BYTES)
    try:
        file = path.open("rb")
    except FileNotFoundError:  # A task that prints nothing has no file.
        return "", 0, 0, 0
    with file:
        size = os.fstat(file.fileno()).st_size
        first = max(size - limit, 0) if start is None else min(start, size)
        file.seek(first)
        content = file.read(min(limit, size - first))
    end = first + len(content)
    if start is None and first:
        content = content[content.find(b"\n", 0, len(content) - 1) + 1 :]
    # A character that the range cuts in two is left for the next read.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(content, final=end == size and not live)
    return text, end - len(content), end - len(decoder.getstate()[0]), size
