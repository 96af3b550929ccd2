"""What a list shows of each DAG."""

from nbflow.client.reading import NO_SCHEDULER, Reading
from nbflow.client.views import DagSummary
from nbflow.model.base import utcnow
from nbflow.model.catalog import DagRecord
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec
from nbflow.model.timetables import describe, owed_runs, upcoming_runs
from nbflow.store import history

RECENT_RUNS = 10


def summary(
    look: Reading | None, record: DagRecord, recent: int = RECENT_RUNS, *, next_run: bool = True
) -> DagSummary:
    """No `look` is for a DAG that isn't recorded. The next run is the slowest part to work out."""
    spec = record.outline
    runs = history.recent_runs(look.db, record.dag_id, recent) if look and recent else []
    is_idle = look and record.can_fire and not look.scheduler.running
    following = next_runs(record, 1) if next_run and record.in_folder else []
    return DagSummary(
        dag_id=record.dag_id,
        file=record.file,
        source_file=spec.source_file,
        kind=spec.kind,
        dialect=spec.dialect,
        description=spec.description,
        tags=spec.tags,
        owners=spec.owners,
        schedule=describe(spec.schedule) if record.in_folder else "Run by hand",
        timezone=spec.schedule.timezone,
        in_folder=record.in_folder,
        paused=record.paused,
        reason=record.problem or (NO_SCHEDULER if is_idle else record.reason),
        next_run=following[0] if following else None,
        recent_runs=list(map(look.run_view, runs)) if look else [],
    )


def has_words(spec: DagSpec, words: list[str]) -> bool:
    text = " ".join((spec.dag_id, spec.description, *spec.tags, *spec.owners)).casefold()
    return all(word.casefold() in text for word in words)


def next_runs(record: DagRecord, count: int) -> list[RunDates]:
    since = None if record.paused else record.active_since
    return upcoming_runs(record.outline.schedule, record.last_tick, utcnow(), count, since)


def owed(record: DagRecord) -> int:
    """How many runs unpausing it would start."""
    if not (record.paused and record.in_folder):
        return 0
    return len(owed_runs(record.outline.schedule, record.last_tick, utcnow()))
