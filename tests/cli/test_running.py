"""`nbflow run` and `nbflow check`, and what reads their results."""

import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from nbflow.client import Client
from tests.support.commands import COMMAND, nbflow, states, write, xcoms
from tests.support.notebooks import is_gone, printed, write_notebook
from tests.support.servers import wait_for

FRAGILE = """
    from pathlib import Path
    from nbflow import DAG, task

    with DAG("etl", schedule="0 8 * * *", timezone="Asia/Tokyo", params={"n": 1}):
        @task
        def extract(params, ds):
            print("extracting")
            with open("ran", "a") as file:
                file.write("x")
            return [ds, params["n"]]

        @task
        def load(rows):
            return rows[1] / 0

        load(extract())
"""
SLEEPY = """
    import os, time
    from nbflow import DAG, task

    with DAG("sleepy"):
        @task
        def nap():
            open("pid.new", "w").write(str(os.getpid()))
            os.rename("pid.new", "pid")
            time.sleep(600)

        nap() >> task(lambda: None, task_id="after")()
"""


def test_a_python_dag_fails_is_mended_and_resumes(cli):
    write(Path("etl.py"), FRAGILE)
    failed = cli("run", "etl.py", "-p", "n", "6", "--date", "2020-03-01", expect=1)
    assert "✓ extract  success" in failed.out
    assert "return rows[1] / 0" in failed.err and "nbflow run etl.py --resume" in failed.err
    assert "nbflow/" not in failed.err
    assert "ZeroDivisionError" in cli("logs", "etl.py").out
    assert "extracting" in cli("logs", "etl", "extract").out

    write(Path("etl.py"), FRAGILE.replace("/ 0", "/ 2"))
    resumed = cli("run", "etl", "--resume", "--json")
    assert "kept  extract" in resumed.err and "runs  load     It failed." in resumed.err
    assert "before the file was edited" in resumed.err
    assert xcoms(resumed.json) == {
        "extract": {"return_value": ["2020-03-01", 6]},
        "load": {"return_value": 3.0},
    }
    assert [task["try_number"] for task in resumed.json["tasks"]] == [1, 2]
    assert resumed.json["edges"] == [["extract", "load"]]
    assert "ZeroDivisionError" in cli("logs", "etl", "load", "--try", "1").out
    assert cli("xcom", "etl", "load", "return_value").out == "3.0\n"

    assert all(step["kept"] for step in cli("run", "etl", "--resume", "--json").json["resumed"])
    assert Path("ran").read_text() == "x"
    assert "The parameter n changed" in cli("run", "etl", "--resume", "-p", "n", "8").out
    assert Path("ran").read_text() == "xx"
    cli("tasks", "clear", "etl", "-t", "load", "-y")
    assert xcoms(cli("run", "etl", "--resume", "--json").json)["load"] == {"return_value": 4.0}
    assert Path("ran").read_text() == "xx"


def test_a_notebook_resumes_after_its_cell_is_fixed(cli):
    cells = ["[parameters] n = 1", "[task:a] open('ran', 'a').write('x'); x = n * 2"]
    write_notebook(Path("sales.ipynb"), *cells, "[task:b] y = x + missing")
    failed = cli("run", "sales.ipynb", "-p", "n", "4", "--output", "out/first.ipynb", expect=1)
    assert "b failed in cell 3" in failed.err and "NameError" in failed.err
    assert f"Executed notebook: {Path('out/first.ipynb').resolve()}" in failed.err

    write_notebook(Path("sales.ipynb"), *cells, "[task:b] y = x + 1; print(y)")
    result = cli("run", "sales.ipynb", "--resume", "--json", "--output", "out/second.ipynb").json
    assert xcoms(result) == {"a": {"x": 8}, "b": {"y": 9}}
    assert Path("ran").read_text() == "x"
    assert printed(json.loads(Path("out/second.ipynb").read_text())) == "9\n"

    shutil.rmtree(".nbflow/runs/1/checkpoints")
    assert "runs " not in cli("run", "sales.ipynb", "--resume").out
    write_notebook(Path("sales.ipynb"), *cells, "[task:b] y = x + 2")
    assert "runs  a  It succeeded, but" in cli("run", "sales.ipynb", "--resume").out
    assert cli("xcom", "sales", "b", "y").out == "10\n"


