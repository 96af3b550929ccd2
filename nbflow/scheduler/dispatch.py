"""Shares free slots among the ready tasks of all of a driver's runs, by priority."""

import heapq
from collections.abc import Callable, Iterable
from datetime import datetime

from nbflow.scheduler.driven_run import DrivenRun
from nbflow.scheduler.rules.queue import Capacity, Lane, Usage


def own_usage(runs: Iterable[DrivenRun]) -> Usage:
    usage = Usage()
    for run in runs:
        for job_id in run.jobs.holding:
            job = run.jobs.live[job_id]
            if task := job.task:
                usage.add(run.id, job.run.dag_id, task.task_id, task.pool, task.slots, 1)
    return usage


def dispatch(
    runs: Iterable[DrivenRun], capacity: Capacity, join: Callable[[DrivenRun], bool], now: datetime
) -> bool:
    """Starts what it can and explains the rest. Call it again if it returns False.

    `join` brings a run into the turn, and says whether that meant reading it afresh.
    """
    heads: list[tuple[int, int, int, DrivenRun, Lane]] = []

    def offer(run: DrivenRun, lane: Lane, order: int) -> None:
        if run.rules and run.rules.first_ready(lane):
            heapq.heappush(heads, (lane.entries[0][0], run.id, order, run, lane))

    for run in runs:
        for order, lane in enumerate(run.rules.lanes.values() if run.rules else ()):
            offer(run, lane, order)
    while heads:
        _, _, order, run, lane = heapq.heappop(heads)
        assert run.rules
        dag, task = run.dag.spec, run.rules.graph.tasks[lane.first[0]]
        obstacle = run.obstacle() or capacity.obstacle(run.id, dag, task)
        if obstacle == lane.reason and not lane.unexplained:
            continue
        if join(run):
            return False
        if obstacle:
            run.rules.explain(lane, obstacle)
        else:
            run.start(lane, now)
            capacity.own.add(run.id, dag.dag_id, task.task_id, task.pool, task.pool_slots, 1)
            offer(run, lane, order)
    return True
