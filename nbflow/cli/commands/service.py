"""`nbflow service`."""

from typing import Literal

import click

from nbflow.cli.options import client, examples
from nbflow.model.errors import NbflowError

manager = click.option(
    "--manager", type=click.Choice(["systemd", "launchd"]), help="[default: this system's]"
)


@click.group(epilog=examples("nbflow service install"))
def service() -> None:
    """Keep the scheduler running across reboots."""


@service.command(epilog=examples("nbflow service install", "nbflow service install --print"))
@manager
@click.option("--print", "only_print", is_flag=True, help="Show the unit, and install nothing.")
@click.option(
    "--env", "variables", metavar="NAME", multiple=True, help="Keep this variable in the unit too."
)
def install(
    manager: Literal["systemd", "launchd"] | None, only_print: bool, variables: tuple[str, ...]
) -> None:
    """Write a systemd or launchd user unit for this project, and start it."""
    import shlex

    from nbflow.scheduler.upkeep import units

    unit = units.unit_for(client().project, manager, variables)
    if only_print:
        click.echo(unit.text, nl=False)
        return
    client().project.create()
    if unit.path.exists():
        units.apply(unit.disable)
    try:
        unit.write()
    except OSError as error:
        raise NbflowError(f"Can't write {unit.path}: {error.strerror}.") from None
    click.echo(f"Wrote {unit.path}")
    was_running = client().scheduler.stop()  # Else the unit's own would never be tried.
    if failure := units.apply(unit.enable):
        if was_running:
            client().scheduler.start()
        commands = " && ".join(map(shlex.join, unit.enable))
        click.echo(f"It isn't started yet, since {failure}\nIn a login session, run: {commands}")
    else:
        click.echo("The scheduler starts now, and whenever you log in. See `nbflow status`.")
        click.echo("Its tasks get paths and NBFLOW_* from this shell; --env NAME adds a variable.")
    if unit.path.suffix == ".service":
        click.echo("To have it run while you are logged out, run: loginctl enable-linger")


@service.command(epilog=examples("nbflow service uninstall"))
@manager
def uninstall(manager: Literal["systemd", "launchd"] | None) -> None:
    """Stop and remove this project's unit."""
    from nbflow.scheduler.upkeep import units

    unit = units.unit_for(client().project, manager)
    if not unit.path.exists():
        click.echo("This project has no unit.")
        return
    failure = units.apply(unit.disable)
    unit.path.unlink()
    click.echo(f"Removed {unit.path}" + (f", though {failure}" if failure else ""))
