"""Each DAG in dags/ ends as it did in real Airflow. They share one engine, to start it once."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from nbflow import Client
from nbflow.client import sources
from nbflow.client.local import LocalRuns
from nbflow.client.starting import Overrides
from nbflow.scheduler.foreground import Foreground
from nbflow.system.project import Project

HERE = Path(__file__).parent
DATE = "2024-03-15T00:00:00+00:00"
FIELDS = ("task_id", "map_index", "state", "try_number", "xcom")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scenarios"))
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("NBFLOW_", "AIRFLOW"))]:
            patch.delenv(name)
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
        user_data = str(tmp_path_factory.mktemp("data"))

        def run_file(path, conf):
            with pytest.MonkeyPatch.context() as same_user:
                same_user.setenv("XDG_DATA_HOME", user_data)
                loaded, dag = sources.begin_loading(foreground, path, path.stem, None)()
                overrides = Overrides.of(conf, None)
                record = LocalRuns(foreground, None).start(loaded, dag, overrides, DATE, None)
                result = client.runs.result(record.dag_id, record.run_id)
            return json.loads(msgspec.json.encode(result))

        with Foreground(project) as foreground, Client(project) as client:
            yield run_file


@pytest.mark.parametrize("path", sorted(HERE.glob("dags/*.py")), ids=lambda path: path.stem)
def test_scenario(path, run):
    conf_file = path.with_suffix(".conf.json")
    expected = json.loads((HERE / "expected" / f"{path.stem}.json").read_text())

    result = run(path, json.loads(conf_file.read_text()) if conf_file.exists() else None)

    tasks = sorted(result["tasks"], key=lambda task: (task["task_id"], task["map_index"]))
    assert [{field: task[field] for field in FIELDS} for task in tasks] == expected["tasks"]
    assert sorted(result["edges"]) == expected["edges"]
    assert result["state"] == expected["state"]
