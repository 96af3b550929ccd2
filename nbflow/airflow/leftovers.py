"""Parts of an Airflow project that change what its DAGs do, and that nbflow doesn't apply."""

import re
from collections.abc import Iterator

from nbflow.airflow.plugins import plugin_files
from nbflow.system.airflow_options import option_text
from nbflow.system.project import Project


def unapplied(project: Project) -> Iterator[str]:
    if option_text(project.root, "secrets", "backend"):
        yield (
            "Airflow's [secrets] backend isn't used. Give its variables and connections as "
            "AIRFLOW_VAR_* and AIRFLOW_CONN_*, or import them."
        )
    if path := project.airflow_local_settings:
        for hook in re.findall(rb"^def (\w+_mutation_hook)\b", path.read_bytes(), re.MULTILINE):
            yield f"{hook.decode()} in {path.name} is never called. Use a task_policy."
    for path in project.dags.glob("*.zip"):
        yield f"Any DAGs packed in {path.name} aren't loaded. Unzip it into a folder."
    for path in plugin_files(project.plugins):
        if re.search(rb"^\s+listeners\b[^=\n]*=(?!\s*\[\s*\])", path.read_bytes(), re.MULTILINE):
            yield f"The listeners of the plugin {path.name} are never called. Use callbacks."
