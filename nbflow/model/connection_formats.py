"""Connections as text, in Airflow's two forms. No error here repeats the text: it holds secrets."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

from nbflow.model.errors import InputError, NotFound
from nbflow.model.records import ConnectionRecord

# The query key that holds extras which are more than a flat table of text.
_WHOLE_EXTRA = "__extra__"
_TEXT_FIELDS = ("description", "host", "schema", "login", "password")
_JSON_KEYS = ("conn_type", *_TEXT_FIELDS, "port", "extra")
# Exports and listings carry these too; they say nothing about the connection itself.
_BOOKKEEPING_KEYS = (
    "conn_id", "connection_id", "id", "get_uri", "is_encrypted", "is_extra_encrypted", "team_name",
)  # fmt: skip

_SCHEMES = re.compile(r"([A-Za-z][\w+.-]*)://(?:([A-Za-z][\w+.-]*)://)?")
_QUERY_START = re.compile(r"\?[\w.%+-]+=")
_LOGIN_AND_PASSWORD = re.compile(r"([^:/?]*)(?::(.*))?@", re.DOTALL)
_ADDRESS = re.compile(
    r"(?:\[([^\]]*)\]|([^:/?]*))(?::([^/?]*))?(?:/([^?]*))?(?:\?(.*))?", re.DOTALL
)


def from_text(conn_id: str, text: str) -> ConnectionRecord:
    """Either form, as an `AIRFLOW_CONN_*` variable holds it."""
    return (from_json if _tidy(text).startswith("{") else from_uri)(conn_id, text)


def from_uri(conn_id: str, text: str) -> ConnectionRecord:
    """Reads `type://login:password@host:port/schema?key=value`.

    A password may be percent-encoded, or typed as it is: it reaches to the last `@` before the
    query, and is decoded only if every `%` in it is a valid escape.
    """
    text = _tidy(text)
    if not (schemes := _SCHEMES.match(text)):
        raise _bad_uri(conn_id)
    conn_type, protocol = schemes.groups()
    rest = text[schemes.end() :]
    query_start = _QUERY_START.search(rest)
    login = password = None
    if user := _LOGIN_AND_PASSWORD.match(
        rest, 0, query_start.start() if query_start else len(rest)
    ):
        login, password = (part and _decode(part) for part in user.groups())
        rest = rest[user.end() :]
    if not (address := _ADDRESS.fullmatch(rest)):
        raise _bad_uri(conn_id)
    bracketed, named, port, schema, query = address.groups()
    host = unquote(bracketed or named or "")
    extras = dict(parse_qsl(query or "", keep_blank_values=True))
    return ConnectionRecord(
        conn_id,
        normal_type(conn_type),
        host=f"{protocol}://{host}" if protocol and host else host,
        port=_port(conn_id, port),
        schema=unquote(schema or ""),
        login=login,
        password=password,
        extra=extras.get(_WHOLE_EXTRA, json.dumps(extras)) if extras else None,
    )


def from_json(conn_id: str, given: str | Mapping[str, Any]) -> ConnectionRecord:
    """Reads an object with `conn_type`, `host` and so on, or with a `uri`."""
    fields = {key.strip().lower(): value for key, value in _object(conn_id, given).items()}
    for key in fields.keys() - {*_JSON_KEYS, *_BOOKKEEPING_KEYS, "uri", "extra_dejson"}:
        raise NotFound.among(
            f"field of connection {conn_id!r} called", key, _JSON_KEYS, "Put it inside `extra`."
        )
    if uri := fields.get("uri"):
        stated = {key: value for key, value in fields.items() if value is not None}
        fields = to_json(from_uri(conn_id, str(uri))) | stated
    extra = fields.get("extra") or fields.get("extra_dejson")
    texts = {name: _text(conn_id, name, fields.get(name)) for name in _TEXT_FIELDS}
    return ConnectionRecord(
        conn_id,
        normal_type(str(fields.get("conn_type") or "generic")),
        port=_port(conn_id, fields.get("port")),
        extra=(extra if isinstance(extra, str) else json.dumps(extra, default=str))
        if extra
        else None,
        **texts,
    )


def to_uri(record: ConnectionRecord) -> str:
    """The URI form, which has no place for the description."""
    protocol, separator, host = (record.host or "").rpartition("://")
    user = quote(record.login or "", safe="")
    if record.password is not None:
        user += ":" + quote(record.password, safe="")
    address = quote(host, safe="") + (f":{record.port}" if record.port else "")
    at = "@" if user or (record.port and not host) else ""
    query = _query(record.extra)
    path = "/" + quote(record.schema or "", safe="") if record.schema or query else ""
    scheme = record.conn_type.lower().replace("_", "-")
    return f"{scheme}://{protocol}{separator}{user}{at}{address}{path}{query}"


def to_json(record: ConnectionRecord) -> dict[str, Any]:
    """The object that `from_json` reads, as Airflow exports it: no id, and `extra` as text."""
    return {key: getattr(record, key) for key in _JSON_KEYS}


def parse_extra(conn_id: str, extra: str | None) -> dict[str, Any]:
    return dict(_object(conn_id, extra, "The extra of connection")) if extra else {}


def normal_type(conn_type: str) -> str:
    name = conn_type.strip().lower().replace("-", "_")
    return "postgres" if name == "postgresql" else name


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").strip()


def _decode(text: str) -> str:
    if re.search(r"%(?![0-9A-Fa-f]{2})", text):
        return text
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text


def _query(extra: str | None) -> str:
    if not extra:
        return ""
    try:
        table = json.loads(extra)
    except ValueError:
        table = None
    flat = isinstance(table, dict) and all(isinstance(value, str) for value in table.values())
    return "?" + urlencode(table if flat and table else {_WHOLE_EXTRA: extra})


def _object(conn_id: str, given: Any, what: str = "Connection") -> Mapping[str, Any]:
    if isinstance(given, str):
        try:
            given = json.loads(_tidy(given), strict=False)  # Pasted keys hold raw line breaks.
        except (json.JSONDecodeError, RecursionError) as error:
            problem = error if isinstance(error, ValueError) else "it is nested too deeply"
            raise InputError(f"{what} {conn_id!r} isn't valid JSON: {problem}.") from None
    if not isinstance(given, Mapping):
        raise InputError(f'{what} {conn_id!r} must be a JSON object, such as {{"key": "value"}}.')
    return given


def _text(conn_id: str, name: str, value: Any) -> str | None:
    if isinstance(value, dict | list | bool):
        raise InputError(f"The {name} of connection {conn_id!r} must be text. Put it in quotes.")
    if value is None:
        return None
    return str(value) if name == "password" else str(value).strip()


def _port(conn_id: str, value: Any) -> int | None:
    text = "" if value is None else str(value).strip()
    if not text:
        return None
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise InputError(f"The port of connection {conn_id!r} must be a number up to 65535.")
    return int(text)


def _bad_uri(conn_id: str) -> InputError:
    return InputError(
        f"Connection {conn_id!r} isn't a URI of the form type://login:password@host:port/schema."
    )
