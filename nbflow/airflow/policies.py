"""Cluster policies: what `airflow_local_settings.py` does to each DAG and task as it is loaded."""

import os
import sys
from importlib import import_module
from pathlib import Path

from nbflow.authoring.dag import DAG
from nbflow.authoring.exceptions import AirflowClusterPolicySkipDag
from nbflow.system.project import Project

MODULE = "airflow_local_settings"


def settings_file(project: Project) -> Path | None:
    folders = f"{project.root}/config", project.plugins, project.dags
    found = filter(os.path.isfile, (f"{folder}/{MODULE}.py" for folder in folders))
    return next(map(Path, found), None)


def apply_policies(project: Project, dags: list[DAG]) -> list[DAG]:
    """The DAGs that no policy skips. A policy's other errors are raised."""
    if not dags or (path := settings_file(project)) is None:
        return dags
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    policies = vars(import_module(MODULE))
    kept = []
    for dag in dags:
        try:
            if dag_policy := policies.get("dag_policy"):
                dag_policy(dag)
            if task_policy := policies.get("task_policy") or policies.get("policy"):
                for task in dag.tasks:
                    task_policy(task)
        except AirflowClusterPolicySkipDag:
            continue
        kept.append(dag)
    return kept
