import os
import sysconfig

import pytest

from nbflow.client import Client
from tests.support.invoking import cli  # noqa: F401


@pytest.fixture
def sandbox(project, monkeypatch):
    """A project in which `nbflow` is on the PATH. No scheduler outlives it."""
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    yield project
    with Client(project) as client:
        client.scheduler.stop()
