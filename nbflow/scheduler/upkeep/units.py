"""A systemd or launchd unit for a project's scheduler, so that schedules survive a reboot."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nbflow.model.errors import InputError
from nbflow.scheduler.launching import log_path, module_command
from nbflow.system.files import replacing
from nbflow.system.project import Project, file_name

Manager = Literal["systemd", "launchd"]

# What says where programs and settings are. The rest may be secrets, or belong to this login.
_KEPT = re.compile(
    r"(NBFLOW_(?!OWNER)|AIRFLOW|LC_).*|LANG|TZ|VIRTUAL_ENV|CONDA_PREFIX|XDG_(DATA|CONFIG)_HOME"
    r"|(|PYTHON|JUPYTER_|LD_LIBRARY_)PATH|(JAVA|SPARK|HADOOP)_HOME|JUPYTER_(DATA|CONFIG)_DIR"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|(?i:(https?|no)_proxy)"
)


@dataclass(frozen=True)
class Unit:
    path: Path
    text: str
    enable: list[list[str]]
    disable: list[list[str]]

    def write(self) -> None:
        with replacing(self.path, 0o600) as file:  # Its variables may hold secrets.
            file.write(os.fsencode(self.text))


def unit_for(
    project: Project, manager: Manager | None = None, variables: Collection[str] = ()
) -> Unit:
    """`variables` name more of this process's environment for the unit to keep."""
    for unset in set(variables) - os.environ.keys():
        raise InputError(f"The variable {unset} isn't set here. Export it, and name it alone.")
    # The whole path goes into the name's checksum, so that each project has its own unit.
    name = f"nbflow-{file_name(project.root.name)[:-9]}{file_name(str(project.root))[-9:]}"
    environment = {
        key: text
        for key, text in sorted(os.environ.items())
        if key in variables or _KEPT.fullmatch(key)
    } | {"NBFLOW_HOME": str(project.root)}
    on_mac = manager == "launchd" if manager else sys.platform == "darwin"
    return (_launchd if on_mac else _systemd)(project, name, environment)


def apply(commands: list[list[str]]) -> str | None:
    """Runs them in order, and returns what went wrong, if anything."""
    for command in commands:
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"`{shlex.join(command)}` can't be run: {getattr(error, 'strerror', error)}"
        if done.returncode:
            return f"`{shlex.join(command)}` failed: {done.stderr.strip()}"
    return None


def _systemd(project: Project, name: str, environment: dict[str, str]) -> Unit:
    def plain(path: Path) -> str:
        return str(path).replace("%", "%%").replace("\n", " ")

    def quoted(text: str) -> str:
        for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
            text = text.replace(special, escaped)
        return f'"{text}"'

    command = " ".join(map(quoted, module_command("nbflow.scheduler.service")))
    lines = [
        "[Unit]",
        f"Description=nbflow scheduler for {plain(project.root)}",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"ExecStart={command}",
        f"WorkingDirectory={plain(project.root)}",
        *(f"Environment={quoted(f'{key}={text}')}" for key, text in environment.items()),
        f"StandardOutput=append:{plain(log_path(project))}",
        "Restart=on-failure",
        "RestartSec=2",
        "# Running tasks outlive the scheduler, and one task's lack of memory stops no other.",
        "KillMode=process",
        "OOMPolicy=continue",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path, control = config / "systemd" / "user" / f"{name}.service", ["systemctl", "--user"]
    return Unit(
        path,
        "\n".join(lines) + "\n",
        enable=[[*control, "daemon-reload"], [*control, "enable", "--now", path.name]],
        disable=[[*control, "disable", "--now", path.name]],
    )


def _launchd(project: Project, name: str, environment: dict[str, str]) -> Unit:
    job = {
        "Label": name,
        "ProgramArguments": module_command("nbflow.scheduler.service"),
        "WorkingDirectory": str(project.root),
        "EnvironmentVariables": environment,
        "StandardOutPath": str(log_path(project)),
        "StandardErrorPath": str(log_path(project)),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "AbandonProcessGroup": True,
        "ProcessType": "Interactive",  # Else launchd throttles it, and all its tasks.
    }
    path, domain = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist", f"gui/{os.getuid()}"
    return Unit(
        path,
        plistlib.dumps(job).decode(),
        enable=[["launchctl", "bootstrap", domain, str(path)]],
        disable=[["launchctl", "bootout", domain, str(path)]],
    )
