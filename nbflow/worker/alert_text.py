"""What an alert says. Everything in it is masked."""

import json
import logging
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from nbflow.authoring import bridge
from nbflow.model.base import Record
from nbflow.model.records import Failure, RunRecord, TaskRecord
from nbflow.model.spec import DagSpec
from nbflow.model.states import FINISHED_STATES, TaskState
from nbflow.model.timetables.zones import tzinfo_of
from nbflow.operators.clients import known_secrets

LARGEST_REPORT = 15_000_000  # Encoded, it stays under the 25 MB that mail servers commonly take.
_MOST_TASKS = 5
_CHART_BYTES = 3_000_000
_LONGEST_EXCERPT = 2000
_HAPPENED = {"failure": "failed", "success": "succeeded", "deadline": "missed its deadline"}
_ADDED_CELLS = {"injected-parameters", "papermill-error-cell-tag"}


class FailedTask(Record):
    task_id: str
    map_index: int
    error: str
    cell: int | None
    source: str
    traceback: str

    @property
    def text(self) -> str:
        index = f"[{self.map_index}]" if self.map_index >= 0 else ""
        place = f", cell {self.cell}" if self.cell else ""
        heading = f"Task {self.task_id}{index}{place}: {self.error}"
        return "\n\n".join(filter(None, (heading, self.source, self.traceback)))


class Alert(Record):
    event: str
    dag_id: str
    run_id: str
    title: str
    text: str
    failures: tuple[FailedTask, ...]
    report: str
    charts: tuple[bytes, ...]  # The report's first pictures, as PNG.

    @property
    def report_name(self) -> str:
        return f"{self.dag_id}.html"

    @property
    def slack_text(self) -> str:
        # Escaped, so that `<!channel>` in an error calls nobody.
        title, text = (escape(each, quote=False) for each in (self.title, self.text))
        return f"*{title}*\n```\n{text.replace('```', '` ` `')}\n```"

    def as_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__struct_fields__ if name != "charts"}
        return {**msgspec.to_builtins(fields), "text": f"{self.title}\n\n{self.text}"}


def describe(spec: DagSpec, run: RunRecord, event: str) -> Alert:
    mask = known_secrets().mask
    tasks = bridge.services().find_tasks(run.id)
    failed = [task for task in tasks if task.state is TaskState.FAILED]
    failures = tuple(_failed_task(spec, run, task) for task in failed[:_MOST_TASKS])
    parts = [f"Run {run.run_id} of {spec.source_file}.", run.reason]
    if event == "deadline":
        waiting = [task for task in tasks if task.state not in FINISHED_STATES][:_MOST_TASKS]
        parts += [f"Task {task.task_id} is {_standing(task)}." for task in waiting]
    parts += [failure.text for failure in failures]
    if len(failed) > _MOST_TASKS:
        parts.append(f"{len(failed) - _MOST_TASKS} more tasks failed.")
    report = ""
    charts: list[bytes] = []
    if event == "success" and spec.kind == "notebook":
        try:
            charts = list(_charts(bridge.project().notebook_path(run.id)))
            report = _report(spec, run)
        except Exception as error:  # The news is worth sending without it.
            parts.append(f"The report isn't attached. {error}")
    return Alert(
        event,
        spec.dag_id,
        mask(run.run_id),
        f"{spec.dag_id} {_HAPPENED[event]} ({_date(spec, run)})",
        mask("\n\n".join(filter(None, parts))),
        failures,
        mask(report),
        tuple(charts),
    )


def _date(spec: DagSpec, run: RunRecord) -> str:
    moment = (run.logical_date or run.run_after).astimezone(tzinfo_of(spec.schedule.timezone))
    return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _standing(task: TaskRecord) -> str:
    state = "waiting" if task.state is TaskState.NONE else task.state.replace("_", " ")
    return f"{state}: {task.reason.rstrip('.')}" if task.reason else state


def _failed_task(spec: DagSpec, run: RunRecord, task: TaskRecord) -> FailedTask:
    failure = task.detail.failure or Failure(task.reason)
    source = ""
    if failure.cell:
        notebook = next((t.notebook for t in spec.tasks if t.task_id == task.task_id), None)
        name = task.task_id if notebook is None else notebook
        executed = bridge.project().notebook_path(run.id, name, task.map_index)
        source = _cell_source(executed, failure.cell)
    # Masked before it is cut, or the cut could leave half a secret.
    error, source, traceback = map(
        known_secrets().mask, (failure.message, source, failure.traceback)
    )
    return FailedTask(
        task.task_id,
        task.map_index,
        error[:_LONGEST_EXCERPT],
        failure.cell,
        source[:_LONGEST_EXCERPT],
        traceback[-_LONGEST_EXCERPT:].strip(),
    )


def _cell_source(executed: Path, number: int) -> str:
    with suppress(OSError, ValueError, LookupError):
        cells = json.loads(executed.read_bytes())["cells"]
        own = [cell for cell in cells if _ADDED_CELLS.isdisjoint(cell["metadata"].get("tags", ()))]
        if own[number - 1]["metadata"]["papermill"]["status"] == "failed":
            return "".join(own[number - 1]["source"])
    return ""


def _charts(executed: Path) -> Iterator[bytes]:
    room = _CHART_BYTES
    for cell in json.loads(executed.read_bytes())["cells"]:
        for output in cell.get("outputs", ()):
            picture = b64decode("".join(output.get("data", {}).get("image/png", "")))
            if picture and (room := room - len(picture)) >= 0:
                yield picture


def _report(spec: DagSpec, run: RunRecord) -> str:
    from nbflow.notebook.reports import report_html

    logging.getLogger("traitlets").setLevel(logging.ERROR)  # nbconvert's advice is of no use here.
    html = report_html(
        bridge.project().notebook_path(run.id), spec.options.get("report_code", True)
    )
    if len(html) > LARGEST_REPORT:
        raise ValueError(f"It is {len(html) / 1e6:.0f} MB. Open it from the run in JupyterLab.")
    return html
