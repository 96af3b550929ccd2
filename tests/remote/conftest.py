"""A scheduler on PostgreSQL, with its files in S3, and workers that share no folder with it."""

import os
import shutil
import subprocess
import uuid
from contextlib import closing

import pytest

from nbflow.client import Client
from tests.remote.servers.kubernetes_api import real_api, small_api
from tests.remote.servers.node import Node
from tests.support.commands import COMMAND
from tests.support.live import live  # noqa: F401
from tests.support.redis import redis_server
from tests.support.s3 import s3_server


@pytest.fixture(scope="session")
def s3():
    with s3_server() as connection:
        yield connection


@pytest.fixture
def broker_url():
    with redis_server() as url:
        yield url


@pytest.fixture(
    scope="session", params=[small_api, pytest.param(real_api, marks=pytest.mark.real_engine)]
)
def kubernetes_api(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture
def node(kubernetes_api, tmp_path, monkeypatch):
    """A new namespace and its node. `KUBECONFIG` names them, so no other cluster can be found."""
    api = kubernetes_api
    api.namespace = uuid.uuid4().hex
    api.call("POST", "/api/v1/namespaces", {"metadata": {"name": api.namespace}})
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", str(api.write_kubeconfig(tmp_path / "kubeconfig")))
    with closing(Node(api, tmp_path / "node")) as made:
        api.logs = made.log
        yield made


@pytest.fixture
def shared_nothing(project, monkeypatch, postgres_url, s3, tmp_path):
    """Sets what every machine of the team has in common."""
    import boto3

    bucket = f"runs-{os.urandom(4).hex()}"
    settings = {
        "NBFLOW_DATABASE_URL": postgres_url,
        "NBFLOW_STORAGE_URL": f"s3://{bucket}/team",
        "NBFLOW_FERNET_KEY": "A" * 43 + "=",
        "AWS_ENDPOINT_URL": s3["extra"]["endpoint_url"],
        "AWS_ACCESS_KEY_ID": s3["login"],
        "AWS_SECRET_ACCESS_KEY": s3["password"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    store = boto3.resource("s3", endpoint_url=s3["extra"]["endpoint_url"])
    return store.create_bucket(Bucket=bucket)


class Team:
    def __init__(self, site, bucket, folder):
        self.live, self.bucket, self._folder = site, bucket, folder
        self.client = Client(site.project)
        self.workers = {}

    def add_worker(self, name, *options):
        home = self._folder / name
        (home / "dags").mkdir(parents=True)
        shutil.copy(self.live.project.dags / "steps.py", home / "dags")
        environment = os.environ | {"WORKER": name, "TMPDIR": str(home)}
        command = [*COMMAND, "celery", "worker", "-c", "1", "-H", name, *options]
        self.workers[name] = subprocess.Popen(command, cwd=home, env=environment)


@pytest.fixture
def team(shared_nothing, broker_url, monkeypatch, request, tmp_path):
    monkeypatch.setenv("NBFLOW_EXECUTOR", "CeleryExecutor")
    monkeypatch.setenv("NBFLOW_BROKER_URL", broker_url)
    made = Team(request.getfixturevalue("live"), shared_nothing, tmp_path)
    yield made
    for worker in made.workers.values():
        worker.kill()
        worker.wait()
    made.client.close()
