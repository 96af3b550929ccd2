"""The defaults of DAGs and tasks that Airflow's settings change, for Airflow files only."""

from dataclasses import dataclass, field
from typing import Any

from nbflow.authoring import bridge
from nbflow.model.schedule import Dating
from nbflow.model.states import Dialect
from nbflow.system.airflow_options import Sections, convert

# An argument's name, then the option that gives its default. A later row beats an earlier one.
Options = tuple[tuple[str, str, str, Any], ...]
_DAG_OPTIONS: Options = (
    ("timezone", "core", "default_timezone", str),
    ("max_active_runs", "core", "max_active_runs_per_dag", int),
    ("max_active_tasks", "core", "dag_concurrency", int),
    ("max_active_tasks", "core", "max_active_tasks_per_dag", int),
    ("max_failures", "core", "max_consecutive_failed_dag_runs_per_dag", int),
    ("paused", "core", "dags_are_paused_at_creation", bool),
    ("catchup", "scheduler", "catchup_by_default", bool),
    ("data_intervals", "scheduler", "create_cron_data_intervals", bool),
)
_TASK_OPTIONS: Options = (
    ("retries", "core", "default_task_retries", int),
    ("retry_delay", "core", "default_task_retry_delay", float),
    ("execution_timeout", "core", "default_task_execution_timeout", float),
    ("weight_rule", "core", "default_task_weight_rule", str),
    ("owner", "operators", "default_owner", str),
    ("queue", "operators", "default_queue", str),
)


@dataclass(frozen=True)
class Defaults:
    task_arguments: dict[str, Any] = field(default_factory=dict)
    timezone: str = "UTC"
    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_failures: int = 0
    paused: bool | None = None
    catchup: bool | None = None
    data_intervals: bool | None = None

    @property
    def zone(self) -> str:
        if self.timezone.lower() == "system":
            from nbflow.model.timetables import local_zone

            return local_zone()
        return "UTC" if self.timezone.upper() == "UTC" else self.timezone

    def dating(self, usual: Dating, schedule: Any) -> Dating:
        if self.data_intervals is None or not isinstance(schedule, str):
            return usual
        return Dating.INTERVAL if self.data_intervals else Dating.TRIGGER


def configured_defaults(dialect: Dialect) -> Defaults:
    if dialect is Dialect.NBFLOW:
        return Defaults()
    sections = bridge.project().airflow_options
    return Defaults(_given(sections, _TASK_OPTIONS), **_given(sections, _DAG_OPTIONS))


def _given(sections: Sections, options: Options) -> dict[str, Any]:
    return {
        name: convert(text, kind, section, key)
        for name, section, key, kind in options
        if (text := sections.get(section, {}).get(key, "").strip())
    }
