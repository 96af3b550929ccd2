"""What a text becomes under the decoders that code commonly applies to what it is given."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote, unquote_plus

_DEPTH = 3  # As in Base64 of JSON that holds a URL.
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
    for encoded, decode in _DECODERS:
        for found in encoded.findall(text):
            try:
                yield from texts_in(decode(found))
            except (ValueError, RecursionError):
                continue


def _base64(text: str, last_digits: str = "-_") -> str:
    return base64.b64decode(text + "==", last_digits).decode()


def _from_html(text: str) -> str:
    import html  # Its table of names would make every fork server half a megabyte larger.

    return html.unescape(text)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), text)


def _with(sign: str) -> re.Pattern[str]:
    return re.compile(rf"\A(?=.*?{sign}).*", re.DOTALL)


# What may be encoded, in a text or as the whole of it, and how to decode that.
_DECODERS: tuple[tuple[re.Pattern[str], Callable[[str], Any]], ...] = (
    (re.compile(r"[\w+/-]{8,}", re.ASCII), _base64),
    (_with(""), _base64),  # Python passes over any character that doesn't belong.
    (_with("[-_]"), lambda text: _base64(text, "+/")),
    (re.compile(r"\A[\da-fA-F\s]+\Z"), lambda text: bytes.fromhex(text).decode()),
    (_with('"'), json.loads),
    (_with("%"), unquote),
    (_with("[%+]"), unquote_plus),
    (_with("&"), _from_html),
    (_with(r"\\"), _unescaped),
)
