"""One measurement's folder, environment and processes."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

WORKLOADS = Path(__file__).resolve().parent / "workloads"


def family(roots: list[int]) -> dict[int, float]:
    """These processes and their descendants, with CPU seconds (reaped children included)."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    pids = [pid for pid in roots if pid in stats]
    for parent in pids:
        pids += [pid for pid, row in stats.items() if int(row[1]) == parent and pid not in roots]
    return {pid: sum(map(int, stats[pid][11:15])) / os.sysconf("SC_CLK_TCK") for pid in pids}


def working_in(folder: Path) -> list[int]:
    """Detached processes, by their working folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if path.readlink().is_relative_to(folder):
                found.append(int(path.parent.name))
    return found


class Scratch(ExitStack):
    """A throwaway home folder, and the processes started in it, which end with it."""

    def __init__(self, venv: Path, workload: str, n: int) -> None:
        super().__init__()
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="peers-")))
        self.stamps, self.log = self.home / "stamps", self.home / "log"
        self.services: list[subprocess.Popen[bytes]] = []
        shutil.copytree(WORKLOADS, self.home / "workloads")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        # Nothing is inherited, so no account, profile or proxy of the user's can apply.
        self.env = {
            "PATH": f"{venv}/bin:{os.defpath}",
            "BENCH_WORKLOAD": workload,
            "BENCH_N": str(n),
        }
        self.configure("common")
        self.configure(venv.name)

    def configure(self, section: str) -> None:
        settings = tomllib.loads((WORKLOADS / "environment.toml").read_text()).get(section, {})
        self.env |= {
            key: text.format(home=self.home, port=self.port) for key, text in settings.items()
        }

    @contextmanager
    def started(self, command: str, folder: Path, **env: str) -> Iterator[subprocess.Popen[bytes]]:
        with self.log.open("a") as log:
            process = subprocess.Popen(
                shlex.split(command),
                cwd=folder,
                env=self.env | env,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield process
        finally:
            # Kernels and some workers leave the process group, so descendants go by id too.
            descendants = family([process.pid]) if process.returncode is None else {}
            for target in [-process.pid, *descendants]:
                with suppress(ProcessLookupError):
                    os.kill(target, signal.SIGKILL)
            process.wait()

    def run(self, command: str, folder: Path, **env: str) -> float:
        began = time.perf_counter()
        with self.started(command, folder, **env) as process:
            self.require(process.wait() == 0, f"`{command}` failed")
            return time.perf_counter() - began

    def serve(self, command: str) -> None:
        self.services.append(self.enter_context(self.started(command, self.home)))

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            sys.exit(f"{self.log.read_text(errors='replace')[-4000:]}\n{problem}")

    def api(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url, headers = (
            f"http://127.0.0.1:{self.port}/api/{path}",
            {"Content-Type": "application/json"},
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, data, headers), timeout=60) as response:
            return json.load(response)

    def until(self, path: str, done: Callable[[Any], object], every: float = 0.1) -> Any:
        while True:
            self.require(all(each.poll() is None for each in self.services), "A service exited")
            with suppress(OSError):
                if done(answer := self.api(path)):
                    return answer
            time.sleep(every)
