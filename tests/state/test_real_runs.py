"""Through the command, with real kernels."""

import os
import re
import shlex
from pathlib import Path

import pytest

from tests.state.random_notebooks import random_notebook
from tests.state.test_against_run_all import run_all
from tests.support.commands import nbflow, run, states, xcoms
from tests.support.notebooks import is_gone, write_notebook

SEEDS = range(int(os.environ.get("REAL_RUN_SEEDS", 1)))
FAIL_ONCE = "import os\nif not os.path.exists('failed'):\n    os.mkdir('failed')\n    "


def mark(letter):
    return f"with open('ran', 'a') as log: log.write('{letter}')\n"


def test_a_random_notebook_fails_and_resumes_to_what_run_all_computes(project):
    for seed in SEEDS:
        outline = random_notebook(seed, branches=seed % 2 == 0)
        cells = list(outline.setup)
        for number, task in enumerate(outline.tasks):
            after = ", ".join(f"after:{name}" for name in task.upstream or [""])
            cells += [f"[task:{task.task_id}, {after}] pass", *task.cells]
            if number == seed % len(outline.tasks):
                cells.append(FAIL_ONCE + "1 / 0")
        path = write_notebook(project.root / str(seed) / f"random{seed}.ipynb", *cells)
        run(path, expect=1)
        done = nbflow("run", path, "--resume", expect=None)
        if "Add the tag after:" not in " ".join((done.stdout + done.stderr).split()):
            assert done.returncode == 0, done.stdout
            assert run_all(outline) in nbflow("xcom", f"random{seed}", "last", "summary").stdout


def test_a_fix_resumes_and_a_clear_reruns_only_what_follows(project):
    cells = [
        mark("s")
        + "import nbflow, sqlite3\ncontext = nbflow.context()\ndb = sqlite3.connect('db')",
        "[task:a] " + mark("a") + "items = [1]; ip = get_ipython(); g = (i for i in items)",
        "[task:b] " + mark("b") + "items.append(2); one, = db.execute('select 1').fetchone()",
    ]
    path = write_notebook(project.dags / "fix.ipynb", *cells, "[task:c] items.append(9); 1 / 0")
    assert states(run(path, expect=1)) == {"a": "success", "b": "success", "c": "failed"}

    write_notebook(path, *cells, "[task:c] next(g)")
    assert re.search("needs 'g'.*Clear 'a'", run(path, "--resume", expect=1)["reason"])

    fixed = "[task:c] total = sum(items); day = context['ds'] == nbflow.context()['ds']"
    write_notebook(path, *cells, fixed)
    assert xcoms(run(path, "--resume"))["c"] == {"total": 3, "day": True}
    assert (project.dags / "ran").read_text() == "sab"

    nbflow("tasks", "clear", "fix", "-t", "^b$", "--downstream", "--yes")
    assert xcoms(run(path, "--resume"))["c"]["total"] == 3
    assert (project.dags / "ran").read_text() == "sabb"


@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"damaged")])
def test_a_resume_makes_a_lost_checkpoint_again(project, harm):
    path = write_notebook(
        project.root / "lost.ipynb",
        "[task:a] " + mark("a") + "items = [1]",
        "[task:b] items.append(2)\n" + FAIL_ONCE + "1 / 0",
        "total = sum(items)",
    )
    run(path, expect=1)
    harm(*project.run_folder(1).glob("checkpoints/a-*"))
    assert xcoms(run(path, "--resume"))["b"]["total"] == 3
    assert (project.root / "ran").read_text() == "aa"


def test_a_dead_kernel_is_replaced_with_its_extensions_and_modules(project):
    (project.root / "lib.py").write_text("class C:\n    size = 1\n")
    path = write_notebook(
        project.root / "dies.ipynb",
        "%load_ext autoreload\n%autoreload 2\nimport lib\n" + mark("s"),
        "[task:a] o = lib.C(); items = [1]",
        "[task:b] import os; os.utime('lib.py', (2e9, 2e9))",
        "[task:c, retries:1] items.append(2)\n" + FAIL_ONCE + "os.kill(os.getpid(), 9)",
        "seen = [o.size, items, bool(get_ipython().find_line_magic('aimport'))]",
        retry_delay=0,
    )
    assert xcoms(run(path))["c"]["seen"] == [1, [1, 2], True]
    assert (project.root / "ran").read_text() == "s"


def test_branches_get_functions_classes_and_what_cannot_be_saved(project):
    write_notebook(project.root / "lib.ipynb", "k = 1")
    path = write_notebook(
        project.root / "branches.ipynb",
        "import multiprocessing\ndef f(x): return -x\nclass C: pass\no = C(); get = lambda: k",
        "[task:a] %run lib.ipynb",
        "def numbers(): yield from range(9)\ng = numbers()",
        "[task:b, after:] y = k; first = next(g)",
        "[task:c, after:a] pool = multiprocessing.get_context('fork').Pool(1)\n"
        "negative = pool.map(f, [1]); child = multiprocessing.active_children()[0].pid",
        "[task:d, after:a] k = 2; seen = [get(), isinstance(o, C)]",
        "[task:e] last = [k, next(g)]",
    )
    result = run(path)
    found = xcoms(result)
    assert ["a", "b"] in result["edges"] and found["b"] == {"y": 1, "first": 0}
    assert (found["c"]["negative"], found["d"]["seen"], found["e"]["last"]) == (
        [-1],
        [2, True],
        [2, 1],
    )
    assert is_gone(found["c"]["child"])


def test_the_command_that_a_refusal_gives_lets_the_run_go_on(project):
    path = write_notebook(
        project.root / "reads.ipynb",
        "import sqlite3\ndb = sqlite3.connect(':memory:')",
        "[task:slow] " + mark("s"),
        "[task:a] " + mark("a") + "db.execute('create table t as select 1')",
        "[task:b] db.execute('insert into t values (2)')",
        "[task:c] " + FAIL_ONCE + "1 / 0",
        "(total,) = db.execute('select count(*) from t').fetchone()",
    )
    run(path, expect=1)
    refused = nbflow("run", path, "--resume", expect=1).stderr
    command = re.search(r"`nbflow (tasks clear reads --run .*?)`", " ".join(refused.split()))
    nbflow(*shlex.split(command[1]), "--yes")
    assert xcoms(run(path, "--resume"))["c"]["total"] == 2
    assert (project.root / "ran").read_text() == "saa"


def test_a_plot_goes_on_after_a_resume_under_agg(project):
    path = write_notebook(
        project.root / "plots.ipynb",
        "import matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot as plt",
        "[task:a] plt.plot([1]);",
        "[task:b] plt.plot([2]);",
        FAIL_ONCE + "1 / 0",
        "lines = len(plt.gca().lines)",
    )
    run(path, expect=1)
    assert xcoms(run(path, "--resume"))["b"]["lines"] == 2
