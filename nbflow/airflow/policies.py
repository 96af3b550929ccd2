"""Cluster policies: what `airflow_local_settings.py` does to each DAG and task as it is loaded."""

import sys
from importlib import import_module

from nbflow.authoring.dag import DAG
from nbflow.authoring.exceptions import AirflowClusterPolicySkipDag
from nbflow.system.project import Project


def apply_policies(project: Project, dags: list[DAG]) -> list[DAG]:
    """The DAGs that no policy skips. A policy's other errors are raised."""
    if not dags or (path := project.airflow_local_settings) is None:
        return dags
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    policies = vars(import_module(path.stem))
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
