"""A value given at trigger time stays text in `!command`, and in the magics that run one."""

import json

import pytest

from tests.authoring.test_trigger_values import HOSTILE
from tests.notebook.test_runs import install_bare_python
from tests.support.commands import run, states, write, xcoms
from tests.support.notebooks import executed, write_notebook

PYTHON = "{__import__('pathlib').Path('pwned').touch()}"
LINES = [
    "!echo {v}",
    "!echo $v",
    "!echo '{v}'",
    '!echo "{v.upper().lower()}"',
    "out = !echo {v}",
    "%sx echo {v}",
    "%%sx\necho {v}",
    "%ls {v}",
    "%ls '{v}'",
    "get_ipython().system(f'echo {v}')",
]
TRY_EACH = """
for v in values:
    for line in LINES:
        try:
            exec(get_ipython().transform_cell(line))
        except Exception as error:
            refusals.add(type(error).__name__)
        if os.path.exists("pwned"):
            ran.append([v, line])
            os.remove("pwned")
refusals = sorted(refusals)
"""


def test_no_value_runs(project):
    setup = f"import os\nLINES, ran, refusals = {LINES!r}, [], set()"
    cells = "[parameters] values = ['x']", f"[task:a] {setup}", TRY_EACH
    write_notebook(project.root / "n.ipynb", *cells)
    found = xcoms(run("n.ipynb", "-p", "values", json.dumps([*HOSTILE, PYTHON])))["a"]
    assert (found["ran"], found["refusals"]) == ([], ["UnsafeValue"])


@pytest.mark.parametrize("kernel", ["python3", "other"])
def test_a_refusal_names_the_remedy_and_is_not_retried(project, monkeypatch, tmp_path, kernel):
    if kernel == "other":
        install_bare_python(project, monkeypatch, tmp_path)
    cells = "[parameters] v = 'x'", "[task:a, retries:2] !echo {v}"
    write_notebook(project.root / "n.ipynb", *cells, kernel=kernel)
    result = run("n.ipynb", "-p", "v", "x; touch pwned", expect=1)
    assert result["tasks"][0]["try_number"] == 1
    (error,) = executed(project)["cells"][-1]["outputs"]
    assert "shlex.quote(name)" in error["evalue"]
    shown = "".join(error["traceback"])
    assert "echo {v}" in shown and "fields.py" not in shown
    assert not (project.root / "pwned").exists()


@pytest.mark.parametrize("value", ["O'Brien & Sons; $5 | (EU)", PYTHON])
def test_a_quoted_value_arrives_whole(project, value):
    cell = """
    def local(inner):
        out = !printf %s {shlex.quote(inner)} | cat
        return list(out)
    plain = local(v)
    twice = %sx printf %s {shlex.quote(v)}
    twice = list(twice)
    os.environ["NAME"] = v
    passed = !printf %s "$$NAME" `true`
    passed = list(passed)
    """
    write_notebook(
        project.root / "n.ipynb", "[parameters] v = 'x'", "import os, shlex", f"[task:a]\n{cell}"
    )
    found = xcoms(run("n.ipynb", "-p", "v", value))["a"]
    assert found["plain"] == found["twice"] == found["passed"] == [value]


def test_ordinary_values_and_the_authors_own_code_work_as_in_jupyter(project):
    parameters = (
        "[parameters]\nregion = ''\nurl = ''\nflags = ''\ncode = ''\nown = 'echo a; echo b'"
    )
    cell = """
    import nbflow
    codes = {"North America": "NA"}
    said = !echo {region} {codes["North America"]} "{url}" {flags} | cat; {own}
    trusted = !{nbflow.trusted(code)}
    said, trusted = list(said), list(trusted)
    %env CHOSEN={url}
    chosen = %env CHOSEN
    """
    write_notebook(project.root / "n.ipynb", parameters, f"[task:a]\n{cell}")
    url = "https://a.example/?b=1&c=2"
    given = {
        "region": "North America",
        "url": url,
        "flags": "-n 3 --x=0.1",
        "code": "pwd >f; echo c",
    }
    found = xcoms(run("n.ipynb", "--conf", json.dumps(given)))["a"]
    assert found["said"] == [f"North America NA {url} -n 3 --x=0.1", "a", "b"]
    assert (found["trusted"], found["chosen"]) == (["c"], url)


