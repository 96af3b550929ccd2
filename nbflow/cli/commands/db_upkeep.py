"""`nbflow db clean`, `backup`, `restore` and `copy`."""

from datetime import datetime, timedelta
from pathlib import Path

import click

from nbflow.cli import options
from nbflow.cli.options import client, confirm, examples
from nbflow.model.errors import InputError


@click.command(
    epilog=examples(
        "nbflow db clean --older-than 90d", "nbflow db clean --clean-before-timestamp 2024-01-01"
    )
)
@click.option("--older-than", metavar="AGE", help="Such as 90d or '12 weeks'.")
@click.option("--clean-before-timestamp", "--before", "before", metavar="DATE", help="Or a date.")
@click.option("--dag-ids", "--dag", metavar="IDS", default="", help="Only these, with commas.")
@click.option("--dry-run", is_flag=True, help="Only say how many runs would go.")
@options.accepted("--skip-archive")
@options.yes
@options.verbose
def clean(
    older_than: str | None, before: str | None, dag_ids: str, dry_run: bool, yes: bool
) -> None:
    """Delete old runs with their logs, values and notebooks. Each DAG's latest run stays."""
    from nbflow.scheduler.upkeep import cleaning, trash
    from nbflow.scheduler.upkeep.usage import in_words
    from nbflow.store import dags

    cutoff, database = _cutoff(older_than, before), client().database
    chosen = [name.strip() for name in dag_ids.split(",") if name.strip()]
    if not database.exists():
        click.echo("Nothing has been recorded yet.")
        return
    trash.release_reserve(database.project)
    with database.read() as db:
        for name in chosen:
            dags.require(db, name)
    count = cleaning.count_old_runs(database, cutoff, chosen)
    which = f"{_runs(count)} that ended before {cutoff:%Y-%m-%d %H:%M} UTC"
    if dry_run:
        click.echo(f"This would delete {which}.")
        return
    confirm(f"Delete {which}?", yes or not count)
    cleaned = cleaning.clean(database, cutoff, chosen)
    click.echo(f"Deleted {_runs(cleaned.runs)} and {in_words(cleaned.freed)} of files.")


@click.command(epilog=examples("nbflow db backup", "nbflow db backup ~/backups/sales.tar"))
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--database-only", is_flag=True, help="Leave out logs, values and notebooks.")
def backup(file: Path | None, database_only: bool) -> None:
    """Save the project's history in one file. The scheduler can keep running."""
    from nbflow.cli.output import note
    from nbflow.scheduler.upkeep import backups
    from nbflow.store.keys import key_path

    click.echo(backups.back_up(client().database, file, with_files=not database_only))
    if not client().project.settings.fernet_key and key_path().exists():
        note(f"Its secrets are encrypted. Keep a copy of their key, {key_path()}, elsewhere.")


@click.command(epilog=examples("nbflow db restore ~/backups/sales.tar"))
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@options.yes
def restore(file: Path, yes: bool) -> None:
    """Put a backup in the place of the project's history."""
    from nbflow.scheduler.upkeep import backups

    confirm(f"Replace all that is recorded for {client().project.root} with {file}?", yes)
    replaced = backups.restore(client().database, file)
    click.echo(f"Restored {file}. What it replaced is in {replaced}.")


@click.command(epilog=examples("nbflow db copy postgresql://nbflow@db.example.com/nbflow"))
@click.argument("url")
def copy(url: str) -> None:
    """Copy the whole database into an empty one, such as PostgreSQL. `-` reads the URL."""
    from nbflow.scheduler.upkeep import backups

    counts = backups.copy_to(client().database, options.typed_or_piped(url).strip())
    click.echo(
        f"Copied {_runs(counts['runs'])}, {sum(counts.values()):,} rows in all. To use the copy, "
        "set `database_url` in nbflow.toml, or NBFLOW_DATABASE_URL."
    )


def _cutoff(older_than: str | None, before: str | None) -> datetime:
    from nbflow.model.base import utcnow
    from nbflow.model.timetables import local_zone, may_mean_months, parse_duration, parse_moment

    if before and not older_than:
        return parse_moment(before, local_zone())
    if not older_than or before:
        raise InputError("Give either --older-than, as in 90d, or --clean-before-timestamp.")
    if not any(map(str.isalpha, older_than)):
        raise InputError(f"Give --older-than a unit, as in {older_than.strip()}d for days.")
    if may_mean_months(older_than):
        raise InputError(f"{older_than!r} could be minutes or months. Write it like 5min or 180d.")
    return utcnow() - timedelta(seconds=parse_duration(older_than))


def _runs(count: int) -> str:
    return f"{count:,} run{'' if count == 1 else 's'}"
