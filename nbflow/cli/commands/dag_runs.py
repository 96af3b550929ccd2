"""The verbs of `nbflow dags` that start, list and end runs."""

import json
from typing import TYPE_CHECKING, Any

import click

from nbflow.cli import options
from nbflow.cli.options import client, confirm, examples
from nbflow.cli.output import note, print_rows
from nbflow.model.errors import NotFound
from nbflow.model.states import RunState, RunType

if TYPE_CHECKING:
    from nbflow.client.views import RunView

ROWS_IN_A_TABLE = 1000

one_run = click.argument("run_id", metavar="[RUN_ID|DATE]", required=False)


@click.command(epilog=examples("""nbflow dags trigger sales --conf '{"region": "EU"}'"""))
@options.dag_id
@options.conf
@options.params
@click.option("-e", "--exec-date", "-l", "--logical-date", "date", help="The run's logical date.")
@click.option("-r", "--run-id", help="An id of your own for the run.")
@options.accepted("--no-replace-microseconds")
@options.subdir
@options.output
@options.verbose
def trigger(
    dag_id: str,
    conf: dict[str, Any] | None,
    params: tuple[tuple[str, str], ...],
    date: str | None,
    run_id: str | None,
    subdir: str | None,
    output: str,
) -> None:
    """Queue a run for the scheduler. A paused DAG runs once, and stays paused."""
    dag_id = client().dags.discover(dag_id, subdir)
    run = client().runs.trigger(dag_id, conf, dict(params), date, run_id)
    print_rows([run_row(run, output)], output)
    options.note_if_no_scheduler()


@click.command("list-runs", epilog=examples("nbflow dags list-runs -d sales --state failed"))
@click.argument(
    "named", metavar="[DAG_ID]", required=False, shell_complete=options.complete_dag_ids
)
@click.option("-d", "--dag-id", shell_complete=options.complete_dag_ids)
@click.option("--state", type=click.Choice([each.value for each in RunState], False))
@click.option("--no-backfill", is_flag=True, help="Leave out backfilled runs.")
@options.start_date
@options.end_date
@click.option("--limit", type=click.IntRange(1), help="At most this many, newest first.")
@options.output
@options.verbose
def list_runs(
    named: str | None,
    dag_id: str | None,
    state: str | None,
    no_backfill: bool,
    start: str | None,
    end: str | None,
    limit: int | None,
    output: str,
) -> None:
    """List a DAG's runs, newest first."""
    if dag_id := dag_id or named:
        dag_id = client().dags.discover(dag_id, reload=False)
    kinds = tuple(each for each in RunType if each is not RunType.BACKFILL_JOB)
    found = client().runs.list(
        dag_id,
        (RunState(state),) if state else (),
        limit or (ROWS_IN_A_TABLE if output == "table" else None),
        start=start,
        end=end,
        run_types=kinds if no_backfill else (),
    )
    print_rows([run_row(run, output) for run in found], output, "No runs.")
    if not limit and output == "table" and len(found) == ROWS_IN_A_TABLE:
        note(f"These are the latest {ROWS_IN_A_TABLE:,}. `-o plain` and `-o json` list all.")


@click.command(epilog=examples("nbflow dags state sales 2030-01-31"))
@options.dag_id
@one_run
@options.subdir
@options.verbose
def state(dag_id: str, run_id: str | None, subdir: str | None) -> None:
    """Print a run's state, or None if there is no such run."""
    dag_id = client().dags.discover(dag_id, subdir, reload=False)
    try:
        run = client().runs.find(dag_id, run_id)
    except NotFound as error:
        note(str(error))
        click.echo("None")
        return
    click.echo(f"{run.state}, {json.dumps(run.conf)}" if run.conf else run.state)


@click.command(epilog=examples("nbflow dags test etl 2030-01-31"))
@options.dag_id
@click.argument("date", required=False)
@options.conf
@options.subdir
@click.option("--show-dagrun", is_flag=True, help="Then print the run's graph as DOT.")
@click.option("--save-dagrun", metavar="FILE", help="Then draw the run's graph.")
@click.option(
    "--mark-success-pattern", metavar="REGEX", help="Tasks with such an id succeed without running."
)
@options.accepted("--use-executor")
@options.verbose
def test(
    dag_id: str,
    date: str | None,
    conf: dict[str, Any] | None,
    subdir: str | None,
    show_dagrun: bool,
    save_dagrun: str | None,
    mark_success_pattern: str | None,
) -> int:
    """Run a DAG once, here, and print its tasks' logs."""
    from nbflow.cli.commands.dags import draw
    from nbflow.cli.commands.run import conclude
    from nbflow.cli.progress import progress

    with progress(client(), to_stderr=False, with_logs=True) as watcher:
        result = client().run(
            dag_id,
            date=date,
            conf=conf,
            subdir=subdir,
            mark_success=mark_success_pattern,
            watcher=watcher,
        )
    if show_dagrun or save_dagrun:
        draw(client().dags.graph(result.dag_id, result.run_id), save_dagrun)
    return conclude(result, [dag_id])


@click.command(epilog=examples("nbflow dags cancel sales"))
@options.dag_id
@one_run
def cancel(dag_id: str, run_id: str | None) -> None:
    """Stop a run, by default the latest."""
    click.echo(f"Cancelled {client().runs.cancel(dag_id, run_id).run_id}.")


@click.command("delete-run", epilog=examples("nbflow dags delete-run sales 2030-01-31 --yes"))
@options.dag_id
@click.argument("run_id", metavar="RUN_ID|DATE")
@options.yes
def delete_run(dag_id: str, run_id: str, yes: bool) -> None:
    """Delete a finished run, with its logs and values."""
    run_id = client().runs.find(dag_id, run_id).run_id
    confirm(f"Delete the run {run_id}?", yes)
    client().runs.delete(dag_id, run_id)
    click.echo(f"Deleted {run_id}.")


COMMANDS = [trigger, list_runs, state, test, cancel, delete_run]


def run_row(run: "RunView", output: str) -> dict[str, Any]:
    row: dict[str, Any] = {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "execution_date": run.logical_date,
        "start_date": run.started_at,
        "end_date": run.ended_at,
        "reason": run.reason,
    }
    if output in ("table", "plain"):
        return row
    return row | {
        "dag_run_id": run.run_id,
        "run_type": run.run_type,
        "logical_date": run.logical_date,
        "run_after": run.run_after,
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
        "conf": run.conf,
    }
