"""`nbflow dags backfill`, and Airflow 3's `backfill create`."""

from typing import Any

import click

from nbflow.cli import options
from nbflow.cli.commands.dag_runs import run_row
from nbflow.cli.options import client, confirm, examples
from nbflow.cli.output import note, print_rows
from nbflow.model.errors import InputError
from nbflow.model.states import RunState

_REPROCESSING = {"none": "none", "failed": "failed", "completed": "all"}

dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only list the runs.")
backwards = click.option("-B", "--run-backwards", is_flag=True, help="Start with the latest date.")
run_limit = click.option("--max-active-runs", type=click.IntRange(1), help="[default: the DAG's]")


@click.command(epilog=examples("nbflow backfill create --dag-id sales --from-date 2030-01-01"))
@click.option("--dag-id", required=True, shell_complete=options.complete_dag_ids)
@click.option("--from-date", required=True, metavar="DATE")
@click.option("--to-date", metavar="DATE", help="[default: the same date]")
@options.json_object("--dag-run-conf", help="Parameters as a JSON object.")
@click.option(
    "--reprocess-behavior",
    type=click.Choice(list(_REPROCESSING)),
    default="none",
    help="Which dates run again, of those that have a run.",
)
@run_limit
@backwards
@dry_run
@options.accepted("--run-on-latest-version")
@options.output
@options.verbose
def create(
    dag_id: str,
    from_date: str,
    to_date: str | None,
    dag_run_conf: dict[str, Any] | None,
    reprocess_behavior: str,
    dry_run: bool,
    output: str,
    **choices: Any,
) -> None:
    """Queue a run for each tick between two dates."""
    choices |= {"start": from_date, "end": to_date or from_date, "conf": dag_run_conf}
    choices["rerun"] = _REPROCESSING[reprocess_behavior]
    _queue(client().dags.scheduled(dag_id), choices, dry_run, output)


class BackfillCommand(click.Command):
    def make_context(
        self, info_name: str | None, args: list[str], *others: Any, **named: Any
    ) -> click.Context:
        if args[:1] == ["create"] and any(each.startswith(("--dag-id", "--help")) for each in args):
            return create.make_context(f"{info_name} create", args[1:], *others, **named)
        return super().make_context(info_name, args, *others, **named)


@click.command(
    cls=BackfillCommand, epilog=examples("nbflow dags backfill sales -s 2030-01-01 -e 2030-01-31")
)
@options.dag_id
@options.start_date
@options.end_date
@options.conf
@options.params
@dry_run
@click.option("--reset-dagruns", is_flag=True, help="Run dates again that have a finished run.")
@click.option("--rerun-failed-tasks", is_flag=True, help="Go on with dates whose run failed.")
@click.option("-t", "--task-regex", help="Only tasks whose id this matches, and those before them.")
@click.option("-i", "--ignore-dependencies", is_flag=True, help="With -t, not those before them.")
@click.option("-m", "--mark-success", is_flag=True, help="Record successes, and run nothing.")
@click.option("--pool", help="Run every task in this pool.")
@click.option("--disable-retry", is_flag=True, help="Retry no task.")
@backwards
@run_limit
@click.option("--queue", is_flag=True, help="Leave the runs to the scheduler, and return at once.")
@click.option(
    "--treat-dag-id-as-regex", "--treat-dag-as-regex", "is_pattern", is_flag=True, hidden=True
)
@options.accepted("-I", "--ignore-first-depends-on-past")
@options.accepted("-l", "--local")
@options.accepted("-x", "--donot-pickle")
@options.accepted("--continue-on-failures")
@options.accepted("--delay-on-limit", is_flag=False)
@options.subdir
@options.yes
@options.output
@options.verbose
def backfill(
    dag_id: str,
    dry_run: bool,
    reset_dagruns: bool,
    rerun_failed_tasks: bool,
    queue: bool,
    is_pattern: bool,
    subdir: str | None,
    yes: bool,
    output: str,
    **choices: Any,
) -> int:
    """Run a DAG for each tick between two dates, here.

    Dates that have a run already are left alone. Exits 1 if any date's run has failed.
    """
    from nbflow.client.text import counted

    start, end = choices["start"], choices["end"]
    if not (start or end):
        raise InputError("Give the period to backfill, with --start-date and --end-date.")
    rerun = "all" if reset_dagruns else "failed" if rerun_failed_tasks else "none"
    choices |= {"start": start or end, "end": end or start, "rerun": rerun}
    choices["params"] = dict(choices["params"])
    if is_pattern or subdir:
        dag_ids = options.dags_named(dag_id, is_pattern, subdir)
    else:
        dag_ids = [client().dags.scheduled(dag_id)]
    steps = [
        step for id_ in dag_ids for step in client().runs.backfill(id_, preview=True, **choices)
    ]
    if reset_dagruns and not dry_run and (again := sum(step.action == "rerun" for step in steps)):
        confirm(f"Clear {counted(again, 'run')} and run them again?", yes)
    if not (dry_run or queue):
        return _run_here(dag_ids, choices, output)
    for each in dag_ids:
        _queue(each, choices, dry_run, output)
    return 0


def _queue(dag_id: str, choices: dict[str, Any], dry_run: bool, output: str) -> None:
    from nbflow.client.text import backfill_rows

    print_rows(backfill_rows(client().runs.backfill(dag_id, preview=dry_run, **choices)), output)
    if not dry_run:
        options.note_if_no_scheduler()


def _run_here(dag_ids: list[str], choices: dict[str, Any], output: str) -> int:
    from nbflow.cli.progress import progress
    from nbflow.client.text import counted

    with progress(client(), to_stderr=output != "table", with_logs=False) as watcher:
        ended = [
            run for id_ in dag_ids for run in client().backfill(id_, watcher=watcher, **choices)
        ]
    print_rows([run_row(run, output) for run in ended], output)
    if failed := [run for run in ended if run.state is RunState.FAILED]:
        note(f"{counted(len(failed), 'run')} failed. --rerun-failed-tasks goes on with them.")
    return int(any(run.state is not RunState.SUCCESS for run in ended))
