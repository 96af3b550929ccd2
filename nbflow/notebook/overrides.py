"""The parameters of a notebook DAG's run: the schedule's, under those given to the trigger."""

from typing import Any

from nbflow.model.errors import InputError, NbflowError
from nbflow.model.messages import Job
from nbflow.model.params import checked_value, from_json, is_template, unknown_parameter
from nbflow.model.spec import DagSpec


def overrides_of(dag: DagSpec, job: Job) -> dict[str, Any]:
    declared, chosen = {param.name: param for param in dag.params}, {}
    for name, stored in (dag.preset_params | job.run.conf).items():
        if name not in declared:
            raise unknown_parameter(name, dag.params, dag.source_file)
        # Only the author's own text is a template. What a trigger gave stays as it was given.
        is_rendered = name not in job.run.conf and is_template(stored)
        value = from_json(rendered(stored, dag, job, name) if is_rendered else stored)
        checked = checked_value(declared[name], value, is_rendered and isinstance(value, str))
        chosen[name] = from_json(checked, declared[name].kind)
    for name, param in declared.items():
        if param.required and name not in chosen:
            raise InputError(f"The parameter {name!r} has no default. Give it one.")
    return chosen


def rendered(template: Any, dag: DagSpec, job: Job, name: str) -> Any:
    from nbflow.authoring.context import build_context
    from nbflow.authoring.templates import render_value

    assert job.task
    try:
        return render_value(template, build_context(dag, job.run, job.task))
    except Exception as error:
        raise NbflowError(f"The template for {name!r} failed: {error}") from None
