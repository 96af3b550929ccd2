"""`nbflow dags`: the verbs about DAGs themselves. `dag_runs` has those about their runs."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nbflow.cli import options
from nbflow.cli.commands import backfill, dag_runs
from nbflow.cli.options import client, confirm, examples
from nbflow.cli.output import note, print_rows, write_file
from nbflow.model.errors import InputError, NotFound

if TYPE_CHECKING:
    from nbflow.client.views import DagSummary, Graph

LIST_COLUMNS = ("dag_id", "fileloc", "owners", "is_paused", "timetable_description")
PICTURES = ("dot", "gv", "svg", "png", "pdf", "jpg", "jpeg")

by_pattern = click.option(
    "--treat-dag-id-as-regex", "is_pattern", is_flag=True, help="Every DAG that DAG_ID matches."
)


@click.group(
    commands=[*dag_runs.COMMANDS, backfill.backfill],
    epilog=examples("nbflow dags list", "nbflow dags trigger sales"),
)
def dags() -> None:
    """List, trigger, pause, backfill and draw DAGs."""


@dags.command("list", epilog=examples("nbflow dags list -o json"))
@click.option("--columns", help="Names from `dags details`, with commas between them.")
@options.subdir
@options.output
@options.verbose
def list_dags(columns: str | None, subdir: str | None, output: str) -> None:
    """List the DAGs."""
    found, errors = client().dags.survey(subdir, next_runs=bool(columns))
    rows = [_details(dag) for dag in found]
    names = [name.strip() for name in columns.split(",")] if columns else LIST_COLUMNS
    for name in names if rows else ():
        if name not in rows[0]:
            raise NotFound.among("column", name, rows[0], "`nbflow dags details` shows them all.")
    empty = f"No DAGs in {subdir or client().project.dags}. `nbflow init` adds an example."
    print_rows([{name: row[name] for name in names} for row in rows], output, empty)
    if errors:
        note("Some files didn't load. `nbflow dags list-import-errors` says why.")


@dags.command(epilog=examples("nbflow dags details sales"))
@options.dag_id
@options.output
@options.verbose
def details(dag_id: str, output: str) -> None:
    """Show a DAG's settings and its next run."""
    found = client().dags.get(client().dags.discover(dag_id))
    row = _details(found.summary) | {
        "catchup": found.spec.schedule.catchup,
        "max_active_runs": found.spec.max_active_runs,
        "max_active_tasks": found.spec.max_active_tasks,
        "owed_runs": found.owed_runs,
        "missed_ticks": [run.run_after for run in found.missed],
    }
    upright = [{"property_name": name, "property_value": value} for name, value in row.items()]
    print_rows(upright if output in ("table", "plain") else [row], output)


@dags.command("list-import-errors", epilog=examples("nbflow dags list-import-errors"))
@options.subdir
@options.output
@options.verbose
def list_import_errors(subdir: str | None, output: str) -> int:
    """Say why files didn't load. Exits 1 if any didn't."""
    _, errors = client().dags.survey(subdir, next_runs=False)
    if output == "table":
        click.echo("\n\n".join(map(str, errors)) or "No import errors.")
    else:
        root = client().project.root
        print_rows([{"filepath": str(root / e.file), "error": e.message} for e in errors], output)
    return int(bool(errors))


@dags.command(epilog=examples("nbflow dags reserialize"))
@options.verbose
def reserialize() -> None:
    """Load the dags folder now, unless the scheduler is watching it."""
    found, errors = client().dags.survey(next_runs=False)
    click.echo(f"{len(found)} DAGs, {len(errors)} errors.")


@dags.command("next-execution", epilog=examples("nbflow dags next-execution sales -n 5"))
@options.dag_id
@click.option("-n", "--num-executions", "count", type=click.IntRange(1, 10_000), default=1)
@options.subdir
@options.verbose
def next_execution(dag_id: str, count: int, subdir: str | None) -> None:
    """Print the logical dates of a DAG's next runs."""
    found = client().dags.get(client().dags.discover(dag_id, subdir), count)
    if found.summary.paused:
        note(f"{dag_id} is paused.")
    dates = [(run.logical_date or run.run_after).isoformat() for run in found.next_runs]
    click.echo("\n".join(dates) or "None")


