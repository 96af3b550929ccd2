"""Runs each page's fenced blocks, in order, in a project of the page's own.

A block that needs an outside server or never returns is only parsed. The line above it says so:
`<!-- not run: why -->`.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import click
import pytest

from nbflow.cli.main import cli as root_command
from nbflow.system.settings import read_settings
from tests.support.pages import PAGES, ROOT, blocks, name_of, prose

ABOUT_THE_CHECKOUT = ("airflow.md", "notebooks.md")  # The others use what `nbflow init` writes.
NEVER_RUN = ("lab", "scheduler", "webserver", "standalone", "celery", "service")
SHELL_HELPERS = ("eval", "sed", "cat", "echo", "printf")


def lines(code):
    """Each command's text and words, without the variables that are set before it."""
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            words.pop(0)
        if words:
            yield line, words


def command_of(words):
    """The real command that `nbflow WORDS` names, and its arguments."""
    command = root_command
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        command = command.get_command(click.Context(command), words[0])
        assert command, f"nbflow has no command {words[0]!r}"
        words = words[1:]
    return command, words


def parse_command(words):
    command, arguments = command_of(words)
    context = click.Context(command, **command.context_settings)
    _, extra, _ = command.make_parser(context).parse_args(arguments)
    assert context.allow_extra_args or extra[:1] in ([], ["&"], ["|"], [">"]), words


def parse(block):
    if block.language == "python":
        compile(block.code, "snippet", "exec")
    elif block.language == "toml":
        tomllib.loads(block.code)
    elif block.language == "sh":
        subprocess.run(["bash", "-n"], input=block.code, text=True, check=True)
        for _, (program, *words) in lines(block.code):
            if program == "nbflow":
                parse_command(words)
            elif program == "make":
                assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


def run_shell(code, cli):
    for line, (program, *words) in lines(code):
        is_ours = program == "nbflow" and words[0] not in NEVER_RUN
        assert is_ours or program in SHELL_HELPERS, f"Mark this block as not run: {line}"
        expected = int(found[1]) if (found := re.search(r"# Exits with (\d)", line)) else 0
        if line.startswith("nbflow") and not re.search(r"[$|<>]", line):
            cli(*words, expect=expected)
        else:
            assert subprocess.run(["bash", "-c", line]).returncode == expected, line


def run_python(code, cli, project):
    path = project.root / "snippet.py"
    path.write_text(code)
    if re.search(r"^(with DAG\(|@dag)", code, re.MULTILINE):
        cli("run", path)
    else:
        subprocess.run([sys.executable, path], check=True)


def run_toml(code, cli, project):
    is_schedule = "notebook" in tomllib.loads(code)
    path = project.dags / "snippet.dag.toml" if is_schedule else project.root / "nbflow.toml"
    path.write_text(code)
    if is_schedule:
        cli("check", path)
    else:
        read_settings(project.root)
    path.unlink()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_a_page_s_blocks_work(page, sandbox, cli):
    if page.name in ABOUT_THE_CHECKOUT:
        for folder in ("dags", "notebooks"):
            shutil.copytree(ROOT / folder, sandbox.root / folder, dirs_exist_ok=True)
    elif not any("nbflow init" in block.code for block in blocks(page)):
        cli("init")
    for block in blocks(page):
        if not block.is_run:
            parse(block)
        elif block.language == "sh":
            run_shell(block.code, cli)
        elif block.language == "python":
            run_python(block.code, cli, sandbox)
        elif block.language == "toml":
            run_toml(block.code, cli, sandbox)


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=name_of)
def test_commands_and_options_in_running_text_exist(page):
    for mention in re.findall(r"`nbflow ([^`]+)`", prose(page)):
        command, arguments = command_of(mention.split())
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        if not command.context_settings.get("ignore_unknown_options"):
            options = {word for word in arguments if re.fullmatch(r"--?[a-z][\w-]*", word)}
            assert options <= known | {"--help"}, mention
