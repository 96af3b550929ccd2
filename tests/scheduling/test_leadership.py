import shutil

import pytest

from nbflow.scheduler import consent, daemon, leadership
from nbflow.scheduler.leadership import Deposed, Leadership
from nbflow.store.database import Database
from nbflow.system.project import Project


def test_a_silent_leader_is_replaced_and_can_then_write_nothing(database, monkeypatch):
    first, second = Leadership(database), Leadership(database)
    first.beat()
    second.beat()
    assert (first.leads, second.leads) == (True, False)

    with monkeypatch.context() as patch:
        patch.setattr(leadership, "TAKEOVER_SECONDS", 0)
        second.beat()
    with pytest.raises(Deposed), first.write():
        pytest.fail("The old leader got a transaction")
    first.beat()
    assert (first.leads, second.leads) == (False, True)

    second.resign()
    first.beat()
    assert first.leads


def test_consent_follows_a_move_but_not_a_copy_or_another_user(project, tmp_path, monkeypatch):
    assert not daemon.restart_if_enabled(Database(project))
    assert not project.state.exists()
    consent.give(project)
    copy = Project(shutil.copytree(project.root, tmp_path / "copy"))
    moved = Project(project.root.rename(tmp_path / "moved"))
    assert (consent.is_given(moved), consent.is_given(copy)) == (True, False)

    consent.withdraw(copy)
    with monkeypatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path / "another user"))
        patch.setenv("HOME", str(tmp_path / "another user"))
        assert not consent.is_given(moved)
    assert consent.is_given(moved)
    consent.withdraw(moved)
    assert not consent.is_given(moved)
