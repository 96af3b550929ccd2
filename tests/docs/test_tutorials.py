"""nbval runs each notebook in notebooks/, and compares what it shows with its saved outputs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
NOTEBOOKS = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_tutorial_shows_its_saved_outputs(name, sandbox, monkeypatch):
    folder = shutil.copytree(ROOT / "notebooks", sandbox.root / "notebooks")
    shutil.copy(HERE / "nbval_plugin.py", folder / "conftest.py")
    before = {path.name for path in folder.iterdir()}
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["-q", "-p", "nbval.plugin", "-p", "no:cacheprovider", "--nbval"]
    options += ["--nbval-current-env", f"--nbval-sanitize-with={HERE / 'sanitize.cfg'}"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, name], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {path.name for path in folder.iterdir()} - {"__pycache__"} <= before


def test_each_tutorial_is_listed():
    index = (ROOT / "notebooks" / "README.md").read_text()
    assert [name for name in NOTEBOOKS if f"]({name})" not in index] == []
