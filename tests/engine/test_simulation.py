"""Random DAGs under crashes, failed commits, clears and reports in any order."""

import os
import random
from collections import Counter
from contextlib import contextmanager

import pytest

from nbflow.model.errors import StoreError
from nbflow.model.messages import JobKind
from nbflow.model.records import StoredValue
from nbflow.model.spec import TaskSpec, XComWidth
from nbflow.model.states import FINISHED_STATES, TaskState, TriggerRule
from nbflow.scheduler import driver
from nbflow.store import pools
from tests.engine.bench import Bench

POOL_SLOTS, MAX_ACTIVE_RUNS = 2, 2
RULES = [TriggerRule.ALL_SUCCESS] * 4 + [TriggerRule.ALL_DONE, TriggerRule.ONE_SUCCESS]
ENDINGS = [TaskState.SUCCESS] * 8 + [
    TaskState.FAILED,
    TaskState.SKIPPED,
    TaskState.UP_FOR_RESCHEDULE,
]


def random_tasks(chance):
    made = []
    for number in range(chance.randint(3, 8)):
        upstream = tuple(
            each.task_id for each in chance.sample(made, min(len(made), chance.randint(0, 2)))
        )
        yield_width = upstream and chance.random() < 0.25
        made.append(
            TaskSpec(
                f"t{number}",
                upstream=upstream,
                trigger_rule=chance.choice(RULES),
                retries=chance.randint(0, 2),
                retry_delay=5,
                pool=chance.choice(["small", "default_pool"]),
                width=XComWidth(upstream[0]) if yield_width else None,
            )
        )
    return made


class Simulation:
    def __init__(self, bench, seed):
        self.bench, self.chance = bench, random.Random(seed)
        self.specs = {task.task_id: task for task in random_tasks(self.chance)}
        self.runs = [
            bench.add(
                *self.specs.values(), dag_id=f"dag{seed}", day=day, max_active_runs=MAX_ACTIVE_RUNS
            )
            for day in range(3)
        ]
        self.finished, self.attempts = {}, Counter()

    def act(self, calm):
        bench, chance, dice = self.bench, self.chance, 1 if calm else self.chance.random()
        jobs = list(bench.executor.jobs.values())
        for job in chance.sample(jobs, chance.randint(min(len(jobs), calm), len(jobs))):
            ending = chance.choice(ENDINGS)
            if ending is TaskState.UP_FOR_RESCHEDULE:
                self.attempts[job.run.id, job.task.key, job.task.try_number] -= 1
            value = StoredValue("[]", length=chance.randint(0, 3))
            bench.executor.end(job, ending, xcoms={"return_value": value})
        if dice < 0.08:
            bench.restart()
        elif dice < 0.16:
            run = chance.choice(self.runs)
            bench.clear(run)
            self.finished = {key: value for key, value in self.finished.items() if key[0] != run}
        with self.failing_commits(0.16 <= dice < 0.3):
            bench.step(chance.choice([0, 5]))
        self.check()

    @contextmanager
    def failing_commits(self, failing):
        database = self.bench.database
        write = database.write

        @contextmanager
        def doomed(*topics):
            with write(*topics) as db:
                yield db
                raise StoreError("The disk is full")

        database.write = doomed if failing else write
        yield
        del database.write

    def check(self):
        bench = self.bench
        stored = {run: {task.key: task for task in bench.tasks(run).values()} for run in self.runs}
        started, bench.executor.started = bench.executor.started, []
        for job in started:
            assert job.kind is JobKind.EXECUTE
            attempt = job.run.id, job.task.key, job.task.try_number
            self.attempts[attempt] += 1
            assert self.attempts[attempt] == 1, "an attempt ran twice"
            assert stored[job.run.id][job.task.key].state is TaskState.RUNNING, (
                "started before its commit"
            )
            spec = self.specs[job.task.task_id]
            assert job.task.try_number - job.task.tries_before_clear <= spec.retries + 1
            if spec.trigger_rule is TriggerRule.ALL_SUCCESS:
                above = [
                    task for task in stored[job.run.id].values() if task.task_id in spec.upstream
                ]
                assert {task.state for task in above} <= {TaskState.SUCCESS, TaskState.REMOVED}
        live = bench.running()
        assert len({(job.run.id, job.task.key) for job in live}) == len(live)
        assert sum(job.task.pool == "small" for job in live) <= POOL_SLOTS
        assert sum(bench.run(run).state == "running" for run in self.runs) <= MAX_ACTIVE_RUNS
        for run, found in stored.items():
            for key, task in found.items():
                assert task.state is not TaskState.SCHEDULED or task.reason, (
                    "waits without a reason"
                )
                if task.state in (TaskState.SUCCESS, TaskState.FAILED):
                    self.finished.setdefault((run, key), task)
        for (run, key), task in self.finished.items():
            assert stored[run][key] == task, "a finished task changed"

    def is_over(self):
        return all(self.bench.run(run).ended_at for run in self.runs)


def test_invariants_hold(database, monkeypatch):
    monkeypatch.setattr(driver, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(driver, "SWEEP_SECONDS", 3600)
    bench = Bench(database)
    with database.write() as db:
        pools.put(db, pools.PoolRecord("small", POOL_SLOTS))
    seeds = int(os.environ.get("SIMULATION_SEEDS", 12 if database.is_sqlite else 3))
    for seed in range(seeds):
        simulation = Simulation(bench, seed)
        for step in range(300):
            simulation.act(calm=step > 25)
            if simulation.is_over():
                break
        else:
            pytest.fail(f"Seed {seed} never ended")
        states = {state for run in simulation.runs for state in bench.states(run).values()}
        assert states <= FINISHED_STATES, f"seed {seed}"
    bench.close()
