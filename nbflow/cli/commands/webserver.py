"""`nbflow webserver` and `nbflow standalone`."""

import secrets
import subprocess

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import note

port = click.option("-p", "--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
host = click.option(
    "-H",
    "--hostname",
    "--host",
    "host",
    default="127.0.0.1",
    show_default=True,
    help="0.0.0.0 lets other machines in.",
)
_FILE = click.Path(exists=True, dir_okay=False)


@click.command(
    epilog=examples(
        "nbflow webserver",
        "nbflow webserver -H 0.0.0.0 -p 8443 --ssl-cert cert.pem --ssl-key key.pem",
    )
)
@port
@host
@click.option("--ssl-cert", type=_FILE, help="Serve HTTPS with this certificate.")
@click.option("--ssl-key", type=_FILE, help="The certificate's key.")
@click.option("--behind-proxy", is_flag=True, help="Trust X-Forwarded-For and X-Forwarded-Proto.")
@options.verbose
def webserver(
    port: int, host: str, ssl_cert: str | None, ssl_key: str | None, behind_proxy: bool
) -> None:
    """Serve the views and the REST API, behind a login."""
    from nbflow.server.web.app import Address, serve

    if not client().users.list():
        note("Nobody can log in yet. Add a user: nbflow users create -u NAME -r Admin")
    serve(client().project, Address(host, port, ssl_cert, ssl_key, behind_proxy), _announce)


@click.command(epilog=examples("nbflow standalone"))
@port
@host
def standalone(port: int, host: str) -> None:
    """Run the scheduler and the web server, until Ctrl-C. The first time, it makes a user."""
    from nbflow.scheduler.launching import module_command
    from nbflow.server.web.app import Address, serve

    schedulers = []

    def ready(url: str) -> None:
        if not client().scheduler.status().running:
            command = module_command("nbflow.scheduler.service")
            schedulers.append(subprocess.Popen(command, cwd=client().project.root))
        if client().users.list():
            click.echo("Forgot the password? nbflow users reset-password -u NAME")
        else:
            client().users.create("admin", "Admin", password := secrets.token_urlsafe(15))
            click.echo(f"Login with username: admin  password: {password}")
        _announce(url)

    try:
        serve(client().project, Address(host, port), ready)
    finally:
        for scheduler in schedulers:
            scheduler.terminate()
            scheduler.wait()


def _announce(url: str) -> None:
    click.echo(f"nbflow is ready at {url}")
