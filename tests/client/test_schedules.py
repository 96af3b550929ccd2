import tomllib
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from nbflow.client import Client
from nbflow.model.errors import Conflict, InputError
from nbflow.scheduler import daemon
from tests.support.commands import write
from tests.support.notebooks import is_gone, write_notebook
from tests.support.servers import wait_for

YEARLY = "0 0 1 1 *"


@pytest.fixture
def client(project):
    write_notebook(Path("books/sales.ipynb"), "[parameters] n = 1; zip = 'x'; day = ''", "y = n")
    with Client() as client:
        yield client
        client.scheduler.stop()


def written(name="sales"):
    return tomllib.loads(Path(f"dags/{name}.dag.toml").read_text())


def test_a_schedule_is_written_changed_and_removed(client):
    params = {"n": "2", "zip": "007", "day": "{{ ds }}"}
    client.schedules.save(
        "books/sales.ipynb", YEARLY, "europe/madrid", params, settings={"retries": 2}
    )
    assert written() == {
        "notebook": "../books/sales.ipynb",
        "schedule": YEARLY,
        "timezone": "Europe/Madrid",
        "retries": 2,
        "params": {"n": 2, "zip": "007", "day": "{{ ds }}"},
    }
    assert client.scheduler.status().running
    assert [(dag.dag_id, dag.paused) for dag in client.dags.list()] == [("sales", False)]

    before = written()
    client.schedules.save("sales", "0 0 2 1 *")
    assert written() == before | {"schedule": "0 0 2 1 *"}
    for paused in (False, True):
        client.schedules.save("sales", YEARLY, unpause=False)
        assert client.dags.get("sales").summary.paused is paused
        client.dags.pause("sales")
    client.schedules.save("books/sales.ipynb", YEARLY, dag_id="other")
    assert [each.dag_id for each in client.schedules.list("books/sales.ipynb")] == [
        "other",
        "sales",
    ]
    with pytest.raises(InputError, match="several schedules"):
        client.schedules.remove("books/sales.ipynb")
    assert client.schedules.remove("other") == "dags/other.dag.toml"
    assert [dag.dag_id for dag in client.dags.list() if dag.in_folder] == ["sales"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("61 * * * *",), "61"),
        ((YEARLY, "Europe/Madird"), "Europe/Madrid"),
        ((YEARLY, None, {"m": "1"}), "no parameter 'm'"),
        ((YEARLY, None, {"zip": "key=hunter2"}), "holds a secret"),
        ((YEARLY, None, None, "../up"), "can't be a DAG id"),
    ],
)
def test_a_bad_schedule_writes_and_starts_nothing(client, arguments, cause):
    client.variables.set("api_token", "hunter2")
    with pytest.raises(InputError, match=cause):
        client.schedules.save("books/sales.ipynb", *arguments)
    assert not list(Path().rglob("*.toml"))
    assert not client.scheduler.status().enabled


def test_a_schedule_saved_twice_keeps_its_days_and_its_zone_on_a_utc_host(client, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setattr(daemon, "start", daemon.status)
    weekdays, zone = "0 8 * * 1-5", "Australia/Sydney"
    client.schedules.save("books/sales.ipynb", weekdays, zone, {"day": "{{ ds }}"})
    before = written()
    saved = client.schedules.save("books/sales.ipynb", weekdays)
    assert written() == before
    times = [run.run_after.astimezone(ZoneInfo(zone)) for run in saved.next_runs]
    assert {(each.hour, each.weekday() < 5) for each in times} == {(8, True)}

    result = client.run("sales", date="2024-04-07T22:00Z")  # The Monday after clocks went back.
    assert result.tasks[0].xcom["day"] == "2024-04-08"


def test_another_notebooks_schedule_is_not_overwritten(client):
    write_notebook(Path("sales.ipynb"), "x = 1")
    write(Path("dags/sales.dag.toml"), 'notebook = "../sales.ipynb"')
    with pytest.raises(Conflict, match="--dag"):
        client.schedules.save("books/sales.ipynb", YEARLY)
    assert written() == {"notebook": "../sales.ipynb"}


def test_a_schedule_follows_a_rename_and_keeps_its_comments(client):
    path = write(Path("dags/sales.dag.toml"), "# Mine\nnotebook = '../books/sales.ipynb'  # Here\n")
    Path("books").rename("l'año 1")
    assert client.schedules.follow_rename("books", "l'año 1") == ["dags/sales.dag.toml"]
    assert path.read_text("utf-8") == '# Mine\nnotebook = "../l\'año 1/sales.ipynb"  # Here\n'


def test_a_queued_run_can_run_with_the_scheduler_left_off(client):
    client.runs.trigger("books/sales.ipynb", params={"n": "5"})
    client.scheduler.drive_queued()
    (driver,) = wait_for(lambda: daemon.status(client.database).drivers)
    wait_for(lambda: client.runs.find("sales").ended_at)
    assert client.tasks.xcoms("sales", key="y")[0].value == 5
    assert not client.scheduler.status().enabled
    wait_for(lambda: is_gone(driver.pid))


def test_scheduling_again_changes_only_what_differs(client):
    mine = """\ufeff# Finance reads this at nine.
notebook = '../books/sales.ipynb'
Schedule = "0 0 2 1 *"  # Not before the export.
timezone = "UTC"

[params]
# Rows to keep.
n = 1  # For now.
""".replace("\n", "\r\n")
    path = Path("dags/sales.dag.toml")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(mine.encode())
    client.schedules.save("sales", YEARLY, params={"n": "2"}, settings={"retries": 3})
    lines = path.read_text("utf-8").splitlines()
    lines.remove("retries = 3")
    assert lines == mine[1:].replace("0 0 2 1 *", YEARLY).replace("n = 1", "n = 2").splitlines()
    assert written()["retries"] == 3


def test_among_many_schedules_each_is_found_by_what_its_file_says_now(client):
    for name in "abcde":
        write_notebook(Path(f"books/{name}.ipynb"), "pass")
        write(Path(f"dags/{name}.dag.toml"), f'notebook = "../books/{name}.ipynb"')
    Path("books/link.ipynb").symlink_to("a.ipynb")
    write(Path("dags/linked.dag.toml"), 'notebook = "../books/link.ipynb"')
    assert len(client.dags.survey()[0]) == 6

    write(Path("dags/b.dag.toml"), 'notebook = "../books/a.ipynb"\ndag_id = "renamed"')
    listed = [each.dag_id for each in client.schedules.list("books/a.ipynb")]
    assert listed == ["a", "renamed", "linked"]
    removed = map(client.schedules.remove, ("renamed", "books/c.ipynb", "dags/d.dag.toml"))
    assert list(removed) == [f"dags/{name}.dag.toml" for name in "bcd"]

    for name in "xyz":
        write(Path(f"dags/{name}.dag.toml"), 'notebook = "../sales.ipynb"')
    Path("books").rename("shelf")
    moved = client.schedules.follow_rename("books", "shelf")
    assert moved == [f"dags/{name}.dag.toml" for name in ("a", "e", "linked")]
