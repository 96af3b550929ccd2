"""Turns a notebook, or a `.dag.toml` that names one, into a DAG. No user code runs."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from nbflow.model.base import Json
from nbflow.model.errors import InputError, LoadError
from nbflow.model.params import checked_value, is_template, unknown_parameter
from nbflow.model.spec import DagSpec, LoadedFile, ParamSpec
from nbflow.notebook import schedule_file
from nbflow.notebook.dag_settings import KEYS, read_dag_settings
from nbflow.notebook.document import CellError, Notebook, read_notebook, section, without_outputs
from nbflow.notebook.edges import can_branch, with_edges
from nbflow.notebook.kernelspecs import choose_kernel
from nbflow.notebook.options import read_value, table
from nbflow.notebook.parameters import declared_parameters
from nbflow.notebook.plan import plan_notebook
from nbflow.notebook.reports import copy_path
from nbflow.notebook.specs import early_imports, task_specs
from nbflow.system.project import Project


def load_notebook_file(path: Path, project: Project) -> LoadedFile:
    if not schedule_file.is_schedule_file(path):
        return _reported(path, project, lambda: _load(read_notebook(path), path, path, {}, project))
    named: list[str] = []

    def load() -> LoadedFile:
        settings = schedule_file.read_schedule_file(path)
        named.append(str(schedule_file.notebook_of(path, settings)))
        return load_scheduled(path, settings, project)

    loaded = _reported(path, project, load)
    # Also after an error, so that mending the notebook mends its schedule.
    return LoadedFile(loaded.file, loaded.source, loaded.dags, loaded.errors, tuple(named))


def plan_unsaved(data: Any, path: Path, project: Project) -> LoadedFile:
    """What the notebook JSON `data` would give if it were saved at `path`."""
    return _reported(
        path, project, lambda: _load(without_outputs(data, path.name), path, path, {}, project)
    )


def load_scheduled(path: Path, settings: Mapping[str, Any], project: Project) -> LoadedFile:
    """Raises `InputError`."""
    source = schedule_file.notebook_of(path, settings)
    if not source.exists():
        raise InputError(
            f"Its notebook, {project.relative(source)}, doesn't exist. If it was moved or "
            f"renamed, correct the notebook line in {path.name}."
        )
    try:
        return _load(read_notebook(source), source, path, settings, project)
    except CellError as error:
        raise InputError(f"{project.relative(source)}: {error}") from None


def _reported(path: Path, project: Project, load: Callable[[], LoadedFile]) -> LoadedFile:
    try:
        return load()
    except InputError as error:
        file, cell = project.relative(path), error.number if isinstance(error, CellError) else None
        return LoadedFile(file, errors=(LoadError(file, str(error), cell=cell),))


def _load(
    notebook: Notebook, source: Path, path: Path, overrides: Mapping[str, Any], project: Project
) -> LoadedFile:
    settings = read_dag_settings(_merged_settings(notebook, overrides))
    kernel = choose_kernel(notebook, settings.run_options.get("kernel"))
    checkpoints = settings.run_options.get("checkpoints", project.settings.checkpoints)
    plan = plan_notebook(notebook, kernel.language)
    plan = with_edges(plan, source.parent, can_branch(kernel, checkpoints))
    params = declared_parameters(plan)
    presets = _presets(settings.params, params, project.relative(source))
    dag_id = settings.dag_id or schedule_file.dag_id_of(path)
    if settings.dag_id:
        schedule_file.schedule_path(project, dag_id)  # Refuses an id that can't name a file.
    for setting in settings.run_options.keys() & ("output", "report"):
        template = settings.run_options[setting]
        _check_template(setting, template)
        example = re.sub(r"\{[{%].*[%}]\}", "x", template)
        copy_path(setting, template, example, project.relative(source), project)
    owner = settings.task_fields.get("owner")
    spec = DagSpec(
        dag_id=dag_id,
        file=project.relative(path),
        source_file=project.relative(source),
        kind="notebook",
        tasks=task_specs(plan, len(notebook["cells"]), settings.task_fields, presets),
        params=params,
        preset_params=presets,
        doc=settings.task_fields.get("doc", ""),
        owners=(owner,) if owner else (),
        imports=early_imports(plan, source.parent) if kernel.can_be_forked else (),
        options=settings.run_options | {"kernel": kernel.name},
        warnings=()
        if "kernel" in settings.run_options
        else _kernel_warnings(notebook, kernel.name),
        **settings.spec_fields,
    )
    return LoadedFile(spec.file, json.dumps(notebook), (spec,))


def _kernel_warnings(notebook: Notebook, chosen: str) -> tuple[str, ...]:
    named = str(section(notebook, "kernelspec").get("name") or chosen)
    missing = f"The kernel {named!r} isn't installed, so {chosen!r} runs this notebook."
    return () if named.strip().lower() == chosen else (missing,)


def _merged_settings(notebook: Notebook, overrides: Mapping[str, Any]) -> dict[str, Any]:
    saved = read_value("metadata.nbflow", notebook["metadata"].get("nbflow") or {}, table)
    own = schedule_file.tidy_keys(saved)
    if overrides:
        own.pop("dag_id", None)  # A schedule file is named after its DAG.
    merged = own | dict(overrides)
    if isinstance(own.get("params"), dict) and isinstance(overrides.get("params"), dict):
        merged["params"] = own["params"] | overrides["params"]
    return merged


def _presets(given: dict[str, Any], params: tuple[ParamSpec, ...], file: str) -> dict[str, Json]:
    declared, presets = {param.name: param for param in params}, {}
    for name, value in given.items():
        if name not in declared and name in KEYS:
            raise InputError(f"{name} is a setting, not a parameter. Move it above [params].")
        if name not in declared:
            raise unknown_parameter(name, params, file)
        if is_template(value):
            _check_template(name, value)
            presets[name] = checked_value(ParamSpec(name), value, is_text=False)
        else:
            presets[name] = checked_value(declared[name], value, isinstance(value, str))
    return presets


def _check_template(name: str, value: Any) -> None:
    import jinja2

    try:
        if isinstance(value, str):
            jinja2.Environment().parse(value)
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"The template for {name!r} is wrong: {error.message}") from None
