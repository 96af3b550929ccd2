"""Views do about as much work in a large project. SQLite's count of its steps measures that."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from nbflow.client import Client
from nbflow.client.search import Filter
from nbflow.model.catalog import Stamps
from nbflow.model.spec import LoadedFile
from nbflow.scheduler.recording import record
from nbflow.store import tables
from tests.support.history import add_run, spec_of

NOW = datetime(2020, 1, 10, tzinfo=UTC)


def page(order_by):
    return lambda client: client.search.runs(Filter(order_by=order_by, limit=5))


VIEWS = {
    "list": lambda client: client.dags.list(limit=2),
    "assets": lambda client: client.dags.assets(),
    "errors": lambda client: client.dags.errors(),
    "grid": lambda client: client.dags.grid("a", 5),
    "pause": lambda client: client.dags.pause("a"),
    "a DAG's runs": lambda client: client.runs.list("a", limit=5),
    "active runs": lambda client: client.runs.list("a", ["running", "queued"]),
    "all runs": lambda client: client.runs.list(limit=5),
    "failures": lambda client: client.runs.failed_lately(5),
    "status": lambda client: client.scheduler.status(),
    **{f"runs by {name}": page(name) for name in ("-dated", "-started_at", "ended_at")},
}


def grow(database, numbers):
    """Each number adds a DAG, and twenty runs of `a`."""
    specs = [spec_of(f"other_{number}") for number in numbers]
    with database.write() as db:
        record(db, [(LoadedFile(s.file, "source", (s,)), Stamps()) for s in specs], (), NOW)
        model = db.execute(tables.runs.select().limit(1)).one()._asdict()
        del model["id"]
        days = (NOW + timedelta(number, second) for number in numbers for second in range(20))
        dates = ("dated", "started_at", "ended_at")
        db.execute(
            tables.runs.insert(),
            [model | dict.fromkeys(dates, day) | {"run_id": str(day)} for day in days],
        )


@pytest.mark.sqlite
def test_no_view_goes_through_all_dags_or_all_history(project):
    steps = []

    def work_of(view):
        steps.clear()
        view(client)
        return len(steps)

    with Client(project) as client:
        add_run(client.database, NOW)
        grow(client.database, range(2))

        @sa.event.listens_for(client.database.engine, "checkout")
        def count_steps(connection, *_):
            connection.set_progress_handler(lambda: steps.append(1), 1)

        small = {name: work_of(view) for name, view in VIEWS.items()}
        grow(client.database, range(2, 200))
        assert [name for name, view in VIEWS.items() if work_of(view) > 1.5 * small[name]] == []
