"""`%nbflow restore` and `%nbflow debug`: a run's variables, in the user's own kernel."""

import json
from typing import Any

from nbflow.client import Client, text
from nbflow.client.views import RunDetail, TaskView
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.spec import PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.store.previews import preview

_VALUE_CHARACTERS = 200


def restore(shell: Any, client: Client, dag_id: str, before: bool, **which: Any) -> None:
    _restore(shell, client, *_find(client, dag_id, **which), before)


def debug(shell: Any, client: Client, dag_id: str, run_id: str | None, **which: Any) -> None:
    run_id = run_id or client.runs.latest_failure(dag_id).run_id
    run, task, dag = _find(client, dag_id, run_id, **which)
    if task.state not in (TaskState.FAILED, TaskState.UP_FOR_RETRY):
        raise InputError(
            f"{_name(task)} didn't fail in the run {run_id}. {run.run.reason} "
            "`%nbflow restore` loads any task's variables."
        )
    failure = task.failure
    print(f"{dag_id}: {_name(task)} failed in the run {run_id}.")
    group = _spec_of(dag, task).notebook
    if failure and failure.cell and group is not None:
        source = dag.spec.options["notebooks"][group]["source"] if group else dag.source
        cell = json.loads(source)["cells"][failure.cell - 1]
        print(f"\nCell {failure.cell}:\n{client.masker().mask(cell['source'])}")
    print(
        f"\n{(failure and (failure.traceback or failure.message)) or task.reason}".rstrip(),
        end="\n\n",
    )
    if group is None:
        return  # A Python task leaves no variables.
    try:
        restored = _restore(shell, client, run, task, dag, before=False)
    except NbflowError:  # A dead kernel saved nothing at the failure.
        _restore(shell, client, run, task, dag, before=True)
        return
    if restored.frame_locals:
        shell.user_ns["frame_locals"] = restored.frame_locals
        mask = client.masker().mask
        print(f"\nLocals of {restored.frame}, also in `frame_locals`:")
        for name, value in restored.frame_locals.items():
            print(f"  {name} = {text.cell(mask(preview(value).text))[:_VALUE_CHARACTERS]}")


def _find(
    client: Client, dag_id: str, run_id: str | None, task_id: str | None, map_index: int | None
) -> tuple[RunDetail, TaskView, PinnedDag]:
    run = client.runs.get(dag_id, run_id)
    task = client.tasks.get(dag_id, run.run.run_id, task_id, map_index)
    return run, task, client.dags.pinned(dag_id, run.run.run_id)


def _name(task: TaskView) -> str:
    label = f" ({task.map_label})" if task.map_label else ""
    return text.task_name(task.task_id, task.map_index) + label


def _spec_of(dag: PinnedDag, task: TaskView) -> TaskSpec:
    return next((each for each in dag.spec.tasks if each.task_id == task.task_id), TaskSpec(""))


def _restore(
    shell: Any, client: Client, run: RunDetail, task: TaskView, dag: PinnedDag, before: bool
) -> Any:
    from nbflow.notebook.checkpoints import inspection

    notebook = _spec_of(dag, task).notebook
    if notebook is None:
        raise InputError(
            f"{task.task_id} isn't in a notebook, so it left no variables. "
            "`%nbflow xcom` shows what it returned."
        )
    tasks = [each for each in dag.spec.tasks if each.notebook == notebook]
    states = {each.task_id: each.state for each in run.tasks if each.map_index == task.map_index}
    restored = inspection.restore(
        shell,
        client.project,
        run.run.id,
        tasks,
        states,
        task.task_id,
        before,
        (run.run.dag_id, run.run.run_id),
        task.map_index,
    )
    when = "before" if before else "at the failure of" if task.failure else "after"
    print(f"Restored as they were {when} {_name(task)}: {', '.join(restored.names) or 'nothing'}")
    for name, why in restored.missing.items():
        print(f"Not restored: {name}. {why}")
    return restored
