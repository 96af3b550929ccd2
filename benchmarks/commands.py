"""Times every command, magic, view and REST route, on a new project and on a large one.

    python -m benchmarks.commands [--dags 1000] [--tasks 1000000] [--rounds N] [PART ...]

The new project has one page of runs, so that both show the same. Widgets, Lab and the web page get
their data through the views. `interfaces.toml` has what is asked of each.
"""

import argparse
import io
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import time
import tomllib
from collections import defaultdict
from contextlib import ExitStack, chdir, closing, contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from string import Template

import requests
from IPython.core.interactiveshell import InteractiveShell

from benchmarks.projects import TASKS_PER_RUN, scheduled_project, wait_until
from nbflow.server import operations
from nbflow.server.access import Role
from nbflow.server.site import Site

STEPS = tomllib.loads(Path(__file__).with_name("interfaces.toml").read_text())
NBFLOW = [sys.executable, "-m", "nbflow"]
PAGE_OF_TASKS = 100 * TASKS_PER_RUN
USUAL_LOG_BYTES = 1_000_000


@contextmanager
def commands(client):
    def ask(step):
        command = [*NBFLOW, *shlex.split(step)]
        done = subprocess.run(command, cwd=client.project.root, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{step}: {done.stdout}{done.stderr}")

    yield ask


@contextmanager
def magics(client):
    shell = InteractiveShell.instance()
    shell.extension_manager.load_extension("nbflow")

    def ask(step):
        with chdir(client.project.root), redirect_stdout(io.StringIO()):
            shell.run_line_magic("nbflow", step)

    yield ask


@contextmanager
def views(client):
    site = Site(client.project)

    def ask(step):
        name, _, arguments = step.partition(" ")
        given = tomllib.loads(f"given = {{{arguments}}}")["given"]
        operations.call(site, Role.ADMIN, name, json.dumps(given).encode())

    yield ask


@contextmanager
def routes(client):
    client.users.create("benchmark", "Admin", os.urandom(16).hex())
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {client.users.create_token('benchmark')}"
    command = [*NBFLOW, "webserver", "-p", "0"]
    with subprocess.Popen(command, cwd=client.project.root, stdout=subprocess.PIPE) as server:
        said = server.stdout.readline().decode().split()
        url = next(word for word in said if word.startswith("http")).rstrip(".")

        def ask(step):
            method, path, *body = step.split(" ", 2)
            answer = session.request(
                method, f"{url}api/v1{path}", json=json.loads(*body) if body else None
            )
            if not answer.ok:
                raise RuntimeError(f"{step}: {answer.text}")

        try:
            yield ask
        finally:
            server.terminate()


@contextmanager
def floors(client):
    """What the steps that grow with a project cost with none of nbflow's logic."""
    log = client.project.log_path(client.runs.find("timed", "real").id, "t9", -1, 1)
    names = {"os": os, "dags": client.project.dags, "log": log, "python": python}
    with closing(sqlite3.connect(client.database.path)) as database:
        names["sql"] = lambda query: database.execute(query).fetchall()
        yield lambda step: eval(step, names)


def python(code):
    subprocess.run([sys.executable, "-c", f"import gc; gc.disable(); {code}"], check=True)


PARTS = {part.__name__: part for part in (commands, magics, views, routes, floors)}


def furnish(client, log_bytes):
    """Gives the steps a notebook, a broken file, and a real run with a long log."""
    client.create_example()
    client.run(client.project.root / "notebooks/sales.ipynb")
    run = client.runs.find("timed", client.run("timed", run_id="real").run_id)
    log = client.project.log_path(run.id, "t9", -1, 1)
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("A line of a chatty task's log, fifty bytes long.\n\n" * (log_bytes // 50))


def settle(client):
    def is_idle():
        status = client.scheduler.status()
        return not (status.running_runs or status.queued_runs)

    wait_until(is_idle)


def measure(part, clients, rounds):
    """Each step is timed on one project and then the other, so that both meet the same noise."""
    seconds = defaultdict(lambda: [[] for _ in clients])
    with ExitStack() as stack:
        askers = [stack.enter_context(PARTS[part](client)) for client in clients]
        for number in range(rounds):
            for step in STEPS[part].strip().splitlines():
                for client, ask, times in zip(clients, askers, seconds[step], strict=True):
                    began = time.perf_counter()
                    ask(Template(step).substitute(STEPS["names"], round=number))
                    times.append(time.perf_counter() - began)
                    settle(client)
                if number == rounds - 1:
                    yield step, *(1000 * median(times) for times in seconds[step])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, help="3 for commands and 9 for the rest")
    arguments = parser.parse_args()
    with (
        scheduled_project(1, PAGE_OF_TASKS) as new,
        scheduled_project(arguments.dags, arguments.tasks) as large,
    ):
        furnish(new, USUAL_LOG_BYTES)
        furnish(large, 10 * USUAL_LOG_BYTES)
        for part in arguments.parts or PARTS:
            print(f"\n| {part.title()} | New, ms | Large, ms | Ratio |\n|---|---|---|---|")
            rounds = arguments.rounds or (3 if part == "commands" else 9)
            for step, short, long in measure(part, (new, large), rounds):
                print(f"| `{step}` | {short:.1f} | {long:.1f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
