"""Notebooks in real kernels, through the real command. To stay quick, a run checks many things."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nbflow.model.lazy import skip_uri_grammar
from nbflow.notebook.kernelspecs import installed_kernels
from tests.support.commands import nbflow, run, states, write, xcoms
from tests.support.notebooks import executed, is_gone, log_of, notebook, printed, write_notebook
from tests.support.servers import require, wait_for

with skip_uri_grammar():
    import nbformat

ODD_TEXT = "'\"\\\n“é” {{ 1 + 1 }}"

AS_IN_RUN_ALL = [
    "import asyncio, multiprocessing, os, subprocess, sys\nimport numpy, pandas, sibling",
    "[parameters] r = 0.5\nz = 'x'\non = True\ns = ''",
    "[task:given] given = [r, z, on, s, '“é”', open('../.env').read(), sibling.value]",
    "%%task waits\nawaited = await asyncio.sleep(0, 5)",
    "[skip] raise RuntimeError",
    "[raises-exception] 1 / 0",
    "def negative(x):\n    return -x",
    """[task:forks]
    pool = multiprocessing.get_context("fork").Pool(2)
    mapped = pool.map(negative, [1, 2])
    left_behind = subprocess.Popen(["sleep", "999"], start_new_session=True).pid
    unclosed = open("unclosed.txt", "w")
    unclosed.write("kept");""",
    "import nbflow\ncontext = nbflow.context()",
    "[task:commands] !exit 3",
    "!cat",
    "%%bash --no-raise-error\nexit 4",
    "subprocess.run(['echo', 'from a child'], stdout=sys.stdout);",
    """[task:facts]
    from airflow.models import Variable
    seen = [context["ds"], context["params"]["r"], context["ti"].task_id, Variable.get("a", "b")]
    alike = [sys.path, sys.prefix, os.getcwd(), __name__, os.environ["NBFLOW_RUN"]]
    alike += [sorted(name for name in globals() if not name.startswith("_"))]
    drawn = numpy.random.random()
    pandas.DataFrame({"a": [1]})""",
]


def test_a_forked_and_a_fresh_kernel_both_do_what_run_all_does(project):
    folder = project.root / "notebooks"
    source = write_notebook(folder / "año 1 (v2).ipynb", *AS_IN_RUN_ALL)
    write(folder / "sibling.py", "value = 7")
    write(project.root / ".env", "A=1")
    before, found, outputs = source.read_bytes(), [], []
    given = ["-p", "r", "2", "-p", "z", "007", "-p", "on", "false", "-p", "s", ODD_TEXT]
    for number, method in enumerate(("fork", "fresh"), 1):
        env = os.environ | {"NBFLOW_START_METHOD": method, "LC_ALL": "C"}
        result = run(source, *given, "--date", "2030-01-31", env=env)
        values = xcoms(result)
        assert values["given"]["given"] == [2.0, "007", False, ODD_TEXT, "“é”", "A=1", 7]
        assert values["waits"]["awaited"] == 5 and values["forks"]["mapped"] == [-1, -2]
        assert values["facts"]["seen"] == ["2030-01-31", 2.0, "facts", "b"]
        assert is_gone(values["forks"]["left_behind"])
        assert (folder / "unclosed.txt").read_text() == "kept"
        log = log_of(project, "commands", number)
        assert "`exit 3` exited with status 3" in log and "status 4" in log
        (notes,) = (task["notes"] for task in result["tasks"] if task["task_id"] == "commands")
        assert "`exit 3` exited with status 3" in notes[0]
        assert "from a child" in log and "'python3'" in log_of(project, "given", number)
        found.append(values["facts"])
        outputs.append(executed(project, number))
    assert found[0]["alike"] == found[1]["alike"] and found[0]["drawn"] != found[1]["drawn"]
    assert source.read_bytes() == before

    forked, fresh = ([cell.get("outputs") for cell in each["cells"]] for each in outputs)
    assert forked == fresh and "text/html" in forked[-1][0]["data"]
    nbformat.validate(outputs[0])
    cells, papermill = outputs[0]["cells"], outputs[0]["metadata"]["papermill"]
    assert cells[2]["metadata"]["tags"] == ["injected-parameters"]
    assert cells[6]["outputs"][0]["ename"] == "ZeroDivisionError"
    assert "division by zero" in "".join(cells[6]["outputs"][0]["traceback"])
    assert [cell["execution_count"] for cell in cells[:7]] == [1, 2, 3, 4, 5, None, 6]
    assert (papermill["parameters"]["z"], papermill["exception"]) == ("007", None)


def test_each_way_to_fail_says_why_and_leaves_the_notebook(project):
    always = "trigger_rule:all_done"
    source = write_notebook(
        project.root / "n.ipynb",
        "import getpass, os, subprocess, sys, time",
        "[task:raises] print('so far')\nprices = {}\nprices['tea']",
        "print('never')",
        f"[task:asks, {always}] getpass.getpass()",
        f"[task:prompts, retries:2, retry_delay:999, {always}] input('Name? ')",
        f"[task:exits, {always}] sys.exit(1)",
        "print('never')",
        f"[task:script, {always}] %%bash\nfalse",
        f"""[task:hangs, timeout:0.5, {always}]
        child = subprocess.Popen(["sleep", "999"], start_new_session=True)
        print(child.pid, file=open("pid", "w"), flush=True)
        try:
            time.sleep(999)
        except KeyboardInterrupt:
            pass""",
        "print('never')",
        f"[task:dies, {always}] os.kill(os.getpid(), 9)",
        "print('never')",
        "[task:alert, trigger_rule:one_failed] told = True",
        "[task:work] print('never')",
    )
    done = nbflow("run", source, "--json", expect=1)
    result = json.loads(done.stdout)
    names = ("raises", "asks", "prompts", "exits", "script", "hangs", "dies")
    failed = dict.fromkeys(names, "failed")
    assert states(result) == failed | {"alert": "success", "work": "upstream_failed"}
    assert "KeyError: 'tea'" in done.stderr and "prices['tea']" in done.stderr
    assert "nbflow/notebook" not in done.stderr
    for task_id, words in {
        "asks": "no keyboard",
        "prompts": "no keyboard",
        "exits": "SystemExit: 1",
        "script": "exit status 1",
        "hangs": "Timed out",
        "dies": "SIGKILL",
    }.items():
        assert words in log_of(project, task_id)
    assert is_gone(int((project.root / "pid").read_text()))
    output = executed(project)
    nbformat.validate(output)
    assert "so far" in printed(output) and "never" not in printed(output)
    statuses = "".join(cell["metadata"]["papermill"]["status"][0] for cell in output["cells"])
    assert statuses == "cfpfffpffpfpcp" and output["metadata"]["papermill"]["exception"]


@pytest.mark.parametrize("leave", ["sys.exit(0)", "exit()", "raise nbflow.SkipTask('no news')"])
def test_an_early_exit_ends_the_run_cleanly(project, leave):
    source = write_notebook(
        project.root / "n.ipynb",
        "import sys, nbflow",
        f"[task:check] {leave}\nx = 1",
        "x = 1",
        "[task:work] x = 1",
        "[task:tidy, trigger_rule:all_done] had_x = 'x' in globals()",
        "[task:more] x = 1",
    )
    result = run(source)
    skipped = dict.fromkeys(["check", "work", "more"], "skipped")
    assert (result["state"], states(result)) == ("success", skipped | {"tidy": "success"})
    assert xcoms(result)["tidy"] == {"had_x": False}


def test_a_retry_outlives_its_kernel_and_a_resume_keeps_earlier_outputs(project):
    first = [
        "import os, pathlib, ipywidgets, numpy\nnumpy.set_printoptions(precision=2)",
        "out = ipywidgets.Output(); order = list(set('abcdefgh'))",
        "[task:a] n = 1\nprint('from a')\nwith open('runs', 'a') as file:\n    file.write('a')",
        """[task:b, retries:1, retry_delay:0]
        n += 1
        if not os.path.exists("died"):
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)
        with out:
            print("captured")
        print("from b", numpy.array([1 / 3]), order == list(set("abcdefgh")))""",
    ]
    source = write_notebook(project.root / "n.ipynb", *first, "[task:c] print('old')\n1 / 0")
    assert states(run(source, expect=1)) == {"a": "success", "b": "success", "c": "failed"}
    write_notebook(source, "[md] # New", *first, "[task:c] print('n is', n)")
    run(source, "--resume")
    assert printed(executed(project)) == "from a\nfrom b [0.33] True\nn is 2\n"
    assert (project.root / "runs").read_text() == "a"


def test_floods_bytes_and_progress_bars_leave_a_valid_notebook_and_a_tidy_log(project):
    source = write_notebook(
        project.root / "n.ipynb",
        "import os, tqdm, tqdm.notebook, ipywidgets",
        "[task:flood] for i in range(5000):\n    print(i, 'x' * 1000, flush=True)\nprint('end')",
        "[task:bytes] os.write(1, b'\\xff')\nprint('\\udcc3')",
        "[task:bars] for i in tqdm.tqdm(range(50), mininterval=0):\n    pass",
        "for i in tqdm.notebook.tqdm(range(5)):\n    pass",
        "shown = display('old', display_id=True)\nbox = ipywidgets.Output()\nbox",
        "shown.update('new')\nwith box:\n    print('boxed')",
    )
    assert run(source)["state"] == "success"
    output = executed(project)
    nbformat.validate(output)
    flood = output["cells"][1]["outputs"][0]["text"]
    assert flood.startswith("0 x") and flood.endswith("end\n") and "are cut here" in flood
    assert len(flood) < 2_100_000 and log_of(project, "flood").count("x\n") == 5000
    bars = [line for line in log_of(project, "bars").split("\n") if "/50" in line]
    assert len(bars) == 1 and "50/50" in bars[0] and "\r" not in bars[0]
    assert output["cells"][5]["outputs"][0]["data"]["text/plain"] == "'new'"
    (widgets,) = output["metadata"]["widgets"].values()
    by_model = {each["model_name"]: each["state"] for each in widgets["state"].values()}
    assert by_model["FloatProgressModel"]["value"] == 5
    assert by_model["OutputModel"]["outputs"][0]["text"] == "boxed\n"


def test_a_schedules_templates_are_rendered_and_its_secret_is_written_nowhere(project):
    secret = "s3cr\\et'&value"
    write_notebook(
        project.root / "n.ipynb",
        "from datetime import date\nimport nbflow",
        "[parameters] key = ''\nday = date.today()\nnote = ''",
        "[task:a] facts = [len(key), day.year, note]\nprint('shown')  # a remark",
        "[task:b] url = 'x?' + key\nprint(url, nbflow.Variable.get('db_password'))",
        "raise OSError(url)",
    )
    schedule = """
        notebook = "../n.ipynb"
        report = "reports/{{ ds }}.html"
        report_code = false
        output = "reports/{{ ds }}.ipynb"
        [params]
        key = "{{ var.value.api_token }}"
        day = "{{ ds }}"
    """
    path = write(project.dags / "daily.dag.toml", schedule)
    env = os.environ | {"AIRFLOW_VAR_API_TOKEN": secret, "AIRFLOW_VAR_DB_PASSWORD": "hunter22"}
    done = nbflow(
        "run", path, "--date", "2030-01-31", "-p", "note", "{{ ds }}", "--json", expect=1, env=env
    )
    assert xcoms(json.loads(done.stdout))["a"]["facts"] == [len(secret), 2030, "{{ ds }}"]
    report = (project.root / "reports" / "2030-01-31.html").read_text()
    assert "shown" in report and "a remark" not in report
    copy = (project.root / "reports" / "2030-01-31.ipynb").read_text()
    assert "x?*** ***" in printed(json.loads(copy))
    for text in (done.stdout, done.stderr, report, copy, log_of(project, "b")):
        assert "s3cr" not in text and "hunter22" not in text


def test_old_formats_run_and_give_valid_notebooks(project):
    cell = {
        "cell_type": "code",
        "language": "python",
        "input": ["x = 1"],
        "outputs": [],
        "metadata": {},
    }
    title = {"cell_type": "heading", "level": 1, "source": ["Old"], "metadata": {}}
    old = {
        "nbformat": 3,
        "nbformat_minor": 0,
        "metadata": {"name": ""},
        "worksheets": [{"cells": [title, cell]}],
    }
    bare = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "cells": [{"cell_type": "code", "source": ["x = 1"]}],
    }
    for number, data in enumerate((old, bare), 1):
        (project.root / "n.ipynb").write_text(json.dumps(data), encoding="utf-8-sig")
        assert xcoms(run("n.ipynb")) == {"notebook": {"x": 1}}
        nbformat.validate(executed(project, number))


def test_tasks_whose_cells_share_an_id_or_have_none_are_resumed(project):
    for name, ids in {"same": {"id": "same"}, "none": {}}.items():
        data = notebook("[task] x = 1", f"[task] y = x + len(open({name!r}).read())")
        data["cells"] = [{k: v for k, v in c.items() if k != "id"} | ids for c in data["cells"]]
        source = write(project.root / f"{name}.ipynb", json.dumps(data))
        first, second = states(run(source, expect=1))
        write(project.root / name, "ab")
        resumed = run(source, "--resume")
        assert {step["task_id"]: step["kept"] for step in resumed["resumed"]} == {
            first: True,
            second: False,
        }
        assert xcoms(resumed)[second] == {"y": 3}


def test_a_missing_kernel_has_a_stand_in_only_if_there_is_no_choice(project, monkeypatch):
    only = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    install_kernel(project, monkeypatch, "only", only, language="snake")
    source = write_notebook(project.root / "n.ipynb", "1", kernel="gone", language="snake")
    run(source)
    assert "in the kernel 'only'" in log_of(project, "notebook")
    assert executed(project)["metadata"]["kernelspec"]["name"] == "only"

    install_kernel(project, monkeypatch, "second", only, language="snake")
    said = nbflow("run", source, expect=2).stderr
    assert all(name in said for name in ("'gone'", "only", "second"))


def test_a_kernels_sockets_are_closed_to_other_users(project):
    code = """
        import os, ipykernel
        info = ipykernel.get_connection_info(unpack=True)
        places = (info["ip"], ipykernel.get_connection_file())
        found = [info["transport"], *(os.stat(os.path.dirname(p)).st_mode & 0o077 for p in places)]
    """
    result = run(write_notebook(project.root / "n.ipynb", code), umask=0)
    assert xcoms(result)["notebook"]["found"] == ["ipc", 0, 0]
    assert project.state.stat().st_mode & 0o077 == 0


def test_a_kernel_that_cannot_start_says_why(project, monkeypatch):
    argv = [sys.executable, "-m", "no_such_kernel", "{connection_file}"]
    install_kernel(project, monkeypatch, "broken", argv)
    done = nbflow("run", write_notebook(project.root / "n.ipynb", "1", kernel="broken"), expect=1)
    assert (
        "'broken' didn't start" in done.stderr and "No module named no_such_kernel" in done.stderr
    )


def test_a_kernel_with_its_own_provisioner_is_refused(project, monkeypatch):
    remote = {"kernel_provisioner": {"provisioner_name": "ssh-provisioner"}}
    install_kernel(project, monkeypatch, "far", ["python"], metadata=remote)
    done = nbflow("run", write_notebook(project.root / "n.ipynb", "1", kernel="far"), expect=2)
    assert "provisioner 'ssh-provisioner'" in done.stderr


def install_kernel(project, monkeypatch, name, argv, **more):
    spec = {"argv": argv, "display_name": name, "language": "python", **more}
    write(project.root / "jupyter" / "kernels" / name / "kernel.json", json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(project.root / "jupyter"))


def install_bare_python(project, monkeypatch, tmp_path):
    """The kernel "other", which lacks nbflow."""
    import ipykernel

    other = tmp_path / "other"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", other], check=True)
    (packages,) = other.glob("lib/*/site-packages")
    for package in Path(ipykernel.__file__).parents[1].iterdir():
        if "nbflow" not in package.name and package.suffix != ".pth":
            (packages / package.name).symlink_to(package)
    argv = [str(other / "bin" / "python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    install_kernel(project, monkeypatch, "other", argv)
    return other


def test_another_environments_python_runs_without_nbflow(project, monkeypatch, tmp_path, live):
    other = install_bare_python(project, monkeypatch, tmp_path)
    first = [
        "[parameters] n = 1",
        "[task:a] import os, sys\nprefix = sys.prefix\nitems = [n]",
        """[task:b, retries:1, retry_delay:0]
        items.append(2)
        if not os.path.exists("tried"):
            open("tried", "w").close()
            raise OSError""",
    ]
    source = write_notebook(project.root / "n.ipynb", *first, "[task:c] 1 / 0", kernel="other")
    values = xcoms(run(source, "-p", "n", "5", expect=1))
    assert values["a"]["prefix"] == str(other) and values["b"]["items"] == [5, 2]
    assert "no checkpoints" in log_of(project, "a")
    write_notebook(source, *first, "[task:c] total = sum(items)", kernel="other")
    assert xcoms(run(source, "--resume"))["c"] == {"total": 7}

    cell = "import sys; open('prefix', 'w').write(sys.prefix)"
    write_notebook(project.dags / "a.ipynb", cell, kernel="other", schedule="@once")
    live.start()
    live.unpause()
    wait_for(lambda: live.runs(state="success"), "the scheduled run")
    assert (project.dags / "prefix").read_text() == str(other)


def test_an_r_notebook_has_tags_parameters_retries_and_logs(project):
    require(shutil.which("R") and "ir" in installed_kernels(), "R with IRkernel")
    source = write_notebook(
        project.root / "n.ipynb",
        '[parameters] n <- 1  # How many\nlabel = "a # b"\non <- TRUE',
        '[task:a] total <- n * 2\ncat(label, on, total, "\\n")',
        """[task:b, retries:1, retry_delay:0]
        total <- total + 1
        if (!file.exists("tried")) { file.create("tried"); stop("first try") }
        cat("total", total, "\\n")""",
        '[task:c] stop("no luck")',
        kernel="ir",
        language="R",
    )
    given = ["-p", "n", "2.5", "-p", "label", '"\\é', "-p", "on", "no"]
    done = nbflow("run", source, *given, expect=1, env=os.environ | {"LC_ALL": "C.UTF-8"})
    assert '"\\é FALSE 5' in log_of(project, "a") and "no luck" in done.stderr
    assert "total 6" in printed(executed(project))


def test_branches_overlap_unless_they_share_what_cannot_be_saved(project):
    def meets(own, other):
        return f"""[task:{own}, after:load, timeout:30]
        {own} = [base, os.getpid()]
        open("{own}", "w").close()
        while not os.path.exists("{other}"):
            time.sleep(0.01)"""

    source = write_notebook(
        project.root / "n.ipynb",
        "import os, time\nwith open('setups', 'a') as file:\n    file.write('once')",
        "[task:load] base = 1\nnumbers = (n for n in range(9))",
        meets("left", "right"),
        meets("right", "left"),
        "[task:join] apart = left[1] != right[1]\nfirst = next(numbers)",
        "[task:one, after:join] second = next(numbers)",
        "[task:two, after:join] third = next(numbers)",
    )
    values = xcoms(run(source))
    assert values["join"] == {"apart": True, "first": 0}
    assert (values["one"], values["two"]) == ({"second": 1}, {"third": 2})
    assert (project.root / "setups").read_text() == "once"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks kernels")
def test_a_kernel_that_dies_after_its_fork_server_is_given_no_exit_status(project):
    cell = """[task:a]
    import os, time
    os.kill(server := os.getppid(), 9)
    while os.getppid() == server:
        time.sleep(0.01)
    os.kill(os.getpid(), 9)"""
    run(write_notebook(project.root / "n.ipynb", cell), expect=1)
    assert "The kernel died: it ended unexpectedly." in log_of(project, "a")
