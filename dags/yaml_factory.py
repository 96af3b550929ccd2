"""Makes a DAG of each entry in yaml_factory.yaml. Editing that file updates the DAGs."""

from pathlib import Path

import yaml

from nbflow import DAG, BashOperator

HERE = Path(__file__).parent

for dag_id, entry in yaml.safe_load((HERE / "yaml_factory.yaml").read_text()).items():
    with DAG(dag_id, schedule=entry.get("schedule"), tags=["yaml"]) as dag:
        for task_id, step in entry["tasks"].items():
            operator = BashOperator(task_id=task_id, bash_command=step["command"], cwd=str(HERE))
            operator << [dag.get_task(name) for name in step.get("after", [])]
