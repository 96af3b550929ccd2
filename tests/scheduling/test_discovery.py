import sys

import pytest

from nbflow.scheduler.discovery import find_dag_files
from nbflow.system.settings import Settings
from tests.support.commands import write

FILES = ["a.py", "a_test.py", "old/b.py", "team/c.ipynb", "team/d.dag.toml", "team/draft_e.py"]


def found(folder, version=None):
    paths = find_dag_files(folder, Settings(airflow_version=version))
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture
def folder(tmp_path):
    for name in FILES:
        write(tmp_path / name, "from airflow import DAG")
    return tmp_path


def test_scripts_checkpoints_and_hidden_files_are_passed_over(folder):
    for name in (".ipynb_checkpoints/c-checkpoint.ipynb", "team/.~c.ipynb", "x.toml", "notes.txt"):
        write(folder / name, "from airflow import DAG")
    write(folder / "scripts/wipe.py", "import shutil; shutil.rmtree('dags/data')")
    (folder / "team/loop").symlink_to(folder)
    (folder / "dangling.py").symlink_to(folder / "nowhere")
    assert found(folder) == set(FILES)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_cannot_be_stored_is_passed_over_aloud(folder, caplog):
    write(folder / "caf\udce9.py", "from airflow import DAG")
    assert found(folder) == set(FILES)
    assert "isn't UTF-8. Rename it" in caplog.text


@pytest.mark.parametrize(
    ("version", "text", "ignored"),
    [
        (2, r"_test\.py$" + "\nold  # unused", {"a_test.py", "old/b.py"}),
        (2, "draft_*.py", set()),
        (3, "draft_*.py\nold/", {"team/draft_e.py", "old/b.py"}),
        (3, "draft", set()),
        (None, "\ufeff*_test.py\r\ndraft\r\n", {"a_test.py", "team/draft_e.py"}),
        (None, "a*.py\n!a.py", {"a_test.py"}),
    ],
)
def test_airflowignore_by_version(folder, version, text, ignored):
    (folder / ".airflowignore").write_bytes(text.encode())
    assert set(FILES) - found(folder, version) == ignored


def test_an_ignore_file_rules_only_its_own_folder(folder):
    write(folder / "team/.airflowignore", "*.py")
    assert set(FILES) - found(folder) == {"team/draft_e.py"}
