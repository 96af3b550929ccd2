"""The `nbflow` command: its table of commands, and the one place where errors become exit codes."""

import atexit
import gc
import json
import sys
from importlib import import_module
from typing import NoReturn

import click

from nbflow.cli.options import examples
from nbflow.model.errors import InputError, NbflowError, NotFound
from nbflow.system.host import require_posix
from nbflow.system.imports import RARELY
from nbflow.version import __version__

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

# Each is `module:name` in `nbflow.cli.commands`, under its heading in the help.
SECTIONS = {
    "Run and schedule": {
        "init": "init:init",
        "lab": "scheduler:lab",
        "run": "run:run",
        "check": "check:check",
        "schedule": "schedule:schedule",
        "unschedule": "schedule:unschedule",
        "logs": "results:logs",
        "xcom": "results:xcom",
        "report": "results:report",
    },
    "The scheduler": {
        "start": "scheduler:start",
        "stop": "scheduler:stop",
        "status": "scheduler:status",
        "scheduler": "scheduler:scheduler",
        "service": "service:service",
        "doctor": "doctor:doctor",
    },
    "For a team": {
        "standalone": "webserver:standalone",
        "webserver": "webserver:webserver",
        "users": "users:users",
        "celery": "celery:celery",
    },
    "Manage": {
        "dags": "dags:dags",
        "tasks": "tasks:tasks",
        "variables": "variables:variables",
        "connections": "connections:connections",
        "pools": "pools:pools",
        "db": "db:db",
        "completion": "completion:completion",
    },
}

# Airflow 1.10's commands. They work, but the help leaves them out.
OLD_SPELLINGS = {
    "backfill": "backfill:backfill",
    "clear": "tasks:clear",
    "dag_state": "dag_runs:state",
    "delete_dag": "dags:delete",
    "initdb": "db:migrate",
    "list_dag_runs": "dag_runs:list_runs",
    "list_dags": "dags:list_dags",
    "list_tasks": "tasks:list_tasks",
    "next_execution": "dags:next_execution",
    "pause": "dags:pause",
    "render": "tasks:render",
    "resetdb": "db:reset",
    "show_dag": "dags:show",
    "task_state": "tasks:state",
    "test": "tasks:test",
    "trigger_dag": "dag_runs:trigger",
    "unpause": "dags:unpause",
    "upgradedb": "db:migrate",
}

# What people try first, and what does it.
GUESSES = {
    "help": "--help",
    "list": "dags list",
    "ls": "dags list",
    "resume": "run FILE --resume",
    "trigger": "dags trigger DAG_ID",
    "version": "--version",
}

COMMANDS = {name: where for section in SECTIONS.values() for name, where in section.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        where = COMMANDS.get(cmd_name) or OLD_SPELLINGS.get(cmd_name)
        return load_command(where) if where else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and args[0] not in COMMANDS | OLD_SPELLINGS:
            if meant := GUESSES.get(args[0]):
                raise NotFound(f"There is no command {args[0]!r}. Did you mean `nbflow {meant}`?")
            raise NotFound.among("command", args[0], COMMANDS, "`nbflow --help` lists them.")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [
                        (name.ljust(12), load_command(where).get_short_help_str(80))
                        for name, where in section.items()
                    ]
                )


def load_command(where: str) -> click.Command:
    module, _, name = where.partition(":")
    command: click.Command = getattr(import_module(f"nbflow.cli.commands.{module}"), name)
    return command


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples("nbflow init", "nbflow run notebooks/sales.ipynb -p region EU", "nbflow lab"),
)
@click.version_option(__version__, "--version", "-V", message="%(version)s")
def cli() -> None:
    """Run notebooks and Airflow DAGs, by hand or on a schedule."""


def main() -> None:
    # Else collecting garbage, among imports and at exit, takes a fifth of a short command's time.
    gc.set_threshold(RARELY)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # A log may hold any character, whatever the terminal's encoding.
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        require_posix()
        sys.exit(cli.main(prog_name="nbflow", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        if getattr(error, "option_name", None) in ("-p", "--param"):
            click.echo("Put a space between the name and the value: -p region EU", err=True)
        _leave(error.format_message(), error.exit_code)
    except click.Abort:
        click.echo("Stopped.", err=True)
        _leave("Stopped.", INTERRUPTED)
    except NbflowError as error:
        click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        _leave(str(error), BAD_INPUT if isinstance(error, InputError) else FAILED)
    except OSError as error:  # Such as a full disk.
        click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        _leave(str(error), FAILED)


def _leave(message: str, code: int) -> NoReturn:
    if "--json" in sys.argv:
        click.echo(json.dumps({"error": message}))
    sys.exit(code)
