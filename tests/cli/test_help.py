import os
import subprocess
import sys

import click
import pytest
from click.shell_completion import BashComplete

from nbflow.cli.main import COMMANDS, OLD_SPELLINGS, load_command
from nbflow.cli.main import cli as root
from tests.support.commands import nbflow


def every_command():
    for name, where in COMMANDS.items():
        yield [name]
        command = load_command(where)
        if isinstance(command, click.Group):
            yield from ([name, verb] for verb, each in command.commands.items() if not each.hidden)


def test_every_command_has_help_with_an_example_of_itself(cli):
    for words in every_command():
        assert f"nbflow {' '.join(words)}" in cli(*words, "--help").out.partition("Example")[2]


def test_old_spellings_work_but_are_not_listed(cli):
    assert "trigger_dag" not in cli("--help").out
    for name in OLD_SPELLINGS:
        assert cli(name, "--help").out.startswith(f"Usage: nbflow {name}")


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nbflow", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"sqlalchemy", "asyncio", "rich", "jinja2", "pendulum", "psutil"}


SLIPS = {
    "stauts": "Did you mean 'status'?",
    "resume sales": "`nbflow run FILE --resume`",
    "run sales.ipynb -p region=EU": "-p region EU",
    "schedule sales.ipynb weekdays at 08:00": "between quotes",
    "connections import /dev/null": "is empty",
}


@pytest.mark.parametrize(("words", "advice"), SLIPS.items())
def test_a_slip_gets_advice(cli, words, advice):
    assert advice in cli(*words.split(), expect=2).err


def test_json_is_one_value_even_for_bad_usage(cli):
    assert "FILE|DAG_ID" in cli("run", "--json", expect=2).json["error"]


def test_windows_is_pointed_to_wsl(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nbflow.system.host.sys", type("Sys", (), {"platform": "win32"}))
        assert "wsl --install" in cli("status", expect=2).err


def test_the_shell_completes_ids(cli, project):
    cli("init")
    cli("dags", "reserialize")
    cli("variables", "set", "region", "EU")
    cli("connections", "add", "shop", "--conn-type", "sqlite")
    offers = {
        "tasks test hello gr": ["greet"],
        "logs hello gr": ["greet"],
        "logs unknown ": [],
        "variables get ": ["region"],
        "connections test s": ["shop"],
        "pools get ": ["default_pool"],
    }
    completer = BashComplete(root, {}, "nbflow", "_NBFLOW_COMPLETE")
    for line, offered in offers.items():
        *words, typed = line.split(" ")
        assert [each.value for each in completer.get_completions(words, typed)] == offered, line
    assert "_NBFLOW_COMPLETE=bash_complete" in cli("completion", "bash").out
    asked = {
        "_NBFLOW_COMPLETE": "bash_complete",
        "COMP_WORDS": "nbflow dags pause he",
        "COMP_CWORD": "3",
    }
    assert nbflow(env=os.environ | asked).stdout == "plain,hello\n"


@pytest.mark.parametrize(
    ("words", "code"),
    {
        "status": 0,
        "stop": 0,
        "dags list": 0,
        "dags list-runs": 0,
        "dags list-import-errors": 0,
        "dags state a": 2,
        "logs a": 2,
        "xcom a": 2,
        "run a": 2,
        "run a.ipynb": 2,
        "check a.py": 2,
        "variables list": 0,
        "variables get a": 2,
        "variables delete a": 2,
        "connections list": 0,
        "pools list": 0,
    }.items(),
)
@pytest.mark.sqlite
def test_reading_starts_no_project(cli, project, words, code):
    project.dags.rmdir()
    cli(*words.split(), expect=code)
    assert not list(project.root.iterdir())
