"""Finds the DAG files in a folder."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from nbflow.system.settings import Settings

IGNORE_FILE = ".airflowignore"
SUFFIXES = (".py", ".ipynb", ".dag.toml")

_NEVER = ("__pycache__", "node_modules", "site-packages")
_ABOUT_DAGS = re.compile(rb"(?i)airflow|nbflow|dag(?!s/)")
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")

Ignores = Callable[[str], bool]


@dataclass
class Listing:
    names: list[str] = field(default_factory=list)  # Whole paths; `Path` is slow by the thousand.
    folders: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.names))


def find_dag_files(folder: Path, settings: Settings) -> list[Path]:
    return [path for path in list_folder(folder, settings).files if may_hold_dags(path)]


def may_hold_dags(path: Path) -> bool:
    """Loading runs a file, so a script that merely lies beside the DAGs is left alone."""
    try:
        if path.suffix.lower() != ".py":
            return True
        return _ABOUT_DAGS.search(path.read_bytes().replace(b"\0", b"")) is not None
    except OSError:
        return True  # The loader says what is wrong with it.


def list_folder(root: Path, settings: Settings, endings: tuple[str, ...] = SUFFIXES) -> Listing:
    """Of the files whose names, in lower case, have one of these endings."""
    listing, seen = Listing(), set()

    def visit(folder: Path, prefix: str, rules: list[Ignores]) -> None:
        identity = folder.stat()
        if (identity.st_dev, identity.st_ino) in seen:  # Links can form a loop.
            return
        seen.add((identity.st_dev, identity.st_ino))
        listing.folders.append(folder)
        rules = rules + _read_rules(folder / IGNORE_FILE, prefix, settings)
        entries = [
            entry
            for entry in os.scandir(folder)
            if entry.name.lower().endswith(endings) or not entry.is_file(follow_symlinks=False)
        ]
        for entry in sorted(entries, key=attrgetter("name")):
            if entry.name.startswith(".") or entry.name in _NEVER:
                continue
            try:
                is_folder = entry.is_dir()
                name = prefix + entry.name + ("/" if is_folder else "")
                if rules and any(ignores(name) for ignores in rules):
                    continue
                if _NOT_UTF_8.search(name):  # It can't be stored, which would hold up all others.
                    _warn_once(entry.path)
                elif is_folder:
                    visit(folder / entry.name, name, rules)
                elif name.lower().endswith(endings) and entry.is_file():
                    listing.names.append(entry.path)
                    if entry.is_symlink():
                        listing.links.append(Path(entry.path))
            except OSError:
                continue

    with suppress(FileNotFoundError, NotADirectoryError):
        visit(root, "", [])
    return listing


@cache
def _warn_once(path: str) -> None:
    logging.getLogger("nbflow.scheduler").warning(
        "Passing over %a, whose name isn't UTF-8. Rename it.", path
    )


def _read_rules(path: Path, prefix: str, settings: Settings) -> list[Ignores]:
    """Airflow 2 reads regular expressions and 3 reads globs. With no version set, both count."""
    try:
        raw = path.read_bytes()
    except OSError:
        return []
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = raw.decode(encoding, errors="replace")
    lines = [kept for line in text.splitlines() if (kept := line.partition("#")[0].strip())]
    by_version = {2: "regexp", 3: "glob", None: ""}[settings.airflow_version]
    syntax = os.environ.get("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", by_version)
    rules = [] if syntax == "regexp" else [_globs(lines, prefix)]
    # Only globs can take a name back, so a line that does so settles the syntax.
    if syntax == "regexp" or not (syntax or any(line.startswith("!") for line in lines)):
        rules.append(_expressions(lines))
    return rules


def _globs(lines: list[str], prefix: str) -> Ignores:
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError, re.error):
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    spec = GitIgnoreSpec(patterns)
    return lambda name: spec.match_file(name.removeprefix(prefix))


def _expressions(lines: list[str]) -> Ignores:
    patterns = []
    for line in lines:
        with suppress(re.error):
            patterns.append(re.compile(line))
    return lambda name: any(pattern.search(name.rstrip("/")) for pattern in patterns)
