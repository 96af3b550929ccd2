"""A migrated project's `airflow.cfg` and `AIRFLOW__SECTION__KEY` variables."""

import os
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from nbflow.model.errors import InputError

T = TypeVar("T", str, bool, int, float)
Sections = dict[str, dict[str, str]]

_PREFIX = "AIRFLOW__"
_TRUTH = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_KINDS = {bool: "True or False", int: "a whole number", float: "a number"}


def config_path(root: Path) -> Path:
    return Path(os.environ.get("AIRFLOW_CONFIG") or root / "airflow.cfg").expanduser()


def option_text(root: Path, section: str, key: str) -> str | None:
    """The environment's value, else the file's."""
    text = os.environ.get(f"{_PREFIX}{section.replace('.', '_')}__{key}".upper())
    if text is None:
        text = _file_sections(root).get(section.lower(), {}).get(key.lower())
    return text and os.path.expanduser(os.path.expandvars(text.strip()))


def option(root: Path, section: str, key: str, default: T) -> T:
    """An option as the type of `default`, which stands in for one that is unset or blank."""
    text = option_text(root, section, key)
    return convert(text, type(default), section, key) if text else default


def convert(text: str, kind: type[T], section: str, key: str) -> T:
    if kind is str:
        return kind(text)
    word = text.partition("#")[0].strip().lower()
    try:
        return kind(_TRUTH[word]) if kind is bool else kind(word)
    except (KeyError, ValueError):
        raise InputError(
            f"The Airflow setting [{section}] {key} must be {_KINDS[kind]}, not {text!r}. "
            f"Correct it in airflow.cfg or in {_PREFIX}{section.upper()}__{key.upper()}."
        ) from None


def all_options(root: Path) -> Sections:
    sections = {name: dict(options) for name, options in _file_sections(root).items()}
    for name in [name for name in os.environ if name.startswith(_PREFIX)]:
        section, _, key = name.removeprefix(_PREFIX).lower().partition("__")
        if key:
            sections.setdefault(section, {})[key] = os.environ[name]
    return sections


def _file_sections(root: Path) -> Sections:
    path = config_path(root)
    try:
        return _read(path, path.stat().st_mtime_ns)
    except FileNotFoundError:
        return {}


@lru_cache(maxsize=4)
def _read(path: Path, changed_at: int) -> Sections:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), path.name)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} isn't UTF-8 text. Save it as UTF-8.") from None
    except configparser.Error as error:
        # The parser's own message quotes the line, which may hold a password.
        line = getattr(error, "lineno", None) or getattr(error, "errors", [("?",)])[0][0]
        raise InputError(
            f"Line {line} of {path.name} is neither a [section] nor a `key = value` below one."
        ) from None
    return {
        name.strip().lower(): {key: (text or "").replace("%%", "%") for key, text in keys.items()}
        for name, keys in parser.items()
        if keys
    }
