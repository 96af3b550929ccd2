"""Dividing a run of Arrow tables among files. Each file has a label, and tables of its own."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO, Any

from nbflow.operators.s3.writers import to_frame
from nbflow.operators.sql.batches import gathered

Files = Iterator[tuple[Any, Iterator[Any]]]


def by_size(tables: Iterable[Any], rows_per_file: int) -> Files:
    for number, pieces in groupby(_cut(tables, rows_per_file), itemgetter(0)):
        yield number, map(itemgetter(1), pieces)


def _cut(tables: Iterable[Any], rows_per_file: int) -> Iterator[tuple[int, Any]]:
    written = 0
    for count, table in enumerate(tables):
        if not rows_per_file or not (count or len(table)):
            yield 0, table
            continue
        while len(table):
            number, filled = divmod(written, rows_per_file)
            piece, table = table[: rows_per_file - filled], table[rows_per_file - filled :]
            written += len(piece)
            yield number, piece


def is_by_columns(grouping: dict[str, Any]) -> bool:
    """Whether these arguments of `groupby` tell a row's group from that row alone."""
    by = grouping.get("by")
    names = by if isinstance(by, list) else [by]
    return grouping.keys() <= {"by", "dropna", "sort"} and all(type(n) is str for n in names)


def by_columns(tables: Iterable[Any], grouping: dict[str, Any]) -> Files:
    """A group's rows may come at any time, so they wait on disk."""
    names = grouping["by"] if isinstance(grouping["by"], list) else [grouping["by"]]
    options = {"dropna": False, **grouping, "by": names}
    places = defaultdict(list)
    with TemporaryFile() as spool:
        for table in tables:
            for group, rows in to_frame(table.select(names), 0).groupby(**options):
                places[tuple(map(label_of, group))].append(spool.tell())
                pickle.dump(table.take(rows.index.to_numpy()), spool, protocol=5)
        for labels, starts in places.items():
            yield label_of(labels), gathered(_load(spool, start) for start in starts)


def _load(spool: IO[bytes], start: int) -> Any:
    spool.seek(start)
    return pickle.load(spool)


def label_of(group: Any) -> str:
    from pandas import isna

    if isinstance(group, tuple):
        return "_".join(map(label_of, group))
    return "nan" if isna(group) else str(group)
