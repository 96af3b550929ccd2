"""Airflow's import paths, served without Airflow."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    """Loads the table of names only once something imports `airflow`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "airflow":
            return None
        from nbflow.airflow.aliases import spec_of

        return spec_of(name)


_FINDER = _Finder()


def install(*, unless_installed: bool = False) -> None:
    """Makes `import airflow` work in this process. A real Airflow that is in use stays."""
    if _FINDER in sys.meta_path or "airflow" in sys.modules:
        return
    # A mere folder called airflow has no origin.
    if unless_installed and (found := PathFinder.find_spec("airflow")) and found.origin:
        return
    sys.meta_path.insert(0, _FINDER)
    if home := os.environ.get("NBFLOW_HOME"):
        os.environ.setdefault("AIRFLOW_HOME", home)


def check_imports(source: str) -> None:
    """Raises `Unsupported`, with every Airflow name that the source needs and nbflow lacks."""
    if "airflow" in source:
        from nbflow.airflow.report import refuse_unsupported

        refuse_unsupported(source)
