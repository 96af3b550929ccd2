"""Runs."""

from typing import Any, Literal

from msgspec import Struct

from nbflow.client import Client
from nbflow.client.search import Filter
from nbflow.client.views import RunView
from nbflow.model.errors import InputError
from nbflow.model.states import RunState, RunType
from nbflow.server.access import Role
from nbflow.server.rest.moments import Moment, bounds, read, shown
from nbflow.server.rest.routing import EVERY, Count, Form, Page, route

RUN = "/dags/{dag_id}/dagRuns/{dag_run_id}"
_ORDERS = {
    "id": "id",
    "dag_id": "dag_id",
    "dag_run_id": "run_id",
    "state": "state",
    "execution_date": "dated",
    "logical_date": "dated",
    "start_date": "started_at",
    "end_date": "ended_at",
}


class DagRun(Struct):
    dag_run_id: str
    dag_id: str
    logical_date: Moment
    execution_date: Moment
    start_date: Moment
    end_date: Moment
    data_interval_start: Moment
    data_interval_end: Moment
    run_type: str
    state: RunState
    external_trigger: bool
    conf: dict[str, Any]
    note: str | None  # Why it waits, or why it ended as it did.


class DagRunCollection(Struct):
    dag_runs: list[DagRun]
    total_entries: int


class DatedPage(Page):
    execution_date_gte: Moment = None
    execution_date_lte: Moment = None
    start_date_gte: Moment = None
    start_date_lte: Moment = None
    end_date_gte: Moment = None
    end_date_lte: Moment = None

    def filter(self, orders: dict[str, str], **among: list[Any]) -> Filter:
        name, reverse = self.order(list(orders))
        between = bounds(self, dated="execution_date", started_at="start_date", ended_at="end_date")
        return Filter(among, between, "-" * reverse + orders[name], self.size, self.offset)


class BatchPage(DatedPage):
    """Paged in a request's body, where Airflow has other names for it."""

    page_limit: Count = 0
    page_offset: Count = 0
    dag_ids: list[str] = []

    def __post_init__(self) -> None:
        self.limit, self.offset = self.page_limit or self.limit, self.page_offset or self.offset


class RunQuery(DatedPage):
    state: list[RunState] = []


class RunBatch(BatchPage):
    states: list[RunState] = []


class NewRun(Form):
    dag_run_id: str | None = None
    logical_date: Moment = None
    execution_date: Moment = None
    conf: dict[str, Any] | None = None
    # Taken only when empty, as some clients send every field.
    note: str | None = None
    data_interval_start: Moment = None
    data_interval_end: Moment = None


class RunChange(Form):
    state: Literal["success", "failed", "queued"]


@route("GET", "/dags/{dag_id}/dagRuns", Role.VIEWER)
def list_runs(client: Client, dag_id: str, query: RunQuery) -> DagRunCollection:
    return _page(client, query.filter(_ORDERS, dag_id=known_dag(client, dag_id), state=query.state))


@route("POST", "/dags/~/dagRuns/list", Role.VIEWER)
def list_runs_of_several_dags(client: Client, body: RunBatch) -> DagRunCollection:
    return _page(client, body.filter(_ORDERS, dag_id=body.dag_ids, state=body.states))


@route("POST", "/dags/{dag_id}/dagRuns", Role.USER)
def trigger_run(client: Client, dag_id: str, body: NewRun) -> DagRun:
    if body.note:
        raise InputError("nbflow keeps no notes. Leave `note` out, or put its text in `conf`.")
    if body.data_interval_start or body.data_interval_end:
        raise InputError("A run's data interval follows from its date. Give just logical_date.")
    dates = {read(text) for text in (body.logical_date, body.execution_date) if text}
    if len(dates) > 1:
        raise InputError("logical_date and execution_date differ. Give just one.")
    client.dags.get(dag_id, upcoming=0)  # The client would take a path too, and run any file.
    run = client.runs.trigger(
        dag_id, body.conf, date=next(iter(dates), None), run_id=body.dag_run_id
    )
    return _run(run)


@route("GET", RUN, Role.VIEWER)
def get_run(client: Client, dag_id: str, dag_run_id: str) -> DagRun:
    return _run(client.runs.find(dag_id, dag_run_id))


@route("PATCH", RUN, Role.USER)
def set_run_state(client: Client, dag_id: str, dag_run_id: str, body: RunChange) -> DagRun:
    """Mark a run, or with `queued` resume it."""
    if body.state == "queued":
        client.runs.resume(dag_id, dag_run_id)
    else:
        client.runs.mark(dag_id, dag_run_id, body.state)
    return get_run(client, dag_id, dag_run_id)


@route("DELETE", RUN, Role.USER)
def delete_run(client: Client, dag_id: str, dag_run_id: str) -> None:
    client.runs.delete(dag_id, dag_run_id)


def known_dag(client: Client, dag_id: str) -> list[str]:
    return [] if dag_id == EVERY else [client.dags.get(dag_id, upcoming=0).summary.dag_id]


def date_of(run: RunView) -> str:
    return (run.logical_date or run.run_after).isoformat()


def _page(client: Client, wanted: Filter) -> DagRunCollection:
    found, total = client.search.runs(wanted)
    return DagRunCollection([_run(run) for run in found], total)


def _run(run: RunView) -> DagRun:
    kind = RunType.DATASET_TRIGGERED if run.run_type is RunType.ASSET_TRIGGERED else run.run_type
    return DagRun(
        dag_run_id=run.run_id,
        dag_id=run.dag_id,
        logical_date=date_of(run),
        execution_date=date_of(run),
        start_date=shown(run.started_at),
        end_date=shown(run.ended_at),
        data_interval_start=shown(run.interval_start),
        data_interval_end=shown(run.interval_end),
        run_type=kind.value,
        state=run.state,
        external_trigger=run.run_type is RunType.MANUAL,
        conf=run.conf,
        note=run.reason or None,
    )
