"""The verbs of `%nbflow`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import click
from IPython.core.error import UsageError
from msgspec.structs import astuple

from nbflow.client import Client, text
from nbflow.client.inputs import parse_conf
from nbflow.client.views import RunResult, RunView, TaskView
from nbflow.client.watching import INTERRUPTED, LineWatcher
from nbflow.ipython import targets
from nbflow.model.errors import InputError, NbflowError, NotFound
from nbflow.model.states import FINISHED_STATES

_STARTS_WORK = ("run", "resume", "schedule", "trigger", "backfill")


@dataclass
class Kernel:
    shell: Any
    client: Client

    def source(self, target: str | None) -> Any:
        return targets.source(self.client, target, self.shell.user_ns)

    def recorded(self, target: str | None, dag_id: str | None) -> str:
        return targets.recorded(self.client, target, dag_id, self.shell.user_ns)

    def recorded_task(
        self, target: str | None, dag_id: str | None, task_id: str | None
    ) -> tuple[str, str | None]:
        """A lone word that names no DAG may name a task of this notebook."""
        try:
            return self.recorded(target, dag_id), task_id
        except NotFound:
            with suppress(InputError):
                own = self.recorded(None, dag_id)
                names = {task.task_id for task in self.client.runs.get(own).tasks}
                if task_id is None and target in names:
                    return own, target
            raise


class ShownResult(RunResult):
    """What `result = %nbflow run` gives. The magic has shown it, so a cell's end shows no more."""

    def _ipython_display_(self) -> None:
        pass


