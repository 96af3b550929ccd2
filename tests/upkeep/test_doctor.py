import json
import plistlib
import shutil
import subprocess
import sys

import pytest

from nbflow.scheduler import consent
from nbflow.scheduler.upkeep.doctor import examine
from nbflow.scheduler.upkeep.units import unit_for
from nbflow.system.project import Project
from tests.support.commands import nbflow, write


def complaints(project):
    return {each.check: each.message for each in examine(project) if each.verdict != "ok"}


def test_a_fresh_folder_is_healthy_and_stays_untouched(project):
    findings = json.loads(nbflow("doctor", "--json").stdout)
    assert {"kernels", "folders", "clock", "scheduler"} <= {each["check"] for each in findings}
    assert project.state.exists() == bool(project.settings.database_url)


def test_each_complaint_says_what_to_do(project, tmp_path, monkeypatch):
    consent.give(project)
    kernel = {"argv": ["/gone/bin/python"], "display_name": "Old", "language": "python"}
    write(tmp_path / "jupyter/kernels/old/kernel.json", json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))

    found = complaints(project)

    assert "kernelspec remove old" in found["kernels"]
    assert "nbflow start" in found["scheduler"]
    write(project.root / "nbflow.toml", "paralelism = 2")
    assert "Did you mean 'parallelism'" in complaints(Project(project.root))["settings"]


@pytest.fixture
def odd_project(tmp_path, monkeypatch):
    monkeypatch.setenv("NBFLOW_VAR_NOTE", 'say "hi"\n100% $HOME')
    (tmp_path / "my 100% project").mkdir()
    return Project(tmp_path / "my 100% project")


def test_the_systemd_unit_keeps_text_as_text(odd_project):
    unit = unit_for(odd_project, "systemd")
    assert 'Environment="NBFLOW_VAR_NOTE=say \\"hi\\"\\n100%% $HOME"' in unit.text.splitlines()
    assert unit.path != unit_for(Project(odd_project.root / odd_project.root.name)).path
    if shutil.which("systemd-analyze"):
        unit.write()
        checked = subprocess.run(["systemd-analyze", "verify", unit.path], capture_output=True)
        assert unit.path.name.encode() not in checked.stdout + checked.stderr


def test_a_unit_keeps_no_other_secret_unasked(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter22")
    assert "hunter22" not in unit_for(project).text
    assert "hunter22" in nbflow("service", "install", "--print", "--env", "DB_PASSWORD").stdout
    assert "isn't set" in nbflow("service", "install", "--print", "--env", "A=1", expect=2).stderr


# As launchd.plist(5) gives them.
LAUNCHD_KEYS = {
    "Label": str,
    "ProgramArguments": list,
    "WorkingDirectory": str,
    "EnvironmentVariables": dict,
    "StandardOutPath": str,
    "StandardErrorPath": str,
    "RunAtLoad": bool,
    "KeepAlive": dict,
    "AbandonProcessGroup": bool,
    "ProcessType": str,
}


def test_the_launchd_job_is_a_valid_property_list(odd_project):
    unit = unit_for(odd_project, "launchd")
    job = plistlib.loads(unit.text.encode())
    assert {key: type(value) for key, value in job.items()} == LAUNCHD_KEYS
    assert unit.path.name == f"{job['Label']}.plist"
    assert job["ProgramArguments"][0] == sys.executable
    assert job["EnvironmentVariables"]["NBFLOW_HOME"] == str(odd_project.root)


def test_install_and_uninstall_call_the_service_manager(project, tmp_path, monkeypatch):
    calls = tmp_path / "calls"
    write(tmp_path / "bin/systemctl", f'#!/bin/sh\necho "$*" >> {calls}\n').chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    path = unit_for(project, "systemd").path

    nbflow("service", "install", "--manager", "systemd")
    assert f"WorkingDirectory={project.root}" in path.read_text()
    nbflow("service", "uninstall", "--manager", "systemd")

    assert not path.exists()
    assert calls.read_text().splitlines() == [
        "--user daemon-reload",
        f"--user enable --now {path.name}",
        f"--user disable --now {path.name}",
    ]
