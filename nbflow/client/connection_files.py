"""Files of connections, in the three formats that Airflow imports and exports."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nbflow.client.inputs import parse_object
from nbflow.model.connection_formats import from_json, from_text, to_json, to_uri
from nbflow.model.errors import InputError
from nbflow.model.records import ConnectionRecord

_FORMATS = {"json": "json", "yaml": "yaml", "yml": "yaml", "env": "env"}


def format_of(file: str) -> str:
    ending = "json" if file == "-" else Path(file).name.rpartition(".")[2].lower()
    if ending not in _FORMATS:
        raise InputError(f"The name {file} must end in .json, .yaml or .env.")
    return _FORMATS[ending]


def parse(text: str, file: str) -> list[ConnectionRecord]:
    readers = {"json": _json_entries, "yaml": _yaml_entries, "env": _env_entries}
    found: dict[str, ConnectionRecord] = {}
    for name, given in readers[format_of(file)](text, file):
        conn_id = str(name).strip()
        if isinstance(given, list) and len(given) == 1:
            (given,) = given
        if conn_id in found:
            raise InputError(f"{file} gives the connection {conn_id!r} twice. Keep one.")
        found[conn_id] = (from_text if isinstance(given, str) else from_json)(conn_id, given)
    return list(found.values())


def written(connections: Iterable[ConnectionRecord], kind: str, env_as: str = "uri") -> str:
    if kind == "env":
        return "\n".join(
            f"{each.conn_id}={to_uri(each) if env_as == 'uri' else json.dumps(to_json(each))}"
            for each in connections
        )
    table = {each.conn_id: to_json(each) for each in connections}
    if kind == "json":
        return json.dumps(table, indent=2)
    import yaml

    return yaml.safe_dump(table).rstrip()


def _json_entries(text: str, file: str) -> Iterable[tuple[str, Any]]:
    return parse_object(text, file).items()


def _yaml_entries(text: str, file: str) -> Iterable[tuple[str, Any]]:
    import yaml

    try:
        # Without type guessing, which would turn the password 0123 into 83.
        table = yaml.compose(text, yaml.SafeLoader)
        entries = {} if table is None else _yaml_value(table, depth=0, typed=False)
    except yaml.YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{file} isn't valid YAML{where}. Look for a tab or a stray character."
        ) from None
    if not isinstance(entries, dict):
        raise InputError(f"{file} must map each connection's id to its URI or its fields.")
    return entries.items()


def _yaml_value(node: Any, depth: int, typed: bool) -> Any:
    import yaml

    if typed or depth > 2 or node.tag.endswith((":null", ":seq")):
        return yaml.SafeLoader("").construct_document(node)
    if not isinstance(node, yaml.MappingNode):
        return node.value
    yaml.SafeLoader("").flatten_mapping(node)
    return {
        key.value: _yaml_value(value, depth + 1, depth == 1 and key.value.startswith("extra"))
        for key, value in node.value
    }


def _env_entries(text: str, file: str) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = map(str.strip, line.removeprefix("export ").partition("="))
        if not (equals and name and value):
            raise InputError(f"{file}, line {number}: write each connection as id=URI.")
        for prefix in ("AIRFLOW_CONN_", "NBFLOW_CONN_"):
            name = name.removeprefix(prefix).lower() if name.startswith(prefix) else name
        yield name, _env_value(value)


def _env_value(written: str) -> str:
    """Without its quotes, or a comment after it. Inside quotes or JSON, a # is just a character."""
    if whole := re.fullmatch(r"""(['"])(.*?)\1(\s+#.*)?""", written):
        return whole[2]
    if written.startswith("{"):
        return re.sub(r"(?<=\})\s+#[^}]*$", "", written)
    return re.sub(r"\s+#[^@]*$", "", written)
