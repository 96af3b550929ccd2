"""`nbflow init`."""

import os
import shlex
from pathlib import Path

import click

from nbflow.cli.options import examples


@click.command(epilog=examples("nbflow init", "nbflow init my-project"))
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path | None) -> None:
    """Start a project with a working example.

    Files that exist already are left as they are.
    """
    from nbflow.client import Client
    from nbflow.system.project import Project

    root = (folder or Path(os.environ.get("NBFLOW_HOME") or ".").expanduser()).resolve()
    with Client(Project(root)) as client:
        notebook = shlex.quote(str(client.create_example().relative_to(root)))
    steps = [] if root == Path.cwd() else [f"cd {shlex.quote(str(folder or root))}"]
    steps += [
        f"nbflow run {notebook} -p region EU",
        f'nbflow schedule {notebook} "0 8 * * 1-5"',
        "nbflow lab",
    ]
    click.echo(f"The project in {root} is ready. Try:")
    click.echo("\n".join(f"  {step}" for step in steps))
