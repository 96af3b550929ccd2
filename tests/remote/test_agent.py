import threading
from contextlib import closing

import redis

from nbflow.store import tables
from nbflow.worker.remote import agent
from nbflow.worker.remote.runner import Runner
from tests.support.commands import write
from tests.support.notebooks import is_gone
from tests.support.servers import wait_for

PIPELINE = """
from nbflow import DAG, task
from steps import step

with DAG("a"):
    task(step)("long")
"""


def test_a_worker_that_hangs_on_the_database_stops_its_task(live, broker_url, monkeypatch):
    monkeypatch.setenv("NBFLOW_EXECUTOR", "celery")
    monkeypatch.setenv("NBFLOW_BROKER_URL", broker_url)
    write(live.project.dags / "a.py", PIPELINE)
    live.start()
    live.hold("long")
    run = live.trigger()

    def session():
        with live.database.read() as db:
            return db.scalar(tables.remote_jobs.select())

    wait_for(lambda: redis.Redis.from_url(broker_url).llen("default"), "the message")
    with closing(Runner(live.project)) as runner:
        serve = agent.Agent(runner, session()).serve
        threading.Thread(target=serve, daemon=True).start()
        pid = live.started("long")
        connect, allow_until = runner.database.autocommit, runner.allow_until
        mended = threading.Event()

        def allow_and_hang(moment, reason):
            allow_until(moment - 13, reason)
            runner.database.autocommit = lambda: mended.wait() and connect()

        runner.allow_until = allow_and_hang
        wait_for(lambda: is_gone(pid), "the task's end")
        mended.set()
        assert live.ended(run).state == "failed"
    assert "couldn't reach the database" in live.tasks(run)["step"].reason
