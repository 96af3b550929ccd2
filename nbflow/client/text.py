"""Views as plain text, in the same words for the command line and the magics."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from nbflow.model.records import UNMAPPED
from nbflow.model.states import RunState, TaskState

if TYPE_CHECKING:
    from nbflow.client import views

Row = dict[str, Any]
FAILURES_SHOWN = 5
MARKS = {
    "success": "✓",
    "failed": "✗",
    "upstream_failed": "↯",
    "skipped": "»",
    "removed": "-",
    "running": "▶",
    "up_for_retry": "↻",
}


def mark(state: str | None) -> str:
    return MARKS.get(state, "·") if state else " "


def table(rows: Sequence[Mapping[str, Any]], ruled: bool = True) -> str:
    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    if ruled:
        lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def cell(value: Any) -> str:
    """One line, without control characters, which a terminal would obey."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    text = json.dumps(value) if isinstance(value, dict) else "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def moment(when: datetime | None, zone: str | None = None) -> str:
    """In `zone`, else in this machine's."""
    from nbflow.model.timetables import tzinfo_of

    if when is None:
        return ""
    clock = "%H:%M:%S" if when.second and not when.microsecond else "%H:%M"  # A tick's seconds.
    return f"{when.astimezone(tzinfo_of(zone) if zone else None):%a %Y-%m-%d {clock} %Z}"


def duration(start: datetime | None, end: datetime | None) -> str:
    if not (start and end):
        return ""
    seconds = (end - start).total_seconds()
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def task_name(task_id: str, map_index: int) -> str:
    return task_id if map_index == UNMAPPED else f"{task_id}[{map_index}]"


def task_line(task: "views.TaskView", width: int = 0) -> str:
    attempt = f"try {task.try_number}" if task.try_number > 1 else ""
    remarks = (duration(task.started_at, task.ended_at), attempt, task.reason, *task.notes)
    name = task_name(task.task_id, task.map_index).ljust(width)
    return cell("  ".join([f"{mark(task.state)} {name}", task.state, *filter(None, remarks)]))


def resume_lines(steps: "Sequence[views.ResumeStep]") -> list[str]:
    width = max((len(step.task_id) for step in steps), default=0)
    return [
        f"{'kept' if step.kept else 'runs'}  {step.task_id.ljust(width)}  {step.reason}"
        for step in steps
    ]


def outcome_lines(result: "views.RunResult") -> list[str]:
    """How a run ended: each failure with the user's traceback, and where its notebook is."""
    lines = []
    failed = [task for task in result.tasks if task.state is TaskState.FAILED]
    for task in failed[:FAILURES_SHOWN]:
        where = f" in cell {task.failure.cell}" if task.failure and task.failure.cell else ""
        cause = task.failure and (task.failure.traceback or task.failure.message)
        name = task_name(task.task_id, task.map_index)
        lines += ["", f"{name} failed{where}:", (cause or task.reason).rstrip(), ""]
    if len(failed) > FAILURES_SHOWN:
        lines.append(f"{counted(len(failed) - FAILURES_SHOWN, 'more task')} failed.")
    verb = {RunState.SUCCESS: "succeeded", RunState.FAILED: "failed"}.get(result.state)
    took = duration(result.started_at, result.ended_at)
    ending = f"{verb} in {took}" if verb and took else verb or f"is {result.state}"
    told = any(result.reason.startswith(f"{task.task_id} failed") for task in failed)
    lines.append(f"{result.dag_id} {ending}. {'' if told else result.reason}".rstrip())
    if result.notebook:
        lines.append(f"Executed notebook: {result.notebook}")
    return lines


def may_resume(result: "views.RunResult") -> bool:
    """Whether to suggest it."""
    remedied = any(task.failure and task.failure.has_remedy for task in result.tasks)
    return result.state is not RunState.SUCCESS and not remedied


def schedule_lines(saved: "views.ScheduleView") -> list[str]:
    lines = [f"Scheduled {saved.dag_id}: {saved.words}. Wrote {saved.file}."]
    for run in saved.next_runs:
        lines.append(f"  next: {moment(run.run_after, saved.timezone)}")
    return lines


def status_line(status: "views.SchedulerStatus") -> str:
    work = f"{counted(status.running_runs, 'run')} running, {status.queued_runs} queued."
    if status.running:
        return f"The scheduler is running for {status.project} (process {status.pid}). {work}"
    work = work if status.running_runs or status.queued_runs else ""
    return f"The scheduler is not running for {status.project}. `nbflow start` starts it. {work}"


def dag_rows(dags: "Sequence[views.DagSummary]") -> list[Row]:
    return [
        {
            "dag_id": dag.dag_id,
            "schedule": dag.schedule,
            "recent runs": "".join(mark(run.state) for run in reversed(dag.recent_runs)),
            "next run": "paused"
            if dag.paused and dag.in_folder
            else moment(dag.next_run.run_after if dag.next_run else None, dag.timezone),
            "note": dag.reason,
        }
        for dag in dags
    ]


def backfill_rows(steps: "Sequence[views.BackfillStep]") -> list[Row]:
    return [
        {"logical_date": step.dates.logical_date, "action": step.action, "had": step.state}
        for step in steps
    ]


def xcom_rows(xcoms: "Sequence[views.XComView]") -> list[Row]:
    def brief(value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= 100 else f"{text[:99]}…"

    return [
        {
            "task": task_name(each.task_id, each.map_index),
            "key": each.key,
            "value": brief(each.value),
        }
        for each in xcoms
    ]


def xcom_text(xcom: "views.XComView") -> str:
    """One value in full, or a DataFrame's first rows."""
    if xcom.preview and (frame := xcom.preview.table) and frame.rows:
        names = [
            f"{name}{' ' * frame.columns[:at].count(name)}" for at, name in enumerate(frame.columns)
        ]
        rows = [dict(zip(names, row, strict=False)) for row in frame.rows]
        return f"{table(rows)}\n({counted(frame.row_count, 'row')})"
    value = xcom.value
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
