"""Loading files to see what they would give, with nothing run and nothing recorded."""

from collections.abc import Sequence
from pathlib import Path

from nbflow.airflow.leftovers import unapplied
from nbflow.client import sources
from nbflow.client.views import CheckedDag, CheckReport
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, LoadError
from nbflow.model.spec import DagSpec
from nbflow.model.states import Dialect
from nbflow.model.timetables import describe, upcoming_runs
from nbflow.scheduler.claims import combine
from nbflow.system.project import Project

NEXT_RUNS = 5


def check(project: Project, targets: Sequence[sources.Target]) -> CheckReport:
    named: list[Path] = []
    found: list[Path] = []
    errors: list[LoadError] = []
    for target in map(Path, targets or [project.dags]):
        try:
            if target.is_dir():
                found += sources.files_in(project, target.absolute())
            elif path := sources.file_named(target):
                named.append(sources.with_its_schedule(project, path))
        except InputError as error:
            errors.append(LoadError(str(target), str(error)))
    paths = list(dict.fromkeys(named + found))
    loaded = sources.load_files(project, paths)
    # A helper module may lie in a folder of DAGs, but a file that is named should hold one.
    for path, file in zip(paths, loaded, strict=True):
        if path in named and not (file.dags or file.errors):
            errors.append(LoadError(file.file, sources.NO_DAG))
    specs, faults = combine(loaded)
    leftovers = tuple(unapplied(project))
    return CheckReport([_checked(spec, leftovers) for spec in specs], errors + faults)


def _checked(spec: DagSpec, leftovers: tuple[str, ...]) -> CheckedDag:
    return CheckedDag(
        dag_id=spec.dag_id,
        file=spec.file,
        kind=spec.kind,
        dialect=spec.dialect,
        schedule=describe(spec.schedule),
        timezone=spec.schedule.timezone,
        tasks=[task.task_id for task in spec.tasks],
        edges=spec.edges(),
        next_runs=[
            {
                "run_after": run.run_after,
                "logical_date": run.logical_date,
                "data_interval_start": run.interval_start,
                "data_interval_end": run.interval_end,
            }
            for run in upcoming_runs(spec.schedule, None, utcnow(), NEXT_RUNS)
        ],
        params=spec.params,
        warnings=spec.warnings + (() if spec.dialect is Dialect.NBFLOW else leftovers),
    )