def test_a_run_says_what_an_override_or_a_resume_cannot_do(cli):
    cells = ["[parameters] n = 1\nname = f'{n}.csv'", "[task:a] g = (i for i in [1])"]
    write_notebook(Path("n.ipynb"), *cells, "[task:b] import nbflow; nbflow.Variable.get('no')")
    failed = cli("run", "n.ipynb", "-p", "n", "2", expect=1)
    assert "Cell 1 computes 'name' from the default of 'n'" in failed.out
    assert "Variable.get('no')" in failed.err and "authoring" not in failed.err

    write_notebook(Path("n.ipynb"), *cells, "[task:b] next(g)")
    refused = cli("run", "n.ipynb", "--resume", "--output", "out.ipynb", expect=1)
    assert "needs 'g'" in refused.err and "To go on from here" not in refused.err
    assert "nbflow tasks clear n --run" in refused.err
    (shown,) = json.loads(Path("out.ipynb").read_text())["cells"][-1]["outputs"]
    assert "needs 'g'" in shown["evalue"]


def test_the_example_project_runs_and_is_never_overwritten(cli):
    cli("init")
    result = cli("run", "notebooks/sales.ipynb", "-p", "region", "EU", "--json").json
    assert set(states(result).values()) == {"success"}
    assert "coffee" in cli("xcom", "sales", "summarise", "by_product").out
    assert "HELLO, YOU!" in cli("run", "hello", "-p", "name", "you", "--logs").out
    Path("dags/hello.py").write_text("mine")
    cli("init")
    assert Path("dags/hello.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    {
        "a.ipynb -p m 1": "no parameter 'm'",
        "a.ipynb -p n many": "'n' must be a whole number",
        "untagged.ipynb -p n 2": "tagged 'parameters'",
        "cut.ipynb": "cut.ipynb",
        "a.ipynb --conf {n:1}": "isn't valid JSON",
        "a.ipynb --conf [1]": "must be a JSON object",
        "a.ipynb --date someday": "isn't a date",
        "a.ipynb --dag b": "no DAG in a.ipynb called 'b'",
        "a.ipynb --output ./a.ipynb": "names the source",
        "a.ipynb --output link.ipynb": "names the source",
        "a.ipynb --resume": "no run to resume",
        "aa.ipynb": "Did you mean 'a.ipynb'?",
        "a": "Did you mean the file a.ipynb?",
        "dags/": "is a folder",
        "pooled.ipynb": "Cell 1: There is no pool 'etl'",
        "pooled.py": "Task a: There is no pool 'etl'",
    }.items(),
)
def test_bad_input_exits_2_before_anything_runs(cli, project, words, cause):
    source = write_notebook(Path("a.ipynb"), "[parameters] n = 1").read_bytes()
    write_notebook(Path("untagged.ipynb"), "n = 1")
    Path("cut.ipynb").write_bytes(source[:-20])
    write_notebook(Path("pooled.ipynb"), "[task:a, pool:etl] 1")
    Path("pooled.py").write_text(
        "from nbflow import DAG, EmptyOperator\n"
        "with DAG('p'): EmptyOperator(task_id='a', pool='etl')"
    )
    Path("link.ipynb").symlink_to("a.ipynb")
    done = cli("run", *words.split(), "--json", expect=2)
    assert cause in done.err and cause in done.json["error"]
    assert Path("a.ipynb").read_bytes() == source
    assert not project.state.exists()


