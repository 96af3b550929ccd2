"""`PapermillOperator`: a whole notebook as one task."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbflow.authoring import bridge
from nbflow.authoring.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError
from nbflow.model.lazy import skip_uri_grammar
from nbflow.model.spec import DagSpec
from nbflow.system.files import replacing

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.notebook.attempt import Ending
    from nbflow.notebook.running import Script


class PapermillOperator(BaseOperator):
    """Runs `input_nb` in its own folder, and returns the path of the executed notebook.

    That is kept with the run, and copied to `output_nb` if one is given. Either may be a URL that
    papermill can reach, such as `s3://...`.
    """

    template_fields = ("input_nb", "output_nb", "parameters", "kernel_name", "language_name")

    def __init__(
        self,
        *,
        input_nb: Any,
        output_nb: Any = None,
        parameters: Mapping[str, Any] | None = None,
        kernel_name: str | None = None,
        language_name: str | None = None,
        log_output: bool = True,
        nbconvert: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self.input_nb, self.output_nb, self.parameters = input_nb, output_nb, parameters
        self.kernel_name, self.language_name = kernel_name, language_name
        self.log_output, self.nbconvert = log_output, nbconvert

    def execute(self, context: Context) -> str:
        from nbflow.notebook.attempt import Attempt
        from nbflow.notebook.kernels import services
        from nbflow.notebook.kernels.kernel import Kernel
        from nbflow.notebook.running import Secrets
        from nbflow.notebook.whole import run_whole

        ti, run = context["ti"], context["dag_run"].record
        script, secrets = self._script(run.id), Secrets()
        kept = bridge.project().notebook_path(run.id, self.task_id, ti.map_index)
        executed = script.executed_notebook(kept)
        attempt = Attempt(self._write_log)

        def prepare(kernel: Kernel) -> None:
            script.guard(kernel, run)
            if kernel.has_nbflow:
                services.attach(kernel, script.dag, secrets.refresh)
                script.enter(kernel, run, ti.record)

        try:
            ending = run_whole(script.plan, script.kernel, script.path, executed, attempt, prepare)
        finally:
            secrets.refresh()
            executed.save(secrets)
            self._copy(kept)
        for text in attempt.notes:
            ti.add_note(text)
        _raise_for(ending, script.path.name)
        return str(self.output_nb or kept)

    def _script(self, run: int) -> Script:
        from nbflow.notebook.document import parse_notebook, read_notebook
        from nbflow.notebook.injection import passable
        from nbflow.notebook.kernelspecs import choose_kernel
        from nbflow.notebook.plan import plan_notebook
        from nbflow.notebook.running import Script

        if _is_url(self.input_nb):
            path = Path.cwd() / str(self.input_nb).rpartition("/")[2]
            notebook = parse_notebook(_papermill_io().read(self.input_nb), path.name)
        else:
            path = find_notebook(self.input_nb, self.dag.fileloc)
            notebook = read_notebook(path)
            if self.output_nb and Path(self.output_nb).expanduser().resolve() == path:
                raise AirflowFailException("output_nb names the notebook itself. Choose another.")
        kernel = choose_kernel(notebook, self.kernel_name)
        plan = plan_notebook(notebook, (self.language_name or kernel.language).lower())
        dag = bridge.services().find_dag(self.dag_id) or DagSpec(self.dag_id, "", "")
        script = Script(notebook, path, kernel, plan, dag)
        return script.given(passable(self.parameters or {}, run, plan.language))

    def _copy(self, kept: Path) -> None:
        if self.output_nb:
            _write(str(self.output_nb), kept.read_text(encoding="utf-8"))
        if self.nbconvert:
            from nbflow.notebook.reports import report_html

            _write(f"{str(self.output_nb or kept).removesuffix('.ipynb')}.html", report_html(kept))

    def _write_log(self, text: str) -> None:
        if self.log_output:
            sys.stdout.write(text)
            sys.stdout.flush()


def find_notebook(given: str | Path, dag_file: str) -> Path:
    """A relative path is looked for beside the DAG's file, then in the project folder."""
    folders = (Path(dag_file).parent, bridge.project().root)
    places = [(folder / Path(given).expanduser()).resolve() for folder in folders]
    if found := next((place for place in places if place.exists()), None):
        return found
    raise InputError(f"There is no notebook at {' or '.join(dict.fromkeys(map(str, places)))}.")


def _raise_for(ending: Ending, name: str) -> None:
    if ending.failure:
        failure = AirflowException if ending.may_retry else AirflowFailException
        raise failure(f"{name}: {ending.reason}")
    if ending.reason and not ending.exited:
        raise AirflowSkipException(ending.reason)


def _write(target: str, text: str) -> None:
    if _is_url(target):
        _papermill_io().write(text, target, extensions=[".ipynb", ".html"])
    else:
        with replacing(Path(target).expanduser()) as file:
            file.write(text.encode())


def _is_url(place: Any) -> bool:
    return isinstance(place, str) and "://" in place


def _papermill_io() -> Any:
    with skip_uri_grammar():
        from papermill.iorw import papermill_io

    return papermill_io
