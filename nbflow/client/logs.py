"""Reading part of a log, in time that doesn't depend on its size, and searching one."""

import codecs
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nbflow.model.errors import InputError
from nbflow.model.limits import MEGABYTE

CHUNK_BYTES = 256_000
MOST_MATCHES = 1000
_LONGEST_MATCH = 2000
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


def search(path: Path, text: str, mask: Callable[[str], str]) -> list[tuple[int, str]]:
    """The first lines that hold `text`, in any letter case, with their numbers."""
    sought, number, unfinished = text.casefold(), 1, ""
    found: dict[int, str] = {}
    with suppress(FileNotFoundError), path.open("rb") as file:
        while len(found) < MOST_MATCHES and (block := file.read(CHUNK_BYTES)):
            block += file.readline(MEGABYTE)
            # Masked first, or a search could spell out a secret.
            lines = mask(unfinished + block.decode(errors="replace"))
            if sought in lines.casefold():
                for at, line in enumerate(lines.removesuffix("\n").split("\n"), number):
                    if sought in line.casefold():
                        found.setdefault(at, line[:_LONGEST_MATCH])
            number += lines.count("\n")
            unfinished = lines[lines.rfind("\n") + 1 :][-MEGABYTE:]
    return list(islice(found.items(), MOST_MATCHES))
