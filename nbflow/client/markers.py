"""The tasks of other DAGs that a clear reaches through `ExternalTaskMarker`s."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nbflow.client.reading import Reading
from nbflow.model.records import TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.timetables import parse_moment
from nbflow.store import runs

# What a marker records as its rendered fields when it runs.
_FIELDS = {"external_dag_id", "external_task_id", "logical_date", "recursion_depth"}


class Marked(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str


def marked_by(look: Reading, cleared: Iterable[TaskRecord], depth: int) -> Iterator[Marked]:
    """`depth` is how many markers led here."""
    for fields in (task.detail.rendered for task in cleared):
        if fields.keys() >= _FIELDS and depth < int(fields["recursion_depth"]):
            date = parse_moment(fields["logical_date"], "UTC")
            for run in runs.find(
                look.db, RunQuery((fields["external_dag_id"],), logical_dates=(date,))
            ):
                yield Marked(run.dag_id, run.run_id, fields["external_task_id"])
