"""Registers the magics. All else is imported on first use, so that loading takes no time."""

import re
from typing import Any

from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from nbflow import airflow
from nbflow.system.host import require_posix
from nbflow.system.tracebacks import hide_own_frames

_TASK_LINE = re.compile(r"%%task(\s|$)")
_DISPLAYED = (
    ("nbflow.authoring.dag", "DAG"),
    ("nbflow.model.spec", "DagSpec"),
    ("nbflow.client.views", "RunView"),
    ("nbflow.client.views", "RunResult"),
)


@magics_class
class NbflowMagics(Magics):
    shell: Any

    @no_var_expand  # It would turn `{{ ds }}` into `{ ds }`, and evaluate JSON.
    @line_magic
    def nbflow(self, line: str) -> Any:
        """Run, schedule and inspect notebooks and DAGs.

        The verbs are run, resume, schedule, trigger, backfill, graph, grid, logs, xcom, restore,
        debug and status. Each takes a file, a DAG id or a DAG object; alone, it means this
        notebook. `%nbflow VERB --help` shows a verb's options.
        """
        from nbflow.ipython.verbs import obey

        return obey(self.shell, line)

    @cell_magic
    def task(self, line: str, cell: str) -> None:
        """Start a task at this cell, as tags would: `%%task NAME after=a,b retries=2`."""
        self.shell.run_cell(cell).raise_error()


def load(shell: Any) -> None:
    require_posix()
    airflow.install()
    hide_own_frames(shell)
    shell.register_magics(NbflowMagics)
    if _without_task_line not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(_without_task_line)
    for module, name in _DISPLAYED:
        shell.display_formatter.mimebundle_formatter.for_type_by_name(module, name, _bundle)


def _without_task_line(lines: list[str]) -> list[str]:
    """A blank line keeps the line numbers of errors, but a cell magic must come first."""
    if not (lines and _TASK_LINE.match(lines[0])):
        return lines
    first = next((at for at, line in enumerate(lines) if at and line.strip()), None)
    return lines[first:] if first and lines[first].startswith("%%") else ["\n", *lines[1:]]


def _bundle(shown: Any) -> dict[str, Any]:
    from nbflow.ipython.targets import as_spec
    from nbflow.ipython.widgets import bundle

    return bundle(as_spec(shown) or shown)
