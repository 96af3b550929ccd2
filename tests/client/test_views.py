"""Reading history that was put straight into the store."""

from datetime import UTC, datetime, timedelta
from shutil import which

import msgspec
import pytest
import sqlalchemy as sa

from nbflow.client import Client
from nbflow.client.backfills import Backfill
from nbflow.client.graphs import graph_of, picture
from nbflow.client.logs import CHUNK_BYTES, read_range
from nbflow.client.reading import NO_SCHEDULER, editing
from nbflow.client.search import Filter
from nbflow.model.errors import Conflict, NotFound
from nbflow.model.limits import MEGABYTE
from nbflow.model.records import Preview, StoredValue, Table, TaskRecord, XComRecord
from nbflow.model.schedule import Cron, Schedule
from nbflow.model.spec import GroupSpec, TaskSpec
from nbflow.model.states import Dialect, TaskState
from nbflow.store import tasks, xcoms
from tests.support.history import add_run, define, spec_of
from tests.support.servers import require

NOW = datetime(2020, 1, 10, tzinfo=UTC)
SPEC = spec_of(
    tasks=(TaskSpec("first"), TaskSpec("second", upstream=("first",))),
    schedule=Schedule(Cron(("0 8 * * *",)), timezone="Australia/Sydney"),
)


@pytest.fixture
def client(database):
    with Client(database.project) as client:
        vars(client)["database"] = database
        (database.project.dags / "a.py").touch()
        define(database, SPEC, NOW)
        yield client


def queue(client, start="2020-01-01", end="2020-01-01"):
    dag = client.dags.pinned("a")
    with editing(client.database) as look:
        return Backfill(start, end).make(look, dag)


def test_all_that_waits_says_why(client):
    queue(client)
    found = client.runs.get("a")
    assert found.run.reason == NO_SCHEDULER
    assert [task.reason for task in found.tasks] == [NO_SCHEDULER, "Waits for first"]
    assert client.tasks.get("a", None, "second").reason == "Waits for first"
    client.dags.unpause("a")
    assert client.dags.list()[0].reason == NO_SCHEDULER


def test_days_are_whole_and_in_the_dags_zone(client):
    steps = queue(client, "2020-01-01", "2020-01-03")
    assert [step.dates.logical_date.isoformat() for step in steps] == [
        f"{day}T21:00:00+00:00" for day in ("2019-12-31", "2020-01-01", "2020-01-02")
    ]
    assert client.runs.find("a", "2020-01-02").run_id == steps[1].run_id
    assert len(client.runs.list("a", start="2020-01-02", end="2020-01-03")) == 2
    again = client.runs.backfill("a", "2020-01-03", "2020-01-04", preview=True)
    assert [step.action for step in again] == ["keep", "create"]
    assert len(client.runs.list("a")) == 3


def test_cancelling_and_marking_need_no_scheduler(client):
    queue(client)
    assert client.runs.cancel("a").state == "failed"
    with pytest.raises(Conflict, match="ended already"):
        client.runs.cancel("a")
    client.tasks.mark("a", None, "second", "success")
    assert client.runs.find("a").state == "success"
    client.tasks.mark("a", None, "second", "failed")
    assert client.runs.find("a").state == "failed"
    client.runs.mark("a", None, "success")
    assert [task.state for task in client.runs.get("a").tasks] == ["skipped", "success"]


def test_wrong_names_get_a_suggestion(client):
    queue(client)
    with pytest.raises(NotFound, match="Did you mean 'second'"):
        client.tasks.get("a", None, "secnod")
    with pytest.raises(NotFound, match="Did you mean 'a'"):
        client.runs.get("aa")
    with pytest.raises(NotFound, match="It isn't mapped"):
        client.tasks.get("a", None, "first", 3)


def test_the_grid_pages_by_date_and_shows_a_mapped_tasks_worst_state(client):
    queue(client, "2020-01-01", "2020-01-03")
    latest = client.runs.find("a")
    with client.database.write() as db:
        states = (TaskState.SUCCESS, TaskState.FAILED)
        tasks.put(db, [TaskRecord(latest.id, "first", n, state) for n, state in enumerate(states)])
    grid = client.dags.grid("a", limit=2)
    assert (grid.runs[-1], grid.has_earlier) == (latest, True)
    assert [row.states for row in grid.rows] == [[None, "failed"], [None, None]]
    assert not client.dags.grid("a", limit=2, offset=2).has_earlier


