"""`nbflow tasks`."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from nbflow.cli import options
from nbflow.cli.options import client, confirm, examples
from nbflow.cli.output import note, print_json, print_rows
from nbflow.model.states import TaskState

if TYPE_CHECKING:
    from nbflow.client.views import TaskView
    from nbflow.model.spec import DagSpec

task_id = click.argument("task_id", shell_complete=options.complete_task_ids)
one_run = click.argument("run_id", metavar="[RUN_ID|DATE]", required=False)


@click.group(epilog=examples("nbflow tasks list sales --tree", "nbflow tasks clear sales -t load"))
def tasks() -> None:
    """List, test, clear and mark tasks."""


@tasks.command("list", epilog=examples("nbflow tasks list sales --tree"))
@options.target
@click.option("-t", "--tree", is_flag=True, help="Indent each task under those that it follows.")
@options.subdir
@options.output
@options.verbose
def list_tasks(target: str, tree: bool, subdir: str | None, output: str) -> None:
    """List a DAG's tasks."""
    spec = client().load(target, subdir=subdir)
    if output in ("json", "yaml"):
        fields = ("task_id", "operator", "upstream")
        print_rows([{name: getattr(task, name) for name in fields} for task in spec.tasks], output)
    else:
        click.echo("\n".join(_tree(spec) if tree else sorted(task.task_id for task in spec.tasks)))


@tasks.command(epilog=examples("nbflow tasks test etl extract 2030-01-31"))
@options.target
@task_id
@one_run
@options.json_object("-t", "--task-params", help="Parameters as a JSON object.")
@options.json_object("--env-vars", help="Environment variables as a JSON object.")
@click.option("-n", "--dry-run", is_flag=True, help="Only render its templates.")
@options.map_index
@options.subdir
@options.verbose
def test(
    target: str,
    task_id: str,
    run_id: str | None,
    task_params: dict[str, Any] | None,
    env_vars: dict[str, Any] | None,
    dry_run: bool,
    map_index: int | None,
    subdir: str | None,
) -> int:
    """Run one task, whatever its upstream tasks, and record nothing."""
    os.environ.update({name: str(value) for name, value in (env_vars or {}).items()})
    trial = client().try_task(
        target,
        task_id,
        run_id,
        map_index,
        conf=task_params,
        subdir=subdir,
        render_only=dry_run,
        echo=partial(click.echo, nl=False),
    )
    if dry_run:
        _print_fields(trial.rendered)
    for key, value in trial.xcom.items():
        click.echo(f"XCom {key}: {json.dumps(value, ensure_ascii=False)}")
    click.echo(f"{task_id}: {trial.state}. {trial.reason}".rstrip())
    return int(trial.state is TaskState.FAILED)


@tasks.command(epilog=examples("nbflow tasks render etl extract 2030-01-31"))
@options.target
@task_id
@one_run
@options.map_index
@options.subdir
@options.output
@options.verbose
def render(
    target: str,
    task_id: str,
    run_id: str | None,
    map_index: int | None,
    subdir: str | None,
    output: str,
) -> int:
    """Print a task's templated fields as a run would see them."""
    trial = client().try_task(target, task_id, run_id, map_index, subdir=subdir, render_only=True)
    if trial.state is TaskState.FAILED:
        note(trial.log or trial.reason)
        return 1
    if output == "json":
        print_json(trial.rendered)
    else:
        _print_fields(trial.rendered)
    return 0


@tasks.command(epilog=examples("nbflow tasks state sales load 2030-01-31"))
@options.dag_id
@task_id
@one_run
@options.map_index
@options.subdir
@options.verbose
def state(
    dag_id: str, task_id: str, run_id: str | None, map_index: int | None, subdir: str | None
) -> None:
    """Print a task's state in a run, by default the latest."""
    task = client().tasks.get(dag_id, run_id, task_id, map_index)
    click.echo("None" if task.state is TaskState.NONE else task.state)


@tasks.command("failed-deps", epilog=examples("nbflow tasks failed-deps sales load"))
@options.dag_id
@task_id
@one_run
@options.map_index
@options.verbose
def failed_deps(dag_id: str, task_id: str, run_id: str | None, map_index: int | None) -> None:
    """Say why a task isn't running."""
    from nbflow.client.text import task_line

    click.echo(task_line(client().tasks.get(dag_id, run_id, task_id, map_index)))


@tasks.command("states-for-dag-run", epilog=examples("nbflow tasks states-for-dag-run sales"))
@options.dag_id
@one_run
@options.output
@options.verbose
def states_for_dag_run(dag_id: str, run_id: str | None, output: str) -> None:
    """List the state of each task in a run, by default the latest."""
    found = client().runs.get(dag_id, run_id)
    about_run = {"dag_id": dag_id, "execution_date": found.run.logical_date}
    print_rows([about_run | _row(task) for task in found.tasks], output)


