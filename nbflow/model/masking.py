"""Hiding secrets in text."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from nbflow.model.records import ConnectionRecord

MASK = "***"
SHORTEST_SECRET = 4  # Masking anything shorter would shred ordinary text, and so give it away.

_SENSITIVE = re.compile(
    r"secret|token(?!iz|[._-]?(type|ur[il]|limit|count))(?<!max_token)"
    r"|passw(or)?d|passphrase|(?<![a-z])pwd|authorization|credential|webhook"
    r"|(api|access|private|account|subscription)[._-]?key|keyfile_dict|service_account"
    r"|bearer|^cookie$|^x-(.*-)?(key|auth)$",
    re.IGNORECASE,
)
# Secrets that are known by their place in a text, whatever that text is called.
_EMBEDDED = re.compile(
    r"://[^/\s:@]*+:([^\s/]+)@|hooks\.slack\.com/\w+/([\w/]+)"
    r"|(?:^|[;?& ])(?:password|pwd|sig|(?:access_)?token|(?:api_?|account)key)=([^;&\s]+)"
    r"|^(?:bearer|basic) (\S{16,})$",
    re.IGNORECASE,
)
# The start of a secret may be a word or a site's address, and so may what a text has before "...".
_ORDINARY_START = re.compile(r"[A-Za-z][a-z]{,14}|\w+://[\w.-]*/?")
# Parts of a set of credentials that only say where they are for, and that logs are full of.
_PLACES = ("type", "project_id", "universe_domain", "port", "database", "schema", "region")
_SWITCHES = ("true", "false", "none", "null")
_SHORTEST_PART = 8  # Less of a secret than this could turn up by chance.
_TELLING_PART = 16  # So much of a random key is no chance, even with no dots after it.
_RANDOM_LOOKING = re.compile(r"(?=.*(\d[A-Za-z]|[a-z][A-Z]))[\w+=-]+")
_SHORTEST_LINE = 20  # Of a key, whose lines may be shown one by one.


def is_sensitive(name: str) -> bool:
    return _SENSITIVE.search(name) is not None


def variable_secrets(key: str, value: str) -> Iterator[str]:
    """All of a variable with a sensitive name, and the secret parts of any other."""
    if value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            yield from _sensitive_parts(json.loads(value), is_sensitive(key))
            yield value if is_sensitive(key) else ""
            return
    yield from _sensitive_parts(value, is_sensitive(key))


def connection_secrets(connection: ConnectionRecord) -> Iterator[str]:
    yield from _sensitive_parts(connection.password or "", True)
    yield from _sensitive_parts(connection.host, False)
    yield from variable_secrets("", connection.extra or "")
    if connection.password and connection.conn_type.startswith("http"):
        header = f"{connection.login}:{connection.password}"
        yield b64encode(header.encode(errors="replace")).decode()


def _sensitive_parts(value: Any, sensitive: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _sensitive_parts(
                each, is_sensitive(key) or (sensitive and key not in _PLACES)
            )
    elif isinstance(value, list):
        for each in value:
            yield from _sensitive_parts(each, sensitive)
    elif isinstance(value, str):
        if sensitive and value.strip().lower() not in _SWITCHES:
            yield value
        for found in _EMBEDDED.finditer(value):
            part = found[found.lastindex or 0]
            if not part.startswith(("{", "$", "<")):  # A place for the secret, and not the secret.
                yield from (part, unquote(part))


def _spellings(secret: str) -> set[str]:
    """A secret as it stands, and in a URL, a repr, JSON, HTML, Base64, a shell or SQL."""
    from html import escape

    raw, html = secret.encode(errors="replace"), escape(secret)
    lines = map(str.strip, secret.splitlines())
    return {
        secret,
        secret.strip(),
        *(line for line in lines if len(line) >= _SHORTEST_LINE and "-----" not in line),
        *(quote(raw, safe) for safe in ("", "/", " +")),  # The last is SQLAlchemy's.
        quote_plus(raw),
        *(_in_base64(raw, offset) for offset in range(3) if len(raw) >= _SHORTEST_PART),
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        html,
        html.replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),  # Jinja's.
        escape(secret, quote=False),
        *(secret.replace("'", quoted) for quoted in ("''", "\\'", "'\\''", "'\"'\"'")),
    }


def _in_base64(raw: bytes, offset: int) -> str:
    """The characters that `raw` alone decides, after that many bytes of something else."""
    start, end = -(-offset * 4 // 3), (offset + len(raw)) * 4 // 3
    return b64encode(bytes(offset) + raw).decode()[start:end]


def _without_start(text: str, secret: str) -> str:
    """A table or a preview cuts a long value short, and ends it with dots."""
    start = -1
    while (start := text.find(secret[:_SHORTEST_PART], start + 1)) >= 0:
        end = _end_of_likeness(text, start, secret)
        if text.startswith(("..", "…"), end) and not _ORDINARY_START.fullmatch(text, start, end):
            text = text[:start] + MASK + text[end:]
    return text


def _without_long_start(text: str, key: str) -> str:
    """Python's own errors cut a value with no mark, and colours or wrapped lines split one."""
    kept, end = [], 0
    while (start := text.find(key[:_TELLING_PART], end)) >= 0:
        kept.append(text[end:start])
        end = _end_of_likeness(text, start, key)
    return MASK.join([*kept, text[end:]])


