"""Tasks that choose which of the tasks below them run."""

from collections.abc import Iterable
from typing import Any

from nbflow.authoring.context import Context, get_current_context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.operator import BaseOperator

Choice = str | Iterable[str] | None


class SkipMixin:
    """Lets an operator skip other tasks of its run."""

    def skip(self, *arguments: Any, tasks: Iterable[Any] = (), **ignored: Any) -> None:
        """Airflow's versions put different things before `tasks`; the running task knows them."""
        tasks = tasks or next((each for each in arguments if isinstance(each, Iterable)), ())
        get_current_context()["ti"].skip([task.task_id for task in tasks])

    def skip_all_except(self, ti: Any, branch_task_ids: Choice) -> None:
        ti.skip(passed_over(ti.task, branch_task_ids))


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Choice) -> Choice:
        choice = branches_to_execute
        if isinstance(choice, Iterable) and not isinstance(choice, str | list | tuple | set):
            choice = list(choice)
        return skip_and_return(context, passed_over(context["task"], choice), choice)  # type: ignore[no-any-return]


class BaseBranchOperator(BaseOperator, BranchMixIn):
    """Runs the tasks or groups that `choose_branch` names, and skips its other children."""

    def choose_branch(self, context: Context) -> Choice:
        raise NotImplementedError(f"{type(self).__name__} needs a choose_branch method.")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))


def skip_and_return(context: Context, task_ids: list[str], result: Any) -> Any:
    """Skips the tasks, and gives what is left of `result` as the running task's XCom."""
    if not task_ids:
        return result
    task, is_index = context["task"], context["ti"].map_index >= 0
    task.log.info("Skipping %s", ", ".join(task_ids))
    context["ti"].skip(task_ids)
    return result if task.dialect_rules.skipping_keeps_result or is_index else None


def passed_over(branch: BaseOperator, choice: Choice) -> list[str]:
    """The children to skip. One that also lies below a chosen task is a join, and stays."""
    followed = set()
    for task in _chosen_tasks(branch, choice):
        followed |= {task.task_id, *task.get_flat_relative_ids(upstream=False)}
    children = branch.downstream_list
    return sorted(t.task_id for t in children if t.task_id not in followed and not t.is_teardown)


def _chosen_tasks(branch: BaseOperator, choice: Any) -> list[BaseOperator]:
    if choice is None:
        return []
    names = (
        list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str) else [choice]
    )
    tasks, groups = branch.dag.task_dict, branch.dag.task_group_dict
    chosen = []
    for name in names:
        if not isinstance(name, str):
            raise AirflowException(
                f"A branch must return a task id, a list of them or None, not {choice!r}."
            )
        if name in tasks:
            chosen.append(tasks[name])
        elif name in groups:
            chosen.extend(groups[name].roots)
        else:
            children = ", ".join(sorted(task.task_id for task in branch.downstream_list))
            raise AirflowException(
                f"The branch chose {name!r}, which is no task or group of this DAG. "
                f"The tasks below it are: {children or 'none'}."
            )
    return chosen
