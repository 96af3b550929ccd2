"""The executed notebook, with the metadata that papermill writes.

Each attempt appends its cells to a journal, so saving costs what changed. A new process starts
from the last whole notebook and that journal, so it keeps the outputs of tasks that it doesn't run.
"""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from nbflow.model.base import Json, utcnow
from nbflow.model.masking import Masker
from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP
from nbflow.notebook.document import RUN_KEY, Notebook, RawCell
from nbflow.notebook.kernels.kernel import Progress
from nbflow.notebook.kernels.wire import KernelMessage
from nbflow.notebook.outputs import WIDGET_STATE, Area, Collector, plain_text
from nbflow.notebook.plan import Cell, Plan
from nbflow.notebook.tags import INJECTED
from nbflow.system.files import make_folder, replacing

_NOT_RUN = (TaskState.NONE, TaskState.SCHEDULED, TaskState.UPSTREAM_FAILED, TaskState.REMOVED)


@dataclass(eq=False)
class CellRun:
    key: str  # Finds the cell again after cells of other tasks were added or removed.
    task: str
    area: Area = field(default_factory=Area)
    status: str = "pending"  # papermill's: pending, running, completed or failed.
    count: int | None = None
    started: datetime | None = None
    ended: datetime | None = None
    outcome: str = ""  # The state in which its task's attempt ended.


class ExecutedNotebook:
    """Any thread may use it."""

    def __init__(self, notebook: Notebook, plan: Plan, path: Path) -> None:
        self.path, self.is_saved = path, True
        self.metadata: dict[str, Json] = {}  # Added to the source's.
        self.papermill: dict[str, Json] = {}
        self._source, self._journal = notebook, path.with_name(f".{path.name}.journal")
        self._lock = threading.RLock()
        self._collector = Collector()
        self._runs = dict(_cell_runs(plan))
        self._earlier_widgets: dict[str, Json] = {}

    def recover(self) -> None:
        """Takes over what earlier processes of this run recorded."""
        saved: list[Json] = []
        with suppress(OSError, ValueError):
            saved.append(json.loads(self.path.read_bytes()))
        with suppress(OSError):
            for line in self._journal.read_bytes().splitlines():
                with suppress(ValueError):  # A crash may have cut it short.
                    saved.append(json.loads(line))
        by_key = {run.key: run for run in self._runs.values()}
        for part in saved:
            self._earlier_widgets |= _widget_states(part)
            self.metadata |= {k: v for k, v in part["metadata"].items() if k == "language_info"}
            for cell in part["cells"]:
                if run := by_key.get(cell["metadata"].get(RUN_KEY, {}).get("key")):
                    _restore(run, cell)
        self._collector.adopt((run.area for run in self._runs.values()), self._earlier_widgets)

    def reset(self, cells: Iterable[Cell]) -> None:
        with self._lock:
            for cell in cells:
                old = self._runs[cell]
                self._collector.clear(old.area)
                self._runs[cell] = CellRun(old.key, old.task)

    def forget_unrun(self, states: Mapping[str, TaskState]) -> None:
        """Drops what a task left before a resume or a clear, if it didn't run again."""

        def is_stale(run: CellRun) -> bool:
            state = states.get(run.task)
            return state in _NOT_RUN or (state is TaskState.SKIPPED and run.outcome != state)

        self.reset([cell for cell, run in self._runs.items() if is_stale(run)])

    def on_message(self, cell: Cell | None, message: KernelMessage) -> None:
        """Between cells, only widgets count: a checkpoint opens them as it loads."""
        if not cell and not message.type.startswith("comm_"):
            return
        with self._lock:
            self._collector.take(self._runs[cell].area if cell else Area(), message)
            self.is_saved = False

    def on_progress(self, cell: Cell, progress: Progress, failed: bool) -> None:
        run, moment = self._runs[cell], datetime.fromtimestamp(progress.at, UTC)
        if progress.count is None:
            run.status, run.started = "running", moment
        else:
            run.status, run.ended = "failed" if failed else "completed", moment
            run.count = progress.count
        self.is_saved = False

    def fail(self, cell: Cell, reason: str) -> None:
        """For a failure that the kernel couldn't report itself."""
        error = {"ename": "NbflowError", "evalue": reason, "traceback": [reason]}
        self.on_message(cell, KernelMessage("error", "", error, [], False))
        self._runs[cell].status, self._runs[cell].ended = "failed", utcnow()

    def refuse(self, cells: Sequence[Cell], reason: str) -> None:
        """They can't start, so the reason takes the place of an earlier attempt's outputs."""
        self.reset(cells)
        if cells:
            self.fail(cells[0], reason)

    def traceback(self, cell: Cell) -> str:
        with self._lock:
            outputs = self._runs[cell].area.outputs(Masker())
        errors = [each for each in outputs if "traceback" in each]
        return plain_text("\n".join(errors[-1]["traceback"])).lstrip("-\n") if errors else ""

    def record(self, cells: Sequence[Cell], outcome: TaskState, masker: Masker) -> None:
        """Makes these cells' outputs survive a crash."""
        if not cells:
            return
        with self._lock:
            for cell in cells:
                self._runs[cell].outcome = outcome
            shown = [self._shown(cell, masker) for cell in cells]
            line = _encode({"cells": shown, "metadata": self.metadata | self._widgets(masker)})
            make_folder(self.path.parent)
            with self._journal.open("ab") as journal:
                journal.write(b"\n" + line)
                journal.flush()
                os.fsync(journal.fileno())

    def save(self, masker: Masker) -> None:
        with self._lock:
            self.is_saved = True
            with replacing(self.path) as file:
                file.write(_encode(self.notebook(masker), indent=1) + b"\n")
            self._journal.unlink(missing_ok=True)

    def notebook(self, masker: Masker) -> Notebook:
        with self._lock:
            at: dict[int, list[RawCell]] = {}
            for cell in self._runs:
                at.setdefault(cell.index, []).append(self._shown(cell, masker))
            cells = at.get(-1, [])
            for index, source in enumerate(self._source["cells"]):
                status = "pending" if source["cell_type"] == "code" else "completed"
                cells += at.get(index) or [
                    _with_run(source, CellRun("", "", status=status), masker)
                ]
            metadata = masker.mask_json(self._source["metadata"]) | self.metadata
            metadata["papermill"] = self._summary(masker)
            return self._source | {"cells": cells, "metadata": metadata | self._widgets(masker)}

    def _summary(self, masker: Masker) -> dict[str, Json]:
        runs = self._runs.values()
        started = min((run.started for run in runs if run.started), default=None)
        ended = max((run.ended for run in runs if run.ended), default=None)
        failed = any(run.status == "failed" for run in runs)
        given = {key: masker.mask_json(value) for key, value in self.papermill.items()}
        return {"exception": failed or None, **_timing(started, ended), **given}

    def _widgets(self, masker: Masker) -> dict[str, Json]:
        states = self._earlier_widgets | self._collector.widget_states(masker)
        saved = {"state": states, "version_major": 2, "version_minor": 0}
        return {"widgets": {WIDGET_STATE: saved}} if states else {}

    def _shown(self, cell: Cell, masker: Masker) -> RawCell:
        run = self._runs[cell]
        source = self._source["cells"][cell.index] if not cell.is_injected else _injected(cell, run)
        return _with_run(source, run, masker)


