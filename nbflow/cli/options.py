"""Arguments and flags that several commands share."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from nbflow.model.errors import InputError, NbflowError, NotFound

if TYPE_CHECKING:
    from nbflow.client import Client

F = TypeVar("F", bound=Callable[..., Any])
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def client() -> "Client":
    """The project's client, which is closed when the command ends."""
    from nbflow.client import Client

    context = click.get_current_context().find_root()
    if context.obj is None:
        context.obj = context.with_resource(Client())
    found: Client = context.obj
    return found


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        raise InputError("Nothing was changed. Add --yes to go ahead without a question.") from None
    if not agreed:
        raise click.Abort


def has_keyboard() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def note_if_no_scheduler() -> None:
    if not client().scheduler.status().running:
        click.echo("The scheduler is not running. `nbflow start` starts it.", err=True)


def matching(pattern: str, names: list[str], kind: str) -> list[str]:
    try:
        found = [name for name in names if re.search(pattern, name)]
    except re.error as error:
        raise InputError(f"{pattern!r} isn't a regular expression: {error}.") from None
    if not found:
        raise NotFound.among(f"{kind} that matches", pattern, names)
    return found


def dags_named(dag_id: str, is_pattern: bool, subdir: str | None) -> list[str]:
    if not is_pattern:
        return [client().dags.discover(dag_id, subdir)]
    found, _ = client().dags.survey(next_runs=False)
    return matching(dag_id, [dag.dag_id for dag in found], "DAG")


def typed_or_piped(text: str) -> str:
    """`-` stands for standard input, which keeps a secret out of the command line."""
    if text != "-":
        return text
    if has_keyboard():
        return str(click.prompt("Value", hide_input=True, err=True))
    return sys.stdin.read().rstrip("\r\n")


def completing(names: Callable[["Client", dict[str, Any]], Iterable[str]]) -> Completer:
    """`names` gets the client and the arguments typed so far."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        from nbflow.client import Client

        with suppress(NbflowError), Client() as reader:
            return [name for name in names(reader, context.params) if name.startswith(typed)]
        return []

    return complete


def _task_ids(reader: "Client", given: dict[str, Any]) -> list[str]:
    dag = reader.dags.get(given.get("dag_id") or given.get("target") or "")
    return [each.task_id for each in dag.spec.tasks]


complete_dag_ids = completing(lambda reader, _: reader.dags.ids())
complete_task_ids = completing(_task_ids)


def complete_targets(context: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return complete_dag_ids(context, parameter, typed) or [CompletionItem(typed, type="file")]


def _conf(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    from nbflow.client.inputs import parse_conf

    return None if text is None else parse_conf(text, parameter.opts[-1])


def json_object(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, metavar="JSON", callback=_conf, help=help)


def accepted(*names: str, is_flag: bool = True) -> Callable[[F], F]:
    """A flag of Airflow's that asks for what nbflow does anyway."""
    return click.option(*names, is_flag=is_flag, hidden=True, expose_value=False)


dag_id = click.argument("dag_id", shell_complete=complete_dag_ids)
target = click.argument("target", metavar="FILE|DAG_ID", shell_complete=complete_targets)
task = click.argument("task_id", metavar="[TASK]", required=False, shell_complete=complete_task_ids)
which_dag = click.option("--dag", "dag_id", metavar="ID", help="One of a file's several DAGs.")
start_date = click.option("-s", "--start-date", "start", metavar="DATE", help="From this date.")
end_date = click.option("-e", "--end-date", "end", metavar="DATE", help="Up to and including this.")
conf = json_object("-c", "--conf", help="Parameters as a JSON object.")
params = click.option(
    "-p",
    "--param",
    "params",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="One parameter. The text takes the type of its default.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
yes = click.option("-y", "--yes", is_flag=True, help="Don't ask before going ahead.")
run_id = click.option("-r", "--run", "run_id", help="A run's id or date. [default: the latest]")
map_index = click.option("--map-index", type=int, help="One index of a mapped task.")
subdir = click.option(
    "-S", "--subdir", type=click.Path(exists=True), help="Load DAGs from this file or folder."
)
verbose = accepted("-v", "--verbose")
output = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml", "plain"], case_sensitive=False),
    default="table",
    help="How to print the result.",
)
