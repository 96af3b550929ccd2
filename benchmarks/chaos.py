"""Kills nbflow's processes at random while it works, then checks it against an outside ledger.

    python -m benchmarks.chaos [--kills 1000] [--seed 0] [--projects 3]

The tasks write the ledger themselves, so it doesn't depend on anything that nbflow records. The
kills are shared among several projects that work at once.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import chain, pairwise
from pathlib import Path

import psutil

from nbflow.model.base import utcnow
from nbflow.model.services import RunQuery
from nbflow.scheduler import daemon, launching
from nbflow.scheduler.catalog import refresh
from nbflow.store import dags, runs, signals, tasks
from nbflow.store.database import Database
from nbflow.system.project import Project

STEP_SECONDS = 0.25
TICK_SECONDS = {"python": 2, "notebook": 4}
VICTIMS = {"scheduler": 3, "driver": 2, "task": 4, "any": 3, "everything": 1}
CALM_SHARE, CALM_SECONDS = 0.1, 120

# A step holds a lock while it runs, so one that can't take it has met a living twin.
STEPS = """
import fcntl, json, os, time
from pathlib import Path

def step(context, total=None):
    folder, ti = Path(os.environ["CHAOS_FOLDER"]), context["ti"]
    key = [ti.dag_id, context["run_id"], ti.task_id]
    def note(event):
        with open(folder / "ledger", "a") as ledger:
            ledger.write(json.dumps([event, key, ti.try_number, os.getpid(), total]) + "\\n")
    with open(folder / "locks" / " ".join(key), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            note("twin")
        note("start")
        time.sleep(STEP_SECONDS)
        note("end")
""".replace("STEP_SECONDS", str(STEP_SECONDS))
PYTHON_DAG = f"""
import datetime
from nbflow import DAG, get_current_context, task
from steps import step

@task(retries=1000, retry_delay=0)
def add(*numbers):
    step(get_current_context(), sum(numbers) + 1)
    return sum(numbers) + 1

when = dict(schedule="{TICK_SECONDS["python"]}s", start_date={utcnow().replace(microsecond=0)!r})
with DAG("python", **when, catchup=True, max_active_runs=2):
    first = add.override(task_id="first")()
    sides = [add.override(task_id=name)(first) for name in ("left", "right")]
    add.override(task_id="last")(*sides)
"""
TOTALS = {"first": 1, "left": 2, "right": 2, "last": 5, "one": 1, "two": 2, "three": 3}


def write_project(root):
    def cell(source, *tags):
        fields = {"cell_type": "code", "outputs": [], "execution_count": None}
        return fields | {"source": source, "metadata": {"tags": tags}}

    cells = [cell("import nbflow\nfrom steps import step\ntotal = 0")] + [
        cell("total += 1\nstep(nbflow.context(), total)", f"task:{name}")
        for name in ("one", "two", "three")
    ]
    settings = {"schedule": f"{TICK_SECONDS['notebook']}s", "retries": 1000, "retry_delay": 0}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"nbflow": settings},
        "cells": cells,
    }
    for folder in ("dags", "locks"):
        (root / folder).mkdir()
    (root / "ledger").touch()
    (root / "dags/steps.py").write_text(STEPS)
    (root / "dags/python.py").write_text(PYTHON_DAG)
    (root / "dags/notebook.ipynb").write_text(json.dumps(notebook))


class Chaos:
    def __init__(self, root, seed):
        self.root, self.chance = root, random.Random(seed)
        self.database = Database(Project(root))
        self.schedulers = []
        self.kills = Counter()
        self.first_success = {}  # The attempt that was first seen recorded as finished, by task.
        self.settled_runs = set()
        self.stalls = []

    def run(self, kills):
        refresh(self.database)
        self.set_paused(False)
        while self.kills.total() < kills:
            self.keep_two_schedulers()
            (kind,) = self.chance.choices(list(VICTIMS), list(VICTIMS.values()))
            self.wait_for_a_moment(kind)
            self.note_successes()
            if victims := self.victims(kind):
                self.kill(victims)
                self.kills[kind] += 1
                if self.kills.total() % 50 == 0:
                    print(f"{self.root.name}: {self.kills.total()} of {kills} kills", flush=True)
                if self.chance.random() < CALM_SHARE:
                    self.leave_in_peace(kind)
        self.keep_two_schedulers()
        self.set_paused(True)
        self.wait(lambda: not self.unfinished_runs(), CALM_SECONDS, pause=0.3)
        # One that is still importing can't be found by `stop`.
        self.wait(self.both_have_started, 60, pause=0.3)
        daemon.stop(self.database.project)
        self.wait(lambda: not self.processes(), 30, pause=0.3)

    def leave_in_peace(self, kind):
        """The next kill could free a run that this one has left stuck, and so hide the fault."""
        self.keep_two_schedulers()
        struck = {run.id for run in self.unfinished_runs() if run.started_at}

        def stuck():
            return [run for run in self.unfinished_runs() if run.id in struck]

        self.wait(lambda: not stuck(), CALM_SECONDS, pause=0.3)
        self.stalls += [f"{r.dag_id} {r.run_id} stalled after a kill of {kind}" for r in stuck()]

    def wait_for_a_moment(self, kind):
        """Either any moment, or one around a task's start and end, however busy the machine is."""
        if kind != "task" and self.chance.random() < 0.5:
            time.sleep(self.chance.expovariate(2))
            return
        size = (self.root / "ledger").stat().st_size
        self.wait(lambda: (self.root / "ledger").stat().st_size > size, 10)
        time.sleep(self.chance.uniform(0, STEP_SECONDS * (0.5 if kind == "task" else 1.2)))

    def set_paused(self, paused):
        with self.database.write(signals.DAGS) as db:
            for dag_id in TICK_SECONDS:
                dags.set_paused(db, dag_id, paused, utcnow())

    def keep_two_schedulers(self):
        self.schedulers = [each for each in self.schedulers if each.poll() is None]
        with launching.log_path(self.database.project).open("ab") as log:
            command = launching.module_command("nbflow.scheduler.service")
            for _ in range(2 - len(self.schedulers)):
                self.schedulers.append(subprocess.Popen(command, stdout=log, stderr=log))

    def both_have_started(self):
        self.keep_two_schedulers()
        return len(daemon.status(self.database).schedulers) == 2

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("CHAOS_FOLDER") == str(self.root):
                    found.append(process)
        return [process for process in found if process != psutil.Process()]

    def victims(self, kind):
        ours, status = self.processes(), daemon.status(self.database)
        if kind == "everything":
            return ours
        latest = {pid: event for event, _, _, pid, _ in self.ledger(last=20)}
        pids = {
            "scheduler": [each.pid for each in status.schedulers[:1]],
            "driver": [each.pid for each in status.drivers],
            "task": [pid for pid, event in latest.items() if event == "start"],
            "any": [process.pid for process in ours],
        }[kind]
        candidates = [process for process in ours if process.pid in pids]
        return [self.chance.choice(candidates)] if candidates else []

    def kill(self, victims):
        for process in victims:
            with suppress(psutil.Error):
                process.kill()
        for scheduler in self.schedulers:  # One that is still dying would not be replaced.
            if scheduler.pid in {process.pid for process in victims}:
                scheduler.wait()

    def ledger(self, last=0):
        lines = (self.root / "ledger").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines[-last:]]

    def all_runs(self):
        with self.database.read() as db:
            return runs.find(db, RunQuery())

    def unfinished_runs(self):
        """But for those that the final pause keeps from starting."""
        return [r for r in self.all_runs() if r.ended_at is None and "unpaused" not in r.reason]

    def note_successes(self):
        for run in self.all_runs():
            if run.id in self.settled_runs:
                continue
            with self.database.read() as db:
                for task in tasks.find(db, run.id):
                    if task.state == "success":
                        key = (run.dag_id, run.run_id, task.task_id)
                        self.first_success.setdefault(key, task.try_number)
            if run.ended_at:
                self.settled_runs.add(run.id)

    def wait(self, condition, seconds, pause=0.02):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(pause)

    def faults(self):
        self.note_successes()
        yield from self.stalls
        events = defaultdict(list)
        for event, key, attempt, _, total in self.ledger():
            events[tuple(key)].append((event, attempt))
            if event == "twin":
                yield f"Two attempts ran at once: {key}"
            if total != TOTALS[key[-1]]:
                yield f"A wrong value, {total}, in {key}"
        for key, seen in events.items():
            starts = [attempt for event, attempt in seen if event == "start"]
            if len(starts) != len(set(starts)):
                yield f"One attempt ran twice: {key} {starts}"
            if max(starts, default=0) > self.first_success.get(key, 0):
                yield f"Ran after its recorded success, or never succeeded: {key} {starts}"
        for key, attempt in self.first_success.items():
            if ("end", attempt) not in events[key]:
                yield f"Recorded as finished, but never finished: {key}"
        yield from self.schedule_faults()
        yield from (f"Left behind: {each.cmdline()}" for each in self.processes())

    def schedule_faults(self):
        made = self.all_runs()
        for run in [*self.unfinished_runs(), *(run for run in made if run.state == "failed")]:
            yield f"{run.dag_id} {run.run_id} is {run.state}: {run.reason}"
        for dag_id, seconds in TICK_SECONDS.items():
            with self.database.read() as db:
                passed = [dates.logical_date for dates in dags.missed(db, dag_id)]
            ticks = sorted(passed + [run.logical_date for run in made if run.dag_id == dag_id])
            for tick, following in pairwise(ticks):
                if following - tick != timedelta(seconds=seconds):
                    yield f"A tick of {dag_id} doubled or vanished after {tick}"


