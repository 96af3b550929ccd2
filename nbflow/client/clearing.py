"""Clearing tasks, and those of other DAGs that their `ExternalTaskMarker`s name."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nbflow.client import reruns, sources
from nbflow.client.reading import Reading, editing, instances, reading
from nbflow.client.views import TaskView
from nbflow.model.base import utcnow
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec
from nbflow.model.states import TaskState
from nbflow.model.timetables import parse_moment
from nbflow.store import run_edits, runs, signals, versions
from nbflow.store.database import Database

# What a marker records as its rendered fields when it runs.
_FIELDS = {"external_dag_id", "external_task_id", "logical_date", "recursion_depth"}


class Marked(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str


@dataclass(frozen=True)
class Choice:
    task_ids: Collection[str] | None  # None is every task.
    map_index: int | None = None
    downstream: bool = True
    upstream: bool = False
    states: Collection[TaskState] = tuple(TaskState)

    def among(self, look: Reading, run: RunRecord, spec: DagSpec) -> list[TaskRecord]:
        """With all that must run again too, now that the run moves to `spec`."""
        rows = look.tasks(run)
        named = self._named(rows, spec)
        related = reruns.with_relatives(spec, rows, named, self.upstream, self.downstream)
        if not (chosen := [task for task in related if task.state in self.states]):
            return []
        outdated = reruns.changed_tasks(look.spec(run.version), spec)
        names = {task.task_id for task in chosen}
        outdated |= sources.lost_tasks(look.database.project, spec, rows, names)
        return reruns.with_consequences(spec, rows, chosen, outdated)

    def _named(self, rows: list[TaskRecord], spec: DagSpec) -> list[TaskRecord]:
        if self.task_ids is None:
            return rows
        newer = {task.task_id for task in spec.tasks} - {task.task_id for task in rows}
        names = (name for name in self.task_ids if name not in newer)
        return [row for name in names for row in instances(rows, name, self.map_index)]


def clear(
    database: Database,
    dag_id: str,
    run_ids: Sequence[str | None],
    choice: Choice,
    preview: bool,
    followed: tuple[Marked, ...] = (),
) -> dict[str, list[TaskView]]:
    """`followed` are the markers that led here."""
    with reading(database) as look:
        before = [look.spec(look.run(dag_id, run_id).version) for run_id in run_ids]
    distinct = {spec.file: spec for spec in before}
    now = {file: sources.as_it_is_now(database, spec) for file, spec in distinct.items()}
    cleared: dict[str, list[TaskView]] = {}
    marked: list[Marked] = []
    with reading(database) if preview else editing(database, signals.RUNS) as look:
        for run_id, old in zip(run_ids, before, strict=True):
            run, dag = look.run(dag_id, run_id), now[old.file]
            if chosen := choice.among(look, run, dag.spec):
                cleared[run.run_id] = [look.task_view(task) for task in chosen]
                marked += _marked_by(look, chosen, len(followed))
                if not preview:
                    version = versions.save(look.db, dag)
                    run_edits.clear(look.db, run, chosen, utcnow(), version=version)
    for mark in (each for each in dict.fromkeys(marked) if each not in followed):
        one = Choice([mark.task_id])
        further = clear(database, mark.dag_id, [mark.run_id], one, preview, (*followed, mark))
        cleared.setdefault(f"{mark.dag_id} {mark.run_id}", []).extend(further.pop(mark.run_id, []))
        cleared |= further
    return cleared


def _marked_by(look: Reading, cleared: Iterable[TaskRecord], depth: int) -> Iterator[Marked]:
    for fields in (task.detail.rendered for task in cleared):
        if fields.keys() >= _FIELDS and depth < int(fields["recursion_depth"]):
            date = parse_moment(fields["logical_date"], "UTC")
            for run in runs.find(
                look.db, RunQuery((fields["external_dag_id"],), logical_dates=(date,))
            ):
                yield Marked(run.dag_id, run.run_id, fields["external_task_id"])
