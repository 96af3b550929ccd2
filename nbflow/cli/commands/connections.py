"""`nbflow connections`."""

import json
from typing import TYPE_CHECKING, Any

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples, typed_or_piped
from nbflow.cli.output import note, print_rows, write_export
from nbflow.model.errors import InputError

if TYPE_CHECKING:
    from nbflow.model.records import ConnectionRecord

ADD_EXAMPLE = "nbflow connections add shop --conn-uri postgres://ada@localhost:5432/shop"

show_secrets = click.option(
    "--show-secrets", "--show-values", is_flag=True, help="Print passwords and secret extras."
)
stored_conn_id = click.argument(
    "conn_id",
    shell_complete=options.completing(
        lambda reader, _: [each.conn_id for each in reader.connections.list()]
    ),
)


@click.group(epilog=examples(ADD_EXAMPLE, "nbflow connections test shop"))
def connections() -> None:
    """Keep the addresses and passwords of outside systems."""


@connections.command("list", epilog=examples("nbflow connections list -o json"))
@click.option("--conn-id", help="List only this one.")
@show_secrets
@options.output
@options.verbose
def list_connections(conn_id: str | None, show_secrets: bool, output: str) -> None:
    """List the stored connections."""
    found = client().connections.export(strict=False)
    _print([each for each in found if conn_id in (None, each.conn_id)], show_secrets, output)


@connections.command(epilog=examples("nbflow connections get shop -o json"))
@stored_conn_id
@show_secrets
@options.output
@options.accepted("--color", is_flag=False)
@options.verbose
def get(conn_id: str, show_secrets: bool, output: str) -> None:
    """Show one connection, from the environment or the database."""
    _print([client().connections.get(conn_id)], show_secrets, output)


@connections.command(epilog=examples(ADD_EXAMPLE, "nbflow connections add shop --conn-uri - < uri"))
@click.argument("conn_id")
@click.option("--conn-uri", help="type://login:password@host:port/schema?key=value")
@click.option("--conn-json", help="A JSON object with conn_type, host and so on.")
@click.option("--conn-type", "conn_type")
@click.option("--conn-host", "host")
@click.option("--conn-port", "port")
@click.option("--conn-schema", "schema")
@click.option("--conn-login", "login")
@click.option("--conn-password", "password")
@click.option("--conn-extra", "extra", help="A JSON object.")
@click.option("--conn-description", "description")
@click.option("--overwrite", is_flag=True, help="Replace a connection that has this id.")
@options.verbose
def add(
    conn_id: str, conn_uri: str | None, conn_json: str | None, overwrite: bool, **fields: str | None
) -> None:
    """Add a connection.

    A URI, JSON or password given as - is read from standard input, which keeps it out of the
    shell's history and the list of processes.
    """
    from nbflow.model.connection_formats import from_json, from_uri, to_json

    conn_id = conn_id.strip()
    given = {name: value for name, value in fields.items() if value is not None}
    if conn_uri and conn_json:
        raise InputError("Give --conn-uri or --conn-json, not both.")
    if not (conn_uri or conn_json or "conn_type" in given):
        raise InputError("Give --conn-uri, --conn-json or --conn-type.")
    if "password" in given:
        given["password"] = typed_or_piped(given["password"])
    if whole := conn_uri or conn_json:
        base = (from_uri if conn_uri else from_json)(conn_id, typed_or_piped(whole))
        given = to_json(base) | given
    connection = from_json(conn_id, given)
    if overwrite:
        client().connections.save(connection, keep_secrets=False)
    else:
        client().connections.add(connection)
    click.echo(f"Successfully added `conn_id`={conn_id}")


@connections.command(epilog=examples("nbflow connections delete shop"))
@stored_conn_id
@options.accepted("--color", is_flag=False)
@options.verbose
def delete(conn_id: str) -> None:
    """Delete a connection."""
    client().connections.delete(conn_id)
    click.echo(f"Successfully deleted connection with `conn_id`={conn_id}")


@connections.command(epilog=examples("nbflow connections test shop"))
@stored_conn_id
@options.verbose
def test(conn_id: str) -> int:
    """Try a connection. Exits 1 if it fails."""
    works, message = client().connections.test(conn_id)
    click.echo(f"Connection {'success' if works else 'failed'}! {message}")
    return 0 if works else 1


@connections.command("import", epilog=examples("nbflow connections import connections.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--overwrite", is_flag=True, help="Replace connections that exist already.")
@options.verbose
def import_connections(file: str, overwrite: bool) -> None:
    """Add connections from a .json, .yaml or .env file."""
    from nbflow.client import connection_files
    from nbflow.client.inputs import read_text

    given = connection_files.parse(read_text(file), file)
    done = client().connections.load(given, overwrite)
    for each in given:
        if each.conn_id in done:
            click.echo(f"Imported connection {each.conn_id}")
        else:
            click.echo(f"Passed over {each.conn_id}, which exists. --overwrite replaces it.")


@connections.command(epilog=examples("nbflow connections export connections.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "--file-format",
    "--format",
    type=click.Choice(["json", "yaml", "env"], case_sensitive=False),
    help="[default: by the file's name]",
)
@click.option(
    "--serialization-format",
    type=click.Choice(["uri", "json"], case_sensitive=False),
    default="uri",
    help="How a .env file spells each connection.",
)
@options.verbose
def export(file: str, file_format: str | None, serialization_format: str) -> None:
    """Write all connections to a file, secrets included."""
    from nbflow.client.connection_files import format_of, written

    found = client().connections.export()
    write_export(file, written(found, file_format or format_of(file), serialization_format))
    note(f"{len(found)} connections exported.")


def _print(found: "list[ConnectionRecord]", show_secrets: bool, output: str) -> None:
    from nbflow.client.connections import without_secrets
    from nbflow.model.connection_formats import to_json, to_uri

    rows = []
    for each in found if show_secrets else map(without_secrets, found):
        row: dict[str, Any] = {"conn_id": each.conn_id} | to_json(each)
        extra = row.pop("extra") or "{}"
        row["extra_dejson"] = json.loads(extra, strict=False) if extra.startswith("{") else extra
        if output != "table":
            row["get_uri"] = to_uri(each).replace("%2A%2A%2A", "***")
        rows.append(row)
    print_rows(rows, output, "No connections.")
