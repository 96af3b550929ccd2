"""Printing results, in the formats of Airflow's `-o`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nbflow.model.errors import InputError


def print_json(value: Any) -> None:
    """In ASCII, so that it is valid in any locale."""
    click.echo(_as_json(value))


def print_rows(rows: Sequence[Mapping[str, Any]], output: str, empty: str = "") -> None:
    if output == "json":
        print_json(rows)
    elif output == "yaml":
        click.echo(as_yaml(rows), nl=False)
    elif rows:
        from nbflow.client.text import table

        click.echo(table(rows, ruled=output == "table"))
    else:
        note(empty or "No data found.")


def note(text: str) -> None:
    """A remark beside the result, which a pipe doesn't get."""
    click.echo(text, err=True)


def as_yaml(value: Any) -> str:
    import yaml

    return yaml.safe_dump(json.loads(_as_json(value)), sort_keys=False, allow_unicode=True)


def write_export(file: str, text: str) -> None:
    """Exports hold secrets, so only their owner may read them. `-` is standard output."""
    if file in ("-", "/dev/stdout"):
        click.echo(text)
    else:
        write_file(file, f"{text}\n".encode(), 0o600)


def write_file(file: str | Path, content: bytes, mode: int = 0o666) -> None:
    from nbflow.system.files import replacing

    path = Path(os.path.realpath(file))
    try:
        if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
            path.write_bytes(content)
            return
        with replacing(path, mode) as stream:
            stream.write(content)
    except OSError as error:
        raise InputError(f"Can't write {file}: {error.strerror}.") from None


def _as_json(value: Any) -> str:
    from datetime import datetime

    import msgspec

    # With +00:00 for UTC, as Airflow prints dates.
    plain = msgspec.to_builtins(value, builtin_types=(datetime,))
    return json.dumps(plain, default=datetime.isoformat)
