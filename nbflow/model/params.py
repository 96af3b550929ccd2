"""A run's parameters: from text or Python values to JSON, and back.

A value is stored as plain JSON where its parameter's kind says what it was. In a notebook's run
any other date, tuple or set is wrapped as `{"$type": "date", "value": ...}`, so it keeps its type.
"""

import ast
import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any

from nbflow.model.base import Json
from nbflow.model.errors import InputError, NotFound
from nbflow.model.excerpts import start_of
from nbflow.model.lazy import skip_uri_grammar
from nbflow.model.limits import CONF_BYTES, MEGABYTE, NESTING
from nbflow.model.spec import DagSpec, ParamSpec

TYPE_KEY = "$type"
_TRUE, _FALSE = ("true", "yes", "on", "1", "y", "t"), ("false", "no", "off", "0", "n", "f")
_NOTHING = ("none", "null")
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


def checked_conf(
    spec: DagSpec, values: Mapping[str, Any], texts: Mapping[str, str]
) -> dict[str, Json]:
    """The `conf` of a new run. `texts` come from a command line or a form, and beat `values`."""
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise InputError('A run\'s conf must be a JSON object, such as {"region": "EU"}.')
    if sum(map(len, texts.values())) > CONF_BYTES or _has_too_many_items(values):
        raise _too_large()
    declared = {param.name: param for param in spec.params}
    conf = {}
    for name, value in {**values, **texts}.items():
        if name not in declared and spec.kind == "notebook":
            raise unknown_parameter(name, spec.params, spec.source_file)
        param = declared.get(name, ParamSpec(name))
        conf[name] = checked_value(param, value, name in texts, spec.kind == "notebook")
    if len(json.dumps(conf)) > CONF_BYTES:
        raise _too_large()
    for param in spec.params:
        if param.required and param.name not in conf and param.name not in spec.preset_params:
            raise InputError(
                f"The parameter {param.name!r} has no default. Give it: -p {param.name} VALUE."
            )
    return conf


def _has_too_many_items(values: Mapping[str, Any]) -> bool:
    """Found without copying them: a list that is shared counts each time that it appears."""
    room, level = CONF_BYTES, list(values.values())
    for _ in range(NESTING):
        holders = [each for each in level if isinstance(each, dict | list | tuple | set)]
        room -= sum(map(len, holders))
        if room < 0:
            return True
        level = [x for each in holders for x in (each.values() if isinstance(each, dict) else each)]
    return False


def checked_value(param: ParamSpec, value: Any, is_text: bool, keep_types: bool = True) -> Json:
    try:
        if is_text:
            value = _from_text_or_nothing(param, value)
        elif keep_types:
            value = _as_kind(param.kind, value)
        stored = to_json(value, param.kind, keep_types)
    except ValueError as wanted:
        is_shown = is_text or isinstance(value, str)
        shown = start_of(repr(value), 80) if is_shown else "what was given"
        raise InputError(f"The parameter {param.name!r} must be {wanted}, not {shown}.") from None
    _check_schema(param, stored)
    return stored


def unknown_parameter(name: str, params: tuple[ParamSpec, ...], file: str) -> InputError:
    known = [param.name for param in params]
    remedy = f"Give {name} a default in a cell tagged 'parameters'."
    if known:
        remedy = f"Its cell tagged 'parameters' sets: {', '.join(known)}."
    return InputError(f"{file}: {NotFound.among('parameter', name, known, remedy)}")


