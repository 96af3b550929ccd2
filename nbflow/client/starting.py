"""Making runs and reopening them, for whichever driver is to own them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from nbflow.client import reruns, sources
from nbflow.client.inputs import checked_name
from nbflow.client.reading import Moment, Reading, moment_of
from nbflow.client.views import ResumeStep
from nbflow.model.base import Json, utcnow
from nbflow.model.errors import Conflict
from nbflow.model.params import checked_conf, from_json
from nbflow.model.records import RunRecord
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec, PinnedDag
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, RunType
from nbflow.model.timetables import manual_dates, run_id_for
from nbflow.store import dags, run_edits, runs, versions


@dataclass(frozen=True)
class Overrides:
    """A run's parameters as given: Python or JSON values, and text from a command or a form."""

    values: Mapping[str, Any] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, conf: Mapping[str, Any] | None, params: Mapping[str, Any] | None) -> "Overrides":
        texts = {name: each for name, each in (params or {}).items() if isinstance(each, str)}
        typed = {name: each for name, each in (params or {}).items() if name not in texts}
        return cls({**(conf or {}), **typed} if typed else conf or {}, texts)

    def checked(self, spec: DagSpec) -> dict[str, Json]:
        return checked_conf(spec, self.values, self.texts)

    def upon(self, conf: dict[str, Json], old: DagSpec, new: DagSpec) -> dict[str, Json]:
        """An earlier run's conf with these added, checked against the DAG as it is now."""
        kinds = {param.name: param.kind for param in old.params if old.kind == "notebook"}
        earlier = {name: from_json(each, kinds.get(name, "any")) for name, each in conf.items()}
        return checked_conf(new, earlier | dict(self.values), self.texts)


def manual(
    look: Reading,
    dag: PinnedDag,
    conf: dict[str, Json],
    date: Moment | None,
    run_id: str | None = None,
    owner: str | None = None,
    altered: PinnedDag | None = None,
) -> RunRecord:
    """A run with an owner is dated now by default, and may repeat an earlier run's date.

    `altered` is what this one run uses in place of `dag`.
    """
    spec, now = dag.spec, utcnow()
    _refuse_to_start_itself(look.database.project.root / spec.source_file)
    dated = moment_of(date, spec) if date is not None else now if owner else None
    dates = manual_dates(spec.schedule, spec.dialect, now, dated)
    if run_id is None:
        run_id = first = run_id_for(spec.dialect, RunType.MANUAL, dates)
        repeats = count(2)
        while owner and runs.find(look.db, RunQuery((spec.dag_id,), (run_id,))):
            run_id = f"{first}_{next(repeats)}"
    version = dags.register(look.db, dag, now)
    return runs.create(
        look.db,
        dag_id=spec.dag_id,
        version=versions.save(look.db, altered) if altered else version,
        run_id=checked_name("run", run_id),
        run_type=RunType.MANUAL,
        dates=dates,
        now=now,
        conf=conf,
        owner=owner,
    )


def _refuse_to_start_itself(source: Path) -> None:
    """`!nbflow run` on its own file would wait for itself, and a trigger would never end."""
    running = os.environ.get("NBFLOW_RUN") and os.environ.get("JPY_SESSION_NAME")
    if running and source.resolve() == Path(running).resolve():
        raise Conflict(f"{source.name} is being run by nbflow, and a notebook can't start itself.")


def resumed(
    look: Reading, run: RunRecord, dag: PinnedDag, overrides: Overrides, owner: str | None = None
) -> list[ResumeStep]:
    # A cleared run that no scheduler has taken up may go on in the caller's process.
    if run.state in ACTIVE_RUN_STATES and (run.owner or not owner):
        raise Conflict(
            f"The run {run.run_id} is still {run.state}. Wait for it, or stop it with "
            f"`nbflow dags cancel {run.dag_id}`."
        )
    old, new, rows = look.spec(run.version), dag.spec, look.tasks(run)
    conf = overrides.upon(run.conf, old, new)
    outdated = reruns.changed_tasks(old, new)
    if changed := [name for name in conf if name not in run.conf or conf[name] != run.conf[name]]:
        reason = f"The parameter {changed[0]} changed."
        outdated = dict.fromkeys((task.task_id for task in new.tasks), reason)
    succeeded = run.state is RunState.SUCCESS
    steps, cleared = reruns.plan_resume(new, rows, outdated, succeeded)
    running = {step.task_id for step in steps if not step.kept}
    if lost := sources.lost_tasks(look.database.project, new, rows, running):
        steps, cleared = reruns.plan_resume(new, rows, lost | outdated, succeeded)
    if new.kind != "notebook" and versions.pinned(look.db, run.version).source != dag.source:
        steps = reruns.with_edit_noted(steps)
    if not (succeeded and all(step.kept for step in steps) and len(new.tasks) == len(old.tasks)):
        version = dags.register(look.db, dag, utcnow())
        run_edits.clear(look.db, run, cleared, utcnow(), version=version, conf=conf, owner=owner)
    return steps
