"""Gives a DAG that was built in a cell a file, so that its tasks run in processes of their own."""

import io
import linecache
import marshal
import os
import pickle
import sys
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from nbflow.authoring.dag import DAG
from nbflow.model.errors import InputError
from nbflow.system.files import replacing
from nbflow.system.project import Project, file_name

# The pickle holds the values that tasks use, perhaps secret ones, so the source only names it.
_SOURCE = '''\
"""A DAG that was defined in a notebook's cell. `%nbflow run` renews this file."""

from nbflow.client.cell_dags import revive

dag = revive({pickle!r})
'''


def file_for(project: Project, dag: DAG) -> Path:
    content = io.BytesIO()
    pickler = _Pickler(content)
    try:
        pickler.dump(dag)
    except Exception as error:  # An object's own `__reduce__` may raise anything.
        raise InputError(
            f"The tasks of {dag.dag_id} use something that can't be passed to another process: "
            f"{error}. Create connections, locks and open files inside the task that uses them."
        ) from None
    folders = [os.path.abspath(folder) for folder in sys.path]
    whole = pickle.dumps((os.getcwd(), folders, pickler.cells, content.getvalue()))
    project.create()
    stored = project.state / "cells" / f"{sha256(whole).hexdigest()[:24]}.pickle"
    path = stored.with_name(f"{file_name(dag.dag_id)}.py")
    for target, data in ((stored, whole), (path, _SOURCE.format(pickle=stored.name).encode())):
        with replacing(target, 0o600) as file:
            file.write(data)
    return path


def revive(name: str) -> DAG:
    """In the DAG's own processes, which then import and open files as the kernel did."""
    stored = Project.find().state / "cells" / name
    folder, imports_from, cells, content = pickle.loads(stored.read_bytes())
    os.chdir(folder)
    sys.path += [each for each in imports_from if each not in sys.path]
    for cell, lines in cells.items():
        linecache.cache[cell] = (0, None, lines, cell)
    dag: DAG = pickle.loads(content)
    dag.fileloc = os.path.join(folder, f"{dag.dag_id}.py")  # Template files are sought beside it.
    return dag


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also collects the text of the cells that it meets, for tracebacks."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.cells: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        self.cells[value.co_filename] = linecache.getlines(value.co_filename)
        return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the cell's name.
