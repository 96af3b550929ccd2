import re
import subprocess

import requests

from nbflow.client import Client
from tests.support.commands import COMMAND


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
