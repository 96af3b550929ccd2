"""`nbflow check`."""

from collections import defaultdict
from typing import TYPE_CHECKING

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import print_json

if TYPE_CHECKING:
    from nbflow.client.views import CheckedDag

TASKS_SHOWN = 50
_DIALECTS = {"airflow2": "Airflow 2", "airflow3": "Airflow 3"}


@click.command(epilog=examples("nbflow check sales.ipynb", "nbflow check dags/ --json"))
@click.argument("paths", metavar="[FILE|FOLDER]...", nargs=-1, type=click.Path())
@options.as_json
def check(paths: tuple[str, ...], as_json: bool) -> int:
    """Show DAGs' tasks, edges, next runs and errors.

    No task runs. With no argument it checks the project's dags folder. Exits 2 on an error.
    """
    from nbflow.client.text import counted

    report = client().check(paths)
    if as_json:
        print_json(report)
    else:
        for dag in report.dags:
            click.echo("\n".join(_described(dag)) + "\n")
        for error in report.errors:
            click.echo(f"{click.style('Error:', fg='red')} {error}", err=True)
        click.echo(f"{counted(len(report.dags), 'DAG')}, {counted(len(report.errors), 'error')}.")
    return 2 if report.errors else 0


def _described(dag: "CheckedDag") -> list[str]:
    from nbflow.client.text import cell, counted, moment

    upstream = defaultdict(list)
    for up, down in dag.edges:
        upstream[down].append(up)
    kind = _DIALECTS.get(dag.dialect, dag.kind)
    lines = [f"{dag.dag_id}  ({dag.file}, {kind}, {counted(len(dag.tasks), 'task')})"]
    for task in dag.tasks[:TASKS_SHOWN]:
        lines.append(f"  {task}" + (f"  <- {cell(upstream[task])}" if upstream[task] else ""))
    if len(dag.tasks) > TASKS_SHOWN:
        lines.append(f"  and {len(dag.tasks) - TASKS_SHOWN} more; --json lists them all")
    if dag.params:
        shown = (each.name + ("" if each.required else f"={each.default!r}") for each in dag.params)
        lines.append(f"  Parameters: {cell(list(shown))}")
    lines.append(f"  Schedule: {dag.schedule}")
    for run in dag.next_runs:
        due, dated = (moment(run[key], dag.timezone) for key in ("run_after", "logical_date"))
        lines.append(f"    {due}" + (f", dated {dated}" if dated and dated != due else ""))
    return lines + [f"  Warning: {warning}" for warning in dag.warnings]
