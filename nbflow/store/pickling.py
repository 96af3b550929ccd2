"""Pickling that never swaps a value for a look-alike, and never copies an array to write it."""

import io
import pickle
import sys
import weakref
from typing import Any

import cloudpickle

from nbflow.store.packs import Bytes

_DEPTH = 5000  # Python's usual limit is too low for a few hundred objects that lead to each other.


class FaithfulPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        self._stream = io.BytesIO()
        self._buffers: list[pickle.PickleBuffer] = []
        super().__init__(self._stream, protocol=5, buffer_callback=self._buffers.append)

    def parts(self, value: Any) -> list[Bytes]:
        """The pickle, then its buffers."""
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _DEPTH))
        try:
            self.dump(value)
        finally:
            sys.setrecursionlimit(limit)
        return [self._stream.getvalue(), *(buffer.raw() for buffer in self._buffers)]

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would return an open file as text in memory, and a view as bytes.
        if isinstance(value, io.TextIOWrapper | memoryview | weakref.finalize):
            raise TypeError(f"cannot pickle {type(value).__name__!r} object")
        numpy = sys.modules.get("numpy")
        if numpy and type(value) is numpy.ndarray and value.dtype.kind in "mM":
            return _viewed, (value.view("i8"), value.dtype)  # NumPy lends no buffer for dates.
        return super().reducer_override(value)


def pickled(value: Any) -> list[Bytes]:
    return FaithfulPickler().parts(value)


def _viewed(array: Any, dtype: Any) -> Any:
    return array.view(dtype)
