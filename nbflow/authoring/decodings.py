"""What a text becomes under the decoders that code commonly applies to what it is given."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

_DEPTH = 3  # As in Base64 of JSON that holds a URL.
_BASE64_RUN = re.compile(r"[\w+/-]{8,}", re.ASCII)
_ESCAPE = re.compile(r"\\(?:u[\da-fA-F]{4}|U[\da-fA-F]{8}|x[\da-fA-F]{2}|[0-3]?[0-7]{1,2}|[nrt])")


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from texts_in(item)


def with_decodings(texts: Iterable[str]) -> set[str]:
    found = newest = set(texts)
    for _ in range(_DEPTH):
        newest = {decoded for text in newest for decoded in _decoded(text)} - found
        found = found | newest
    return found


def _decoded(text: str) -> Iterator[str]:
    parts = {text, *_BASE64_RUN.findall(text)}  # Such as a token's, or those of a list.
    tries = [(decode, text) for decode in _DECODERS] + [(_base64, part) for part in parts]
    for decode, encoded in tries:
        with suppress(ValueError, RecursionError):
            yield from texts_in(decode(encoded))


def _base64(text: str) -> str:
    return base64.urlsafe_b64decode(text + "==").decode()


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), text)


_DECODERS: tuple[Callable[[str], Any], ...] = (
    json.loads,
    unquote,
    unquote_plus,
    html.unescape,
    _unescaped,
    lambda text: bytes.fromhex(text).decode(),
)
