"""What a run calls inside a kernel that has nbflow. It imports as little as it can."""

import copyreg
import pickle
import socket
import sys
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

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

_RUN_FACTS: tuple[str, ...] = (
    "ds", "ds_nodash", "ts", "ts_nodash", "logical_date", "data_interval_start",
    "data_interval_end", "run_id",
)  # fmt: skip
_OF_ATTEMPT = ("ti", "task_instance", "task")

_dag = ""
_given_out: WeakValueDictionary[int, Any] = WeakValueDictionary()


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
        from nbflow.authoring.context import Context, build_context

        spec = msgspec.json.decode(_dag, type=DagSpec)
        made = build_context(
            spec, msgspec.convert(run, RunRecord), msgspec.convert(task, TaskRecord)
        )
        names = _RUN_FACTS
        if spec.kind == "notebook":
            names += ("params",)
            made["params"] = {name: from_json(value) for name, value in params.items()}
        facts = pickle.dumps({name: made[name] for name in names if name in made})
        copyreg.pickle(Context, lambda _: (_restored_context, (facts,)))
        _given_out[id(made)] = made
        return made

    scope.context_maker = context
    for earlier in list(_given_out.values()):  # Such as one that setup put in a variable.
        earlier.update({name: context()[name] for name in _OF_ATTEMPT})


def _restored_context(facts: bytes) -> Any:
    """That of the attempt which restores it. A user's own kernel gets what was true of the run."""
    return scope.context_maker() if scope.context_maker else pickle.loads(facts)


def stored_parameter(file: str) -> Any:
    return values.load(StoredValue(file=file), bridge.project())
