"""Runs made by hand, in a unit test or a kernel. Their tasks and XComs last as long as the process.

They are numbered from -1 downwards, as those in the database are from 1 upwards. A rehearsal is 0.
"""

import atexit
from collections import defaultdict
from functools import cache
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from nbflow.authoring import bridge
from nbflow.model.base import utcnow
from nbflow.model.records import StoredValue, TaskKey, TaskRecord, XComRecord
from nbflow.model.services import Services, XComQuery
from nbflow.system.project import Project


class Memory:
    """The part of `Services` that is about one run's own tasks."""

    def __init__(self) -> None:
        self._tasks: dict[int, dict[TaskKey, TaskRecord]] = defaultdict(dict)
        self._xcoms: dict[int, dict[tuple[str, int, str], XComRecord]] = defaultdict(dict)

    def put_task(self, task: TaskRecord) -> None:
        self._tasks[task.run][task.key] = task

    def find_tasks(self, run: int, task_ids: tuple[str, ...] | None = None) -> list[TaskRecord]:
        found = self._tasks[run].values()
        return [task for task in found if task_ids is None or task.task_id in task_ids]

    def push_xcom(
        self, run: int, task_id: str, map_index: int, key: str, value: StoredValue
    ) -> None:
        place = task_id, map_index, key
        self._xcoms[run][place] = XComRecord(run, *place, value, utcnow())

    def pull_xcoms(self, query: XComQuery) -> list[XComRecord]:
        found = [
            xcom
            for run in query.runs
            for _, xcom in sorted(self._xcoms[run].items())
            if query.key in (None, xcom.key)
            and (query.task_ids is None or xcom.task_id in query.task_ids)
            and (query.map_indexes is None or xcom.map_index in query.map_indexes)
        ]
        if query.only_length and found and found[0].map_index >= 0:
            return [replace(found[0], value=StoredValue(length=len(found)))]
        return found if query.nth is None else found[query.nth :][:1]

    def delete_xcoms(self, query: XComQuery) -> None:
        for xcom in self.pull_xcoms(query):
            del self._xcoms[xcom.run][xcom.task_id, xcom.map_index, xcom.key]


memory = Memory()
new_run_number = count(-1, -1).__next__


def keeper_of(run: int) -> Services | Memory:
    return bridge.services() if run > 0 else memory


def project_of(run: int) -> Project:
    """Where the run's values go, if they need files."""
    return bridge.project() if run >= 0 else _scratch_project()


@cache
def _scratch_project() -> Project:
    from tempfile import TemporaryDirectory

    folder = TemporaryDirectory(prefix="nbflow-")
    atexit.register(folder.cleanup)
    return Project(Path(folder.name), scratch=Path(folder.name))
