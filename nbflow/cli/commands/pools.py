"""`nbflow pools`."""

import json
from typing import TYPE_CHECKING

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import note, print_rows, write_export

if TYPE_CHECKING:
    from nbflow.client.views import PoolView

stored_name = click.argument(
    "name",
    shell_complete=options.completing(
        lambda reader, _: [each.name for each in reader.pools.list()]
    ),
)


@click.group(epilog=examples("nbflow pools set warehouse 4 'Queries at once'"))
def pools() -> None:
    """Limit how many tasks run at once."""


@pools.command("list", epilog=examples("nbflow pools list -o json"))
@options.output
@options.verbose
def list_pools(output: str) -> None:
    """List the pools."""
    _print(client().pools.list(), output)


@pools.command(epilog=examples("nbflow pools get warehouse"))
@stored_name
@options.output
@options.verbose
def get(name: str, output: str) -> None:
    """Show one pool."""
    _print([client().pools.get(name)], output)


@pools.command(
    "set",
    context_settings={"ignore_unknown_options": True},  # For -1.
    epilog=examples("nbflow pools set warehouse 4 'Queries at once'"),
)
@stored_name
@click.argument("slots", type=int)
@click.argument("description", default="")
@click.option("--include-deferred", is_flag=True, hidden=True)
@options.output
@options.verbose
def set_pool(name: str, slots: int, description: str, include_deferred: bool, output: str) -> None:
    """Add or change a pool. -1 slots means no limit."""
    fields = {"slots": slots, "description": description, "include_deferred": include_deferred}
    _print(client().pools.load({name: fields}), output)


@pools.command(epilog=examples("nbflow pools delete warehouse"))
@stored_name
@options.output
@options.verbose
def delete(name: str, output: str) -> None:
    """Delete a pool."""
    pool = client().pools.get(name)
    client().pools.delete(name)
    if output == "table":
        click.echo(f"Pool {name} deleted")
    else:
        _print([pool], output)


@pools.command("import", epilog=examples("nbflow pools import pools.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@options.verbose
def import_pools(file: str) -> None:
    """Set pools from a JSON file."""
    from nbflow.client.inputs import parse_object, read_text

    done = client().pools.load(parse_object(read_text(file), file))
    click.echo(f"Uploaded {len(done)} pool(s)")


@pools.command(epilog=examples("nbflow pools export pools.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@options.verbose
def export(file: str) -> None:
    """Write all pools to a JSON file."""
    found = client().pools.export()
    write_export(file, json.dumps(found, indent=4))
    note(f"{len(found)} pools exported.")


def _print(found: "list[PoolView]", output: str) -> None:
    rows = [
        {"pool": each.name, "slots": each.slots, "used": each.used, "description": each.description}
        for each in found
    ]
    print_rows(rows, output)
