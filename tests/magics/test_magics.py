"""The magics, in a real kernel."""

import os
import re
import shlex
import tomllib
from pathlib import Path
from textwrap import dedent

import pytest
from jupyter_client.manager import start_new_kernel

from nbflow.client import Client
from tests.support.commands import COMMAND, run, xcoms
from tests.support.notebooks import write_notebook
from tests.support.servers import wait_for


@pytest.fixture
def cell(project):
    environment = os.environ | {"JPY_SESSION_NAME": str(project.root / "this.ipynb")}
    manager, kernel = start_new_kernel(cwd=str(project.root), env=environment)

    def execute(code, expect="ok"):
        parts = []

        def collect(message):
            content = message["content"]
            parts.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            parts.extend(content.get("traceback", ()))

        reply = kernel.execute_interactive(dedent(code).strip(), output_hook=collect, timeout=120)
        text = re.sub(r"\x1b\[[\d;]*m", "", "".join(parts))
        assert reply["content"]["status"] == expect, text
        return text

    execute.manager, execute.kernel = manager, kernel
    execute("%load_ext nbflow")
    yield execute
    kernel.stop_channels()
    manager.shutdown_kernel(now=True)


def test_loading_is_light_and_the_task_line_changes_nothing(cell):
    assert cell("import sys; {'sqlalchemy', 'click', 'jinja2'} & set(sys.modules)") == "set()"
    assert cell("%%task a retries=2\nimport asyncio\nawait asyncio.sleep(0, 5)") == "5"
    assert cell("%%task b\n%%bash\necho hi") == "hi\n"
    assert "line 3" in cell("%%task c\nx = 1\n1 / 0", expect="error")
    assert cell("from airflow import DAG; DAG.__module__.split('.')[0]") == "'nbflow'"
    said = cell("import nbflow\nnbflow.Variable.get('absent')", expect="error")
    assert "line 2" in said and "authoring" not in said
    assert "Did you mean 'resume'?" in cell("%nbflow resum", expect="error")
    assert "Name the file" in cell("%nbflow run", expect="error")
    assert "Example: %nbflow run" in cell("%nbflow run --help")


def test_this_notebook_fails_is_debugged_and_resumes(cell):
    cells = ["[parameters] n = 1; names = []", "[task:a] x = n * 2; print('doubled', names)"]
    cells.append("import nbflow; context = nbflow.context(); listed = [x]")
    write_notebook(Path("this.ipynb"), *cells, "[task:b]\ndef f(k):\n    return k / 0\ny = f(x)")
    assert "a" in cell("%nbflow graph")
    said = cell("who = ['a b']\nresult = %nbflow run -p n 4 -p names $who  # A comment's fine.")
    assert "Using this.ipynb, saved" in said and "ZeroDivisionError" in said
    assert cell("str(result.state)") == "'failed'"
    assert "doubled ['a b']" in cell("%nbflow logs --task a")
    assert "[8]" in cell("%nbflow xcom this a")
    assert cell("%nbflow logs a") == cell("%nbflow logs --task a")
    for view in ("graph", "grid", "status", "status this"):
        assert "this" in cell(f"%nbflow {view}")

    said = cell("%nbflow debug")
    assert "Cell 4:\ndef f(k):" in said and "k = 8" in said
    assert cell("x, frame_locals['k']") == "(8, 8)"
    assert cell("context['params']['n'], context['run_id'] == result.run_id") == "(4, True)"
    assert "before a" in cell("del n\n%nbflow restore --task a --before")
    assert cell("n") == "4"

    write_notebook(Path("this.ipynb"), *cells, "[task:b] y = x + 1")
    said = cell("%nbflow resume")
    assert "kept  a" in said and "this succeeded" in said and "RunResult" not in said


