"""One real run of a DAG file, shared by the tests of a module."""

import os

import pytest

from nbflow.client import Client
from nbflow.system.project import Project
from tests.support.commands import run, write, xcoms


class Finished:
    def __init__(self, root, result):
        self.root, self.json = root, result
        self.client = Client(Project(root))
        self._run = result["dag_id"], result["run_id"]

    def task(self, task_id):
        return self.client.tasks.get(*self._run, task_id)

    def state(self, task_id):
        return self.task(task_id).state

    def reason(self, task_id):
        return self.task(task_id).reason

    def result(self, task_id):
        return xcoms(self.json)[task_id].get("return_value")

    def log(self, task_id):
        return self.client.tasks.log(*self._run, task_id).text


def scenario(source, *arguments, files=None, prepare=None, variables=None):
    """A fixture that runs `source` as dags/main.py, in a project that also holds `files`."""

    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        root = tmp_path_factory.mktemp("scenario")
        for name, text in {"dags/main.py": source, **(files or {})}.items():
            write(root / name, text)
        if prepare:
            prepare(root)
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("NBFLOW_", "AIRFLOW"))}
        clean |= {"XDG_DATA_HOME": str(root / "user"), **(variables or {})}
        try:
            result = run("dags/main.py", *arguments, expect=None, cwd=root, env=clean)
        except ValueError:
            run("dags/main.py", *arguments, cwd=root, env=clean)  # Fails, and shows the output.
            raise
        return Finished(root, result)

    return fixture
