"""What the store knows of the DAGs of a project, and of the files in its `dags/` folder."""

from datetime import datetime

from nbflow.model.base import Record
from nbflow.model.errors import LoadError
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec


class DagRecord(Record):
    dag_id: str
    version: str
    file: str
    outline: DagSpec  # Without its tasks.
    in_folder: bool
    paused: bool
    reason: str = ""  # Why it was paused, or what its next run waits for.
    problem: str = ""  # Set while the file that gave it is gone or doesn't load.
    active_since: datetime | None = None  # When it was last unpaused or given a new schedule.
    last_tick: RunDates | None = None
    last_asset_event: int = 0

    @property
    def is_scheduled(self) -> bool:
        return self.in_folder and not self.paused and self.outline.parent_dag_id is None

    @property
    def can_fire(self) -> bool:
        schedule = self.outline.schedule
        return self.is_scheduled and bool(schedule.ticks or schedule.assets)


class Claim(Record):
    """A file's bid to define a DAG. Two files may bid for one id."""

    dag_id: str
    source_file: str
    version: str = ""
    is_imported: bool = False


class Stamps(Record):
    """Marks of all that a load depended on. While none changes, it would give the same again."""

    file: str = ""
    inputs: dict[str, str] = {}
    variables: dict[str, str] = {}
    environment: str = ""
    neighbours: str = ""  # Only for a file that failed, since a new helper may mend it.


class FileRecord(Record):
    file: str
    errors: tuple[LoadError, ...] = ()
    claims: tuple[Claim, ...] = ()
    clashes: tuple[LoadError, ...] = ()  # With other files, over a DAG id.
    stamps: Stamps = Stamps()
    loaded_at: datetime | None = None
