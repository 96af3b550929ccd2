"""The operations that are more than one call of the client."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from nbflow.client.graphs import graph_of
from nbflow.client.logs import CHUNK_BYTES
from nbflow.client.views import DagSummary, Graph, LogChunk, RunView, View
from nbflow.model.base import Json
from nbflow.model.errors import Conflict, LoadError
from nbflow.model.records import UNMAPPED
from nbflow.model.schedule import Schedule
from nbflow.model.spec import DagSpec
from nbflow.model.states import RunState, TaskState
from nbflow.model.timetables import describe, parse_ticks
from nbflow.server.access import Forbidden
from nbflow.server.site import Site


class Outline(View):
    """What a notebook would be as a DAG, or why it can't be one."""

    spec: DagSpec | None
    graph: Graph | None
    errors: tuple[LoadError, ...]


def outline(site: Site, notebook: Path, content: Json = None) -> Outline:
    """Of the saved file, or of `content` as if it were saved there. None of its code runs."""
    from nbflow.notebook.document import read_notebook
    from nbflow.notebook.loading import plan_unsaved

    loaded = plan_unsaved(content or read_notebook(notebook), notebook, site.project)
    spec = next(iter(loaded.dags), None)
    return Outline(spec, graph_of(spec) if spec else None, loaded.errors)


def listed_dags(site: Site, search: str = "", size: int | None = None) -> list[DagSummary]:
    return site.client.dags.list(search=search, limit=size)


def latest_graph(site: Site, notebook: Path) -> Graph | None:
    """Of the notebook's latest run, under whichever of its schedules."""
    dags = site.client.dags
    graphs = [graph for graph in map(dags.graph, dags.of_file(notebook)) if graph.run]
    return max(graphs, key=lambda graph: graph.run.id if graph.run else 0, default=None)


def run_notebook(site: Site, notebook: Path) -> RunView:
    return site.client.runs.trigger(notebook)


def create_example(site: Site) -> Path:
    return site.client.create_example()


def preview_schedule(site: Site, schedule: str, timezone: str) -> dict[str, Any]:
    runs = site.client.schedules.preview(schedule, timezone)
    return {"words": describe(Schedule(parse_ticks(schedule), timezone=timezone)), "runs": runs}


def follow_rename(site: Site, old: str, new: str) -> None:
    try:
        paths = site.path(old), site.path(new)
    except Forbidden:
        return  # Lab reports every rename, and one outside the project concerns no schedule.
    site.client.schedules.follow_rename(*paths)


def latest_failures(site: Site) -> list[RunView]:
    """In the order that they ended; a resumed run may be far from the newest."""
    return site.client.runs.failed_lately(10)[::-1]


def cancel_queued(site: Site, dag_id: str) -> None:
    """The newest first, as those are the furthest from starting."""
    for run in site.client.runs.list(dag_id, [RunState.QUEUED], limit=None):
        with suppress(Conflict):  # It has run to its end meanwhile.
            site.client.runs.cancel(dag_id, run.run_id)


def executed_notebook(site: Site, **which: Any) -> str:
    return site.client.runs.notebook(**which).read_text(encoding="utf-8")


def map_indexes(
    site: Site, dag_id: str, run_id: str, task_id: str
) -> list[tuple[int, TaskState, str | None]]:
    tasks = site.client.runs.get(dag_id, run_id).tasks
    return [
        (each.map_index, each.state, each.map_label) for each in tasks if each.task_id == task_id
    ]


def followed_log(
    site: Site,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int = UNMAPPED,
    try_number: int | None = None,
    position: int | None = None,
    size: int = CHUNK_BYTES,
) -> LogChunk:
    """`size` bytes from `position`, or the tail. Views are told when there is more."""
    chunk = site.client.tasks.log(dag_id, run_id, task_id, map_index, try_number, position, size)
    if chunk.live:
        run = site.client.runs.find(dag_id, run_id).id
        site.changes.follow_log(
            site.project.log_path(run, task_id, map_index, chunk.try_number), chunk.size
        )
    return chunk


def set_variable(site: Site, key: str, value: str | None, description: str = "") -> None:
    """A form never sees a secret, so it sends None to keep the value."""
    variables = site.client.variables
    variables.set(key, variables.get(key) if value is None else value, description)


def connection_types(site: Site) -> list[str]:
    from nbflow.authoring.connection import HOOKS

    return sorted(HOOKS)