def test_xcoms_are_masked_in_every_form_and_can_be_deleted(client):
    queue(client)
    run = client.runs.find("a").id
    frame = Preview("DataFrame", "hunter2", Table(("", "x"), (("0", "hunter2"),), 1))
    pushed = {"plain": StoredValue('{"url": "x?hunter2"}'), "frame": StoredValue(preview=frame)}
    with client.database.write() as db:
        xcoms.put(
            db, [XComRecord(run, "first", -1, key, each, NOW) for key, each in pushed.items()]
        )
    client.variables.set("api_token", "hunter2")
    for shown in (client.tasks.xcoms("a"), client.runs.result("a")):
        text = msgspec.json.encode(shown)
        assert b"x?***" in text and b"hunter2" not in text
    client.tasks.delete_xcom("a", None, "first", "frame")
    assert [each.key for each in client.tasks.xcoms("a")] == ["plain"]


def test_a_password_that_is_a_common_word_spoils_no_dag(client):
    spec = spec_of(tasks=(TaskSpec("from_airflow"),), dialect=Dialect.AIRFLOW_2, doc="pw: airflow")
    define(client.database, spec, NOW)
    client.variables.set("db_password", "airflow")
    shown = client.dags.get("a").spec
    assert (shown.dialect, shown.tasks, shown.doc) == (Dialect.AIRFLOW_2, spec.tasks, "pw: ***")


def test_deleting_takes_the_files_but_spares_a_running_run(client):
    run = add_run(client.database, NOW, files={"logs/a.log": 1})
    add_run(client.database, NOW + timedelta(1), state="running", run_id="busy")
    with pytest.raises(Conflict, match="is running"):
        client.dags.delete("a")
    client.runs.cancel("a", "busy")
    assert client.dags.delete("a") == 2
    assert not client.project.run_folder(run).exists()
    assert client.dags.list() == client.runs.list() == []


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_no_view_scans_history(client):
    queue(client)
    seen = []
    sa.event.listen(client.database.engine, "before_cursor_execute", lambda *a: seen.append(a[2:4]))
    client.dags.list(), client.dags.get("a"), client.dags.grid("a"), client.dags.graph("a")
    client.runs.list("a"), client.runs.result("a"), client.runs.attempts("a")
    client.tasks.log("a"), client.scheduler.status(), client.pools.list()
    client.runs.failed_lately(5), client.runs.list("a", ["queued", "running"])
    with client.database.read() as db:
        for statement, given in list(seen):
            for *_, step in db.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", given):
                assert not step.startswith(("SCAN runs", "SCAN tasks", "SCAN xcoms")), statement


def test_a_log_read_in_parts_is_whole_and_its_tail_starts_at_a_line(tmp_path):
    path, text = tmp_path / "log", "añ€😀\n" * 20
    path.write_text(text, encoding="utf-8")
    parts, end = [], 0
    while end < path.stat().st_size:
        part, _, end, _ = read_range(path, end, 5, live=False)
        parts.append(part)
    assert "".join(parts) == text
    assert read_range(path, None, 30, live=False) == ("añ€😀\n" * 2, 198, 220, 220)


def test_markup_in_a_drawing_stays_text():
    odd = ('<b>"x"</b>', "a:b\\")
    spec = spec_of(
        tasks=(
            TaskSpec(odd[0], group="g"),
            TaskSpec(odd[1], upstream=odd[:1], labels={odd[0]: "<i>"}),
        ),
        groups=(GroupSpec("g", "<u>g</u>"),),
    )
    require(which("dot"), "Graphviz")
    drawn = picture(graph_of(spec), "svg").decode()
    assert drawn.count('class="node"') == 2
    assert all(each in drawn for each in ("&lt;b&gt;", "&lt;i&gt;", "&lt;u&gt;", ">a:b\\<"))


