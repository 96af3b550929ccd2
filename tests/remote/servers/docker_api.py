"""Docker engines on a private socket: a small one written from the API reference, or podman."""

import base64
import io
import json
import os
import shutil
import struct
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

from tests.remote.servers.programs import Program
from tests.remote.servers.web import Handler, serving
from tests.support.servers import require, wait_for

IMAGE = "localhost/tools:1"


class _Engine:
    """It has `IMAGE`, can pull `pullable`, and runs each command as a plain process."""

    def __init__(self, folder):
        self._folder, self._images = folder, {IMAGE}
        self._configs, self.programs = {}, {}

    def answer(self, method, parts, query, body):
        match method, parts[parts[0].startswith("v1.") :]:
            case "GET", ["version"]:
                return 200, {"ApiVersion": "1.43"}
            case "GET", ["_ping"]:
                return 200, iter([b"OK"])
            case "GET", ["images", *name, "json"]:
                return (200, {}) if "/".join(name) in self._images else (404, {"message": "None"})
            case "POST", ["images", "create"]:
                return 200, self._pull(query["fromImage"])
            case "GET", ["containers", "json"]:
                return 200, self._list(query)
            case "POST", ["containers", "create"]:
                self._configs[name := os.urandom(32).hex()] = body
                return 201, {"Id": name}
            case _, ["containers", name, *verb] if name in self._configs:
                return self._act(name, query, *verb or ["remove"])
        return 404, {"message": "No such container"}

    def _pull(self, image):
        yield b'{"status": "Pulling fs layer", "id": "1a2b", "progressDetail": {}}\r\n'
        if image == "pullable":
            self._images.add(image)
        else:
            yield b'{"error": "manifest unknown"}\r\n'

    def _list(self, query):
        labels = json.loads(query.get("filters", "{}")).get("label", ())
        wanted = dict(each.split("=") for each in labels)
        return [
            {"Id": name, "Labels": config["Labels"]}
            for name, config in list(self._configs.items())
            if wanted.items() <= config["Labels"].items()
            and (query["all"] == "1" or self._is_running(name))
        ]

    def _is_running(self, name):
        return name in self.programs and self.programs[name].code is None

    def _act(self, name, query, verb):
        config, program = self._configs[name], self.programs.get(name)
        match verb:
            case "start":
                variables = dict(each.split("=", 1) for each in config.get("Env", ()))
                mounts = {m["Target"]: m["Source"] for m in config["HostConfig"].get("Mounts", ())}
                command = [*config.get("Entrypoint", ()), *config["Cmd"]]
                self.programs[name] = Program(command, variables, mounts, self._folder)
            case "json":
                state = {"Running": self._is_running(name), "OOMKilled": False}
                return 200, {"Config": config, "HostConfig": config["HostConfig"], "State": state}
            case "logs":
                framed = (struct.pack(">BxxxL", 1, len(x)) + x for _, x in program.follow())
                return 200, framed
            case "archive":
                return _archive(Path(query["path"]))
            case "wait":
                wait_for(lambda: program.code is not None)
                return 200, {"StatusCode": program.code}
            case "stop" | "remove":
                if program:
                    program.kill()
                    wait_for(lambda: program.code is not None)
                if verb == "remove":
                    del self._configs[name]
        return 204, None


def _archive(path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(path, path.name)
    about = json.dumps({"name": path.name, "size": path.stat().st_size}).encode()
    path.unlink()
    headers = {"X-Docker-Container-Path-Stat": base64.b64encode(about).decode()}
    return 200, iter([packed.getvalue()]), headers


@contextmanager
def small_engine(folder):
    engine, path = _Engine(folder), str(folder / "socket")
    server = ThreadingUnixStreamServer(path, Handler)
    with serving(server, engine.answer):
        yield f"unix://{path}"
    for program in engine.programs.values():
        program.kill()


@contextmanager
def podman(folder):
    """Its image is made of Debian's busybox-static, so nothing is pulled."""
    needed = "podman", "busybox", "runc"  # crun refuses machines with both versions of cgroups.
    program, busybox, _ = (require(shutil.which(name), name) for name in needed)
    with tarfile.open(folder / "image.tar", "w", dereference=True) as image:
        image.add(busybox, "bin/busybox")
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        image.addfile(scratch)
        for name in ("sh", "cat", "echo", "sleep"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            image.addfile(link)
    places = (f"--{each}={folder / each}" for each in ("root", "runroot", "tmpdir"))
    command = [program, *places, "--storage-driver=vfs", "--cgroup-manager=cgroupfs"]
    command += ["--events-backend=file", "--runtime=runc"]
    subprocess.run([*command, "import", "-q", folder / "image.tar", IMAGE], check=True)
    url = f"unix://{folder}/socket"
    with subprocess.Popen([*command, "system", "service", "--time=0", url]) as server:
        try:
            wait_for((folder / "socket").exists, "podman")
            yield url
        finally:
            subprocess.run([*command, "rm", "--all", "--force", "--time=0"])
            server.terminate()
