"""What a run calls inside a kernel that has nbflow. It imports as little as it can."""

import copyreg
import socket
import sys
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from nbflow.authoring import bridge, scope
from nbflow.model.base import Json
from nbflow.model.params import from_json
from nbflow.model.records import RunRecord, StoredValue, TaskRecord
from nbflow.model.spec import DagSpec
from nbflow.store import values
from nbflow.system.channel import Channel
from nbflow.system.project import Project
from nbflow.system.remote import RemoteServices
from nbflow.system.tracebacks import hide_own_frames

_dag = ""


def attach(root: str, scratch: str, services_path: str, dag: str) -> None:
    """Lets cells reach the project's variables, connections and XComs."""
    global _dag
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(services_path)
        services: Any = RemoteServices(Channel(line.detach()))
    bridge.bind(Project(Path(root), Path(scratch) if scratch else None), services)
    hide_own_frames(sys.modules["IPython"].get_ipython())
    _dag = dag


def enter(run: Json, task: Json, params: dict[str, Json]) -> None:
    """Makes `nbflow.context()` that of this attempt."""

    @cache
    def context() -> Any:
        from nbflow.authoring.context import Context, build_context, get_current_context

        # A checkpoint that holds the context gives back that of the attempt which restores it.
        copyreg.pickle(Context, lambda _: (get_current_context, ()))
        spec = msgspec.json.decode(_dag, type=DagSpec)
        made = build_context(
            spec, msgspec.convert(run, RunRecord), msgspec.convert(task, TaskRecord)
        )
        if spec.kind == "notebook":
            made["params"] = {name: from_json(value) for name, value in params.items()}
        return made

    scope.context_maker = context


def stored_parameter(file: str) -> Any:
    return values.load(StoredValue(file=file), bridge.project())
