"""Every test gets a project folder and a user data folder of its own."""

import os

import pytest

from nbflow.store.database import Database
from nbflow.system.project import Project
from tests.support.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("NBFLOW_", "AIRFLOW"))]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("user")
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(home / name.lower()))


@pytest.fixture
def project(tmp_path, monkeypatch, request):
    """An empty project, which is the working folder. `--postgres` gives it a server's database."""
    root = tmp_path / "project"
    (root / "dags").mkdir(parents=True)
    monkeypatch.chdir(root)
    if request.config.getoption("--postgres") and not request.node.get_closest_marker("sqlite"):
        monkeypatch.setenv("NBFLOW_DATABASE_URL", request.getfixturevalue("postgres_url"))
    return Project(root)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, project, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("NBFLOW_DATABASE_URL", request.getfixturevalue("postgres_url"))
    else:
        monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    database = Database(project)
    yield database
    database.close()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep every project in PostgreSQL")
