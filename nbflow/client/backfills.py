"""The runs of a past period: which are made, which run again, and which are left alone."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from nbflow.client import reruns
from nbflow.client.alterations import Alterations, without_past
from nbflow.client.reading import Moment, Reading, end_of, moment_of
from nbflow.client.starting import Overrides, resumed
from nbflow.client.views import BackfillStep
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.schedule import RunDates
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec, PinnedDag
from nbflow.model.states import ACTIVE_RUN_STATES, FAILED_STATES, RunState, RunType, TaskState
from nbflow.model.timetables import run_id_for, runs_between
from nbflow.store import run_edits, runs, tasks, versions

Rerun = Literal["none", "failed", "all"]

_AGAIN = {"none": (), "failed": (RunState.FAILED,), "all": (RunState.FAILED, RunState.SUCCESS)}
_LEFT_OUT = "Left out of the backfill"


@dataclass(frozen=True)
class Backfill:
    start: Moment
    end: Moment
    rerun: Rerun = "none"
    max_active_runs: int | None = None
    overrides: Overrides = field(default_factory=Overrides)
    alterations: Alterations = field(default_factory=Alterations)

    def plan(self, look: Reading, spec: DagSpec) -> list[BackfillStep]:
        if self.rerun not in _AGAIN:
            raise InputError(f"`rerun` must be none, failed or all, not {self.rerun!r}.")
        if self.max_active_runs is not None and self.max_active_runs < 1:
            raise InputError("A backfill's limit on active runs must be 1 or more.")
        self.overrides.checked(spec)
        since, until = moment_of(self.start, spec), end_of(self.end, spec)
        ticks = runs_between(spec.schedule, since, until)
        if not ticks:
            raise InputError(
                f"The schedule of {spec.dag_id} has no run dated from {since.isoformat()} to "
                f"{until.isoformat(timespec='seconds')}. Give a longer period."
            )
        found = runs.find(look.db, RunQuery((spec.dag_id,), since=since, until=until))
        # Where a date has several runs, the one that holds its tick decides.
        found.sort(key=lambda run: run.run_type in (RunType.SCHEDULED, RunType.BACKFILL_JOB))
        by_date = {run.logical_date: run for run in found}
        chosen = self.alterations.chosen(spec)

        def step(dates: RunDates) -> BackfillStep:
            if (run := by_date.get(dates.logical_date or dates.run_after)) is None:
                return BackfillStep(dates, "create", None, None)
            again = run.state in _AGAIN[self.rerun] or self._is_incomplete(look, run, chosen)
            return BackfillStep(dates, "rerun" if again else "keep", run.state, run.run_id)

        return list(map(step, ticks))

    def make(self, look: Reading, dag: PinnedDag, owner: str | None = None) -> list[BackfillStep]:
        spec, steps = dag.spec, self.plan(look, dag.spec)
        chosen, altered = self.alterations.chosen(spec), self.alterations.applied_to(dag)
        version, conf = versions.save(look.db, altered), self.overrides.checked(spec)
        for place, step in enumerate(steps):
            if step.action == "create":
                run = runs.create(
                    look.db,
                    dag_id=spec.dag_id,
                    version=version,
                    run_id=run_id_for(spec.dialect, RunType.BACKFILL_JOB, step.dates),
                    run_type=RunType.BACKFILL_JOB,
                    dates=step.dates,
                    now=utcnow(),
                    conf=conf,
                    owner=owner,
                    run_limit=self.max_active_runs,
                )
                steps[place] = replace(step, run_id=run.run_id)
            elif step.action == "rerun":
                run = look.run(spec.dag_id, step.run_id)
                self._run_again(look, run, altered, chosen, owner)
            else:
                continue
            if place == 0 and (first := without_past(altered)) != altered:
                run = look.run(spec.dag_id, run.run_id)
                runs.change(look.db, run, version=versions.save(look.db, first))
            if self.alterations.task_regex or self.alterations.mark_success:
                self._settle(look, run, spec, chosen)
        return steps

    def _is_incomplete(self, look: Reading, run: RunRecord, chosen: set[str]) -> bool:
        """Whether a task that is wanted now has never had its turn in a finished run."""
        asks_for_tasks = self.alterations.task_regex is not None
        may_lack_some = asks_for_tasks or run.run_type is RunType.BACKFILL_JOB
        if run.state in ACTIVE_RUN_STATES or not may_lack_some:
            return False
        rows = look.tasks(run) if not asks_for_tasks else tasks.find(look.db, run.id, [*chosen])
        is_new = asks_for_tasks and bool(chosen.difference(row.task_id for row in rows))
        return is_new or any(row.reason == _LEFT_OUT for row in rows)

    def _run_again(
        self, look: Reading, run: RunRecord, dag: PinnedDag, chosen: set[str], owner: str | None
    ) -> None:
        rows = [row for row in look.tasks(run) if row.state is not TaskState.REMOVED]
        left_out = [row.task_id for row in rows if row.reason == _LEFT_OUT]
        if self.rerun == "failed" and self.alterations == Alterations() and not left_out:
            resumed(look, run, dag, self.overrides, owner)
            return
        cleared = [
            row
            for row in rows
            if row.task_id in chosen
            and (
                self.rerun == "all"
                or row.reason == _LEFT_OUT
                or (self.rerun == "failed" and row.state in FAILED_STATES)
            )
        ]
        outdated = reruns.changed_tasks(look.spec(run.version), dag.spec).keys() & chosen
        run_edits.clear(
            look.db,
            run,
            reruns.with_consequences(dag.spec, rows, cleared, outdated),
            utcnow(),
            version=versions.save(look.db, dag),
            conf=self.overrides.upon(run.conf, look.spec(run.version), dag.spec),
            owner=owner,
            run_limit=self.max_active_runs,
        )

    def _settle(self, look: Reading, run: RunRecord, spec: DagSpec, chosen: set[str]) -> None:
        """Gives their states to the tasks that aren't to run."""
        rows, now = tasks.find(look.db, run.id), utcnow()
        known = {row.task_id for row in rows}
        rows += [
            TaskRecord(run.id, t.task_id, pool=t.pool) for t in spec.tasks if t.task_id not in known
        ]
        waiting = [row for row in rows if row.state is TaskState.NONE]
        skipped = {"state": TaskState.SKIPPED, "reason": _LEFT_OUT, "ended_at": now}
        tasks.put(
            look.db, [replace(row, **skipped) for row in waiting if row.task_id not in chosen]
        )
        if self.alterations.mark_success:
            marked = [row for row in waiting if row.task_id in chosen]
            run_edits.mark_tasks(look.db, marked, TaskState.SUCCESS, now)
