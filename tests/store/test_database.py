"""The database and its folder."""

import pytest

from nbflow.store.database import Database


@pytest.mark.sqlite
def test_a_moved_project_is_not_made_again(project, tmp_path):
    database = Database(project)
    with database.write():
        project.root.rename(tmp_path / "elsewhere")
    with database.write(), pytest.raises(FileNotFoundError):
        database.listen()
    assert not project.root.exists()