def test_a_long_list_of_dags_is_searched_and_cut_before_it_is_summed_up(client):
    define(client.database, spec_of("b", tags=("Größe",), description="50% off"), NOW)
    define(
        client.database, spec_of("c", "dags/100%_é.py", tasks=(TaskSpec("t", outlets=("x",)),)), NOW
    )
    add_run(client.database, datetime.now(UTC), "c", "failed")
    add_run(client.database, NOW, "b", "failed")

    def ids(found):
        return [each.dag_id for each in found]

    assert ids(client.dags.list(limit=2)) == ["a", "b"]
    assert ids(client.dags.list(search="OFF größe", limit=1)) == ["b"]
    assert ids(client.dags.list(search="GRÖSSE", limit=1)) == ids(
        client.dags.list(search="größe", limit=1)
    )
    assert ids(client.dags.run_lately(2)) == ["b", "c"]
    assert ids(client.runs.failed_lately(10)) == ["c"]
    assert client.dags.of_file(client.project.dags / "100%_é.py") == ["c"]
    assert [(each.asset, each.producers) for each in client.dags.assets()] == [("x", [("c", "t")])]


def test_a_run_that_was_stopped_by_hand_is_not_among_the_latest_failures(client):
    for name, state in (("cancelled", "queued"), ("marked", "queued"), ("broken", "failed")):
        add_run(client.database, datetime.now(UTC), state=state, run_id=name)
    client.runs.cancel("a", "cancelled")
    client.runs.mark("a", "marked", "failed")
    assert [run.run_id for run in client.runs.failed_lately(10)] == ["broken"]


def test_a_log_is_searched_whole_in_any_case_and_never_for_a_secret(client):
    queue(client)
    log = client.project.log_path(client.runs.find("a").id, "first", -1, 0)
    log.parent.mkdir(parents=True)
    endless = "." * (CHUNK_BYTES + MEGABYTE - 2) + "ERROR" + "." * 2 * MEGABYTE
    log.write_text(f"{endless}\n" + "fine\n" * 100_000 + "Straße error\nkey hunter2\nlast error")
    client.variables.set("api_token", "hunter2")

    def found(text):
        return [(at, line[:20]) for at, line in client.tasks.search_log("a", None, "first", text)]

    assert found("Error") == [(1, "." * 20), (100_002, "Straße error"), (100_004, "last error")]
    assert found("STRASSE") == [(100_002, "Straße error")]
    assert (found("hunt"), found("key")) == ([], [(100_003, "key ***")])
    assert len(found("fine")) == 1000
    assert client.tasks.search_log("a", None, "second", "error") == []


@pytest.mark.parametrize(
    ("pattern", "tags", "expected"),
    [
        ("", [], ["Año_1", "Sales-EU", "a", "sales_us"]),
        ("SALES_", [], ["Sales-EU", "sales_us"]),
        ("s%eu", [], ["Sales-EU"]),
        ("AÑ_", [], ["Año_1"]),
        ("\\", [], []),
        ("", ["eu", "x"], ["Sales-EU"]),
    ],
)
def test_dags_are_matched_by_pattern_and_tag(client, pattern, tags, expected):
    define(client.database, spec_of("Sales-EU", tags=("eu",)), NOW)
    define(client.database, spec_of("sales_us", tags=("EU",), description="eu"), NOW)
    define(client.database, spec_of("Año_1"), NOW)
    assert client.dags.matching(pattern, tags, True, None) == expected
    assert client.dags.matching(pattern, tags, True, False) == []


def test_tasks_are_filtered_and_ordered_by_their_own_fields_and_by_their_runs(client):
    for day, dag_id in ((3, "a"), (1, "a"), (2, "b"), (0, "a")):
        run = add_run(client.database, NOW + timedelta(day), dag_id, run_id=f"day{day}")
        with client.database.write() as db:
            failed = TaskRecord(run, "y", state=TaskState.FAILED)
            tasks.put(db, [TaskRecord(run, "x", state=TaskState.SUCCESS), failed])

    def found(*wanted, **page):
        rows, total = client.search.tasks(Filter(*wanted, **page))
        return [f"{run.run_id} {task.task_id}" for run, task, _ in rows], total

    later = {"dated": (NOW + timedelta(1), None)}
    assert found({"dag_id": ["a"], "state": ["failed"]}, later) == (["day3 y", "day1 y"], 2)
    assert found({"dag_id": ["a"]}, later, "dated", limit=2, offset=1) == (["day1 y", "day3 x"], 4)
    assert found({"run_id": ["day2"]}, order_by="-task_id") == (["day2 y", "day2 x"], 2)
    assert found({"state": ["running"]}, order_by="run") == ([], 0)
    shown, total = client.search.runs(Filter({}, later, "-dated", 2))
    assert ([run.run_id for run in shown], total) == (["day3", "day2"], 3)
