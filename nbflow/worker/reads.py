"""Notes the files that a DAG file depends on, so that a change to one reloads it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import nbflow

_LIBRARIES = (sys.prefix, sys.base_prefix, nbflow.__path__[0], "/proc", "/dev", "/sys", "/usr")
_LIBRARY_FOLDERS = tuple(os.path.join(folder, "") for folder in _LIBRARIES)
_WRITING = os.O_WRONLY | os.O_RDWR
_NOT_INPUTS = ("/site-packages/", "/__pycache__", "/.nbflow/", "/.git/")


@contextmanager
def recording_reads(own_path: str) -> Iterator[list[str]]:
    """On exit the list holds the modules imported, files opened (or missed) and folders listed."""
    read: set[str] = set()
    written: set[str] = set()
    found: list[str] = []
    known_modules, listening = set(sys.modules), True

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if not listening or event not in ("open", "os.listdir", "os.scandir"):
            return
        by_importer = "importlib" in sys._getframe(1).f_code.co_filename
        if isinstance(arguments[0], int) or (by_importer and event != "open"):
            return
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))
        (written if event == "open" and arguments[2] & _WRITING else read).add(path)

    sys.addaudithook(hear)
    try:
        yield found
    finally:
        listening = False
        modules = [sys.modules[name] for name in sys.modules.keys() - known_modules]
        read.update(filter(None, (getattr(m, "__dict__", {}).get("__file__") for m in modules)))
        found += sorted(filter(_is_input, read - written - {own_path}))


def _is_input(path: str) -> bool:
    if any(part in path for part in _NOT_INPUTS):
        return False
    folder = os.path.join(path, "")
    in_project = folder.startswith(os.path.join(os.getcwd(), "dags", ""))
    return in_project or not folder.startswith(_LIBRARY_FOLDERS)
