"""The tab-separated text that PostgreSQL's COPY and MySQL's LOAD DATA both read."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nbflow.system.files import replacing

NULL = "\\N"
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0"}
_ESCAPING = str.maketrans(_ESCAPES)
_MEANINGS = {escape: character for character, escape in _ESCAPES.items()}


def read_rows(path: str) -> Iterator[list[str | bytes | None]]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for line in file:
            yield [_read_cell(cell) for cell in line.removesuffix("\n").split("\t")]


def write_rows(path: str, rows: Iterable[Iterable[Any]]) -> None:
    with replacing(Path(path)) as file:
        for row in rows:
            file.write(("\t".join(map(_write_cell, row)) + "\n").encode(errors="surrogateescape"))


def _read_cell(cell: str) -> str | bytes | None:
    if cell == NULL:
        return None
    text = re.sub(r"\\.", lambda found: _MEANINGS.get(found[0], found[0][1]), cell)
    is_binary = re.search("[\udc80-\udcff]", text)
    return text.encode(errors="surrogateescape") if is_binary else text


def _write_cell(cell: Any) -> str:
    if cell is None:
        return NULL
    text = cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)
    return text.translate(_ESCAPING)
