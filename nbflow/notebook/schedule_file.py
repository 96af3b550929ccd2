"""`<dag_id>.dag.toml`: a schedule for a notebook that lies anywhere."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from nbflow.model.errors import InputError
from nbflow.notebook.options import key_name
from nbflow.system.files import replacing
from nbflow.system.project import Project
from nbflow.system.settings import read_toml

SUFFIX = ".dag.toml"


def dag_id_of(path: PurePath) -> str:
    """The default id of a notebook or a schedule file: `año 1 (v2).ipynb` gives `año_1_v2`."""
    stem = path.name[: -len(SUFFIX)] if is_schedule_file(path) else path.stem
    # Under an ASCII locale, Python reads a name's other bytes as surrogates.
    stem = unicodedata.normalize("NFC", os.fsencode(stem).decode(errors="replace"))
    return "_".join(re.findall(r"[\w.-]+", stem))[:200] or "notebook"


def is_schedule_file(path: PurePath) -> bool:
    return path.name.lower().endswith(SUFFIX)


def schedule_path(project: Project, dag_id: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,199}", dag_id):
        raise InputError(f"{dag_id!r} can't be a DAG id. Use letters, digits, '_', '-' and '.'.")
    return project.dags / f"{dag_id}{SUFFIX}"


def read_schedule_file(path: Path) -> dict[str, Any]:
    """Its keys in lower case, with their values as written."""
    try:
        return tidy_keys(read_toml(path))
    except OSError as error:
        raise InputError(f"Can't read {path.name}: {error.strerror}.") from None


def tidy_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    tidy: dict[str, Any] = {}
    for key, value in given.items():
        if key_name(key) in tidy:
            raise InputError(f"{key_name(key)} is set twice. Keep one.")
        tidy[key_name(key)] = value
    return tidy


def notebook_of(path: Path, settings: Mapping[str, Any]) -> Path:
    """The notebook that the schedule file at `path` names."""
    named = settings.get("notebook")
    if not isinstance(named, str) or not named.strip():
        raise InputError('It names no notebook. Add a line such as notebook = "../sales.ipynb".')
    target = Path(named.strip().replace("\\", "/")).expanduser()
    return Path(os.path.normpath(path.parent.resolve() / target))


def write_schedule_file(
    path: Path, notebook: Path, settings: Mapping[str, Any], project: Project
) -> None:
    """Checks `settings` against the notebook, then writes them whole. None leaves a key out."""
    from nbflow.notebook.loading import load_scheduled

    named = project.relative(notebook)
    if not Path(named).is_absolute():
        named = os.path.relpath(project.root / named, path.parent.resolve())
    given = {key: value for key, value in tidy_keys(settings).items() if value not in (None, {})}
    given = {"notebook": named} | given | {"notebook": named}
    load_scheduled(path, given, project)
    rewrite_schedule_file(path, given)


def rewrite_schedule_file(path: Path, settings: Mapping[str, Any]) -> None:
    """Changes only the values that differ, so that the author's comments and layout stay."""
    import tomlkit

    old = read_toml(path) if path.exists() else {}
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    spelling = {key_name(key): key for key in old}
    try:
        _update(document, old, {spelling.get(key, key): each for key, each in settings.items()})
    except (TypeError, ValueError):
        raise InputError(
            "A schedule file can't hold None, or other values that TOML lacks. Leave that "
            "parameter out to use the notebook's default."
        ) from None
    with replacing(path) as file:
        file.write(tomlkit.dumps(document).encode(errors="surrogateescape"))


def _update(table: Any, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], value)
        elif key not in old or repr(old[key]) != repr(value):  # 1, 1.0 and True are equal.
            table[key] = value