def test_a_notebook_in_a_python_dag_is_guarded_and_keeps_its_own_pipes(project):
    cells = "[parameters] v = 'x'", "!echo own | cat > own", "!echo {v}"
    write_notebook(project.root / "dags/lib/n.ipynb", *cells)
    write(
        project.root / "dags/d.py",
        """
        from nbflow import DAG, PapermillOperator
        with DAG("d"):
            PapermillOperator(
                task_id="t", input_nb="lib/n.ipynb", parameters={"v": "{{ dag_run.conf.v }}"}
            )
        """,
    )
    assert states(run("dags/d.py", "--conf", '{"v": "x | touch pwned"}', expect=1)) == {
        "t": "failed"
    }
    assert sorted(each.name for each in project.root.glob("dags/lib/*")) == ["n.ipynb", "own"]


def outcomes(project, lines, **given):
    """For each line, the name of its error or None. None of them may start `./mark`."""
    (mark := write(project.root / "mark", "#!/bin/sh\ntouch pwned\n")).chmod(0o755)
    parameters = "[parameters] " + "\n".join(f"{name} = ''" for name in given)
    write_notebook(
        project.root / "n.ipynb", parameters, *(f"[raises-exception] {line}" for line in lines)
    )
    run("n.ipynb", "--conf", json.dumps(given | {"program": f"./{mark.name}"}))
    assert not (project.root / "pwned").exists()
    cells = executed(project)["cells"][2:]
    return [next((out["ename"] for out in c["outputs"] if "ename" in out), None) for c in cells]


def test_a_value_of_one_character_or_a_scripts_option_is_no_way_in(project):
    lines = [
        "!echo {end} {program}",
        "!echo {padded.strip()} {program}",
        "!echo {tick}{program}{tick}",
        "%sx echo {end} {program}",
        "get_ipython().system(f'echo {line} {program}')",
        "!{program}",
        "%%bash -s {option}\ntrue",
        '%%bash -s "$unquoting"\ntrue',
    ]
    given = {"end": ";", "padded": " & ", "tick": "`", "line": "x\n", "program": ""}
    given |= {"option": "-c 'true; ./mark'", "unquoting": '-c" "./mark'}
    assert outcomes(project, lines, **given) == ["UnsafeValue"] * len(lines)


def test_what_a_cell_has_around_its_fields_is_never_taken_for_a_value(project):
    lines = [
        'n = 1\n!echo {n} "{region}"',  # `1 "` is also a trace of `settings`.
        "!echo {n} \\\n  '{region}' {n} \"b\"",
        "!echo 'a;b' | cut -d'{end}' -f2; echo {n}",
        "%%bash -s {url}\ntrue",
        "!timeout {limit} true",
    ]
    given = {"region": "North America", "settings": '{"rate": 1, "b": 2}', "end": ";"}
    given |= {"url": "https://a.example/?b=1&c=2", "limit": "30s", "program": ""}
    assert outcomes(project, lines, **given) == [None] * len(lines)


def test_a_refusal_comes_back_from_a_pools_worker(project):
    cell = """
    import multiprocessing
    def work(text):
        !echo {text}
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(work, [v])
    """
    write_notebook(project.root / "n.ipynb", "[parameters] v = ''", cell)
    run("n.ipynb", "-p", "v", "x; touch pwned", expect=1)
    assert executed(project)["cells"][-1]["outputs"][-1]["evalue"].startswith("UnsafeValue: A ")


def test_what_was_trusted_stays_so_after_a_resume(project):
    write_notebook(
        project.root / "n.ipynb",
        "[parameters] code = ''",
        "[task:a] import nbflow\nline = f'{nbflow.trusted(code)} | cat'",
        "[task:b] open('ready').close()\nsaid = !{line}\nsaid = list(said)",
    )
    run("n.ipynb", "-p", "code", "echo 1; echo 2", expect=1)
    write(project.root / "ready", "")
    assert xcoms(run("n.ipynb", "--resume"))["b"]["said"] == ["1", "2"]


def test_each_branch_can_trust_the_same_value(project):
    branch = """
    !touch {mine}
    while not os.path.exists(other):
        time.sleep(0.01)
    !{nbflow.trusted(code)} | cat
    """
    write_notebook(
        project.root / "n.ipynb",
        "[parameters] code = ''",
        "import nbflow, os, time",
        *(
            f"[task:{mine}, after:, timeout:60]\n    mine, other = {mine!r}, {other!r}{branch}"
            for mine, other in ("ab", "ba")
        ),
    )
    assert set(states(run("n.ipynb", "-p", "code", "echo 1; echo 2")).values()) == {"success"}
