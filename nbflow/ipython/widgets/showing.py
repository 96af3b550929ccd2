"""Puts a view in a cell's output."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from IPython.core.getipython import get_ipython
from IPython.display import display

from nbflow.client import Client
from nbflow.client.graphs import graph_of
from nbflow.client.views import RunResult, RunView
from nbflow.ipython.widgets import stills
from nbflow.model.errors import NbflowError
from nbflow.model.spec import DagSpec
from nbflow.server.site import Site
from nbflow.system.exits import OWNER_VARIABLE
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.ipython.widgets.live import LiveView

WIDGET = "application/vnd.jupyter.widget-view+json"

Bundle = dict[str, Any]


def show(
    client: Client,
    view: str,
    dag_id: str | None = None,
    run_id: str | None = None,
    task_id: str | None = None,
) -> None:
    """Without a run it follows the latest, and without a task it shows the one that failed."""
    _display(_view_bundle(client, view, dag_id, run_id, task_id))


def bundle(shown: DagSpec | RunView | RunResult, client: Client | None = None) -> Bundle:
    """What a DAG or a run looks like as a cell's result."""
    client = client or Client()
    if not isinstance(shown, DagSpec):
        return _view_bundle(client, "graph", shown.dag_id, shown.run_id, None)
    graph = graph_of(shown)
    still, pushed = stills.of_graph(graph), msgspec.json.encode(graph).decode()
    # What a widget holds is saved with the notebook.
    is_small = len(msgspec.json.encode([still, pushed])) < stills.MOST_BYTES
    return _over(still, _live(client, graph=pushed) if is_small else None)


@contextmanager
def following(client: Client) -> Iterator[Callable[[str, str], None]]:
    """Gives the function to call once a run exists. Its graph fills in until the block ends."""
    progress = _Progress(client)
    try:
        yield progress.follow
    finally:
        progress.finish()


class _Progress:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._run: tuple[str, str] | None = None
        self._widget: LiveView | None = None

    def follow(self, dag_id: str, run_id: str) -> None:
        if self._run:
            return
        self._run = dag_id, run_id
        self._widget = _live(self._client, place={"dag_id": dag_id, "run_id": run_id})
        if self._widget:
            self._push([])
            self._output = _display(
                _over({"text/plain": f"{dag_id}: running"}, self._widget), display_id=True
            )
            self._unsubscribe = _site(self._client.project.root).changes.subscribe(self._push)

    def finish(self) -> None:
        if not (self._run and self._widget):
            return
        self._unsubscribe()
        with self._lock:
            widget, self._widget = self._widget, None
            widget.graph = ""
        with suppress(NbflowError):
            still = stills.of_graph(self._client.dags.graph(*self._run))
            self._output.update(_over(still, widget), raw=True)

    def _push(self, topics: list[str]) -> None:
        with self._lock, suppress(NbflowError):
            if self._widget and self._run:
                self._widget.graph = msgspec.json.encode(
                    self._client.dags.graph(*self._run)
                ).decode()


def _view_bundle(
    client: Client, view: str, dag_id: str | None, run_id: str | None, task_id: str | None
) -> Bundle:
    if view == "status" or dag_id is None:
        shown = client.dags.run_lately(stills.MOST_ROWS)
        still = stills.of_status(client.scheduler.status(), shown, len(client.dags.ids()))
        return _over(still, _live(client))
    place = {"dag_id": dag_id, "run_id": run_id, "task_id": task_id}
    if view == "graph":
        still = stills.of_graph(client.dags.graph(dag_id, run_id))
    elif view == "grid":
        still = stills.of_grid(client.dags.grid(dag_id))
        place["tab"] = "grid"
    else:
        task = client.tasks.get(dag_id, run_id, task_id)
        if view == "logs":
            log = client.tasks.log(
                dag_id, run_id, task.task_id, task.map_index, limit=stills.LOG_BYTES
            )
            still = stills.of_log(task.task_id, log)
        else:
            xcoms = client.tasks.xcoms(dag_id, run_id, task_id)
            still = stills.of_xcoms(dag_id, xcoms)
            if xcoms and all(each.task_id != task.task_id for each in xcoms):
                task = client.tasks.get(dag_id, run_id, xcoms[-1].task_id)
        place |= {"task_id": task.task_id, "task_tab": view}
    return _over(still, _live(client, place={key: value for key, value in place.items() if value}))


def _live(client: Client, **state: Any) -> "LiveView | None":
    """None in a terminal, and in a run, whose notebook is only ever read without its kernel."""
    if not hasattr(get_ipython(), "kernel") or OWNER_VARIABLE in os.environ:
        return None
    from nbflow.ipython.widgets.live import LiveView

    return LiveView(_site(client.project.root), **state)


def _over(still: stills.Still, widget: "LiveView | None") -> Bundle:
    if widget is None:
        return dict(still)
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {**still, WIDGET: view | {"nbflow": True}}  # By this mark Lab falls back on the still.


def _display(shown: Bundle, **options: Any) -> Any:
    return display(shown, raw=True, **options)  # type: ignore[no-untyped-call]


@cache
def _site(root: Path) -> Site:
    return Site(Project(root))
