"""Hiding secrets in text."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus

from nbflow.model.records import ConnectionRecord

MASK = "***"
SHORTEST_SECRET = 4  # Masking anything shorter would shred ordinary text, and so give it away.

_SENSITIVE = re.compile(
    r"secret|token|passw(or)?d|passphrase|(?<![a-z])pwd|authorization|credential|webhook"
    r"|(api|access|private|account)[_-]?key|keyfile_dict|service_account",
    re.IGNORECASE,
)


def is_sensitive(name: str) -> bool:
    return _SENSITIVE.search(name) is not None


def variable_secrets(key: str, value: str) -> Iterator[str]:
    """All of a variable with a sensitive name, and the sensitively named parts of any JSON one."""
    if is_sensitive(key):
        yield value
    if value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            yield from _sensitive_parts(json.loads(value), is_sensitive(key))


def connection_secrets(connection: ConnectionRecord) -> Iterator[str]:
    yield connection.password or ""
    yield from variable_secrets("", connection.extra or "")


def _sensitive_parts(value: Any, sensitive: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _sensitive_parts(each, sensitive or is_sensitive(key))
    elif isinstance(value, list):
        for each in value:
            yield from _sensitive_parts(each, sensitive)
    elif sensitive and isinstance(value, str):
        yield value


def _spellings(secret: str) -> set[str]:
    """A secret as it stands, and as it looks in a URL, a repr, JSON or HTML."""
    from html import escape

    raw = secret.encode(errors="replace")
    quoted = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    escaped = {repr(secret)[1:-1], repr(raw)[2:-1], json.dumps(secret)[1:-1], escape(secret)}
    return {secret, secret.strip(), escape(secret, quote=False), *quoted, *escaped}


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        new = {each for each in secrets if len(each.strip()) >= SHORTEST_SECRET} - self.secrets
        if new:
            self.secrets |= new
            spellings = set(self._spellings).union(*map(_spellings, new))
            self._spellings = sorted(spellings, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_json(self, value: Any) -> Any:
        """Masks every text inside lists, tuples and dicts."""
        if not self._spellings:
            return value
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return {self.mask_json(key): self.mask_json(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.mask_json(each) for each in value]
        return value

    def mask_stream(self, text: str) -> tuple[str, str]:
        """What is safe to write now, and an end to hold back as it may be the start of a secret."""
        text, cut = self.mask(text), 0
        for spelling in self._spellings:
            tail = text[-len(spelling) :]
            start = tail.find(spelling[0])
            while start >= 0 and not spelling.startswith(tail[start:]):
                start = tail.find(spelling[0], start + 1)
            if start >= 0:
                cut = max(cut, len(tail) - start)
        return text[: len(text) - cut], text[len(text) - cut :]
