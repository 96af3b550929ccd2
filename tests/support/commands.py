"""Runs the real command, as a user would."""

import json
import subprocess
import sys
import textwrap

COMMAND = [sys.executable, "-m", "nbflow"]


def nbflow(*arguments, expect=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert expect is None or done.returncode == expect, done.stdout + done.stderr
    return done


def run(*arguments, expect=0, **options):
    """The JSON of `nbflow run`."""
    return json.loads(nbflow("run", *arguments, "--json", expect=expect, **options).stdout)


def states(result):
    return {task["task_id"]: task["state"] for task in result["tasks"]}


def xcoms(result):
    return {task["task_id"]: task["xcom"] for task in result["tasks"]}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path