def is_template(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(is_template, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def from_text(kind: str, text: str) -> Any:
    """Raises a `ValueError` that says what was wanted."""
    if kind == "str":
        return text
    if kind not in _READERS:
        return _guess(text)
    wanted, read = _READERS[kind]
    try:
        return read(text.strip())
    except (ValueError, ArithmeticError, TypeError):
        raise ValueError(wanted) from None


def from_json(stored: Json, kind: str = "any") -> Any:
    """The value that `to_json` was given."""
    if isinstance(stored, list):
        stored = [from_json(item) for item in stored]
    elif isinstance(stored, dict):
        if stored.keys() == {TYPE_KEY, "value"} and str(stored[TYPE_KEY]) in _WRAPPED:
            return _unwrap(stored[TYPE_KEY], stored["value"])
        stored = {key: from_json(item) for key, item in stored.items()}
    return _as_kind(kind, stored)


def to_json(value: Any, kind: str = "any", keep_types: bool = True, depth: int = 0) -> Json:
    def inner(item: Any) -> Json:
        return to_json(item, "any", keep_types, depth + 1)

    if depth > NESTING:
        raise ValueError(f"nested at most {NESTING} deep")
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        value = value.tolist()
    its_kind, plain = kind_of(value), value
    if its_kind == "dict":
        if not keep_types or all(isinstance(key, str) for key in value):
            return {str(key): inner(item) for key, item in value.items()}
        return {TYPE_KEY: "dict", "value": [[inner(k), inner(v)] for k, v in value.items()]}
    if its_kind in ("list", "tuple", "set"):
        plain = [inner(item) for item in (sorted(value, key=repr) if its_kind == "set" else value)]
    elif its_kind in ("date", "datetime", "timestamp", "time"):
        plain = value.isoformat()
    elif its_kind in ("path", "decimal"):
        plain = str(value)
    elif its_kind == "timedelta":
        plain = value.total_seconds()
    elif its_kind == "float" and not math.isfinite(value):
        if not keep_types:
            raise ValueError("a finite number")
        return {TYPE_KEY: "float", "value": str(value)}
    elif its_kind == "str" and re.search("[\ud800-\udfff]", value):
        raise ValueError("valid Unicode text")
    elif its_kind == "any" and value is not None:
        raise ValueError("text, a number, a date, a path, or a list or dict of those")
    if keep_types and its_kind in _BY_KIND and its_kind != kind:
        return {TYPE_KEY: its_kind, "value": plain}
    return plain


def kind_of(value: Any) -> str:
    if type(value).__name__ == "Timestamp":
        return "timestamp"
    return next((kind for kind, types in _KINDS if isinstance(value, types)), "any")


def _as_kind(kind: str, value: Any) -> Any:
    """JSON has no dates or tuples, so text and lists stand for them where the default is one."""
    if kind in ("tuple", "set") and isinstance(value, list):
        try:
            return tuple(value) if kind == "tuple" else set(value)
        except TypeError:
            raise ValueError("a list of plain values") from None
    if kind in ("timedelta", "decimal") and kind_of(value) in ("int", "float"):
        return from_text(kind, str(value))
    if kind in _BY_KIND and isinstance(value, str):
        return from_text(kind, value)
    if kind in ("datetime", "timestamp") and isinstance(value, date):
        return from_text(kind, value.isoformat())
    return value


def _unwrap(kind: str, plain: Json) -> Any:
    try:
        if kind == "dict":
            return {from_json(key): from_json(item) for key, item in plain}
        return float(plain) if kind == "float" else from_json(plain, kind)
    except TypeError:
        raise ValueError(f"a {kind}") from None


def _from_text_or_nothing(param: ParamSpec, text: str) -> Any:
    may_be_nothing = param.default is None or "null" in str(param.schema.get("type"))
    if may_be_nothing and not param.required and text.strip().lower() in _NOTHING:
        return None
    if param.kind in _SEQUENCES and param.item_kind in ("str", *_READERS):
        return _SEQUENCES[param.kind](_items(text.strip(), param.item_kind))
    return from_text(param.kind, text)


def _items(text: str, kind: str) -> list[Any]:
    """Like the default's: `10001,20002` is two texts where that is `["90210"]`."""
    if not text.startswith(("[", "(", "{")):
        items = [item.strip() for item in text.split(",") if item.strip()]
        # A list of whole numbers may take 2.5.
        return [_guess(item) if kind == "int" else _item(kind, item) for item in items]
    written = from_text("list", text)
    return [_item(kind, i) if kind in _BY_KIND and isinstance(i, str) else i for i in written]


def _item(kind: str, text: str) -> Any:
    try:
        return from_text(kind, text)
    except ValueError as wanted:
        raise ValueError(f"a list whose items are each {wanted}") from None


def _guess(text: str) -> Any:
    """With no default to go by, text is a number or a list only if nothing is lost: 007 stays."""
    try:
        value = _literal(text.strip())
    except ValueError:
        return text
    if isinstance(value, bool | list | dict) or value is None:
        return value
    is_number = kind_of(value) in ("int", "float") and math.isfinite(value)
    return value if is_number and repr(value) == text.strip() else text


def _literal(text: str) -> Any:
    try:
        try:
            return json.loads(text)
        except ValueError:
            return ast.literal_eval(text)
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(text) from None


def _bool(text: str) -> bool:
    return (*_TRUE, *_FALSE).index(text.lower()) < len(_TRUE)


def _int(text: str) -> int:
    number = Decimal(text)
    if number.adjusted() > 1000 or number != int(number):
        raise ValueError(text)
    return int(number)


def _sequence(text: str) -> list[Any]:
    if not text.startswith(("[", "(", "{")):
        return [_guess(item.strip()) for item in text.split(",") if item.strip()]
    if not isinstance(items := _literal(text), list | tuple | set):
        raise ValueError(text)
    return list(items)


def _dict(text: str) -> dict[Any, Any]:
    if not isinstance(value := _literal(text), dict):
        raise ValueError(text)
    return value


def _datetime(text: str) -> datetime:
    # Year first is the one order that can't be misread.
    if day := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)", text):
        text = f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}{text[day.end() :]}"
    return datetime.fromisoformat(text.upper())


