"""Starting, stopping and asking after the scheduler."""

import os
import sys
import sysconfig

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import print_json, print_rows

DAGS_SHOWN = 50


@click.command(epilog=examples("nbflow start"))
def start() -> None:
    """Start the scheduler in the background.

    It outlives this terminal, and from now on Jupyter starts it again when it is down.
    """
    from nbflow.client.text import status_line

    click.echo(status_line(client().scheduler.start()))


@click.command(epilog=examples("nbflow stop"))
def stop() -> None:
    """Stop the scheduler. Tasks that are running finish."""
    was_running = client().scheduler.stop()
    click.echo("The scheduler has stopped." if was_running else "The scheduler was not running.")


@click.command(epilog=examples("nbflow status", "nbflow status --json"))
@options.as_json
@click.option("--all", "every", is_flag=True, help=f"Not just the {DAGS_SHOWN} that ran last.")
def status(as_json: bool, every: bool) -> None:
    """Show the scheduler's state, and each DAG's runs."""
    from msgspec.structs import asdict

    from nbflow.client import text
    from nbflow.scheduler.upkeep.usage import disk_use

    found, errors = client().scheduler.status(), client().dags.errors()
    dags = client().dags.list() if as_json or every else client().dags.run_lately(DAGS_SHOWN)
    disk = disk_use(client().database) if client().exists() else None
    if as_json:
        print_json(asdict(found) | {"dags": dags, "errors": errors, "disk": disk})
        return
    click.echo(text.status_line(found).rstrip())
    if disk:
        click.echo(f"Disk: {disk}")
    if dags:
        click.echo()
        print_rows(text.dag_rows(dags), "table")
    if others := len(client().dags.ids()) - len(dags):
        click.echo(f"These ran last. `nbflow status --all` shows {others} more.")
    for error in errors:
        click.echo(f"Error: {error}")


@click.command(epilog=examples("nbflow scheduler"))
@click.option("-D", "--daemon", is_flag=True, help="In the background, as `nbflow start` does.")
@options.accepted("-s", "--skip-serve-logs")
@options.verbose
def scheduler(daemon: bool) -> None:
    """Run the scheduler in the foreground, until Ctrl-C."""
    if daemon:
        click.get_current_context().invoke(start)
    else:
        client().scheduler.serve()


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog=examples("nbflow lab", "nbflow lab --no-browser --port 8890"),
)
@click.argument("arguments", metavar="[JUPYTER OPTIONS]", nargs=-1, type=click.UNPROCESSED)
def lab(arguments: tuple[str, ...]) -> None:
    """Open JupyterLab, with the scheduler running."""
    from nbflow.client.text import status_line

    # Started by its path, as `make lab` does, `!nbflow` must still work in a cell and a terminal.
    scripts, path = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    if scripts not in path.split(os.pathsep):
        os.environ["PATH"] = os.pathsep.join((scripts, path))
    click.echo(status_line(client().scheduler.start()))
    client().close()
    os.execv(sys.executable, [sys.executable, "-P", "-m", "jupyterlab", *arguments])
