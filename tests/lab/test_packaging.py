"""The JavaScript is built when its sources change, and only then."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from nbflow.version import __version__

SOURCES = Path(__file__).parents[2] / "labextension"


def test_the_extension_has_the_version_of_the_package():
    assert json.loads((SOURCES / "package.json").read_text())["version"] == __version__


def test_the_lock_file_names_no_registry():
    packages = json.loads((SOURCES / "package-lock.json").read_text())["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []


def test_a_development_install_is_a_copy_that_pip_may_delete(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    installed = tmp_path / "share/jupyter/labextensions/nbflow-lab"
    installed.mkdir(parents=True)
    (installed / "stale.js").touch()
    runpy.run_path(str(SOURCES / "hooks.py"), run_name="__main__")
    assert not (installed / "stale.js").exists()
    assert (installed / "package.json").resolve(strict=True).is_relative_to(tmp_path.resolve())


def test_a_current_build_needs_no_node_and_a_stale_one_is_never_shipped(tmp_path, monkeypatch):
    runpy.run_path(str(SOURCES / "hooks.py"))["build"]()
    copy = shutil.copytree(
        SOURCES, tmp_path / "labextension", ignore=shutil.ignore_patterns("node_modules")
    )
    shutil.copytree(SOURCES.parent / "nbflow" / "static", tmp_path / "nbflow" / "static")
    build = runpy.run_path(str(copy / "hooks.py"))["build"]
    monkeypatch.setenv("PATH", "")
    build()
    with (copy / "src" / "views" / "format.ts").open("a") as file:
        file.write("// Edited.\n")
    with pytest.raises(SystemExit, match=r"needs Node\.js .* isn't on PATH"):
        build()

    for program in ("node", "npm"):
        (tmp_path / program).write_text("#!/bin/sh\necho v18.19.0\n")
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"needs Node\.js .* this is v18\.19"):
        build()
