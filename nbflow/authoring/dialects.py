"""How nbflow's own DAGs, Airflow 2's and Airflow 3's differ, and which of them a file is."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache
from typing import Literal

from nbflow.model.schedule import Dating
from nbflow.model.states import Dialect


@dataclass(frozen=True, kw_only=True)
class Rules:
    dialect: Dialect
    default_schedule: timedelta | None
    default_catchup: bool
    default_owner: str
    start_date_needed: Literal["with a schedule", "to catch up"]
    dating: Dating  # Of a cron line, a preset or a timedelta.
    dates_in_utc: bool  # Otherwise in the DAG's zone.
    legacy_context: bool  # `execution_date`, `prev_ds` and their like.
    date_variable: str
    pull_from_any_task: bool  # What `xcom_pull` does when no task is named.
    pull_keeps_gaps: bool  # A task that pushed nothing gives None, not nothing.
    pull_unwraps_single: bool  # A mapped task's only value comes bare.
    nothing_gathered_is_none: bool  # What a mapped task's output is if no index pushed one.
    xcom_keys_become_text: bool
    xcom_inner_tuples_become_lists: bool
    exit_zero_succeeds: bool
    has_sla: bool
    logs_results: bool  # By default. Views show them as XComs in any case.
    params_keep_types: bool  # An override takes its default's type, such as a date.
    tidies_plain_text: bool  # Text with no template in it loses a last newline, as in Jinja.
    skipping_keeps_result: bool  # A branch that skips tasks still pushes what it returned.
    bridges_empty_groups: bool  # `a >> group >> b` orders a and b even if the group has no task.
    sensor_timeout_spans_retries: bool  # In `reschedule` mode.
    deferred_clocks_time_out: bool  # A deferrable sensor of a time or a date obeys `timeout`.
    deferred_deltas_time_out: bool


_NBFLOW = Rules(
    dialect=Dialect.NBFLOW,
    default_schedule=None,
    default_catchup=False,
    default_owner="",
    start_date_needed="to catch up",
    dating=Dating.TICK,
    dates_in_utc=False,
    legacy_context=False,
    date_variable="AIRFLOW_CTX_LOGICAL_DATE",
    pull_from_any_task=True,
    pull_keeps_gaps=True,
    pull_unwraps_single=False,
    nothing_gathered_is_none=False,
    xcom_keys_become_text=False,
    xcom_inner_tuples_become_lists=False,
    exit_zero_succeeds=True,
    has_sla=True,
    logs_results=False,
    params_keep_types=True,
    tidies_plain_text=False,
    skipping_keeps_result=True,
    bridges_empty_groups=True,
    sensor_timeout_spans_retries=False,
    deferred_clocks_time_out=True,
    deferred_deltas_time_out=True,
)
_AIRFLOW = replace(
    _NBFLOW,
    default_owner="airflow",
    logs_results=True,
    params_keep_types=False,
    tidies_plain_text=True,
    dates_in_utc=True,
    xcom_keys_become_text=True,
    deferred_clocks_time_out=False,
)
_AIRFLOW_2 = replace(
    _AIRFLOW,
    dialect=Dialect.AIRFLOW_2,
    default_schedule=timedelta(days=1),
    default_catchup=True,
    start_date_needed="with a schedule",
    dating=Dating.INTERVAL,
    legacy_context=True,
    date_variable="AIRFLOW_CTX_EXECUTION_DATE",
    pull_keeps_gaps=False,
    nothing_gathered_is_none=True,
    xcom_inner_tuples_become_lists=True,
    bridges_empty_groups=False,
    sensor_timeout_spans_retries=True,
    deferred_deltas_time_out=False,
)
_AIRFLOW_3 = replace(
    _AIRFLOW,
    dialect=Dialect.AIRFLOW_3,
    dating=Dating.TRIGGER,
    pull_from_any_task=False,
    pull_unwraps_single=True,
    exit_zero_succeeds=False,
    has_sla=False,
    skipping_keeps_result=False,
)
RULES = {rules.dialect: rules for rules in (_NBFLOW, _AIRFLOW_2, _AIRFLOW_3)}

# Comments and long strings are matched too, so that an import quoted in one is passed over.
_IMPORT = re.compile(
    r"""\#.*|\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''"""
    r"|(?:^|[;:])[ \t]*(?:from[ \t]+(?P<module>[\w.]+)[ \t]+)?"
    r"import[ \t]*(?P<names>\([^)]*\)|[ \t](?:\\\n|[^\n#;])+)",
    re.MULTILINE,
)
_VERSION_3 = ("airflow.sdk.", "airflow.providers.standard.")
_PACKAGES = {"nbflow", "airflow"}
_MAKER = re.compile(r"(nbflow|airflow)\.(?:[\w.]+\.)?(?:DAG|dag)")
_MAKER_CALL = re.compile(r"^[^#\n]*?\b((?:nbflow|airflow)\.(?:DAG|dag))\b", re.MULTILINE)


@lru_cache(maxsize=64)
def imported_names(source: str) -> frozenset[str]:
    """The dotted names that `source` imports: `from a import b` gives `a.b`."""
    return frozenset(
        f"{found['module']}.{words[0]}" if found["module"] else words[0]
        for found in _IMPORT.finditer(source)
        for name in re.sub(r"#.*|[()\\]", "", found["names"] or "").split(",")
        if (words := name.split())
    )


@lru_cache(maxsize=64)
def dag_package(source: str) -> str | None:
    """Whose `DAG` or `dag` the source uses: "nbflow", "airflow", or None if it names neither."""
    imports = imported_names(source)
    names = imports.union(_MAKER_CALL.findall(source)) if imports & _PACKAGES else imports
    packages = {found[1] for name in names if (found := _MAKER.fullmatch(name))}
    return min(packages, default="nbflow" if "nbflow.*" in imports else None)


@lru_cache(maxsize=64)
def dialect_of(source: str, airflow_version: int | None) -> Dialect | None:
    """None for a file that imports from neither, such as one that calls a helper's factory."""
    imports = imported_names(source)
    packages = {name.partition(".")[0] for name in imports}
    if "airflow" not in packages or dag_package(source) == "nbflow":
        return Dialect.NBFLOW if "nbflow" in packages else None
    is_3 = any(f"{name}.".startswith(_VERSION_3) for name in imports)
    return Dialect(f"airflow{airflow_version or (3 if is_3 else 2)}")
