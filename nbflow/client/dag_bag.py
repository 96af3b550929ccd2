"""`DagBag`: a folder's DAGs as objects in this process, for users' own tests."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from nbflow.authoring import bridge
from nbflow.authoring.dag import DAG
from nbflow.scheduler.discovery import find_dag_files
from nbflow.worker.python_dags import import_dags


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int
    dags: str


class DagBag:
    """Imports the Python files in a folder, which is the project's dags/ by default."""

    def __init__(
        self,
        dag_folder: str | os.PathLike[str] | None = None,
        include_examples: bool = False,  # There are none to include.
        safe_mode: bool = True,
        read_dags_from_db: bool = False,  # The files are read, which gives the same DAGs.
        collect_dags: bool = True,
        **ignored: Any,
    ) -> None:
        self.dag_folder = os.fspath(dag_folder or bridge.project().dags)
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        self.dagbag_stats: list[FileLoadStat] = []
        if collect_dags:
            self.collect_dags()

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str) -> DAG | None:
        return self.dags.get(dag_id)

    def collect_dags(
        self, dag_folder: str | os.PathLike[str] | None = None, **ignored: Any
    ) -> None:
        folder = Path(dag_folder or self.dag_folder).absolute()
        files = [folder] if folder.is_file() else find_dag_files(folder, bridge.project().settings)
        with bridge.same_project(), _collecting_garbage_rarely():
            self.dagbag_stats += [self._timed(p) for p in files if p.suffix.lower() == ".py"]

    def _timed(self, path: Path) -> FileLoadStat:
        began = time.monotonic()
        found = self.process_file(path)
        took, ids = timedelta(seconds=time.monotonic() - began), [dag.dag_id for dag in found]
        return FileLoadStat(str(path), took, len(ids), sum(d.task_count for d in found), str(ids))

    def process_file(self, filepath: str | os.PathLike[str], **ignored: Any) -> list[DAG]:
        path = os.path.abspath(filepath)
        self.import_errors.pop(path, None)
        try:
            found = import_dags(path)
            for dag in found:
                self.bag_dag(dag)
        except (Exception, SystemExit) as error:
            self.import_errors[path] = f"{type(error).__name__}: {error}"
            return []
        return found

    def bag_dag(self, dag: DAG, root_dag: DAG | None = None) -> None:
        dag.check_cycle()
        dag.resolve_template_files()
        known = self.dags.get(dag.dag_id)
        if known and dag.is_imported and not known.is_imported:
            return
        if known and known.fileloc != dag.fileloc and known.is_imported == dag.is_imported:
            raise ValueError(f"The DAG id {dag.dag_id!r} is also used in {known.fileloc}.")
        self.dags[dag.dag_id] = dag


@contextmanager
def _collecting_garbage_rarely() -> Iterator[None]:
    """Nearly all that loading makes is kept, so the usual pace wastes a tenth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
