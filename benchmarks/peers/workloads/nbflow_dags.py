"""nbflow: the workload's DAG, with each task in a process of its own."""

import bodies

from nbflow import DAG, task

add_one, total = task(bodies.add_one), task(bodies.total)

with DAG("workload"):
    if bodies.WORKLOAD == "fan":
        total(add_one.expand(value=list(range(bodies.N))))
    elif bodies.WORKLOAD == "frame":
        task(bodies.sum_frame)(task(bodies.make_frame)())
    else:
        value = 0
        for index in range(bodies.N if bodies.WORKLOAD == "chain" else 1):
            value = add_one.override(task_id=f"add_{index}")(value)
