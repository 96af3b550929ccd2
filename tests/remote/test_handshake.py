import pytest

from nbflow.model.errors import NbflowError
from nbflow.system.project import Project
from nbflow.worker.remote.handshake import Handshake

KEY, OTHER_KEY = "A" * 43 + "=", "B" * 42 + "A="
CASES = {
    "the same storage": ("shared", "shared", KEY, None),
    "no storage and another folder": ("", "", KEY, "can't see the scheduler's files"),
    "another storage": ("shared", "other", KEY, "can't see the scheduler's files"),
    "storage for the worker alone": ("", "shared", KEY, "can't see the scheduler's files"),
    "another key": ("shared", "shared", OTHER_KEY, "another key"),
}


@pytest.mark.parametrize(("ours", "theirs", "key", "refusal"), CASES.values(), ids=list(CASES))
def test_a_worker_must_share_the_files_and_the_key(tmp_path, ours, theirs, key, refusal):
    def machine(name, storage, key):
        (tmp_path / name).mkdir()
        where = f'storage_url = "{tmp_path / storage}"' if storage else ""
        (tmp_path / name / "nbflow.toml").write_text(f'fernet_key = "{key}"\n{where}')
        project = Project(tmp_path / name)
        project.create()
        return Handshake(project)

    machine("scheduler", ours, KEY).offer()
    worker = machine("worker", theirs, key)
    if refusal:
        with pytest.raises(NbflowError, match=refusal):
            worker.verify()
    else:
        worker.verify()
