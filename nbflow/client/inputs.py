"""Reading what people type or save: JSON arguments, and files to import."""

import codecs
import json
import sys
from pathlib import Path
from typing import Any

from nbflow.model.errors import InputError
from nbflow.model.limits import CONF_BYTES, MEGABYTE

IMPORT_BYTES = 100 * MEGABYTE


def parse_conf(text: str, name: str) -> dict[str, Any]:
    if len(text) > CONF_BYTES:
        raise InputError(
            f"{name} is limited to {CONF_BYTES // MEGABYTE} MB. "
            "Put the data in a file, and pass its path."
        )
    return parse_object(text, name)


def parse_object(text: str, name: str) -> dict[str, Any]:
    example = 'such as {"region": "EU"}'
    try:
        value = json.loads(text.lstrip("\ufeff"))
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    except ValueError as error:
        raise InputError(
            f"{name} isn't valid JSON: {error}. Give an object {example}, "
            "with double quotes, and no comments or trailing commas."
        ) from None
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a JSON object, {example}.")
    return value


def read_text(file: str | Path) -> str:
    """A file's text, in any Unicode encoding that an editor or PowerShell saves. `-` is stdin."""
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            content = stream.read(IMPORT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read {file}: {error.strerror}.") from None
    if len(content) > IMPORT_BYTES:
        raise InputError(f"{file} is over the limit of {IMPORT_BYTES // MEGABYTE} MB. Split it.")
    if not content.strip():
        raise InputError(f"{file} is empty.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{file} isn't UTF-8 text. Save it as UTF-8.") from None


def checked_name(kind: str, name: str) -> str:
    name = name.strip()
    if not name or len(name) > 250 or not name.isprintable():
        raise InputError(f"A {kind} needs a name of 1 to 250 printable characters.")
    return name
