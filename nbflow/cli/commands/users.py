"""`nbflow users`."""

import secrets
from collections.abc import Iterable
from typing import Any

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import print_rows
from nbflow.model.errors import InputError

username = click.option("-u", "--username", required=True)
role = click.option("-r", "--role", required=True, help="Admin, Op, User or Viewer.")
password = click.option("-p", "--password", help="`-` reads it from standard input. [default: ask]")
random_password = click.option(
    "--use-random-password", is_flag=True, help="Make one, and print it."
)


@click.group(epilog=examples("nbflow users create -u analyst -r User"))
def users() -> None:
    """Manage the web server's users and API tokens."""


@users.command(epilog=examples("nbflow users create -u analyst -r User --use-random-password"))
@username
@role
@password
@random_password
@click.option("-f", "--firstname", default="")
@click.option("-l", "--lastname", default="")
@click.option("-e", "--email", default="")
@options.verbose
def create(
    username: str,
    role: str,
    password: str | None,
    use_random_password: bool,
    firstname: str,
    lastname: str,
    email: str,
) -> None:
    """Add a user."""
    chosen = _chosen(password, use_random_password)
    client().users.create(username, role, chosen, f"{firstname} {lastname}".strip(), email)
    click.echo(f'User "{username}" created with role "{role}"')
    if use_random_password:
        click.echo(f"Password: {chosen}")


@users.command("list", epilog=examples("nbflow users list -o json"))
@options.output
@options.verbose
def list_users(output: str) -> None:
    """List the users."""
    from msgspec.structs import asdict

    print_rows(
        [
            asdict(each) | {"roles": [each.role]} if output == "json" else asdict(each)
            for each in client().users.list()
        ],
        output,
    )


@users.command(epilog=examples("nbflow users delete -u analyst"))
@username
@options.verbose
def delete(username: str) -> None:
    """Delete a user, and that user's tokens."""
    client().users.delete(username)
    click.echo(f'User "{username}" deleted')


@users.command("set-role", epilog=examples("nbflow users set-role -u analyst -r Op"))
@username
@role
def set_role(username: str, role: str) -> None:
    """Change a user's role."""
    client().users.set_role(username, role)


@users.command("reset-password", epilog=examples("nbflow users reset-password -u analyst"))
@username
@password
@random_password
@options.verbose
def reset_password(username: str, password: str | None, use_random_password: bool) -> None:
    """Set a new password, and end the user's logins."""
    client().users.set_password(username, chosen := _chosen(password, use_random_password))
    click.echo(f"Password: {chosen}" if use_random_password else "The password has changed.")


@users.command("create-token", epilog=examples("nbflow users create-token -u analyst --days 90"))
@username
@click.option("--label", default="", help="What it is for.")
@click.option("--days", type=click.FloatRange(0, 36500, min_open=True), help="How long it lasts.")
def create_token(username: str, label: str, days: float | None) -> None:
    """Print a new API token, which has the user's role."""
    click.echo(client().users.create_token(username, label, days))


@users.command("list-tokens", epilog=examples("nbflow users list-tokens"))
@options.output
def list_tokens(output: str) -> None:
    """List the API tokens."""
    _print(client().users.tokens(), output)


@users.command("revoke-token", epilog=examples("nbflow users revoke-token 3f9a1c07b2de"))
@click.argument("token", metavar="ID|TOKEN")
def revoke_token(token: str) -> None:
    """Make an API token useless."""
    client().users.revoke_token(token)


@users.command(epilog=examples("nbflow users audit --limit 20"))
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True)
@options.output
def audit(limit: int, output: str) -> None:
    """Show who logged in and who changed what, newest first."""
    _print(client().users.history(limit), output)


def _print(views: Iterable[Any], output: str) -> None:
    from msgspec.structs import asdict

    print_rows([asdict(each) for each in views], output)


def _chosen(password: str | None, random: bool) -> str:
    if random:
        return secrets.token_urlsafe(15)
    if password is not None:
        return options.typed_or_piped(password)
    if not options.has_keyboard():
        raise InputError("Give --password, or --use-random-password.")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
