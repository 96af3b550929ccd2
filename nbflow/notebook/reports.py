"""An executed notebook as HTML, and the copies that a schedule's settings ask for."""

import json
import os
import re
from pathlib import Path

from nbflow.model.errors import InputError, NbflowError, NotFound
from nbflow.model.lazy import skip_uri_grammar
from nbflow.model.messages import Job
from nbflow.model.params import is_template
from nbflow.model.spec import DagSpec
from nbflow.notebook.overrides import rendered
from nbflow.system.files import replacing
from nbflow.system.project import Project


def report_html(executed: Path, with_code: bool = True) -> str:
    """One page that holds its own images. Outputs are as the notebook's cells made them."""
    with skip_uri_grammar():
        import nbformat
        from nbconvert import HTMLExporter

    try:
        saved = json.loads(executed.read_bytes())
    except FileNotFoundError:
        raise NotFound("This run has no executed notebook yet, so it has no report.") from None
    exporter = HTMLExporter(  # type: ignore[no-untyped-call]
        exclude_input=not with_code,
        exclude_input_prompt=not with_code,
        exclude_output_prompt=not with_code,
    )
    source = Path(saved["metadata"].get("papermill", {}).get("input_path", executed))
    notebook = nbformat.from_dict(saved)  # type: ignore[no-untyped-call]
    html, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": source.stem}})
    return html


def write_copies(executed: Path, dag: DagSpec, job: Job, project: Project) -> None:
    for setting in ("output", "report"):
        if not (template := dag.options.get(setting)):
            continue
        text = rendered(template, dag, job, setting) if is_template(template) else template
        target = copy_path(setting, template, str(text), dag.source_file, project)
        if setting == "report":
            content = report_html(executed, dag.options.get("report_code", True)).encode()
        else:
            content = executed.read_bytes()
        try:
            with replacing(target) as file:
                file.write(content)
        except OSError as error:
            raise NbflowError(f"Can't write the {setting} to {target}: {error.strerror}.") from None


def copy_path(setting: str, template: str, text: str, source: str, project: Project) -> Path:
    """`text` is `template` rendered, and so may hold values from whoever triggered the run."""

    def located(written: str) -> Path:
        return (project.root / os.path.expanduser(written)).resolve()

    suffix = ".html" if setting == "report" else ".ipynb"
    if "\0" in text or not text.lower().endswith((suffix, suffix.replace("html", "htm"))):
        raise InputError(f"{setting} must be a path that ends in {suffix}, not {text!r}.")
    target = located(text)
    folder = located(os.path.dirname(re.split(r"\{[{%]", template)[0]))
    if not target.is_relative_to(folder):
        raise InputError(f"{setting} would be written to {target}, which is outside {folder}.")
    if target == located(source):
        raise InputError(f"{setting} names the notebook itself. Choose another path.")
    if setting == "output" and target.is_relative_to(project.dags.resolve()):
        raise InputError("output is inside dags/, where the copy would become a DAG. Move it.")
    return target
