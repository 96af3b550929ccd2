"""For a process that a task's `multiprocessing` starts afresh, as on macOS and Python 3.14.

It is sent functions by their module's name, and a DAG file's leads to no file on the search path.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from types import ModuleType
from typing import Any

from nbflow import airflow
from nbflow.store.values import DAG_MODULE_PREFIX


def prepare() -> None:
    airflow.install()
    sys.meta_path.append(_DagFiles())


class _DagFiles:
    def find_spec(self: Any, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name.startswith(DAG_MODULE_PREFIX) else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from nbflow.worker.python_dags import import_by_module_name

        import_by_module_name(module.__name__)
