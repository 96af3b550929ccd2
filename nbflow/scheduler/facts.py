"""Answers a run's rules from the store, inside the driver's transaction."""

from collections import OrderedDict

import sqlalchemy as sa

from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.services import XComQuery
from nbflow.model.spec import PinnedDag, XComWidth
from nbflow.model.states import ACTIVE_RUN_STATES, TaskState
from nbflow.scheduler.rules.graph import Graph
from nbflow.store import runs, tasks, versions, xcoms

_PASSED = (TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED)
_KEPT_VERSIONS = 32


class StoreFacts:
    db: sa.Connection  # Set anew for each transaction.

    def __init__(self, max_width: int) -> None:
        self.max_width = max_width
        self._versions: OrderedDict[str, tuple[PinnedDag, Graph]] = OrderedDict()

    def version(self, version: str) -> tuple[PinnedDag, Graph]:
        if version not in self._versions:
            dag = versions.pinned(self.db, version)
            self._versions[version] = dag, Graph(dag.spec)
            if len(self._versions) > _KEPT_VERSIONS:
                self._versions.popitem(last=False)
        self._versions.move_to_end(version)
        return self._versions[version]

    def length(self, run: RunRecord, width: XComWidth, mapped: bool) -> int | None:
        found = xcoms.find(self.db, XComQuery((run.id,), (width.task_id,), key=width.key))
        if mapped:
            return len(found)
        return found[0].value.length if found else None

    def past_obstacle(self, run: RunRecord, graph: Graph, task: TaskRecord) -> str | None:
        previous = runs.before(self.db, run, graph.spec.schedule.catchup)
        if previous is None:
            return None
        needed, why = [task.task_id], "depends_on_past"
        if graph.tasks[task.task_id].wait_for_downstream:
            needed, why = needed + graph.downstream[task.task_id], "wait_for_downstream"
        found = tasks.find(self.db, previous.id, needed)
        late = [each.task_id for each in found if each.state not in _PASSED]
        if not found and previous.state in ACTIVE_RUN_STATES:
            late = needed
        return (
            f"Waits for {late[0]} to succeed in the run {previous.run_id} ({why})" if late else None
        )
