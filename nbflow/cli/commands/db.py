"""`nbflow db`."""

import click

from nbflow.cli import options
from nbflow.cli.commands import db_upkeep
from nbflow.cli.options import client, confirm, examples


@click.group(epilog=examples("nbflow db migrate"))
def db() -> None:
    """Look after the project's database."""


@db.command(epilog=examples("nbflow db migrate"))
@options.verbose
def migrate() -> None:
    """Create or upgrade the database, as any command does when it first needs it."""
    click.echo(f"The database at {client().migrate()} is up to date.")


@db.command(epilog=examples("nbflow db reset --yes"))
@options.yes
@options.verbose
def reset(yes: bool) -> None:
    """Delete every run, variable, connection and pool. Files in dags/ stay."""
    confirm(f"Delete all that nbflow has recorded for {client().project.root}?", yes)
    client().reset()
    click.echo("The database is empty.")


for command in (db_upkeep.clean, db_upkeep.backup, db_upkeep.restore, db_upkeep.copy):
    db.add_command(command)

for old_name in ("init", "upgrade", "check"):
    db.add_command(click.Command(old_name, callback=migrate.callback, hidden=True))
