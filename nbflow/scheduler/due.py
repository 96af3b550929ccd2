"""The rules for what a DAG's schedule asks for at one moment. They touch no database or clock."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from nbflow.model.catalog import DagRecord
from nbflow.model.schedule import AssetCondition, Continuous, Listed, RunDates
from nbflow.model.spec import DagSpec
from nbflow.model.states import Dialect
from nbflow.model.timetables import missed_runs, next_run, tzinfo_of


@dataclass(frozen=True)
class Make:
    dates: RunDates
    missed: list[RunDates]


@dataclass(frozen=True)
class Sleep:
    until: datetime | None  # None if the schedule has ended.


@dataclass(frozen=True)
class Wait:
    """For one of the DAG's runs to end."""

    reason: str


@dataclass(frozen=True)
class Reload:
    """Only its file knows the runs that follow."""


def decide(dag: DagRecord, active_runs: int, now: datetime) -> Make | Sleep | Wait | Reload:
    schedule = dag.outline.schedule
    dates = next_run(schedule, dag.last_tick, now, dag.active_since)
    if dates is None:
        unfinished = isinstance(schedule.ticks, Listed) and not schedule.ticks.complete
        return Reload() if unfinished else Sleep(None)
    if dates.run_after > now:
        return Sleep(dates.run_after)
    if active_runs < _room(dag.outline):
        return Make(dates, missed_runs(schedule, dag.last_tick, dates, dag.active_since))
    if isinstance(schedule.ticks, Continuous):
        return Wait("")
    date = (dates.logical_date or dates.run_after).astimezone(tzinfo_of(schedule.timezone))
    which = f"The run for {date:%Y-%m-%d %H:%M}" if schedule.catchup else "The next run"
    return Wait(waiting_for_room(which, dag.outline))


def waiting_for_room(which: str, spec: DagSpec) -> str:
    return (
        f"{which} is due, and waits for another to end: max_active_runs is {spec.max_active_runs}."
    )


def is_met(condition: AssetCondition, updated: Collection[str]) -> bool:
    answers = [asset in updated for asset in condition.assets]
    answers += [is_met(part, updated) for part in condition.parts]
    return any(answers) and (condition.mode == "any" or all(answers))


def _room(spec: DagSpec) -> int:
    if isinstance(spec.schedule.ticks, Continuous):
        return 1
    # One overlapping tick queues, so that a slow run only delays the next.
    queues_one = spec.dialect is Dialect.NBFLOW and not spec.schedule.catchup
    return spec.max_active_runs + (queues_one and spec.max_active_runs > 0)
