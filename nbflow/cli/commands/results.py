"""What a run left: `nbflow logs`, `nbflow xcom` and `nbflow report`."""

import click

from nbflow.cli import options
from nbflow.cli.options import client, examples
from nbflow.cli.output import note, print_json, print_rows, write_file
from nbflow.model.errors import InputError


@click.command(epilog=examples("nbflow logs sales.ipynb", "nbflow logs etl load --try 1"))
@options.target
@options.task
@options.which_dag
@options.run_id
@options.map_index
@click.option("--try", "try_number", type=int, help="An attempt, from 1. [default: the latest]")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the attempt ends.")
@click.option("--callbacks", is_flag=True, help="The run's own log, of callbacks and alerts.")
def logs(
    target: str,
    task_id: str | None,
    dag_id: str | None,
    run_id: str | None,
    map_index: int | None,
    try_number: int | None,
    follow: bool,
    callbacks: bool,
) -> None:
    """Print a task's log.

    The task defaults to the one that failed, else the last.
    """
    from nbflow.client.text import task_line

    dag_id = client().dags.resolve(target, dag_id)
    run_id = client().runs.find(dag_id, run_id).run_id
    if callbacks:
        click.echo(client().runs.log(dag_id, run_id).text, nl=False)
        return
    task = client().tasks.get(dag_id, run_id, task_id, map_index, try_number)
    note(f"{dag_id}: run {run_id}\n{task_line(task)}")
    for part in client().tasks.whole_log(
        dag_id, run_id, task.task_id, task.map_index, try_number, follow
    ):
        click.echo(part, nl=False)


@click.command(epilog=examples("nbflow xcom sales.ipynb", "nbflow xcom sales total amount"))
@options.target
@options.task
@click.argument("key", required=False)
@options.which_dag
@options.run_id
@options.map_index
@options.as_json
def xcom(
    target: str,
    task_id: str | None,
    key: str | None,
    dag_id: str | None,
    run_id: str | None,
    map_index: int | None,
    as_json: bool,
) -> None:
    """List a run's XComs, or print one."""
    from nbflow.client import text

    dag_id = client().dags.resolve(target, dag_id)
    found = client().tasks.xcoms(dag_id, run_id, task_id, map_index, key)
    if as_json:
        print_json(found[0].value if key and len(found) == 1 else found)
    elif key:
        click.echo("\n".join(map(text.xcom_text, found)))
    else:
        print_rows(text.xcom_rows(found), "table", "No XComs.")


@click.command(epilog=examples("nbflow report sales.ipynb --no-code --output sales.html"))
@options.target
@options.task
@options.which_dag
@options.run_id
@options.map_index
@click.option("--code/--no-code", default=True, help="Whether to show the cells' code.")
@click.option("--output", metavar="OUT.html", help="[default: standard output]")
def report(
    target: str,
    task_id: str | None,
    dag_id: str | None,
    run_id: str | None,
    map_index: int | None,
    code: bool,
    output: str | None,
) -> None:
    """Write a run's executed notebook as HTML."""
    if output and not output.lower().endswith((".html", ".htm")):
        raise InputError(f"The name {output} must end in .html.")
    dag_id = client().dags.resolve(target, dag_id)
    index = -1 if map_index is None else map_index
    page = client().runs.report(dag_id, run_id, task_id, index, code).encode(errors="replace")
    if output:
        write_file(output, page)
        note(f"Wrote {output}.")
    else:
        click.echo(page)