def _date(text: str) -> date:
    if (moment := _datetime(text)).time() != time():
        raise ValueError(text)
    return moment.date()


class Timestamp(datetime):
    """Stands for pandas' own, which only the kernel needs to import."""


def _check_schema(param: ParamSpec, stored: Json) -> None:
    if param.schema.keys() == {"enum"}:
        if stored not in param.schema["enum"]:
            choices = ", ".join(map(repr, param.schema["enum"]))
            raise InputError(
                f"The parameter {param.name!r} must be one of {choices}, not {stored!r}."
            )
    elif param.schema:
        with skip_uri_grammar():
            import jsonschema

        try:
            jsonschema.validate(stored, param.schema, format_checker=jsonschema.FormatChecker())
        except (jsonschema.ValidationError, jsonschema.SchemaError) as error:
            raise InputError(f"The parameter {param.name!r} is wrong: {error.message}.") from None


def _too_large() -> InputError:
    return InputError(
        f"A run's parameters are limited to {CONF_BYTES // MEGABYTE} MB. "
        "Put the data in a file, and pass its path."
    )


_KINDS: tuple[tuple[str, Any], ...] = (
    ("bool", bool), ("int", int), ("float", float), ("str", str), ("list", list),
    ("dict", Mapping), ("tuple", tuple), ("set", set | frozenset), ("datetime", datetime),
    ("date", date), ("time", time), ("timedelta", timedelta), ("path", PurePath),
    ("decimal", Decimal),
)  # fmt: skip
_MOMENT = "a date and time such as 2030-01-31T08:00"
_LIST = 'a list such as ["a", "b"]'
_READERS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "bool": ("true or false", _bool),
    "int": ("a whole number", _int),
    "float": ("a number", float),
    "decimal": ("a number", Decimal),
    "list": (_LIST, _sequence),
    "tuple": (_LIST, lambda text: tuple(_sequence(text))),
    "set": (_LIST, lambda text: set(_sequence(text))),
    "dict": ('a JSON object such as {"a": 1}', _dict),
    "date": ("a date such as 2030-01-31", _date),
    "datetime": (_MOMENT, _datetime),
    "timestamp": (_MOMENT, lambda text: Timestamp.fromisoformat(_datetime(text).isoformat())),
    "time": ("a time such as 08:30", time.fromisoformat),
    "timedelta": ("a number of seconds", lambda text: timedelta(seconds=float(text))),
    "path": ("a path", Path),
}
_BY_KIND = _READERS.keys() - {"bool", "int", "float", "list", "dict"}
_WRAPPED = _BY_KIND | {"float", "dict"}