def _cell_runs(plan: Plan) -> Iterable[tuple[Cell, CellRun]]:
    for task, cells in [(SETUP, plan.setup), *((task.name, task.cells) for task in plan.tasks)]:
        seen: Counter[str] = Counter()
        for cell in cells:
            code = INJECTED if cell.is_injected else cell.code.strip()
            seen[code] += 1
            key = hashlib.sha256(json.dumps([task, code, seen[code]]).encode()).hexdigest()[:16]
            yield cell, CellRun(key, task)


def _injected(cell: Cell, run: CellRun) -> RawCell:
    metadata = {"tags": [INJECTED]}
    identity = {"cell_type": "code", "id": f"injected-{run.key[:8]}-{cell.index + 1}"}
    return identity | {"metadata": metadata, "source": cell.code}


def _with_run(source: RawCell, run: CellRun, masker: Masker) -> RawCell:
    exception = None if run.status == "pending" else run.status == "failed"
    papermill = {"status": run.status, "exception": exception, **_timing(run.started, run.ended)}
    metadata = source["metadata"] | {"papermill": papermill}
    if run.key:
        metadata[RUN_KEY] = {"key": run.key, "task": run.task, "outcome": run.outcome}
    cell = source | {"metadata": metadata, "source": masker.mask(source["source"])}
    if source["cell_type"] == "code":
        cell |= {"execution_count": run.count, "outputs": run.area.outputs(masker)}
    return cell


def _restore(run: CellRun, cell: RawCell) -> None:
    papermill = cell["metadata"]["papermill"]
    run.area, run.count = Area(cell["outputs"]), cell["execution_count"]
    run.status = "failed" if papermill["status"] == "running" else papermill["status"]
    run.started, run.ended = (
        papermill[key] and datetime.fromisoformat(papermill[key])
        for key in ("start_time", "end_time")
    )
    run.outcome = cell["metadata"][RUN_KEY]["outcome"]


def _timing(started: datetime | None, ended: datetime | None) -> dict[str, Any]:
    return {
        "start_time": started and started.isoformat(),
        "end_time": ended and ended.isoformat(),
        "duration": (ended - started).total_seconds() if started and ended else None,
    }


def _widget_states(notebook: Notebook) -> dict[str, Json]:
    return dict(notebook["metadata"].get("widgets", {}).get(WIDGET_STATE, {}).get("state", {}))


def _encode(data: Json, indent: int | None = None) -> bytes:
    try:
        content = msgspec.json.encode(data)
    except UnicodeEncodeError:  # The source may hold a lone surrogate.
        content = json.dumps(data, ensure_ascii=False).encode(errors="replace")
    return msgspec.json.format(content, indent=indent) if indent else content
