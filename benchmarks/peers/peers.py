"""Measures one system on one workload, on Linux. docs/performance.md gives the method."""

import argparse
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.peers.scratch import WORKLOADS, Scratch, family, working_in

ROOT = Path(os.environ.get("NBFLOW_PEERS", "~/.cache/nbflow-peers")).expanduser().resolve()
CHECKOUT = Path(__file__).resolve().parents[2]
DEADLINE_S = 3600
SIZES = {
    "chain": 100,  # tasks
    "fan": 500,  # tasks, before the one that sums them
    "frame": 4_000_000,  # rows of 80 bytes
    "notebook-small": 10,  # cells
    "notebook-tasks": 20,  # cells, each tagged as a task
    "notebook-long": 500,  # cells
    "idle": 20,  # seconds
    "idle-kernel": 20,  # seconds, with a pandas notebook in dags/
    "latency": 10,  # triggers
}
TASKS, NOTEBOOKS = ("chain", "fan", "frame"), ("notebook-small", "notebook-tasks", "notebook-long")
VENVS = {
    "nbflow": "",
    "luigi": "luigi==3.8.1",
    "dbos": "dbos==3.9.0",
    "notebooks": "papermill==2.7.0 nbclient==0.11.0 ploomber-engine==0.0.33 ipykernel==7.4.0",
    "dagster": "dagster==1.13.35",
    "prefect": "prefect==3.10.0",
    "airflow3": "apache-airflow==3.3.2",
}


class Peer(NamedTuple):
    venv: str
    workloads: tuple[str, ...]
    command: str = ""  # What a user would type; this is timed.
    prepare: str = ""


def call(module: str, arguments: str = "") -> str:
    # Not run as a script: multiprocessing would run that again in each task's process.
    return f"python -c 'import {module}; {module}.main({arguments})'"


def notebook_peer(command: str, default_step: int = 1) -> Peer:
    return Peer("notebooks", NOTEBOOKS, command, f"python -m notebooks {default_step}")


FILES = "in.ipynb out.ipynb -p step 2"
PEERS = {
    "nbflow": Peer("nbflow", TASKS, "nbflow run ../workloads/nbflow_dags.py"),
    "nbflow-notebook": Peer(
        "nbflow",
        NOTEBOOKS,
        "nbflow run in.ipynb --output out.ipynb -p step 2",
        "python -m notebooks 1",
    ),
    "nbflow-scheduler": Peer("nbflow", (*TASKS, *NOTEBOOKS, "idle", "idle-kernel", "latency")),
    "airflow3": Peer("airflow3", ("chain", "fan", "idle", "latency")),
    "prefect": Peer("prefect", TASKS, call("prefect_flows")),
    "dagster": Peer("dagster", TASKS, call("dagster_jobs", "isolated=True")),
    "dagster-inprocess": Peer("dagster", TASKS, call("dagster_jobs", "isolated=False")),
    "luigi": Peer("luigi", TASKS, call("luigi_tasks", "workers=2")),
    "luigi-inprocess": Peer("luigi", TASKS, call("luigi_tasks", "workers=1")),
    "dbos": Peer("dbos", TASKS, call("dbos_workflows")),
    "papermill": notebook_peer(
        f"papermill {FILES} --no-request-save-on-cell-execute --no-progress-bar"
    ),
    "papermill-stock": notebook_peer(f"papermill {FILES}"),
    "nbclient": notebook_peer("jupyter-execute in.ipynb --output out.ipynb", default_step=2),
    "ploomber-engine": notebook_peer(f"ploomber-engine {FILES} --no-progress-bar"),
}


def install(venv: Path, pins: list[str]) -> None:
    uv = ["uv"] if shutil.which("uv") else [sys.executable, "-m", "uv"]
    if subprocess.run([*uv, "--version"], capture_output=True).returncode:
        subprocess.run([sys.executable, "-m", "pip", "install", "uv"], check=True)
    subprocess.run([*uv, "venv", "-q", "--allow-existing", "-p", sys.executable, venv], check=True)
    subprocess.run(
        [*uv, "pip", "install", "-q", "--compile-bytecode", "-p", venv, *pins], check=True
    )
    (venv / "READY").touch()