@dags.command(epilog=examples("nbflow dags pause sales"))
@options.dag_id
@by_pattern
@options.subdir
@options.yes
@options.output
@options.verbose
def pause(dag_id: str, is_pattern: bool, subdir: str | None, yes: bool, output: str) -> None:
    """Stop a DAG's schedule from making runs."""
    chosen = _chosen(dag_id, is_pattern, subdir, "Pause", yes)
    for each in chosen:
        client().dags.pause(each)
    print_rows([{"dag_id": each, "is_paused": True} for each in chosen], output)


@dags.command(epilog=examples("nbflow dags unpause sales"))
@options.dag_id
@by_pattern
@options.subdir
@options.yes
@options.output
@options.verbose
def unpause(dag_id: str, is_pattern: bool, subdir: str | None, yes: bool, output: str) -> None:
    """Let a DAG's schedule make runs, after saying how many are owed."""
    from nbflow.client.text import counted

    rows = []
    for each in _chosen(dag_id, is_pattern, subdir, "Unpause", yes):
        if owed := client().dags.get(each).owed_runs:
            note(f"{each} is owed {counted(owed, 'run')}.")
        if owed > 1 and options.has_keyboard():
            confirm("Unpause it and start them?", yes)
        rows.append({"dag_id": each, "is_paused": False, "owed_runs": client().dags.unpause(each)})
    print_rows(rows, output)
    options.note_if_no_scheduler()


@dags.command(epilog=examples("nbflow dags delete sales --yes"))
@options.dag_id
@options.yes
@options.verbose
def delete(dag_id: str, yes: bool) -> None:
    """Delete a DAG's runs, logs and values. Its file stays."""
    client().dags.resolve(dag_id)
    confirm(f"Delete every run of {dag_id}, with its logs and values?", yes)
    click.echo(f"Removed {dag_id} and its {client().dags.delete(dag_id)} run(s).")


@dags.command(epilog=examples("nbflow dags show sales", "nbflow dags show sales -s sales.svg"))
@options.target
@click.option("-s", "--save", metavar="FILE", help="A .dot, .svg, .png or .pdf file.")
@click.option("-r", "--run", "run_id", help="Colour the tasks by their states in this run.")
@options.subdir
@options.verbose
def show(target: str, save: str | None, run_id: str | None, subdir: str | None) -> None:
    """Print a DAG's graph as Graphviz DOT, or draw it."""
    from nbflow.client.graphs import graph_of

    if run_id:
        draw(client().dags.graph(client().dags.resolve(target), run_id), save)
    else:
        draw(graph_of(client().load(target, subdir=subdir)), save)


def draw(graph: "Graph", file: str | None) -> None:
    from nbflow.client.graphs import picture

    if file is None:
        click.echo(picture(graph, "dot"), nl=False)
        return
    kind = Path(file).suffix.lower().lstrip(".")
    if kind not in PICTURES:
        raise InputError(f"The name {file} must end in .dot, .svg, .png or .pdf.")
    write_file(file, picture(graph, kind))
    click.echo(f"File {file} saved")


def _chosen(dag_id: str, is_pattern: bool, subdir: str | None, verb: str, yes: bool) -> list[str]:
    chosen = options.dags_named(dag_id, is_pattern, subdir)
    if is_pattern:
        confirm(f"{verb} {', '.join(chosen)}?", yes)
    return chosen


def _details(dag: "DagSummary") -> dict[str, Any]:
    following = dag.next_run
    return {
        "dag_id": dag.dag_id,
        "fileloc": os.path.join(client().project.root, dag.file),
        "owners": dag.owners,
        "is_paused": dag.paused,
        "is_active": dag.in_folder,
        "description": dag.description,
        "tags": dag.tags,
        "dialect": dag.dialect,
        "timetable_description": dag.schedule,
        "timezone": dag.timezone,
        "next_dagrun": following and following.logical_date,
        "next_dagrun_create_after": following and following.run_after,
        "next_dagrun_data_interval_start": following and following.interval_start,
        "next_dagrun_data_interval_end": following and following.interval_end,
        "reason": dag.reason,
    }
