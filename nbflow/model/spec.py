"""A DAG as data: all that the scheduler and the views know of it. Durations are in seconds."""

from datetime import datetime
from typing import Literal

from nbflow.model.base import Json, Record
from nbflow.model.errors import LoadError
from nbflow.model.schedule import Schedule
from nbflow.model.states import Dialect, TriggerRule

DEFAULT_POOL = "default_pool"
RETURN_KEY = "return_value"


class FixedWidth(Record, tag=True):
    count: int


class XComWidth(Record, tag=True):
    """The length of an XCom or, for a mapped task, how many of its indexes pushed one."""

    task_id: str
    key: str = RETURN_KEY


class CombinedWidth(Record, tag=True):
    how: Literal["product", "min", "max", "sum"]
    parts: tuple["Width", ...]


Width = FixedWidth | XComWidth | CombinedWidth


class ParamSpec(Record):
    name: str
    kind: str = "any"  # str, int, float, bool, date, datetime, list, dict, ... or any.
    default: Json = None
    required: bool = False
    description: str = ""
    schema: dict[str, Json] = {}
    item_kind: str = "any"  # Of a list, tuple or set whose items are all alike.


class TaskSpec(Record):
    task_id: str
    operator: str = ""
    upstream: tuple[str, ...] = ()
    labels: dict[str, str] = {}  # By upstream task.
    group: str | None = None
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    retries: int = 0
    retry_delay: float = 300
    retry_backoff: float = 1  # What each further retry multiplies the delay by.
    max_retry_delay: float | None = None
    timeout: float | None = None
    sla: float | None = None
    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    priority_weight: int = 1
    weight_rule: Literal["downstream", "upstream", "absolute"] = "downstream"
    max_active: int | None = None  # Over all runs of the DAG.
    max_active_per_run: int | None = None
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    start_date: datetime | None = None  # Set only where it differs from the DAG's.
    end_date: datetime | None = None
    is_setup: bool = False
    is_teardown: bool = False
    counts_for_run: bool = True  # False for a teardown, unless `on_failure_fail_dagrun`.
    setups: tuple[str, ...] = ()  # Setup tasks further up that must have succeeded.
    width: Width | None = None  # Set on mapped tasks, and on each task of a mapped group.
    map_scope: str | None = None  # The mapped group, within which index i follows index i.
    is_empty: bool = False  # Succeeds without a process.
    has_failure_callback: bool = False  # Called from another process if the task's own dies.
    outlets: tuple[str, ...] = ()
    queue: str = "default"
    resources: dict[str, Json] = {}
    executor_config: dict[str, Json] = {}
    owner: str = ""
    doc: str = ""
    notebook: str | None = None  # The group of the notebook that holds it; "" in a notebook DAG.
    cells: tuple[int, ...] = ()  # Positions in that notebook, from 0.
    fingerprint: str = ""  # Of its code, setup and defaults; a resume reruns it if this changed.


class GroupSpec(Record):
    group_id: str
    label: str
    parent: str | None = None
    doc: str = ""
    mapped: bool = False


class AlertSpec(Record):
    to: str  # A mail address, a webhook's URL, or `slack:` and a channel.
    on: tuple[Literal["failure", "success", "deadline"], ...] = ("failure",)


class DagSpec(Record):
    dag_id: str
    file: str  # What defines it, relative to the project folder where it lies inside.
    source_file: str  # What runs: the notebook of a `.dag.toml`, else `file`.
    kind: Literal["python", "notebook"] = "python"
    dialect: Dialect = Dialect.NBFLOW
    tasks: tuple[TaskSpec, ...] = ()  # Each after its upstream tasks.
    groups: tuple[GroupSpec, ...] = ()
    schedule: Schedule = Schedule()
    params: tuple[ParamSpec, ...] = ()
    preset_params: dict[str, Json] = {}  # The schedule's overrides, which may be templates.
    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_consecutive_failures: int = 0
    run_timeout: float | None = None
    deadline: float | None = None  # After the run was due.
    fail_fast: bool = False
    paused_at_first: bool = True
    callbacks: tuple[Literal["success", "failure", "sla"], ...] = ()
    alerts: tuple[AlertSpec, ...] = ()
    keep_days: float | None = None
    parent_dag_id: str | None = None  # Of a SubDAG.
    is_imported: bool = False  # Made by another file's top level, which `file` imports.
    description: str = ""
    doc: str = ""
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # Top-level modules that it imports, to warm processes with.
    options: dict[str, Json] = {}  # Further settings that only its own processes read.
    warnings: tuple[str, ...] = ()

    def edges(self) -> list[tuple[str, str]]:
        return sorted((up, task.task_id) for task in self.tasks for up in task.upstream)


class LoadedFile(Record):
    """What loading one file gave."""

    file: str
    source: str = ""  # The text that runs are pinned to; for a notebook, without its outputs.
    dags: tuple[DagSpec, ...] = ()
    errors: tuple[LoadError, ...] = ()
    read_files: tuple[str, ...] = ()  # Absolute paths; a change to one reloads this file.
    read_variables: tuple[str, ...] = ()


class PinnedDag(Record):
    """One version of a DAG, as a run sees it."""

    spec: DagSpec
    source: str
