"""Pickles that a library makes within ours, as polars does of the function in an expression.

cloudpickle would freeze the notebook's globals into them. A library may load them only on use.
"""

import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import cloudpickle

from nbflow.notebook.checkpoints.definitions import reduce_definition

_PICKLERS: tuple[Any, ...] = (pickle, cloudpickle)
_home: dict[str, Any] | None = None


@contextmanager
def kept_live(namespace: dict[str, Any], note_copy: Callable[[Any], None]) -> Iterator[None]:
    """`note_copy` gets each object of which such a pickle holds a copy."""
    thread, originals = threading.get_ident(), [module.dumps for module in _PICKLERS]

    def replacement(original: Callable[..., bytes]) -> Callable[..., bytes]:
        def dumps(value: Any, *arguments: Any, **options: Any) -> bytes:
            data = original(value, *arguments, **options)
            if not (callable(value) or b"__main__" in data) or threading.get_ident() != thread:
                return data
            _Pickler(stream := io.BytesIO(), namespace, note_copy).dump(value)
            return stream.getvalue()

        return dumps

    for module, original in zip(_PICKLERS, originals, strict=True):
        module.dumps = replacement(original)
    try:
        yield
    finally:
        for module, original in zip(_PICKLERS, originals, strict=True):
            module.dumps = original


def load_into(namespace: dict[str, Any]) -> None:
    global _home
    _home = namespace


def _namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"]) if _home is None else _home


class _Home:
    def __reduce__(self) -> Any:
        return _namespace, ()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self, stream: io.BytesIO, namespace: dict[str, Any], note_copy: Callable[[Any], None]
    ) -> None:
        super().__init__(stream, 5)
        self._namespace, self._note_copy = namespace, note_copy

    def persistent_id(self, value: Any) -> None:
        if type(value) is not FunctionType:
            self._note_copy(value)

    def reducer_override(self, value: Any) -> Any:
        reduced = reduce_definition(value, self._namespace)
        if reduced is NotImplemented:
            return super().reducer_override(value)
        make, arguments, *rest = reduced
        if type(value) is FunctionType and value.__globals__ is self._namespace:
            arguments = tuple(_Home() if each is self._namespace else each for each in arguments)
            rest[0] = {name: each for name, each in rest[0].items() if each != {}}  # Not shared.
        return make, arguments, *rest