def test_a_value_that_json_cannot_hold_exactly_is_still_shown(cli):
    source = """
        from decimal import Decimal
        from nbflow import DAG, task

        with DAG("odd"):
            task(lambda: {(1, None): Decimal("1.5")}, task_id="a")()
    """
    result = cli("run", write(Path("odd.py"), source), "--json").json
    assert xcoms(result) == {"a": {"return_value": {"(1, None)": "1.5"}}}
    assert '{"(1, None)": "1.5"}' in cli("xcom", "odd").out


def test_check_reports_each_file_of_a_folder(cli, project):
    write(project.dags / "etl.py", FRAGILE)
    write(project.dags / "helper.py", "DAG_OWNER = 'me'")
    write(project.dags / "broken.py", "import nbflow\n1 / 0")
    for folder in ("one", "two"):
        write_notebook(project.dags / folder / "twin.ipynb", "x = 1")
    report = cli("check", "dags", "gone.py", "--json", expect=2).json
    (etl,) = report["dags"]
    assert (etl["tasks"], etl["edges"]) == (["extract", "load"], [["extract", "load"]])
    assert all(run["run_after"].endswith("T23:00:00+00:00") for run in etl["next_runs"])
    assert sorted(error["file"] for error in report["errors"]) == [
        "dags/broken.py",
        "dags/one/twin.ipynb",
        "dags/two/twin.ipynb",
        "gone.py",
    ]
    assert "defines no DAG" in cli("check", "dags/helper.py", expect=2).err
    assert not Path("ran").exists() and not project.state.exists()


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        (signal.SIGINT, "Ctrl-C"),
        (signal.SIGTERM, "SIGTERM"),
        (signal.SIGKILL, "killed"),
        (0, "by hand"),
    ],
)
def test_a_stopped_run_fails_and_leaves_no_process(cli, number, reason):
    write(Path("sleepy.py"), SLEEPY)
    with subprocess.Popen(
        [*COMMAND, "run", "sleepy.py", "--json"], stdout=subprocess.PIPE
    ) as process:
        try:
            wait_for(Path("pid").exists)
            process.send_signal(number) if number else cli("dags", "cancel", "sleepy")
            printed_json = process.communicate()[0]
        finally:
            process.kill()
    if number != signal.SIGKILL:
        assert process.returncode == 1
        assert states(json.loads(printed_json)) == {"nap": "failed", "after": "skipped"}
    (run,) = cli("dags", "list-runs", "-o", "json").json
    assert run["state"] == "failed" and reason in run["reason"]
    wait_for(lambda: is_gone(int(Path("pid").read_text())))


def test_a_terminal_gets_live_progress_and_a_pipe_plain_lines(project):
    write(Path("etl.py"), FRAGILE.replace("/ 0", "/ 2"))
    assert "\x1b" not in nbflow("run", "etl.py").stdout
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [*COMMAND, "run", "etl.py"], stdout=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        with suppress(OSError):  # Linux's way to say that the terminal has closed.
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert b"\x1b[" in shown and b"Ctrl-C cancels" in shown and b"etl succeeded" in shown


@pytest.mark.parametrize("first", ["dags/n.ipynb", "reports/n.ipynb"])
def test_notebooks_of_one_name_keep_their_runs_apart(project, first):
    def run(*arguments):
        ran = json.loads(nbflow("run", *arguments, "--json", expect=None).stdout)
        return ran["dag_id"], ran["tasks"][-1]["xcom"]

    write_notebook(Path(first), "x = 1")
    write_notebook(Path("drafts/n.ipynb"), "[task:a] x = 2", "[task:b] y = x / 0")
    assert run(first) == ("n", {"x": 1})
    assert run("drafts/n.ipynb") == ("drafts.n", {})
    write_notebook(Path("drafts/n.ipynb"), "[task:a] x = 2", "[task:b] y = x * 2")
    assert run("drafts.n", "--resume") == ("drafts.n", {"y": 4})
    dags = Client(project).dags
    assert [dags.resolve(each) for each in (first, "drafts/n.ipynb")] == ["n", "drafts.n"]