@tasks.command(
    epilog=examples(
        "nbflow tasks clear sales -t load --downstream --run 2030-01-31 --yes",
        "nbflow tasks clear sales --only-failed -s 2030-01-01 -e 2030-01-31",
    )
)
@options.dag_id
@click.option("-t", "--task-regex", help="Only tasks whose id this matches.")
@options.start_date
@options.end_date
@click.option("--run", "run_id", help="One run, by id or date. [default: all in the period]")
@click.option("-u", "--upstream", is_flag=True, help="Also the tasks before them.")
@click.option("-d", "--downstream", is_flag=True, help="Also the tasks after them.")
@click.option("-f", "--only-failed", is_flag=True)
@click.option("-r", "--only-running", is_flag=True)
@click.option("-R", "--dag-regex", is_flag=True, help="Read DAG_ID as a regular expression.")
@options.accepted("-x", "--exclude-subdags")
@options.accepted("-X", "--exclude-parentdag")
@options.subdir
@options.yes
@options.verbose
def clear(
    dag_id: str,
    task_regex: str | None,
    start: str | None,
    end: str | None,
    run_id: str | None,
    dag_regex: bool,
    subdir: str | None,
    yes: bool,
    **choices: Any,
) -> None:
    """Make tasks run again, from the file as it is now."""
    from nbflow.client.text import counted, task_name

    dag_ids = options.dags_named(dag_id, dag_regex, subdir)
    tasks_of = {id_: [t.task_id for t in client().dags.get(id_).spec.tasks] for id_ in dag_ids}
    every_task = [task_id for task_ids in tasks_of.values() for task_id in task_ids]
    wanted = set(options.matching(task_regex, every_task, "task")) if task_regex else None

    def clear_them(preview: bool) -> dict[str, list["TaskView"]]:
        cleared: dict[str, list[TaskView]] = {}
        for id_ in dag_ids:
            task_ids = None if wanted is None else wanted.intersection(tasks_of[id_])
            if task_ids is None or task_ids:
                run_ids = _run_ids(id_, run_id, start, end)
                found = client().tasks.clear_runs(
                    id_, run_ids, task_ids, preview=preview, **choices
                )
                cleared |= {f"{id_} {run}" if dag_regex else run: found[run] for run in found}
        return cleared

    if not (cleared := clear_them(preview=not yes)):
        click.echo("Nothing to clear.")
        return
    for each, views in cleared.items():
        note(f"{each}: {', '.join(task_name(view.task_id, view.map_index) for view in views)}")
    if not yes:
        confirm("Clear these tasks?", yes)
        cleared = clear_them(preview=False)
    count = sum(map(len, cleared.values()))
    click.echo(f"Cleared {counted(count, 'task')} in {counted(len(cleared), 'run')}.")
    options.note_if_no_scheduler()


@tasks.command(epilog=examples("nbflow tasks mark etl load success"))
@options.dag_id
@task_id
@click.argument("state", type=click.Choice(["success", "failed"], case_sensitive=False))
@options.run_id
@options.map_index
def mark(dag_id: str, task_id: str, state: str, run_id: str | None, map_index: int | None) -> None:
    """Set a task's state by hand. Tasks that its failure held up go on."""
    client().tasks.mark(dag_id, run_id, task_id, state, map_index)
    click.echo(f"Marked {task_id} {state}.")
    options.note_if_no_scheduler()


def _run_ids(dag_id: str, run_id: str | None, start: str | None, end: str | None) -> list[str]:
    if run_id:
        return [client().runs.find(dag_id, run_id).run_id]
    return [run.run_id for run in client().runs.list(dag_id, limit=None, start=start, end=end)]


def _row(task: "TaskView") -> dict[str, Any]:
    return {
        "task_id": task.task_id,
        "state": None if task.state is TaskState.NONE else task.state,
        "start_date": task.started_at,
        "end_date": task.ended_at,
        "map_index": task.map_index,
        "try_number": task.try_number,
        "reason": task.reason,
    }


def _print_fields(rendered: dict[str, Any]) -> None:
    for name, value in rendered.items():
        click.echo(f"# property: {name}\n{value}\n")


def _tree(spec: "DagSpec") -> Iterator[str]:
    following = defaultdict(list)
    for up, down in spec.edges():
        following[up].append(down)
    operators = {task.task_id: task.operator for task in spec.tasks}
    pending = [(task.task_id, 0) for task in reversed(spec.tasks) if not task.upstream]
    seen = set()
    while pending:
        name, depth = pending.pop()
        yield f"{'    ' * depth}<Task({operators[name]}): {name}>"
        if name not in seen:  # Repeating what follows a join would grow without bound.
            seen.add(name)
            pending += [(down, depth + 1) for down in reversed(following[name])]
