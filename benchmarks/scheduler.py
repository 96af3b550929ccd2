"""Measures a running scheduler on an empty project and on a large one, turn about.

    python -m benchmarks.scheduler [--dags 1000] [--tasks 1000000] [--idle 30]
    python -m benchmarks.scheduler --memory 100000

The second follows its memory while it runs that many tasks.
"""

import argparse
import time
from functools import partial
from statistics import median

import psutil

from benchmarks.projects import new_project, scheduled_project, wait_until, write_dag
from nbflow.client import Client
from nbflow.model.base import utcnow
from nbflow.scheduler import daemon

ROUNDS = 3
BUSY_TASKS = 100
BUSY = f"""
from nbflow import DAG, PythonOperator
with DAG("busy", schedule="@continuous", max_active_runs=1, is_paused_upon_creation=False):
    for number in range({BUSY_TASKS}):
        PythonOperator(task_id=f"t{{number}}", python_callable=int)
"""


def edit(client, schedule="0 0 29 2 *"):
    text = str(time.time())
    write_dag(client.project, "timed", schedule, text)
    return wait_until(lambda: text in client.dags.code("timed").text, 0.02)


def delays(client):
    """Names and seconds."""
    yield "An edit is live", edit(client)
    time.sleep(1)
    began = utcnow()
    edit(client, "1s")
    time.sleep(8)
    yield "An edit is live", edit(client)
    for run in client.runs.list("timed", ["success"], start=began):
        for name, moment in {"is queued": run.queued_at, "has ended": run.ended_at}.items():
            yield f"A tick's run {name}", (moment - run.run_after).total_seconds()
        first = min(each.value for each in client.tasks.xcoms("timed", run.run_id))
        yield "A tick's first task runs", first - run.run_after.timestamp()


def background(client):
    status = daemon.status(client.database)
    return {each.role: psutil.Process(each.pid) for each in (*status.schedulers, *status.drivers)}


def compare(clients, idle_seconds):
    """Names, each with a figure for each project."""
    seen = [[] for _ in clients]
    for _ in range(ROUNDS):
        for client, own in zip(clients, seen, strict=True):
            own += delays(client)
    for name in dict(seen[0]):
        medians = [median(seconds for each, seconds in own if each == name) for own in seen]
        yield f"{name} after (ms, median)", [1000 * each for each in medians]
    time.sleep(20)  # Past the housework that follows runs.
    ours = list(map(background, clients))
    before = {process: sum(process.cpu_times()[:2]) for each in ours for process in each.values()}
    time.sleep(idle_seconds)
    for role in ours[0]:
        used = [sum(each[role].cpu_times()[:2]) - before[each[role]] for each in ours]
        yield f"Idle {role} (% of a core)", [100 * each / idle_seconds for each in used]
        yield f"Idle {role} (MB)", [each[role].memory_info().rss / 1e6 for each in ours]


def follow_memory(task_count):
    def has_run(count):
        return client.runs.list(limit=1) and client.runs.find("busy").id * BUSY_TASKS > count

    with new_project() as project, Client(project) as client:
        (project.dags / "busy.py").write_text(BUSY)
        client.scheduler.start()
        try:
            for count in range(task_count // 10, task_count + 1, task_count // 10):
                wait_until(partial(has_run, count), 0.5)
                sizes = (
                    f"{role} {process.memory_info().rss / 1e6:.1f} MB"
                    for role, process in background(client).items()
                )
                print(f"After {count:,} tasks: {', '.join(sizes)}", flush=True)
        finally:
            client.scheduler.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--idle", type=float, default=30, help="seconds")
    parser.add_argument("--memory", type=int, metavar="TASKS", help="only follow memory use")
    arguments = parser.parse_args()
    if arguments.memory:
        follow_memory(arguments.memory)
        return
    with (
        scheduled_project(1, 0) as empty,
        scheduled_project(arguments.dags, arguments.tasks) as large,
    ):
        print("| | Empty | Large |\n|---|---|---|", flush=True)
        for name, (first, second) in compare((empty, large), arguments.idle):
            print(f"| {name} | {first:.2f} | {second:.2f} |", flush=True)


if __name__ == "__main__":
    main()
