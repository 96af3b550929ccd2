"""`nbflow variables`."""

import json
from typing import Literal

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples, typed_or_piped
from nbflow.cli.output import note, print_rows, write_export
from nbflow.model.errors import InputError, NotFound

stored_key = click.argument(
    "key",
    shell_complete=options.completing(
        lambda reader, _: [each.key for each in reader.variables.list()]
    ),
)


@click.group(epilog=examples("nbflow variables set region EU", "nbflow variables list"))
def variables() -> None:
    """Keep named values for tasks and templates."""


@variables.command("list", epilog=examples("nbflow variables list -o json"))
@options.output
@options.verbose
def list_variables(output: str) -> None:
    """List the variables' keys."""
    print_rows([{"key": each.key} for each in client().variables.list()], output, "No variables.")


@variables.command(epilog=examples("nbflow variables get region --default EU"))
@stored_key
@click.option("-d", "--default", help="Print this if there is no such variable.")
@click.option("-j", "--json", "is_json", is_flag=True, help="Check that the value is JSON.")
@options.verbose
def get(key: str, default: str | None, is_json: bool) -> None:
    """Print a variable's value."""
    try:
        value = client().variables.get(key)
    except NotFound:
        if default is None:
            raise
        value, is_json = default, False
    try:
        parsed = json.loads(value) if is_json else value
    except ValueError:
        raise InputError(f"The variable {key!r} isn't JSON. Leave out --json.") from None
    click.echo(parsed if isinstance(parsed, str) else json.dumps(parsed))


@variables.command(
    "set",
    context_settings={"ignore_unknown_options": True},  # A value may be a negative number.
    epilog=examples("nbflow variables set region EU", "nbflow variables set api_token - < token"),
)
@stored_key
@click.argument("value")
@click.option("--description", help="What it is for.")
@click.option("-j", "--json", "is_json", is_flag=True, help="Store the value as JSON.")
@options.verbose
def set_variable(key: str, value: str, description: str | None, is_json: bool) -> None:
    """Set a variable. A VALUE of - is read from standard input.

    One whose key holds a word such as token, secret or password is masked wherever it shows.
    """
    value = typed_or_piped(value)
    if is_json:
        try:
            json.loads(value)
        except ValueError:
            value = json.dumps(value)
    client().variables.set(key, value, description)
    click.echo(f"Variable {key} created")


@variables.command(epilog=examples("nbflow variables delete region"))
@stored_key
@options.verbose
def delete(key: str) -> None:
    """Delete a variable."""
    client().variables.delete(key)
    click.echo(f"Variable {key} deleted")


@variables.command("import", epilog=examples("nbflow variables import variables.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "-a",
    "--action-on-existing-key",
    "existing",
    type=click.Choice(["overwrite", "fail", "skip"]),
    default="overwrite",
    show_default=True,
)
@options.verbose
def import_variables(file: str, existing: Literal["overwrite", "fail", "skip"]) -> None:
    """Set variables from a JSON file."""
    from nbflow.client.inputs import parse_object, read_text

    given = parse_object(read_text(file), file)
    done = client().variables.load(given, existing)
    click.echo(f"{len(done)} of {len(given)} variables successfully updated.")


@variables.command(epilog=examples("nbflow variables export variables.json"))
@click.argument("file", type=click.Path(allow_dash=True))
@options.verbose
def export(file: str) -> None:
    """Write all variables to a JSON file, secrets included."""
    found = client().variables.export()
    write_export(file, json.dumps(found, indent=4))
    note(f"{len(found)} variables exported.")
