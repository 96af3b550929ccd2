"""Runs the tasks of one notebook, for one run."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from nbflow.authoring import bridge
from nbflow.model.base import Json
from nbflow.model.errors import NbflowError
from nbflow.model.masking import Masker, is_sensitive
from nbflow.model.messages import Job, Outcome
from nbflow.model.params import from_json, to_json
from nbflow.model.records import RunRecord, TaskDetail
from nbflow.model.spec import DagSpec
from nbflow.model.states import TaskState, TriggerRule
from nbflow.notebook.analysis.outline import SETUP
from nbflow.notebook.attempt import Attempt, Ending
from nbflow.notebook.checkpoints.records import Stock
from nbflow.notebook.document import Notebook
from nbflow.notebook.edges import can_branch, outline_of
from nbflow.notebook.executed import ExecutedNotebook
from nbflow.notebook.injection import with_parameters
from nbflow.notebook.kernel_pool import KernelPool
from nbflow.notebook.kernels import commands, services
from nbflow.notebook.kernels.kernel import Kernel
from nbflow.notebook.kernels.provisioning import Provisioner
from nbflow.notebook.kernelspecs import KernelSpec
from nbflow.notebook.memory import Checkpointed, LiveOnly, Memory
from nbflow.notebook.parameters import stale_defaults
from nbflow.notebook.plan import Cell, Plan
from nbflow.system.files import make_folder
from nbflow.system.project import file_name


@dataclass(frozen=True)
class Script:
    """A notebook as a run was pinned to it."""

    notebook: Notebook
    path: Path  # Of the user's own file. Cells run in its folder.
    kernel: KernelSpec
    plan: Plan  # Its tasks are named by their ids in `dag`.
    dag: DagSpec
    group: str = ""  # Its task group, inside a Python DAG.
    parameters: Mapping[str, Any] = field(default_factory=dict)  # The run's overrides.
    label: str | None = None  # Tells the indexes of a mapped notebook apart.

    def executed_notebook(self, output: Path) -> ExecutedNotebook:
        executed = ExecutedNotebook(self.notebook, self.plan, output)
        kernel = self.kernel
        executed.metadata["kernelspec"] = {
            "name": kernel.name,
            "display_name": kernel.display_name,
            "language": kernel.language,
        }
        executed.papermill = {
            "parameters": {name: _as_json(value, False) for name, value in self.parameters.items()},
            "default_parameters": {param.name: param.default for param in self.dag.params},
            "environment_variables": {},
            "input_path": str(self.path),
            "output_path": str(output),
        }
        return executed

    def given(self, parameters: Mapping[str, Any]) -> "Script":
        for name, value in parameters.items():
            if isinstance(value, str) and is_sensitive(name) and "tokeni" not in name.lower():
                bridge.services().mask_secret(value)
        return replace(self, plan=with_parameters(self.plan, parameters), parameters=parameters)

    def guard(self, kernel: Kernel, run: RunRecord) -> None:
        written = "\n".join(cell.code for cell in self.plan.cells() if not cell.is_injected)
        commands.guard(kernel, self.dag, run, written)

    def enter(self, kernel: Kernel, run: Any, task: Any) -> None:
        params = {param.name: _default(param.default, param.kind) for param in self.dag.params}
        params |= {name: _as_json(value, True) for name, value in self.parameters.items()}
        run, task = msgspec.to_builtins((run, task))
        function = "nbflow.notebook.kernels.inside:enter"
        kernel.call_with_next(function, run=run, task=task, params=params)


class Secrets(Masker):
    def refresh(self) -> None:
        with suppress(NbflowError, OSError):  # The supervisor has gone, and will tell no more.
            self.add(*bridge.services().secret_values())


class NotebookRun:
    """`run_task` may be called from several threads at once."""

    def __init__(self, script: Script, job: Job, provisioner: Provisioner) -> None:
        self.script, self.secrets = script, Secrets()
        self._specs = {task.task_id: task for task in script.dag.tasks}
        names = {task.name for task in script.plan.tasks}
        # The spec has the edges that were found on load.
        self._tasks = {
            task.name: replace(
                task, upstream=tuple(up for up in self._specs[task.name].upstream if up in names)
            )
            for task in script.plan.tasks
        }
        settings = bridge.project().settings
        self._has_checkpoints = script.dag.options.get("checkpoints", settings.checkpoints)
        self.pool = KernelPool(
            lambda: Kernel(script.kernel, script.path, provisioner),
            list(self._tasks),
            can_branch(script.kernel, self._has_checkpoints),
        )
        self._stale_defaults = list(stale_defaults(script.plan, script.parameters))
        self._memories: dict[Kernel, Memory] = {}
        self._setting_up = threading.Lock()
        self._map_index = job.task.map_index if job.task else -1
        output = bridge.project().notebook_path(job.run.id, script.group, self._map_index)
        make_folder(output.parent)
        self.executed = script.executed_notebook(output)
        self.executed.recover()

    def run_task(self, job: Job, attempt: Attempt, started: Callable[[], None]) -> Outcome:
        assert job.task
        with self.pool.in_progress(job.task.task_id):
            ending, stock = self._try(job, attempt, started)
            if holder := self._kernel_with_id(stock.holder):
                ending, stock = self._try(job, attempt, started, holder)
        if ending.state is not TaskState.SUCCESS and not attempt.stopped:
            attempt.say(ending.reason)
        attempt.on_pause()
        detail = TaskDetail(
            failure=ending.failure,
            skips=self._work_below(job.task.task_id) if ending.state is TaskState.SKIPPED else (),
            notes=tuple(attempt.notes),
            checkpoint_seconds=stock.seconds,
            map_label=self.script.label,
        )
        return Outcome(job.id, ending.state, ending.reason, ending.may_retry, stock.xcoms, detail)

    def save(self) -> None:
        if self.executed.path.parent.is_dir():  # A run that was deleted stays so.
            self.executed.save(self.secrets)

    def _try(
        self, job: Job, attempt: Attempt, started: Callable[[], None], wanted: Kernel | None = None
    ) -> tuple[Ending, Stock]:
        assert job.task
        task = self._tasks[job.task.task_id]
        try:
            with self.pool.lend(task.name, task.upstream, attempt, wanted) as kernel:
                try:
                    attempt.use(kernel, self.executed)
                    return self._run_in(kernel, job, attempt, started)
                finally:
                    attempt.release()
        except NbflowError as error:
            return Ending.failed(attempt.stopped or str(error)), Stock()

    def _kernel_with_id(self, kernel_id: str | None) -> Kernel | None:
        known = list(self._memories.items())
        return next((k for k, memory in known if memory.kernel_id == kernel_id and k.alive), None)

    def _run_in(
        self, kernel: Kernel, job: Job, attempt: Attempt, started: Callable[[], None]
    ) -> tuple[Ending, Stock]:
        assert job.task
        self.secrets.refresh()
        memory = self._memories.get(kernel) or self._prepare(kernel, job, attempt)
        if kernel.has_nbflow:
            self.script.enter(kernel, job.run, job.task)

        def run(name: str, cells: Sequence[Cell]) -> tuple[Ending, Stock]:
            attempt.use(kernel, self.executed)
            stock = _noted(memory.begin(name, job.states, job.will_retry), attempt)
            if stock.problem:
                self.executed.refuse(cells, stock.problem)
                return Ending.refused(stock.problem), stock
            if name != SETUP:
                started()
            for cell, stale, given in self._stale_defaults:
                if cell in cells:
                    attempt.note(
                        f"Cell {cell.index + 1} computes {stale!r} from the default of {given!r}, "
                        "not from this run's value. Compute it in a later cell."
                    )
            ending = attempt.run(cells)
            record = partial(self.executed.record, cells, ending.state, self.secrets)
            if kernel.alive:
                attempt.release()  # A late stop must not kill the kernel as it saves.
                stock = _noted(memory.finish(name, ending.state, record), attempt)
            else:
                record()
            return Ending.refused(stock.problem) if stock.problem else ending, stock

        with self._setting_up:  # It runs once; other branches start from its checkpoint.
            if memory.needs_setup(job.states):
                ending, _ = run(SETUP, self.script.plan.setup)
                if ending.state is not TaskState.SUCCESS:
                    kernel.wind_up()  # Setup starts from nothing, also on a retry.
                    return ending, Stock()
        return run(job.task.task_id, self._tasks[job.task.task_id].cells)

    def _prepare(self, kernel: Kernel, job: Job, attempt: Attempt) -> Memory:
        script = self.script
        kernel.wait_until_ready()
        attempt.say(f"Running in the kernel {kernel.spec.name!r}.")
        self.executed.metadata["language_info"] = kernel.language_info
        plan = replace(script.plan, tasks=tuple(self._tasks.values()))
        outline = outline_of(plan, script.path.parent)
        memory: Memory = LiveOnly(kernel, outline)
        script.guard(kernel, job.run)
        if kernel.has_nbflow:
            services.attach(kernel, script.dag, self.secrets.refresh)
            name = script.group and file_name(script.group, self._map_index)
            memory = Checkpointed(kernel, job.run, outline, name, self._has_checkpoints)
        self._memories[kernel] = memory
        return memory

    def _work_below(self, task_id: str) -> tuple[str, ...]:
        """What an early exit skips. A task with a trigger rule, such as a clean-up, obeys that."""
        names = list(self._tasks)
        below = names[names.index(task_id) + 1 :]
        return tuple(n for n in below if self._specs[n].trigger_rule is TriggerRule.ALL_SUCCESS)


def _noted(stock: Stock, attempt: Attempt) -> Stock:
    for text in stock.notes:
        attempt.note(text)
    return stock


def _default(stored: Json, kind: str) -> Json:
    return to_json(from_json(stored, kind))


def _as_json(value: Any, keep_types: bool) -> Json:
    try:
        return to_json(value, keep_types=keep_types)
    except ValueError:
        return str(value)
