"""Times how soon a running project gets over each kind of kill.

python -m benchmarks.recovery [--rounds 5]
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from statistics import median

from benchmarks.projects import new_project, wait_until
from nbflow.store import leases, processes, run_edits, runs, signals
from tests.support.commands import write
from tests.support.live import Live
from tests.support.notebooks import write_notebook

PYTHON = """
    from nbflow import DAG, PythonOperator
    from steps import step

    with DAG("task", default_args={"retries": 1}):
        PythonOperator(task_id="b", python_callable=step, op_args=["b"])
"""
NOTEBOOK = ("from steps import step", "[task:a] total = 1", "[task:b, retries:1] step('b')")


def hold(live, dag_id):
    """Starts a run, and returns it with the process that is held in its step b."""
    count, run = live.steps().count("b"), live.trigger(dag_id)
    return run, live.started("b", count + 1)


def finish(live, run):
    with live.database.write(signals.RUNS) as db:  # Else it would wait to be retried.
        run_edits.cancel(db, runs.get(db, run), "Measured")
    live.ended(run)


def noticed(live, dag_id):
    run, pid = hold(live, dag_id)
    os.kill(pid, signal.SIGKILL)
    seconds = wait_until(lambda: "SIGKILL" in live.tasks(run)["b"].reason)
    finish(live, run)
    return seconds


def restarted(live, dag_id):
    """From typing `nbflow start` until the step that was cut short runs again."""
    run, _ = hold(live, dag_id)
    live.kill_everything()
    count, command = live.steps().count("b"), [sys.executable, "-m", "nbflow", "start"]
    with subprocess.Popen(command, cwd=live.project.root, stdout=subprocess.DEVNULL):
        seconds = wait_until(lambda: live.steps().count("b") > count)
    finish(live, run)
    return seconds


def driver_replaced(live, dag_id):
    run, _ = hold(live, dag_id)
    count = live.steps().count("b")
    os.kill(live.driver_pid(), signal.SIGKILL)
    seconds = wait_until(lambda: live.steps().count("b") > count)
    finish(live, run)
    return seconds


def taken_over(live, number):
    leader, standby = live.scheduler_pids()[0], live.start().pid
    time.sleep(1)  # Until the two know of each other.
    os.kill(leader, number)
    seconds = wait_until(lambda: leader_pid(live) == standby)
    if number != signal.SIGKILL:
        os.kill(leader, signal.SIGKILL)
    return seconds


def leader_pid(live):
    with live.database.read() as db:
        leader = leases.holder(db, leases.SCHEDULER)
        return next((each.pid for each in processes.find(db) if each.id == leader), None)


FAULTS = {
    "A killed task is recorded": (noticed, "task"),
    "A killed kernel is recorded": (noticed, "kernel"),
    "A task runs again after its driver is killed": (driver_replaced, "task"),
    "A task runs again after all is killed and started": (restarted, "task"),
    "A notebook goes on after all is killed and started": (restarted, "kernel"),
    "A standby leads after the leader is killed": (taken_over, signal.SIGKILL),
    "A standby leads after the leader freezes": (taken_over, signal.SIGSTOP),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with new_project() as project:
        os.environ["LEDGER_FOLDER"] = str(project.root)
        write(project.dags / "task.py", PYTHON)
        write_notebook(project.dags / "kernel.ipynb", *NOTEBOOK)
        live = Live(project)
        try:
            live.hold("b")
            live.start()
            print("| | Median, ms | Slowest, ms |\n|---|---|---|")
            for name, (fault, argument) in FAULTS.items():
                times = [1000 * fault(live, argument) for _ in range(rounds)]
                print(f"| {name} | {median(times):.0f} | {max(times):.0f} |", flush=True)
        finally:
            live.kill_everything()


if __name__ == "__main__":
    main()
