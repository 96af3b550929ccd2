"""`nbflow run`."""

import shlex
from typing import TYPE_CHECKING

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import print_json

if TYPE_CHECKING:
    from nbflow.client.views import RunResult


@click.command(
    epilog=examples(
        "nbflow run sales.ipynb -p region EU",
        "nbflow run sales.ipynb --resume",
        "nbflow run dags/etl.py --date 2030-01-31 --json",
    )
)
@options.target
@options.which_dag
@click.option("--date", metavar="ISO", help="The run's logical date. [default: now]")
@options.conf
@options.params
@click.option("--resume", is_flag=True, help="Go on with the latest run, keeping what is valid.")
@click.option("--output", metavar="OUT.ipynb", help="Also write the executed notebook here.")
@click.option("--logs", is_flag=True, help="Print each task's log as it ends.")
@options.as_json
def run(
    target: str,
    dag_id: str | None,
    date: str | None,
    conf: dict[str, object] | None,
    params: tuple[tuple[str, str], ...],
    resume: bool,
    output: str | None,
    logs: bool,
    as_json: bool,
) -> int:
    """Run a notebook or a DAG once, to its end.

    It needs no scheduler, and Ctrl-C cancels it. Exits 0 on success, 1 if the run failed, and 2 on
    bad input.
    """
    from nbflow.cli.progress import progress

    with progress(client(), to_stderr=as_json, with_logs=logs) as watcher:
        result = client().run(
            target,
            dag_id=dag_id,
            date=date,
            conf=conf,
            params=dict(params),
            resume=resume,
            output=output,
            watcher=watcher,
            with_xcoms=as_json,
        )
    if as_json:
        print_json(result)
    return conclude(result, [target, *(["--dag", dag_id] if dag_id else [])], to_stderr=as_json)


def conclude(result: "RunResult", target: list[str], to_stderr: bool = False) -> int:
    """Says how the run ended, and gives the exit code."""
    from nbflow.client import text
    from nbflow.model.states import RunState

    failed = result.state is not RunState.SUCCESS
    lines = text.outcome_lines(result)
    if text.may_resume(result):
        lines.append(f"To go on from here: {shlex.join(['nbflow', 'run', *target, '--resume'])}")
    click.echo("\n".join(lines), err=to_stderr or failed)
    return int(failed)