def try_project(kills, seed):
    """Returns counts of what happened, and the faults."""
    root = Path(tempfile.mkdtemp(prefix="nbflow-chaos-")).resolve()
    os.environ |= {"NBFLOW_HOME": str(root), "CHAOS_FOLDER": str(root)}
    write_project(root)
    chaos = Chaos(root, seed)
    try:
        chaos.run(kills)
        faults = list(chaos.faults())
    finally:
        while left := chaos.processes():
            chaos.kill(left)
    events = Counter(event for event, *_ in chaos.ledger())
    done = Counter(run.dag_id for run in chaos.all_runs() if run.state == "success")
    faults += [f"No run of {dag_id} succeeded" for dag_id in TICK_SECONDS if not done[dag_id]]
    if not faults:
        chaos.database.close()
        shutil.rmtree(root)
    work = Counter(runs=done.total(), attempts=events["start"], cut=events["start"] - events["end"])
    return chaos.kills, work, [f"{root}: {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--projects", type=int, default=os.cpu_count() + 1)
    arguments = parser.parse_args()
    count = arguments.projects
    shares = [len(range(number, arguments.kills, count)) for number in range(count)]
    seeds = [f"{arguments.seed}/{number}" for number in range(count)]
    with ProcessPoolExecutor(count) as pool:
        kills, work, faults = zip(*pool.map(try_project, shares, seeds), strict=True)
    kills, work, faults = sum(kills, Counter()), sum(work, Counter()), list(chain(*faults))
    print(f"{kills.total()} kills: {dict(kills)}")
    print("{runs} runs succeeded. Of {attempts} attempts, {cut} were cut short.".format_map(work))
    print(*faults, f"{len(faults)} faults.", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
