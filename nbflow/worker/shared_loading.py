"""Loads a DAG file for the catalog, and tells whether the same process may load another.

A process costs ten times what a plain file does. So files that only describe their DAGs share
one, and a file that may have left a trace is the last that its process loads.
"""

import os
import re
import sys
import threading

from msgspec.structs import replace

from nbflow.authoring.dialects import imported_names
from nbflow.model.spec import LoadedFile
from nbflow.worker import python_dags
from nbflow.worker.reads import recording_reads

_INERT_PACKAGES = {"airflow", "nbflow", "pendulum", "pytz", "dateutil"} | {
    *("__future__", "datetime", "functools", "itertools", "json", "logging", "math", "os"),
    *("pathlib", "re", "string", "textwrap", "time", "typing"),
}
_MAY_PATCH = re.compile(
    r"(\.(?!doc)\w+|\])\s*[-+|]?=(?!=)|attr\(|__import__|\b(exec|eval|del|travel\w*)\b"
    r"|\bset_(?!upstream|downstream)"
)


def load(path: str) -> tuple[LoadedFile, bool]:
    before, search_path = _surroundings(), sys.path[:]
    with recording_reads(path) as read_files:
        loaded, _ = python_dags.load(path)
    sys.path[:] = search_path
    packages = {name.partition(".")[0] for name in imported_names(loaded.source)}
    left_no_trace = (
        not (loaded.errors or read_files or _MAY_PATCH.search(loaded.source))
        and packages <= _INERT_PACKAGES
        and _surroundings() == before
    )
    return replace(loaded, read_files=tuple(read_files)), left_no_trace


def _surroundings() -> object:
    return dict(os.environb), os.stat(".").st_ino, threading.active_count()
