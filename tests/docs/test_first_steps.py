"""Slips and wishes of someone's first hour."""

import sys

import pytest

from nbflow.client import Client
from tests.support.commands import write, xcoms
from tests.support.notebooks import write_notebook


def test_a_file_in_a_folder_below_is_suggested(cli):
    cli("init")
    assert "Did you mean 'notebooks/sales.ipynb'?" in cli("run", "sales.ipynb", expect=2).err


def test_a_schedule_takes_an_alert_and_a_setting_under_params_is_named(sandbox, cli):
    cli("init")
    alert = ["--alert", "team@example.com", "--alert-on", "failure,success"]
    cli("schedule", "notebooks/sales.ipynb", "@yearly", "-p", "region", "EU", *alert)
    path = sandbox.dags / "sales.dag.toml"
    with Client(sandbox) as client:
        (read,) = client.load(path).alerts
    assert (read.to, read.on) == ("team@example.com", ("failure", "success"))
    path.write_text(path.read_text() + "retries = 2\n")
    assert "Move it above [params]" in "".join(cli("check", path, expect=2))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_annotations_may_name_what_is_not_defined(project, cli):
    source = """
        from nbflow import DAG, task

        with DAG("lazy"):
            @task
            def pair(ds: Unknown) -> dict[str, Unknown]:
                return {"a": 1}

            pair()
    """
    assert (
        xcoms(cli("run", write(project.dags / "lazy.py", source), "--json").json)["pair"]["a"] == 1
    )

    define = "[task:a]\ndef double(x: Unknown):\n    return 2 * x"
    path = write_notebook(project.root / "n.ipynb", define, "[task:b] 1 / 0")
    cli("run", path, expect=1)
    write_notebook(path, define, "[task:b] y = double(2)")
    result = cli("run", path, "--resume", "--json").json
    assert (xcoms(result)["b"], result["tasks"][0]["try_number"]) == ({"y": 4}, 1)
