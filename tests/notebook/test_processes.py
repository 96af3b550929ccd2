"""What happens around a running notebook: edits, interrupts, kills and crowds."""

import os
import signal
import subprocess

import psutil
import pytest

from nbflow.client import Client
from tests.support.commands import COMMAND, nbflow, run, write, xcoms
from tests.support.notebooks import executed, is_gone, printed, write_notebook
from tests.support.servers import wait_for

HANGS = """[task:b]
print("so far", flush=True)
pathlib.Path("pid.partial").write_text(str(os.getpid()))
os.rename("pid.partial", "pid")
while not os.path.exists("go"):
    time.sleep(0.02)"""
IMPORTS = "import os, pathlib, time"


@pytest.fixture
def start(project):
    """Starts `nbflow run`, and returns it and its kernel's pid once the hanging cell is reached."""
    started = []

    def start(source, **env):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen([*COMMAND, "run", source], env=os.environ | env, **quiet))
        wait_for(lambda: (project.root / "pid").exists() or started[-1].poll() is not None)
        return started[-1], int((project.root / "pid").read_text())

    yield start
    for command in started:
        command.kill()
        command.wait()


@pytest.mark.parametrize(
    ("ending", "method"),
    [(signal.SIGINT, "fork"), (signal.SIGKILL, "fork"), (signal.SIGKILL, "fresh")],
)
def test_ending_the_command_leaves_a_notebook_and_no_kernel(project, start, ending, method):
    source = write_notebook(project.root / "n.ipynb", IMPORTS, "[task:a] print('done')", HANGS)
    command, kernel = start(source, NBFLOW_START_METHOD=method)
    if ending == signal.SIGKILL:
        wait_for(project.notebook_path(1).exists, "the notebook to be saved as it runs")
    command.send_signal(ending)
    command.wait()
    wait_for(lambda: is_gone(kernel), "the kernel's end")
    output = executed(project)
    assert printed(output).startswith("done\n")
    assert output["cells"][-1]["metadata"]["papermill"]["status"] in ("running", "failed")
    assert Client(project).runs.list("n")[0].state == "failed"


def test_a_timeout_leaves_no_kernel_though_the_cell_ignores_interrupts(project):
    setup = "import os, pathlib, signal, time\npathlib.Path('pid').write_text(str(os.getpid()))"
    deaf = "[task:a, timeout:0.5] signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(999)"
    result = run(write_notebook(project.root / "n.ipynb", setup, deaf), expect=1)
    assert result["state"] == "failed" and "Timed out after 0.5 s" in result["reason"]
    wait_for(lambda: is_gone(int((project.root / "pid").read_text())), "the kernel's end")


def test_a_killed_host_loses_no_finished_tasks_output(project, start):
    retried = HANGS.replace("task:b", "task:b, retries:1, retry_delay:0")
    source = write_notebook(project.root / "n.ipynb", IMPORTS, "[task:a] print('done')", retried)
    command, kernel = start(source, NBFLOW_START_METHOD="fresh")
    psutil.Process(kernel).parent().kill()
    wait_for(lambda: is_gone(kernel), "the kernel's end")
    (project.root / "go").touch()
    assert command.wait() == 0
    assert printed(executed(project)) == "done\nso far\n"


def test_a_run_keeps_its_copy_and_the_next_one_takes_the_edits(project, start):
    library = write(project.root / "lib.py", "class C:\n    n = 1")
    first = [
        f"{IMPORTS}\n%load_ext autoreload\n%autoreload 2",
        "[task:a] import lib\no = lib.C()",
        HANGS,
    ]
    source = write_notebook(project.root / "n.ipynb", *first, "[task:c] print('old')")
    command, _ = start(source)
    write_notebook(source, *first, "[task:c] n = lib.C.n")
    write(library, "class C:\n    n = 22")
    (project.root / "go").touch()
    assert command.wait() == 0 and printed(executed(project)).endswith("old\n")
    assert xcoms(run(source))["c"] == {"n": 22}


def test_the_source_is_never_written(project):
    source = write_notebook(project.root / "locked" / "n.ipynb", "x = 1")
    before = source.read_bytes()
    source.parent.chmod(0o555)
    try:
        assert run(source)["state"] == "success"
        nbflow("run", source, "--output", source, expect=2)
    finally:
        source.parent.chmod(0o755)
    assert source.read_bytes() == before and os.listdir(source.parent) == ["n.ipynb"]


def test_sixteen_kernels_start_at_once(project):
    write_notebook(
        project.root / "n.ipynb", "[parameters] n = 0", "import numpy\nx = numpy.random.random()"
    )
    dag = """
        from nbflow import DAG, NotebookGroup
        with DAG("crowd"):
            NotebookGroup.partial("each", "n.ipynb").expand(n=list(range(16)))
    """
    tasks = run(write(project.dags / "crowd.py", dag))["tasks"]
    assert [(task["state"], task["try_number"]) for task in tasks] == [("success", 1)] * 16
    assert len({task["xcom"]["x"] for task in tasks}) == 16


def test_separate_runs_start_their_kernels_at_once(live):
    write_notebook(live.project.dags / "a.ipynb", "x = 1", max_active_runs=16)
    with Client(live.project) as client:
        made = [client.runs.trigger("a").id for _ in range(16)]
    live.start()
    assert [live.ended(run).state for run in made] == ["success"] * 16
    assert {live.tasks(run)["notebook"].try_number for run in made} == {1}
