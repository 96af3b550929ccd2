"""How the project is doing: import errors, health and the version."""

import zlib
from typing import Literal

from msgspec import Struct

from nbflow.client import Client
from nbflow.model.errors import StoreError
from nbflow.server.access import Role
from nbflow.server.rest.moments import Moment, shown
from nbflow.server.rest.routing import Count, Page, named, route
from nbflow.version import __version__


class LoadFault(Struct):
    import_error_id: int
    filename: str
    stack_trace: str


class LoadFaultCollection(Struct):
    import_errors: list[LoadFault]
    total_entries: int


class PartHealth(Struct):
    status: Literal["healthy", "unhealthy"]


class SchedulerHealth(PartHealth):
    latest_scheduler_heartbeat: Moment


class Health(Struct):
    metadatabase: PartHealth
    scheduler: SchedulerHealth
    # The scheduler starts these itself, when there is work for them.
    triggerer: PartHealth
    dag_processor: PartHealth


class Version(Struct):
    version: str


@route("GET", "/importErrors", Role.VIEWER)
def list_import_errors(client: Client, query: Page) -> LoadFaultCollection:
    found = list(_faults(client).values())
    return LoadFaultCollection(query.of(found, "filename", "import_error_id"), len(found))


@route("GET", "/importErrors/{import_error_id}", Role.VIEWER)
def get_import_error(client: Client, import_error_id: Count) -> LoadFault:
    return named("import error", str(import_error_id), _faults(client))


@route("GET", "/health", None)
def health(client: Client) -> Health:
    try:
        found = client.scheduler.status()
    except StoreError:
        found = None
    scheduler = PartHealth("healthy" if found and found.running else "unhealthy")
    return Health(
        metadatabase=PartHealth("healthy" if found else "unhealthy"),
        scheduler=SchedulerHealth(scheduler.status, shown(found.beat_at) if found else None),
        triggerer=scheduler,
        dag_processor=scheduler,
    )


@route("GET", "/version", None)
def get_version(client: Client) -> Version:
    return Version(__version__)


def _faults(client: Client) -> dict[str, LoadFault]:
    faults = {}
    for each in client.dags.errors():
        number = zlib.crc32(str(each).encode(errors="replace")) >> 1
        faults[str(number)] = LoadFault(number, str(client.project.root / each.file), each.message)
    return faults
