"""Everything that the views can ask, by name, with the least role that it needs.

Lab, the widgets and the web page all come through `call`; none of them reaches the client itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from nbflow.model.base import Json
from nbflow.model.errors import InputError, NotFound
from nbflow.model.records import ConnectionRecord
from nbflow.server import composites
from nbflow.server.access import Role, require_role
from nbflow.server.site import Site

VIEWER, USER, OP, ADMIN = Role


@dataclass(frozen=True)
class Operation:
    role: Role
    arguments: str = ""  # Their names; a `?` marks one that may be left out.
    function: Callable[..., Any] | None = None  # Takes the site. None is the client's own method.
    starts_work: bool = False  # So a driver is needed, if the scheduler isn't running.


_RUN = "dag_id run_id"
_TASK = f"{_RUN} task_id map_index?"
_EXECUTED = f"{_RUN} task_id? map_index?"

OPERATIONS = {
    "dags.list": Operation(VIEWER, "search? size?", composites.listed_dags),
    "dags.errors": Operation(VIEWER),
    "dags.assets": Operation(VIEWER),
    "dags.get": Operation(VIEWER, "dag_id"),
    "dags.graph": Operation(VIEWER, "dag_id run_id?"),
    "dags.grid": Operation(VIEWER, "dag_id limit? offset?"),
    "dags.code": Operation(VIEWER, "dag_id run_id?"),
    "dags.pause": Operation(USER, "dag_id"),
    "dags.unpause": Operation(USER, "dag_id"),
    "dags.delete": Operation(OP, "dag_id"),
    "runs.list": Operation(VIEWER, "dag_id limit?"),
    "runs.failures": Operation(VIEWER, "", composites.latest_failures),
    "runs.attempts": Operation(VIEWER, _RUN),
    "runs.log": Operation(VIEWER, _RUN),
    "runs.notebook": Operation(VIEWER, _EXECUTED, composites.executed_notebook),
    "runs.report": Operation(VIEWER, f"{_EXECUTED} code?"),
    "runs.trigger": Operation(USER, "dag_id params? conf? date?", starts_work=True),
    "runs.backfill": Operation(USER, "dag_id start end rerun? preview?", starts_work=True),
    "runs.cancel": Operation(USER, _RUN),
    "runs.cancel_queued": Operation(USER, "dag_id", composites.cancel_queued),
    "runs.resume": Operation(USER, _RUN, starts_work=True),
    "runs.mark": Operation(USER, f"{_RUN} state"),
    "runs.delete": Operation(USER, _RUN),
    "tasks.get": Operation(VIEWER, _TASK),
    "tasks.indexes": Operation(VIEWER, f"{_RUN} task_id", composites.map_indexes),
    "tasks.log": Operation(VIEWER, f"{_TASK} try_number? position? size?", composites.followed_log),
    "tasks.search_log": Operation(VIEWER, f"{_TASK} try_number? text"),
    "tasks.xcoms": Operation(VIEWER, _TASK),
    "tasks.delete_xcom": Operation(USER, f"{_TASK} key"),
    "tasks.clear": Operation(
        USER, f"{_RUN} task_ids map_index? downstream? preview?", starts_work=True
    ),
    "tasks.mark": Operation(USER, f"{_TASK} state", starts_work=True),
    "notebooks.outline": Operation(ADMIN, "notebook content?", composites.outline),
    "notebooks.latest": Operation(VIEWER, "notebook", composites.latest_graph),
    "notebooks.run": Operation(ADMIN, "notebook", composites.run_notebook, True),
    "notebooks.create_example": Operation(ADMIN, "", composites.create_example),
    "schedules.list": Operation(ADMIN, "notebook"),
    "schedules.preview": Operation(VIEWER, "schedule timezone", composites.preview_schedule),
    "schedules.save": Operation(
        ADMIN, "notebook schedule timezone dag_id? params? settings? unpause?"
    ),
    "schedules.missing_connections": Operation(ADMIN, "targets"),
    "schedules.remove": Operation(ADMIN, "dag_id"),
    "schedules.follow_rename": Operation(ADMIN, "old new", composites.follow_rename),
    "scheduler.status": Operation(VIEWER),
    "scheduler.start": Operation(ADMIN),
    "scheduler.stop": Operation(ADMIN),
    "variables.list": Operation(OP),
    "variables.set": Operation(OP, "key value description?", composites.set_variable),
    "variables.delete": Operation(OP, "key"),
    "connections.list": Operation(OP),
    "connections.types": Operation(OP, "", composites.connection_types),
    "connections.save": Operation(OP, "connection"),
    "connections.test": Operation(OP, "conn_id"),
    "connections.delete": Operation(OP, "conn_id"),
    "pools.list": Operation(VIEWER),
    "pools.set": Operation(OP, "name slots description?"),
    "pools.delete": Operation(OP, "name"),
}

_Index = Annotated[int, msgspec.Meta(ge=-1, lt=2**31)]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
# An argument means the same in every operation. Those that aren't listed are text.
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("map_index", "slots"), _Index),
    **dict.fromkeys(("offset", "try_number", "position", "size"), _Count),
    **dict.fromkeys(("code", "downstream", "preview", "unpause"), bool),
    **dict.fromkeys(("conf", "params", "settings", "content"), dict[str, Json]),
    **dict.fromkeys(("task_ids", "targets"), list[str]),
    "limit": Annotated[int, msgspec.Meta(ge=1, le=1000)],
    "value": str | None,
    "connection": ConnectionRecord,
}
_PATHS = {"notebook"}


def call(site: Site, role: Role, name: str, body: bytes) -> bytes:
    """Takes the arguments as a JSON object, and gives the result as JSON. Raises `NbflowError`."""
    if not (operation := OPERATIONS.get(name)):
        raise NotFound.among("operation", name[:100], OPERATIONS)
    require_role(role, operation.role)
    given = _arguments(name, body)
    given |= {key: site.path(given[key]) for key in given.keys() & _PATHS}
    if operation.starts_work and "dag_id" in given:
        site.client.dags.get(given["dag_id"])  # The client would take a path too, and run any file.
    if operation.function:
        result = operation.function(site, **given)
    else:
        # The client's name for its first parameter often covers more than a view may pass.
        first = [given.pop(key) for key in operation.arguments.split()[:1]]
        result = attrgetter(name)(site.client)(*first, **given)
    if operation.starts_work and site.drives_runs and not given.get("preview"):
        site.client.scheduler.drive_queued()
    return msgspec.json.encode(result, enc_hook=str)


def _arguments(name: str, body: bytes) -> dict[str, Any]:
    try:
        given = msgspec.structs.asdict(msgspec.json.decode(body or b"{}", type=_form_of(name)))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"The arguments of {name} are wrong: {error}.") from None
    return {key: value for key, value in given.items() if value is not msgspec.UNSET}


@cache
def _form_of(name: str) -> Any:
    fields: list[Any] = []
    for written in OPERATIONS[name].arguments.split():
        key = written.removesuffix("?")
        kind = _TYPES.get(key, str)
        fields.append((key, kind) if key == written else (key, kind, msgspec.UNSET))
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