def test_a_dag_from_a_cell_runs_each_task_in_its_own_process(cell):
    cell("""
        import os, threading
        from nbflow import dag, task
        FACTOR = 3

        @dag
        def mine(n=1):
            @task
            def scale(n):
                return [os.getpid(), n * FACTOR]

            @task
            def check(pair):
                assert pair[1] > 3, "too small"
                return [os.getpid(), pair[1]]

            check(scale(n))
    """)
    assert 'assert pair[1] > 3, "too small"' in cell("%nbflow run mine")
    cell("""result = %nbflow run mine --conf '{"n": 2}'""")
    cell("first, second = (each.xcom['return_value'] for each in result.tasks)")
    assert cell("second[1], len({first[0], second[0], os.getpid()})") == "(6, 3)"
    assert "scale" in cell("mine()")
    assert "another process" in cell("FACTOR = threading.Lock()\n%nbflow run mine", expect="error")


def test_a_notebook_awaits_inside_this_kernels_own_event_loop(cell):
    write_notebook(Path("this.ipynb"), "import asyncio", "[task:a] x = await asyncio.sleep(0, 5)")
    cell("import asyncio\nawait asyncio.sleep(0)\nresult = %nbflow run")
    assert cell("result.tasks[0].xcom") == "{'x': 5}"


def test_a_dag_from_a_cell_has_the_defaults_of_the_package_last_imported(cell):
    make = """
        with DAG("d", start_date=datetime(2020, 1, 1)) as d:
            task(lambda **context: "execution_date" in context, task_id="legacy")()
        result = %nbflow run d
        d.catchup, result.tasks[0].xcom["return_value"]
    """
    cell("from datetime import datetime\nfrom nbflow import DAG, task")
    cell("from airflow import DAG\nfrom airflow.decorators import task")
    assert cell(make).endswith("(True, True)")
    cell("from airflow.sdk import DAG, task")
    assert cell("DAG('d').dialect.value") == "'airflow3'"
    cell("from nbflow import DAG, task")
    assert cell(make).endswith("(False, False)")


def test_interrupting_the_kernel_cancels_the_run(cell):
    write_notebook(Path("slow.ipynb"), "import time; open('began', 'w').close(); time.sleep(600)")
    cell.kernel.execute("%nbflow run slow.ipynb")
    wait_for(Path("began").exists)
    cell.manager.interrupt_kernel()
    assert cell.kernel.get_shell_msg(timeout=120)["content"]["status"] == "error"
    with Client() as client:
        assert client.runs.find("slow").reason.startswith("Cancelled")


def test_scheduling_triggering_and_backfilling(cell):
    write_notebook(Path("this.ipynb"), "[parameters] day = ''", "seen = day")
    with Client() as client:
        try:
            assert "next:" in cell('%nbflow schedule 0 0 1 1 * --timezone UTC -p day "{{ ds }}"')
            written = tomllib.loads(Path("dags/this.dag.toml").read_text())
            assert (written["schedule"], written["params"]) == ("0 0 1 1 *", {"day": "{{ ds }}"})
            assert "success" in cell("%nbflow backfill -s 2020-01-01 -e 2020-12-31")
            assert client.tasks.xcoms("this", key="seen")[0].value == "2020-01-01"
            assert "queued" in cell("%nbflow trigger this -p day now")
            assert wait_for(lambda: client.runs.find("this").ended_at)
            assert client.tasks.xcoms("this", key="seen")[0].value == "now"
        finally:
            client.scheduler.stop()


def test_a_notebook_cannot_start_itself(project):
    lines = ("run this.ipynb", "schedule this.ipynb @daily", "trigger", "logs other.ipynb", "graph")
    magics = [f"%nbflow {line}" for line in lines]
    command = f"!{shlex.join(COMMAND)} run this.ipynb"
    write_notebook(Path("this.ipynb"), "%load_ext nbflow", *magics, command, "%%task last\nx = 1")
    assert xcoms(run("this.ipynb")) == {"last": {"x": 1}}
    with Client() as client:
        assert len(client.runs.list()) == 1
    assert not list(project.dags.iterdir())
