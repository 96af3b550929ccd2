import re
import subprocess

import psutil
import pytest
import requests

from nbflow.client import Client
from nbflow.model.errors import InputError
from nbflow.server.web.app import Address, serve
from tests.support.commands import COMMAND
from tests.support.notebooks import write_notebook
from tests.web.conftest import Web


def test_a_database_outage_is_a_503_that_names_no_address_and_passes(
    project, postgres_server, postgres_url, monkeypatch
):
    monkeypatch.setenv("NBFLOW_DATABASE_URL", postgres_url)
    with Client(project) as client:
        client.users.create("ann", "Viewer", "password")
    command = [*COMMAND, "webserver", "-p", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, login = re.search(r"http\S+", server.stdout.readline())[0], ("ann", "password")
            postgres_server.stop()
            try:
                api = requests.get(f"{url}api/v1/pools", auth=login)
                page = requests.get(url, cookies={"nbflow_login": "any"})
                health = requests.get(f"{url}health").json()
            finally:
                postgres_server.start()
            assert requests.get(f"{url}api/v1/pools", auth=login).status_code == 200
        finally:
            server.terminate()
    assert (api.status_code, page.status_code) == (503, 503)
    assert str(postgres_server.port) not in api.text + page.text
    assert health["metadatabase"] == {"status": "unhealthy"}


def test_while_no_scheduler_runs_the_web_server_starts_no_task(project):
    write_notebook(project.dags / "a.ipynb", "1")
    command = [*COMMAND, "webserver", "-p", "0"]
    with Client(project) as client:
        client.dags.discover("a")
        client.users.create("analyst", "User", "password")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http\S+", server.stdout.readline())[0]
                session, _ = Web(url, "", client, {}).log_in("analyst", "password")
                headers = {"X-XSRFToken": session.cookies["_xsrf"]}
                run = session.post(f"{url}api/runs.trigger", json={"dag_id": "a"}, headers=headers)
                started = psutil.Process(server.pid).children()
            finally:
                server.terminate()
    assert "The scheduler is not running" in run.json()["reason"]
    assert started == []


def test_a_key_without_a_certificate_is_refused(project):
    with pytest.raises(InputError, match="--ssl-cert"):
        serve(project, Address("127.0.0.1", 0, key="key.pem"), pytest.fail)
