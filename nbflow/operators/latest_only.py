"""Skipping work that only the newest scheduled run should do."""

from typing import Any

from msgspec.structs import replace

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.model.base import utcnow
from nbflow.model.records import RunRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import RunType
from nbflow.model.timetables import next_run
from nbflow.operators.branch import BaseBranchOperator


class LatestOnlyOperator(BaseBranchOperator):
    """Skips its children if a later run is due already. Manual runs always pass."""

    def choose_branch(self, context: Context) -> Any:
        if _is_superseded(context["dag_run"].record):
            self.log.info("A later run is due")
            return []
        return sorted(self.downstream_task_ids)


def _is_superseded(run: RunRecord) -> bool:
    if run.run_type not in (RunType.SCHEDULED, RunType.BACKFILL_JOB):
        return False
    services, now = bridge.services(), utcnow()
    query = RunQuery((run.dag_id,), run_types=(RunType.SCHEDULED,), newest_first=True, limit=1)
    if any(newest.run_after > run.run_after for newest in services.find_runs(query)):
        return True
    spec = services.find_dag(run.dag_id)
    if spec is None:
        return False
    following = next_run(replace(spec.schedule, catchup=True, end_date=None), run.dates, now)
    return following is not None and following.run_after < now
