"""Where a host's notebook and its parameters come from: a notebook DAG, or a Python DAG's group."""

import io
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from typing import Any

from nbflow.authoring import bridge, scope
from nbflow.model.messages import Job, Outcome
from nbflow.model.spec import PinnedDag
from nbflow.model.states import TaskState
from nbflow.notebook.document import parse_notebook
from nbflow.notebook.injection import passable
from nbflow.notebook.kernelspecs import choose_kernel
from nbflow.notebook.overrides import overrides_of
from nbflow.notebook.plan import plan_notebook
from nbflow.notebook.running import Script, Secrets

WriteLog = Callable[[str], None]

_LABEL_CHARACTERS = 100


class NotebookDag:
    def __init__(self, dag: PinnedDag) -> None:
        self.spec, self._source, self.imports = dag.spec, dag.source, dag.spec.imports

    def script(self) -> Script:
        return self._read(self._source, self.spec.source_file, self.spec.options["kernel"])

    def with_parameters(self, script: Script, job: Job) -> Script:
        return script.given(overrides_of(self.spec, job))

    def call_back(self, job: Job, outcome: Outcome | None, write_log: WriteLog) -> None:
        """Before an attempt, or with its outcome after it. Only a Python DAG has callbacks."""

    def _read(self, source: str, file: str, kernel_name: str) -> Script:
        notebook = parse_notebook(source)
        kernel = choose_kernel(notebook, kernel_name)
        path = (bridge.project().root / file).resolve()
        return Script(notebook, path, kernel, plan_notebook(notebook, kernel.language), self.spec)


class GroupInDag(NotebookDag):
    """The host was forked from the run's server, so the DAG's own objects are here."""

    _calling = threading.Lock()

    def __init__(self, dag: PinnedDag, task_id: str) -> None:
        super().__init__(dag)
        notebooks = dag.spec.options["notebooks"].items()
        self._group, self._pinned = next(e for e in notebooks if task_id in e[1]["task_ids"])
        self.imports = tuple(self._pinned["imports"])

    def script(self) -> Script:
        pinned = self._pinned
        script = self._read(pinned["source"], pinned["file"], pinned["kernel"])
        named = zip(script.plan.tasks, pinned["task_ids"], strict=True)
        tasks = tuple(replace(task, name=task_id) for task, task_id in named)
        return replace(script, plan=replace(script.plan, tasks=tasks), group=self._group)

    def with_parameters(self, script: Script, job: Job) -> Script:
        context = self._context(job)
        group = context["task"].task_group
        given = passable(group.parameters_for(context), job.run.id, script.plan.language)
        script = script.given(given)
        if not group.expansion:
            return script
        varying = ", ".join(f"{name}={given[name]}" for name in group.expansion.arguments(context))
        secrets = Secrets()
        secrets.refresh()  # Half of a secret would not be masked later.
        return replace(script, label=secrets.mask(varying)[:_LABEL_CHARACTERS])

    def call_back(self, job: Job, outcome: Outcome | None, write_log: WriteLog) -> None:
        from nbflow.authoring.exceptions import AirflowException
        from nbflow.worker import callbacks

        context = self._context(job)
        task = context["task"]
        with self._calling, _captured(write_log):
            scope.context_maker = lambda: context
            if outcome is None:
                callbacks.call_each(task.on_execute_callback, context)
            elif outcome.state is TaskState.FAILED:
                context["exception"] = AirflowException(outcome.reason)
                callbacks.task_failed(context, job.will_retry and outcome.may_retry, outcome.reason)
            else:
                context["ti"].state = outcome.state
                skipped = outcome.state is TaskState.SKIPPED
                chosen = task.on_skipped_callback if skipped else task.on_success_callback
                callbacks.call_each(chosen, context)

    def _context(self, job: Job) -> Any:
        from nbflow.authoring.context import build_context
        from nbflow.worker.python_dags import pinned_dag

        return build_context(self.spec, job.run, job.task, pinned_dag())


def source_of(dag: PinnedDag, job: Job) -> NotebookDag:
    assert job.task
    return NotebookDag(dag) if dag.spec.kind == "notebook" else GroupInDag(dag, job.task.task_id)


@contextmanager
def _captured(write_log: WriteLog) -> Iterator[None]:
    """A host's own output belongs to no task, so a callback's has to be passed on."""
    handler = logging.StreamHandler(text := io.StringIO())
    logging.root.addHandler(handler)
    try:
        with redirect_stdout(text), redirect_stderr(text):
            yield
    finally:
        logging.root.removeHandler(handler)
        if text.tell():
            write_log(text.getvalue())
