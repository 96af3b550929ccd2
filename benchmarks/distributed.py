"""Measures nbflow on PostgreSQL and Celery, on servers that it starts on loopback.

python -m benchmarks.distributed fan [-n 500] [--only nbflow]   beside Airflow, on the same servers
python -m benchmarks.distributed dispatch [-n 20000]            to workers that do no work
"""

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis

from benchmarks.peers import peers
from benchmarks.peers.scratch import Scratch
from nbflow import Client
from nbflow.model.messages import Outcome
from nbflow.model.states import TaskState
from nbflow.scheduler import daemon
from nbflow.store import dialects, signals
from nbflow.store.tables import remote_jobs
from nbflow.system.project import Project
from tests.support.postgres import Postgres
from tests.support.redis import redis_server

AIRFLOW = peers.ROOT / "airflow3-celery"
IN_FLIGHT = 2000
WIDE = """
from nbflow import DAG, task

@task
def nothing(number): ...

with DAG("wide", max_active_tasks={in_flight}):
    nothing.expand(number=list(range({n})))
"""


@contextmanager
def servers():
    with tempfile.TemporaryDirectory() as folder, redis_server() as broker_url:
        postgres = Postgres(folder, syncs=True)
        postgres.start()
        try:
            yield postgres, broker_url
        finally:
            postgres.stop()


def nbflow_settings(postgres, broker_url):
    return {
        "NBFLOW_DATABASE_URL": postgres.new_database(),
        "NBFLOW_BROKER_URL": broker_url,
        "NBFLOW_EXECUTOR": "celery",
    }


def fan_on_nbflow(postgres, broker_url, n, slots):
    with Scratch(Path(sys.prefix), "fan", n) as scratch:
        scratch.configure("nbflow")
        scratch.env |= nbflow_settings(postgres, broker_url)
        scratch.serve(f"nbflow celery worker -c {slots}")
        return peers.measure_nbflow(scratch, "fan", n)


def install_airflow():
    if not (AIRFLOW / "READY").exists():
        pin = peers.VENVS["airflow3"].replace("==", "[celery,postgres,redis]==")
        peers.install(AIRFLOW, [pin])


def fan_on_airflow(postgres, broker_url, n, slots):
    install_airflow()
    with Scratch(AIRFLOW, "fan", n) as scratch:
        for section in ("airflow3", "airflow3-busy"):
            scratch.configure(section)
        scratch.env |= {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": postgres.new_database(),
            "AIRFLOW__CELERY__BROKER_URL": broker_url.removesuffix("0") + "1",
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__PARALLELISM": "32",  # The default of both.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",  # Its server's first answer is slow.
        }
        scratch.run("airflow db migrate", scratch.home)
        scratch.serve(f"airflow celery worker --skip-serve-logs -c {slots}")
        return peers.measure_airflow(scratch, "fan", n)


def fan(postgres, broker_url, options):
    """Both keep their logs on the one disk, and have one worker with the same slots."""
    n, rates = options.n or 500, {}
    for name, measure in {"nbflow": fan_on_nbflow, "airflow3": fan_on_airflow}.items():
        if options.only in (None, name):
            print(f"{name}: starting, with one worker of {options.slots} slots")
            seconds = measure(postgres, broker_url, n, options.slots)["run_s"]
            rates[name] = (n + 1) / seconds
            print(f"{name}: {n + 1} tasks in {seconds:.2f} s, {rates[name]:.1f} a second")
    if len(rates) == 2:
        print(f"nbflow does {rates['nbflow'] / rates['airflow3']:.1f} times as many")


def answer_at_once(database, broker_url, n):
    """A whole cluster in one loop: takes sessions from the broker, and records their success."""
    broker, done = redis.Redis.from_url(broker_url, socket_timeout=None), 0
    while done < n:
        if not (taken := broker.brpop(["default"], 120)):
            sys.exit("The driver sent nothing for two minutes")
        messages = [taken[1], *(broker.rpop("default", IN_FLIGHT) or ())]
        names = [json.loads(base64.b64decode(json.loads(each)["body"]))[0][0] for each in messages]
        with database.autocommit() as db:
            chosen = remote_jobs.update().where(dialects.among(db, remote_jobs.c.key, names))
            ended = {"holder": "benchmark", "beats": 1, "outcome": Outcome(0, TaskState.SUCCESS)}
            done += db.execute(chosen.filter_by(outcome=None).values(ended)).rowcount
        database.notify(signals.OUTCOMES)
        time.sleep(0.02)


def dispatch(postgres, broker_url, options):
    n = options.n or 20_000
    os.environ |= nbflow_settings(postgres, broker_url) | {"NBFLOW_PARALLELISM": str(IN_FLIGHT)}
    with tempfile.TemporaryDirectory() as home:
        os.environ["NBFLOW_HOME"] = home
        (project := Project.find()).create()
        (project.dags / "wide.py").write_text(WIDE.format(n=n, in_flight=IN_FLIGHT))
        with Client(project) as client:
            client.scheduler.start()
            try:
                while not (drivers := daemon.status(client.database).drivers):
                    time.sleep(0.1)
                driver = psutil.Process(drivers[0].pid)
                for _ in range(2):  # The first pass imports Celery and connects.
                    before = sum(driver.cpu_times()[:2])
                    run_id = client.runs.trigger("wide").run_id
                    answer_at_once(client.database, broker_url, n)
                    while not (run := client.runs.find("wide", run_id)).ended_at:
                        time.sleep(0.5)
                    cpu = sum(driver.cpu_times()[:2]) - before
            finally:
                subprocess.run([sys.executable, "-m", "nbflow", "stop"], capture_output=True)
    if run.state != "success":
        sys.exit(f"The run ended as {run.state}: {run.reason}")
    seconds = (run.ended_at - run.started_at).total_seconds()
    print(f"{n} tasks in {seconds:.2f} s: {n / seconds:.0f} a second")
    print(f"The driver used {cpu:.2f} s of CPU: {n / cpu:.0f} tasks for each second of it")


def main():
    verbs = {"fan": fan, "dispatch": dispatch}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("verb", choices=verbs)
    parser.add_argument("-n", type=int, help="how many tasks")
    parser.add_argument("--slots", type=int, default=os.cpu_count(), help="the worker's")
    parser.add_argument("--only", choices=("nbflow", "airflow3"))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with servers() as (postgres, broker_url):
        verbs[options.verb](postgres, broker_url, options)


if __name__ == "__main__":
    main()
