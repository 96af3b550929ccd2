import json
import subprocess
from contextlib import suppress

import psutil
import pytest
import redis

from nbflow.model.errors import NbflowError
from nbflow.model.spec import TaskSpec
from nbflow.store import remote_jobs, tables
from nbflow.worker.remote import celery_app
from nbflow.worker.remote.transport import Session
from tests.support.commands import COMMAND, write
from tests.support.notebooks import write_notebook
from tests.support.servers import wait_for
from tests.support.web import web_server

PIPELINE = """
import os
from nbflow import DAG, task
from steps import step

@task(queue="east")
def make():
    step("make")
    print("made on", os.environ["WORKER"])
    return {"row": b"private-bytes" * 10_000}

@task(queue="west")
def use(value):
    step("use")
    return os.environ["WORKER"], len(value["row"])

with DAG("a"):
    use(make())
"""


def returned(team, task_id, key="return_value"):
    tasks = team.client.runs.result("a").tasks
    return next(task.xcom[key] for task in tasks if task.task_id == task_id)


def test_a_task_outlives_its_driver_and_the_database_and_its_results_cross_machines(
    team, postgres_server, monkeypatch
):
    live = team.live
    write(live.project.dags / "a.py", PIPELINE)
    team.add_worker("one", "-q", "east")
    live.start()
    live.hold("make")
    run = live.trigger()
    live.started("make")

    with live.database.read() as db:
        session = db.scalar(tables.remote_jobs.select())
        assert not remote_jobs.hold(db, session, "another worker")
    app = celery_app.make_app(live.project)
    app.send_task(celery_app.TASK, (session,), queue="east")  # A redelivery.
    driver = live.driver_pid()
    psutil.Process(driver).kill()
    wait_for(lambda: live.driver_pid() != driver, "the next driver")
    postgres_server.stop()
    try:
        live.release("make")
        wait_for(lambda: live.steps("end"), "the task's end")
    finally:
        with monkeypatch.context() as patch:
            patch.delenv("LEDGER_FOLDER")  # Or it would be ended with this test's processes.
            postgres_server.start()

    wait_for(lambda: "on the queue 'west'" in live.tasks(run)["use"].reason, "the reason")
    team.add_worker("two", "-q", "west")
    assert live.ended(run).state == "success"
    assert live.steps() == ["make", "use"]
    assert returned(team, "use") == ["two", 130_000]
    assert "made on one" in team.client.tasks.log("a", live.ended(run).run_id, "make").text
    stored = [each.get()["Body"].read() for each in team.bucket.objects.all()]
    assert len(stored) >= 2
    assert not any(b"private-bytes" in each or b"made on" in each for each in stored)


def test_a_notebook_goes_on_from_its_checkpoint_when_its_worker_is_killed(team):
    live = team.live
    write_notebook(
        live.project.dags / "a.ipynb",
        "import os\nfrom steps import step",
        "[task:first] step('first'); data = bytearray(1_000_000); began = os.environ['WORKER']",
        "[task:second, retries:1] step('second'); size = len(data); ended = os.environ['WORKER']",
    )
    for name in ("one", "two"):
        team.add_worker(name)
    live.start()
    live.hold("second")
    run = live.trigger()
    victim = psutil.Process(live.started("second")).environ()["WORKER"]

    for process in live.processes():
        with suppress(psutil.Error):
            if process.environ().get("WORKER") == victim:
                process.kill()
    live.release("second")

    assert live.ended(run).state == "success"
    assert live.steps() == ["first", "second", "second"]
    assert returned(team, "second", "size") == 1_000_000
    assert {returned(team, "first", "began"), returned(team, "second", "ended")} == {"one", "two"}
    assert "bytearray" in team.client.runs.notebook("a").read_text()


def test_an_idle_notebook_yields_the_only_worker(live, broker_url, monkeypatch):
    """The driver's one slot goes to the second notebook while the first holds the worker."""
    settings = {"EXECUTOR": "celery", "BROKER_URL": broker_url, "PARALLELISM": "1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"NBFLOW_{name}", value)
    setup = "from steps import step"
    cells = "[task:first] step('first'); x = 'kept'", "[task:last] step(x)"
    write_notebook(live.project.dags / "a.ipynb", setup, *cells)
    write_notebook(live.project.dags / "b.ipynb", setup, "[task:b, priority_weight:9] step('b')")
    live.start()
    with subprocess.Popen([*COMMAND, "celery", "worker", "-c", "1"]) as worker:
        try:
            live.hold("first")
            first = live.trigger("a")
            live.started("first")
            second = live.trigger("b")
            wait_for(lambda: live.tasks(second), "the second run")
            live.release("first")
            assert [live.ended(run).state for run in (first, second)] == ["success", "success"]
        finally:
            worker.kill()
    assert live.steps() == ["first", "b", "kept"]


def test_a_message_that_a_busy_broker_lost_is_sent_again(project, broker_url, monkeypatch):
    monkeypatch.setenv("NBFLOW_BROKER_URL", broker_url)
    monkeypatch.setattr(celery_app, "_RESEND_SECONDS", 0)
    transport, broker = celery_app.CeleryTransport(project), redis.Redis.from_url(broker_url)
    lost, taken, waiting = (Session(name, None, TaskSpec(name)) for name in "abc")
    for each in (lost, taken, waiting):
        transport.send(each)
    transport.survey([lost, taken, waiting], [])
    assert broker.llen("default") == 3

    broker.rpop("default", 2)
    transport.survey([lost, waiting], [taken])
    assert broker.llen("default") == 2


@pytest.fixture
def web():
    with web_server() as server:
        yield server


def test_alerts_tell_of_a_notebook_that_ran_on_another_machine(team, web):
    live = team.live
    cells = "from steps import step", "[task:a] print('total', 6 * 7)", "[task:b] step('b')"
    write_notebook(live.project.dags / "a.ipynb", *cells, alert=web.url, alert_on=["success"])
    write_notebook(live.project.dags / "b.ipynb", "1 / 0  # the cell", alert=web.url)
    team.add_worker("one")
    live.start()
    for dag_id in "ab":
        live.ended(live.trigger(dag_id))
    wait_for(lambda: len(web.requests) == 2, "both alerts")
    sent = {body["event"]: body for body in (json.loads(each.body) for each in web.requests)}
    assert "total 42" in sent["success"]["report"]
    assert sent["failure"]["failures"][0]["source"] == "1 / 0  # the cell"


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("scheme", "database", "cause"),
    [
        ("redsi", "", "`broker_url` like"),
        ("redis", "", "needs the scheduler's database"),
        ("redis", "sqlite:///missing/folder.db", "Can't use the database"),
    ],
)
def test_a_worker_with_wrong_settings_does_not_start(
    project, broker_url, monkeypatch, scheme, database, cause
):
    monkeypatch.setenv("NBFLOW_BROKER_URL", broker_url.replace("redis", scheme))
    monkeypatch.setenv("NBFLOW_DATABASE_URL", database)
    with pytest.raises(NbflowError, match=cause):
        celery_app.run_worker(["default"], 1, None)
