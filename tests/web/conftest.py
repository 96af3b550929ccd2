"""One `nbflow standalone` for all of a file's tests, with a user in each role."""

import os
import re
import subprocess
from dataclasses import dataclass

import pytest
import requests

from nbflow.client import Client
from nbflow.system.project import Project
from tests.support.commands import COMMAND, write
from tests.support.servers import wait_for

ROLES = ("Viewer", "User", "Op", "Admin")
DAG = """
import os
from datetime import datetime
from airflow.decorators import dag, task

@dag(schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False, tags=["sales"],
     params={"n": 1})
def orders():
    @task
    def extract(params=None):
        print("extracting", params["n"])
        return {"rows": params["n"]}

    @task
    def load(found, ti=None):
        assert found["rows"] > 0 or ti.try_number > 1

    load(extract())

orders()
"""


@dataclass
class Web:
    url: str
    printed: str
    client: Client
    tokens: dict

    def api(self, method, path, role="Admin", **options):
        headers = {"Authorization": f"Bearer {self.tokens[role]}"} if role else {}
        return requests.request(
            method,
            f"{self.url}api/v1{path}",
            headers=headers | options.pop("headers", {}),
            timeout=60,
            **options,
        )

    def log_in(self, username, password):
        session = requests.Session()
        session.get(f"{self.url}login")
        form = {"username": username, "password": password, "_xsrf": session.cookies["_xsrf"]}
        return session, session.post(f"{self.url}login", data=form)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    root = tmp_path_factory.mktemp("web")
    write(root / "dags/orders.py", DAG)
    write(root / "dags/broken.py", "from airflow import DAG\n1 / 0")
    environment = os.environ | {"XDG_DATA_HOME": str(root / "user"), "NBFLOW_HOME": str(root)}
    server = subprocess.Popen(
        [*COMMAND, "standalone", "-p", "0"], env=environment, stdout=subprocess.PIPE, text=True
    )
    try:
        printed = server.stdout.readline() + server.stdout.readline()
        with Client(Project(root)) as client:
            for role in ROLES:
                client.users.create(role.lower() + "1", role, f"{role} password")
            tokens = {role: client.users.create_token(role.lower() + "1") for role in ROLES}
            wait_for(lambda: client.dags.ids() and client.dags.errors(), "the DAGs")
            yield Web(re.search(r"http\S+", printed)[0], printed, client, tokens)
    finally:
        server.terminate()
        server.communicate()