def obey(shell: Any, line: str) -> Any:
    try:
        words = targets.words(line, shell.user_ns) or ["--help"]
        if not words[0].startswith("-") and words[0] not in verbs.commands:
            raise NotFound.among("verb", words[0], verbs.commands, "`%nbflow --help` lists them.")
        if targets.in_a_run() and words[0] in _STARTS_WORK:
            print(f"%nbflow {words[0]} does nothing inside a run.")
            return None
        with Client() as client:
            result = verbs.main(words, "%nbflow", standalone_mode=False, obj=Kernel(shell, client))
        return result or None
    except click.Abort:
        raise KeyboardInterrupt from None
    except (NbflowError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        # A view of a run that was never started must not fail what Run All passes.
        if not targets.in_a_run():
            raise UsageError(message) from None
        print(message, file=sys.stderr)
        return None


def _conf(context: click.Context, parameter: click.Parameter, word: str | None) -> Any:
    given = targets.value_of(word)
    return parse_conf(given, "--conf") if isinstance(given, str) else given


def _params(context: click.Context, parameter: click.Parameter, pairs: Any) -> dict[str, Any]:
    return {str(name): targets.value_of(word) for name, word in pairs}


target = click.argument("target", required=False, type=click.UNPROCESSED)
which_dag = click.option("--dag", "dag_id", metavar="ID", help="One of a file's several DAGs.")
which_run = click.option("-r", "--run", "run_id", help="A run's id or date.")
which_task = click.option(
    "-t", "--task", "task_id", help="[default: the failed one, else the last]"
)
which_index = click.option("--map-index", type=int, help="One index of a mapped notebook.")
date = click.option("--date", help="The run's logical date.")
output = click.option("--output", help="Also write the executed notebook here.")
conf = click.option(
    "-c", "--conf", type=click.UNPROCESSED, callback=_conf, help="JSON, or $name of a dict."
)
params = click.option(
    "-p",
    "--param",
    "params",
    type=click.UNPROCESSED,
    nargs=2,
    multiple=True,
    callback=_params,
    metavar="NAME VALUE",
    help="Text takes the type of the default; $name passes a variable as it is.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 100})
def verbs() -> None:
    """TARGET is a file, a DAG id or a DAG object. Without one, a verb means this notebook."""


def verb(example: str) -> Callable[[Callable[..., Any]], click.Command]:
    def define(function: Callable[..., Any]) -> click.Command:
        decorated = target(which_dag(click.pass_obj(function)))
        return verbs.command(epilog=f"Example: %nbflow {example}")(decorated)

    return define


@verb("run sales.ipynb -p region EU")
@date
@conf
@params
@output
@click.option("--resume", is_flag=True, help="Go on with the latest run.")
def run(kernel: Kernel, target: str | None, **choices: Any) -> RunResult:
    """Run it once, to its end. Interrupting the kernel cancels it."""
    return _run(kernel, target, **choices)


@verb("resume")
@which_run
@conf
@params
@output
def resume(kernel: Kernel, target: str | None, **choices: Any) -> RunResult:
    """Go on with the latest run, keeping the tasks that are still valid."""
    return _run(kernel, target, resume=True, **choices)


@verb('schedule "0 8 * * 1-5" -p region EU')
@click.argument("more", metavar="CRON", nargs=-1)
@click.option("--timezone", metavar="ZONE")
@click.option("--retries", type=int)
@click.option("--catchup/--no-catchup", default=None)
@click.option("--alert", metavar="TO")
@click.option("--alert-on", metavar="EVENTS")
@params
def schedule(
    kernel: Kernel,
    target: str | None,
    more: tuple[str, ...],
    dag_id: str | None,
    timezone: str | None,
    params: dict[str, Any],
    **settings: Any,
) -> None:
    """Run a notebook on a schedule, and make sure that the scheduler runs."""
    if target is None:
        raise InputError('Say when to run it, as in `%nbflow schedule "0 8 * * 1-5"`.')
    if targets.dag_object(target, kernel.shell.user_ns):
        raise InputError(
            "A DAG in a cell lasts only as long as the kernel. To schedule it, start its cell with "
            "`%%writefile dags/NAME.py`, and unpause it."
        )
    named = target.lower().endswith((".ipynb", ".py")) or target in kernel.client.dags.ids()
    if named and not more:
        raise InputError(f'Say when to run it, as in `%nbflow schedule {target} "0 8 * * 1-5"`.')
    given = {key: value for key, value in settings.items() if value is not None}
    notebook, cron = (target, more) if named else (None, (target, *more))
    saved = kernel.client.schedules.save(
        kernel.source(notebook), " ".join(cron), timezone, params or None, dag_id, given
    )
    print("\n".join(text.schedule_lines(saved)))


@verb("trigger sales -p region EU")
@date
@conf
@params
def trigger(kernel: Kernel, target: str | None, **choices: Any) -> None:
    """Start a run in the background, and return at once."""
    queued = kernel.client.runs.trigger(kernel.source(target), **choices)
    kernel.client.scheduler.drive_queued()
    print(f"{queued.dag_id}: queued the run {queued.run_id}")


@verb("backfill sales -s 2030-01-01 -e 2030-01-31")
@click.option("-s", "--start-date", "--start", "start", required=True)
@click.option("-e", "--end-date", "--end", "end", required=True)
@click.option("--rerun", type=click.Choice(["none", "failed", "all"]), default="none")
@click.option("--max-active-runs", type=click.IntRange(1))
@click.option("-n", "--dry-run", is_flag=True, help="Only list the runs.")
@conf
@params
def backfill(
    kernel: Kernel, target: str | None, dag_id: str | None, dry_run: bool, **choices: Any
) -> None:
    """Run each tick between two dates. Dates that have a run are left alone, unless --rerun."""
    client = kernel.client
    dag_id = client.dags.scheduled(dag_id or kernel.source(target))
    if dry_run:
        print(text.table(text.backfill_rows(client.runs.backfill(dag_id, preview=True, **choices))))
        return
    ended = client.backfill(dag_id, watcher=_Progress(), **choices)
    _stop_if_interrupted(ended)
    print(
        text.table(
            [{"run": each.run_id, "state": each.state, "reason": each.reason} for each in ended]
        )
    )


@verb("graph")
@which_run
def graph(kernel: Kernel, target: str | None, dag_id: str | None, run_id: str | None) -> None:
    """Draw the tasks, with their states in the latest run if it saw the same tasks."""
    from IPython.display import display

    from nbflow.ipython.widgets import bundle, show

    client = kernel.client
    if run_id:
        show(client, "graph", kernel.recorded(target, dag_id), run_id)
        return
    spec = targets.as_spec(targets.dag_object(target, kernel.shell.user_ns))
    spec = spec or client.load(kernel.source(target), dag_id)
    if spec.dag_id in client.dags.ids():
        seen = client.dags.graph(spec.dag_id)
        shape = (
            [node.task_id for node in seen.nodes],
            sorted((e.upstream, e.downstream) for e in seen.edges),
        )
        if shape == ([task.task_id for task in spec.tasks], spec.edges()):
            show(client, "graph", spec.dag_id)
            return
    display(bundle(spec, client), raw=True)  # type: ignore[no-untyped-call]


@verb("grid sales")
def grid(kernel: Kernel, target: str | None, dag_id: str | None) -> None:
    """Show tasks by runs."""
    _show(kernel, "grid", kernel.recorded(target, dag_id))


@verb("logs sales load")
@click.argument("task", required=False)
@which_task
@which_run
def logs(kernel: Kernel, target: str | None, dag_id: str | None, **choices: str | None) -> None:
    """Show a task's log."""
    task_id = choices["task_id"] or choices["task"]
    dag_id, task_id = kernel.recorded_task(target, dag_id, task_id)
    _show(kernel, "logs", dag_id, choices["run_id"], task_id)


@verb("xcom sales --task load")
@click.argument("task", required=False)
@which_task
@which_run
def xcom(kernel: Kernel, target: str | None, dag_id: str | None, **choices: str | None) -> None:
    """Show a run's XComs, or one task's."""
    task_id = choices["task_id"] or choices["task"]
    dag_id, task_id = kernel.recorded_task(target, dag_id, task_id)
    _show(kernel, "xcom", dag_id, choices["run_id"], task_id)


@verb("status")
def status(kernel: Kernel, target: str | None, dag_id: str | None) -> None:
    """Show the scheduler and every DAG, or one DAG's latest run."""
    if target or dag_id:
        found = kernel.client.runs.get(kernel.recorded(target or dag_id, dag_id))
        print(f"{found.run.dag_id}: run {found.run.run_id}, {found.run.state}. {found.run.reason}")
        print("\n".join(map(text.task_line, found.tasks)))
    else:
        _show(kernel, "status")


@verb("restore --task clean --before")
@which_task
@which_run
@which_index
@click.option("--before/--after", help="The task's start or its end. [default: its end]")
def restore(kernel: Kernel, target: str | None, dag_id: str | None, **choices: Any) -> None:
    """Load a run's variables into this kernel."""
    from nbflow.ipython import restoring

    restoring.restore(kernel.shell, kernel.client, kernel.recorded(target, dag_id), **choices)


@verb("debug")
@which_task
@which_run
@which_index
def debug(kernel: Kernel, target: str | None, dag_id: str | None, **choices: Any) -> None:
    """Show the latest failure, and load its variables into this kernel."""
    from nbflow.ipython import restoring

    restoring.debug(kernel.shell, kernel.client, kernel.recorded(target, dag_id), **choices)


class _Progress(LineWatcher):
    """The graph shows what is under way, so only ends and waits get a line."""

    def __init__(self, follow: Callable[[str, str], None] | None = None) -> None:
        super().__init__(print)
        self._follow = follow

    def update(self, run: RunView, changed: Sequence[TaskView]) -> None:
        if self._follow:
            self._follow(run.dag_id, run.run_id)
        super().update(run, [t for t in changed if t.state in FINISHED_STATES or t.reason])


def _run(kernel: Kernel, target: str | None, **choices: Any) -> RunResult:
    source = kernel.source(target)
    with _following(kernel.client) as follow:
        result = kernel.client.run(source, watcher=_Progress(follow), **choices)
    _stop_if_interrupted([result])
    lines = text.outcome_lines(result)
    if text.may_resume(result):
        named = "" if target is None else f" {target}"
        lines.append(f"`%nbflow debug{named}` looks into it, and `%nbflow resume{named}` goes on.")
    print("\n".join(lines))
    return ShownResult(*astuple(result))


def _stop_if_interrupted(runs: Sequence[RunView | RunResult]) -> None:
    """Whoever interrupts the kernel wants the cells below to wait too."""
    if any(each.reason == INTERRUPTED for each in runs):
        raise NbflowError(f"{INTERRUPTED}. Finished tasks are kept for a resume.")


@contextmanager
def _following(client: Client) -> Iterator[Callable[[str, str], None]]:
    """Imports the widgets once the run exists, while its processes are starting."""
    with ExitStack() as stack:
        started: list[Callable[[str, str], None]] = []

        def follow(dag_id: str, run_id: str) -> None:
            if not started:
                from nbflow.ipython.widgets import following

                started.append(stack.enter_context(following(client)))
                started[0](dag_id, run_id)

        yield follow


def _show(kernel: Kernel, view: str, *place: str | None) -> None:
    from nbflow.ipython.widgets import show

    show(kernel.client, view, *place)
