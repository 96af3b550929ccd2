"""`nbflow celery`."""

import click

from nbflow.cli.options import examples


@click.group(epilog=examples("nbflow celery worker"))
def celery() -> None:
    """Run tasks for a scheduler whose executor is Celery."""


@celery.command(epilog=examples("nbflow celery worker", "nbflow celery worker -q default,gpu -c 4"))
@click.option("-q", "--queues", default="default", show_default=True, help="Comma-separated.")
@click.option("-c", "--concurrency", type=click.IntRange(1), help="Tasks at once; one a core.")
@click.option("-H", "--celery-hostname", "name", help="This worker's name in Celery.")
def worker(queues: str, concurrency: int | None, name: str | None) -> None:
    """Take tasks from the broker until Ctrl-C or SIGTERM, and then finish those that run."""
    from nbflow.worker.remote.celery_app import run_worker

    run_worker([each.strip() for each in queues.split(",")], concurrency, name)