def _end_of_likeness(text: str, start: int, secret: str) -> int:
    end = start
    while end - start < len(secret) and text.startswith(secret[end - start], end):
        end += 1
    return end


def _unfinished(text: str, spellings: Iterable[str]) -> int:
    """The length of the longest end of `text` with which one of them starts."""
    longest = 0
    for spelling in spellings:
        tail = text[-len(spelling) :]
        start = tail.find(spelling[0])
        while start >= 0 and not spelling.startswith(tail[start:]):
            start = tail.find(spelling[0], start + 1)
        if start >= 0:
            longest = max(longest, len(tail) - start)
    return longest


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._by_start: list[str] = []  # Secrets that their first characters give away.
        self._by_end: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        new = {each for each in secrets if len(each.strip()) >= SHORTEST_SECRET} - self.secrets
        if new:
            self.secrets |= new
            spellings = set(self._spellings).union(*map(_spellings, new))
            self._spellings = sorted(spellings, key=len, reverse=True)
            long = sorted(each for each in self.secrets if len(each) > _TELLING_PART)
            self._by_start = [s for s in long if _RANDOM_LOOKING.fullmatch(s[:_TELLING_PART])]
            self._by_end = [s for s in long if _RANDOM_LOOKING.fullmatch(s[-_TELLING_PART:])]

    def mask(self, text: str) -> str:
        return self._without_parts(self._without_wholes(text))

    def _without_wholes(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def _without_parts(self, text: str) -> str:
        if self._spellings and ("..." in text or "…" in text):
            text = reduce(_without_start, self._spellings, text)
            backwards = (spelling[::-1] for spelling in self._spellings)  # A repr keeps both ends.
            text = reduce(_without_start, backwards, text[::-1])[::-1]
        text = reduce(_without_long_start, self._by_start, text)
        if ends := [key[::-1] for key in self._by_end if key[-_TELLING_PART:] in text]:
            text = reduce(_without_long_start, ends, text[::-1])[::-1]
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
        text = self._without_wholes(text)
        cut = len(text) - _unfinished(text, self._spellings)
        return self._without_parts(text[:cut]), text[cut:]

    def mask_around_cut(self, head: str, tail: str) -> tuple[str, str]:
        """What stood between them is gone, so each may border on the rest of a secret."""
        tail = self.mask(tail)
        backwards = [spelling[::-1] for spelling in self._spellings]
        return self.mask_stream(head)[0], tail[_unfinished(tail[::-1], backwards) :]
