"""Notes the files that a DAG file depends on, so that a change to one reloads it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import nbflow

_LIBRARIES = (sys.prefix, sys.base_prefix, nbflow.__path__[0], "/proc", "/dev", "/sys", "/usr")
_LIBRARY_FOLDERS = tuple(os.path.join(folder, "") for folder in _LIBRARIES)
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_INPUTS = ("/site-packages/", "/__pycache__", "/.nbflow/", "/.git/")

_notes: list[tuple[set[str], set[str]]] = []  # What was read and written, while recording.


@contextmanager
def recording_reads(own_path: str) -> Iterator[list[str]]:
    """On exit the list holds the modules imported, files opened (or missed) and folders listed."""
    read: set[str] = set()
    written: set[str] = set()
    found: list[str] = []
    known_modules = set(sys.modules)
    _listen()
    _notes.append((read, written))
    try:
        yield found
    finally:
        _notes.pop()
        modules = [sys.modules[name] for name in sys.modules.keys() - known_modules]
        read.update(filter(None, (getattr(m, "__dict__", {}).get("__file__") for m in modules)))
        found += sorted(filter(_is_input, read - written - {own_path}))


@cache  # A hook can't be removed.
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir") or not _notes:
        return
    by_importer = "importlib" in sys._getframe(1).f_code.co_filename
    if isinstance(arguments[0], int) or (by_importer and event != "open"):
        return
    (read, written), path = _notes[-1], os.path.abspath(os.fsdecode(arguments[0] or "."))
    (written if event == "open" and arguments[2] & _WRITING else read).add(path)


def _is_input(path: str) -> bool:
    if any(part in path for part in _NOT_INPUTS):
        return False
    folder = os.path.join(path, "")
    in_project = folder.startswith(os.path.join(os.getcwd(), "dags", ""))
    return in_project or not folder.startswith(_LIBRARY_FOLDERS)
