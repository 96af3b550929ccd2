"""Each DAG in dags/ ends as it did in real Airflow."""

import json
from pathlib import Path

import msgspec
import pytest

from nbflow import Client

HERE = Path(__file__).parent
FIELDS = ("task_id", "map_index", "state", "try_number", "xcom")


@pytest.mark.parametrize("name", sorted(path.stem for path in HERE.glob("dags/*.py")))
def test_scenario(name, project, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    conf_file = HERE / "dags" / f"{name}.conf.json"
    conf = json.loads(conf_file.read_text()) if conf_file.exists() else None
    expected = json.loads((HERE / "expected" / f"{name}.json").read_text())

    result = Client().run(
        HERE / "dags" / f"{name}.py", dag_id=name, date="2024-03-15T00:00:00+00:00", conf=conf
    )

    shown = json.loads(msgspec.json.encode(result))
    tasks = sorted(shown["tasks"], key=lambda task: (task["task_id"], task["map_index"]))
    assert [{field: task[field] for field in FIELDS} for task in tasks] == expected["tasks"]
    assert sorted(shown["edges"]) == expected["edges"]
    assert shown["state"] == expected["state"]
