"""`nbflow schedule` and `nbflow unschedule`."""

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import note, print_json
from nbflow.model.errors import InputError


@click.command(
    context_settings={"allow_extra_args": True},
    epilog=examples(
        'nbflow schedule sales.ipynb "0 8 * * 1-5" -p region EU',
        'nbflow schedule sales.ipynb @daily --dag sales_us -p day "{{ ds }}"',
    ),
)
@click.argument("notebook", type=click.Path())
@click.argument("cron")
@click.option("--timezone", metavar="ZONE", help="Such as Europe/Madrid. [default: yours]")
@options.params
@click.option("--dag", "dag_id", metavar="ID", help="An id, to give a notebook several schedules.")
@click.option("--retries", type=int, help="How often to try a failed task again.")
@click.option("--catchup/--no-catchup", default=None, help="Run every tick that was missed.")
@click.option("--alert", metavar="TO", help="A mail address, slack:#channel or a webhook's URL.")
@click.option("--alert-on", metavar="EVENTS", help="Any of failure,success,deadline.")
@options.as_json
def schedule(
    notebook: str,
    cron: str,
    timezone: str | None,
    params: tuple[tuple[str, str], ...],
    dag_id: str | None,
    as_json: bool,
    **settings: object,
) -> None:
    """Run a notebook on a schedule.

    Writes dags/ID.dag.toml, and makes sure that the scheduler runs. Doing it again changes the
    schedule and keeps the file's other settings.
    """
    from nbflow.client.text import schedule_lines

    if click.get_current_context().args:
        raise InputError('Put the schedule between quotes, as in "0 8 * * 1-5".')
    given = {key: value for key, value in settings.items() if value is not None}
    saved = client().schedules.save(notebook, cron, timezone, dict(params) or None, dag_id, given)
    if as_json:
        print_json(saved)
    else:
        click.echo("\n".join(schedule_lines(saved)))
    for missing in client().schedules.missing_connections(str(given.get("alert", "")).split(",")):
        note(
            f"Alerts can't be sent until you add their connection:\n  nbflow connections add "
            f"{missing.conn_id} --conn-uri {missing.conn_type}://LOGIN:PASSWORD@HOST:PORT"
        )


@click.command(epilog=examples("nbflow unschedule sales"))
@options.target
def unschedule(target: str) -> None:
    """Remove a notebook's schedule. Its history stays."""
    click.echo(f"Removed {client().schedules.remove(target)}.")