def setup(peers: list[str]) -> None:
    wanted = {PEERS[peer].venv for peer in peers or PEERS}
    (ROOT / "nbflow" / "READY").unlink(missing_ok=True)  # Always the checkout as it is now.
    for name in VENVS:
        if name in wanted and not (ROOT / name / "READY").exists():
            own = ["--reinstall-package", "nbflow", str(CHECKOUT)] if name == "nbflow" else []
            install(ROOT / name, [*VENVS[name].split(), "pandas==3.1.2", *own])


def span(scratch: Scratch, workload: str, n: int) -> tuple[float, float]:
    """The first task's start and the last one's end, once the stamps show the right result."""
    expected = {
        "chain": (n, n),
        "fan": (n + 1, n * (n + 1) // 2),
        "frame": (2, 10 * n * (10 * n - 1) // 2),
    }.get(workload, (1, 2 * n))
    scratch.require(scratch.stamps.exists(), "No task ran")
    lines = scratch.stamps.read_text().splitlines()
    starts, ends, values = zip(*map(str.split, lines), strict=True)
    scratch.stamps.unlink()
    found = (len(values), int(values[-1]))
    scratch.require(found == expected, f"Expected (tasks, result) to be {expected}, not {found}")
    return min(map(float, starts)), max(map(float, ends))


def measure_command(scratch: Scratch, peer: Peer, workload: str, n: int) -> dict[str, float]:
    if peer.venv == "prefect":
        scratch.serve("prefect server start")
        scratch.until("health", bool)
    elif peer.venv == "dagster":
        (scratch.home / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    for size in (1, n):  # The first pass creates the database and warms caches.
        folder = Path(tempfile.mkdtemp(dir=scratch.home))
        if peer.prepare:
            scratch.run(peer.prepare, folder, BENCH_N=str(size))
        process_s = scratch.run(peer.command, folder, BENCH_N=str(size))
        first, last = span(scratch, workload, size)
    if workload in NOTEBOOKS:
        check_notebook(scratch, folder, n)
    return {"run_s": last - first, "process_s": process_s}


def check_notebook(scratch: Scratch, folder: Path, n: int) -> None:
    outputs = json.loads((folder / "out.ipynb").read_text())["cells"][-1]["outputs"]
    scratch.require(f"result {2 * n}" in str(outputs), "The executed notebook lacks the result")


def trigger_nbflow(scratch: Scratch, workload: str, n: int) -> dict[str, float]:
    dag = "in" if workload in NOTEBOOKS else "workload"
    scratch.run(f"python -m nbflow_trigger {dag}", scratch.home)
    triggered, ended = json.loads((scratch.home / "times.json").read_text())
    first, last = span(scratch, workload, n)
    if workload in NOTEBOOKS:
        check_notebook(scratch, scratch.home, n)
    return {"run_s": last - first, "process_s": ended - triggered, "latency_s": first - triggered}


def measure_nbflow(scratch: Scratch, workload: str, n: int) -> dict[str, float]:
    dags = scratch.home / "dags"
    dags.mkdir()
    if workload in NOTEBOOKS:
        scratch.run("python -m notebooks 1", dags)
    elif workload == "idle-kernel":
        scratch.run("python -m notebooks 1", dags, BENCH_WORKLOAD="notebook-small")
    else:
        shutil.copy(WORKLOADS / "nbflow_dags.py", dags)
    scratch.run("nbflow db migrate", scratch.home)
    scratch.callback(scratch.run, "nbflow stop", scratch.home)
    began = time.perf_counter()
    scratch.run("nbflow start", scratch.home)
    if workload.startswith("idle"):
        with closing(sqlite3.connect(scratch.home / ".nbflow/nbflow.db")) as database:
            while not database.execute("SELECT 1 FROM dags").fetchall():  # As for Airflow.
                time.sleep(0.01)
        ready_s = time.perf_counter() - began
        return {"ready_s": ready_s, **measure_idle(working_in(scratch.home), n)}
    if workload != "latency":
        return trigger_nbflow(scratch, workload, n)
    samples = [trigger_nbflow(scratch, "chain", 1) for _ in range(n)]
    return {key: median(sample[key] for sample in samples) for key in samples[0]}


def trigger_airflow(scratch: Scratch, dag: str, workload: str, n: int) -> dict[str, float]:
    runs, run_id, triggered = f"v2/dags/{dag}/dagRuns", f"run_{time.time_ns()}", time.time()
    # Due already: Airflow asks SQLite for the time in whole seconds, so "now" waits up to 1 s.
    due = datetime.fromtimestamp(triggered - 2, UTC).isoformat()
    scratch.api(runs, {"dag_run_id": run_id, "logical_date": None, "run_after": due})
    # The end is Airflow's own record, so polling can be too rare to slow it.
    run = scratch.until(f"{runs}/{run_id}", lambda run: run["end_date"], every=2)
    scratch.require(run["state"] == "success", f"The run ended as {run['state']}")
    first, last = span(scratch, workload, n)
    ended = datetime.fromisoformat(run["end_date"]).timestamp()
    return {"run_s": last - first, "process_s": ended - triggered, "latency_s": first - triggered}


def measure_idle(roots: list[int], seconds: int) -> dict[str, float]:
    time.sleep(5)  # Start-up work is not idling.
    before = sum(family(roots).values())
    time.sleep(seconds)
    after, pss_kib = family(roots), 0
    for pid in after:
        with suppress(OSError, IndexError):  # It may have just ended.
            pss_kib += int(
                Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]
            )
    return {"pss_mb": pss_kib * 1024 / 1e6, "cpu_share": (sum(after.values()) - before) / seconds}


def measure_airflow(scratch: Scratch, workload: str, n: int) -> dict[str, float]:
    if workload != "idle":
        scratch.configure("airflow3-busy")
    (scratch.home / "dags").mkdir()
    shutil.copy(WORKLOADS / "airflow_dags.py", scratch.home / "dags")
    scratch.run("airflow db migrate", scratch.home)
    began, dag = time.perf_counter(), workload if workload in TASKS else "single"
    for service in ("api-server", "scheduler --skip-serve-logs", "dag-processor"):
        scratch.serve(f"airflow {service}")
    scratch.until(f"v2/dags/{dag}", bool)
    scratch.until("v2/monitor/health", lambda health: health["scheduler"]["status"] == "healthy")
    ready_s = time.perf_counter() - began
    if workload == "idle":
        return {"ready_s": ready_s, **measure_idle([each.pid for each in scratch.services], n)}
    trigger_airflow(scratch, "single", "chain", 1)  # Warms the server and a worker.
    if workload != "latency":
        return trigger_airflow(scratch, dag, workload, n)
    samples = [trigger_airflow(scratch, dag, "chain", 1) for _ in range(n)]
    return {key: median(sample[key] for sample in samples) for key in samples[0]}


def run(name: str, workload: str, n: int) -> dict[str, object]:
    peer = PEERS[name]
    if not (ROOT / peer.venv / "READY").exists():
        sys.exit(f"{name} is not installed: run the verb `setup {name}`")
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):  # Unwind, so that children end.
        signal.signal(ending, lambda number, _: sys.exit(signal.strsignal(number)))
    signal.alarm(DEADLINE_S)
    with Scratch(ROOT / peer.venv, workload, n) as scratch:
        if name == "airflow3":
            measured = measure_airflow(scratch, workload, n)
        elif name == "nbflow-scheduler":
            measured = measure_nbflow(scratch, workload, n)
        else:
            measured = measure_command(scratch, peer, workload, n)
    line = {"peer": name, "workload": workload, "n": n, "run_s": None, "process_s": None}
    return line | {key: round(value, 4) for key, value in measured.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("list", help="list the pairs of peer and workload")
    verbs.add_parser("setup", help="install peers (default: all)").add_argument("peers", nargs="*")
    runner = verbs.add_parser("run", help="measure one pair and print a line of JSON")
    runner.add_argument("peer")
    runner.add_argument("workload")
    runner.add_argument("-n", type=int, help="the size, in place of the one in SIZES")
    args = parser.parse_args()
    pairs = [(name, workload) for name, peer in PEERS.items() for workload in peer.workloads]
    if args.verb == "list":
        print("\n".join(map(" ".join, pairs)))
    elif args.verb == "setup" and set(args.peers) <= set(PEERS):
        setup(args.peers)
    elif args.verb == "setup" or (args.peer, args.workload) not in pairs:
        parser.error("no such peer or workload: see the verb `list`")
    elif args.n is not None and args.n < 1:
        parser.error("-n must be at least 1")
    else:
        print(json.dumps(run(args.peer, args.workload, args.n or SIZES[args.workload])))


if __name__ == "__main__":
    main()
