"""Stands in for Kubernetes' scheduler and one node. It knows the cluster only through its API.

The image `missing` can't be pulled, a pod with a node selector fits nowhere, and a container that
is killed counts as out of memory.
"""

import base64
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import requests

from tests.remote.servers.programs import Program

NAME = "stand-in"
_NO_NODE = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."


class Node:
    def __init__(self, api, folder):
        self.api, self._folder = api, folder
        self.seen = {}  # Each pod's manifest, by name.
        self.programs = {}  # By pod, then container.
        self.image_variables = {}
        self.prepare_image = lambda folder: None
        self.breaks_logs_after = None  # A number of lines.
        self._statuses, self._stopping = {}, set()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        for programs in self.programs.values():
            for program in programs.values():
                program.kill()

    def log(self, pod, container, query):
        if not (program := self.programs.get(pod, {}).get(container)):
            return 400, {"message": f"container {container} is waiting to start"}
        asked = {name for name, value in query.items() if value.lower() == "true"}
        limit, self.breaks_logs_after = self.breaks_logs_after, None

        def lines():
            found = program.follow() if "follow" in asked else list(program.lines)
            for number, (moment, line) in enumerate(found):
                if number == limit:
                    return
                stamp = f"{moment:%Y-%m-%dT%H:%M:%S.%f}000Z " if "timestamps" in asked else ""
                yield stamp.encode() + line

        return 200, lines()

    def _work(self):
        while not self._closed.wait(0.1):
            for pod in self.api.pods():
                with suppress(requests.HTTPError):  # It has just been deleted.
                    self._tend(pod)

    def _tend(self, pod):
        name = pod["metadata"]["name"]
        self.seen.setdefault(name, pod)
        if "deletionTimestamp" in pod["metadata"]:
            self._remove(name)
            return
        status = self._status(name, pod["spec"])
        if status != self._statuses.get(name):
            self.api.call("PATCH", f"pods/{name}/status", {"status": status})
            self._statuses[name] = status

    def _remove(self, name):
        running = [each for each in self.programs.get(name, {}).values() if each.code is None]
        if not running:
            self.api.call("DELETE", f"pods/{name}?gracePeriodSeconds=0")
        elif name not in self._stopping:
            self._stopping.add(name)
            for program in running:
                program.terminate()

    def _status(self, name, spec):
        if spec.get("nodeSelector"):
            unmet = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            return {"phase": "Pending", "conditions": [unmet | {"message": _NO_NODE}]}
        if not spec.get("nodeName"):
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": NAME}}
            self.api.call("POST", f"pods/{name}/binding", binding)
        main, sidecars = spec["containers"][0], spec.get("initContainers", [])
        if main["image"] == "missing":
            waiting = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "missing"'}
            return {"phase": "Pending", "containerStatuses": [_entry(main, {"waiting": waiting})]}
        if name not in self.programs:
            self.programs[name] = {}
            for container in (*sidecars, main):
                self._start(name, spec, container)
        programs = self.programs[name]
        codes = {container: program.code for container, program in programs.items()}
        if codes[main["name"]] is not None and name not in self._stopping:
            self._stopping.add(name)
            for program in programs.values():
                program.terminate()
        ending = "Failed" if codes[main["name"]] else "Succeeded"
        return {
            "phase": "Running" if None in codes.values() else ending,
            "containerStatuses": [_entry(main, _state(codes[main["name"]]))],
            "initContainerStatuses": [_entry(c, _state(codes[c["name"]])) for c in sidecars],
        }

    def _start(self, name, spec, container):
        home = self._folder / name
        (home / "work").mkdir(parents=True, exist_ok=True)
        self.prepare_image(home / "work")
        volumes = {each["name"]: each for each in spec.get("volumes", ())}
        mounts = {
            each["mountPath"]: self._volume(home / each["name"], volumes[each["name"]])
            for each in container.get("volumeMounts", ())
        }
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "TMPDIR": str(home)}
        variables |= {"HOSTNAME": name, "HOME": str(home)} | self.image_variables
        for source in container.get("envFrom", ()):
            variables |= self._secret(source["secretRef"]["name"])
        for each in container.get("env", ()):
            key = each.get("valueFrom", {}).get("secretKeyRef")
            variables[each["name"]] = (
                self._secret(key["name"])[key["key"]] if key else each["value"]
            )
        command = [*container.get("command", ()), *container.get("args", ())]
        program = Program(command, variables, mounts, home / "work")
        self.programs[name][container["name"]] = program
        probe = container.get("startupProbe", {}).get("exec", {}).get("command")
        while probe and subprocess.run(list(map(program.moved, probe))).returncode:
            time.sleep(0.02)

    def _volume(self, folder, volume):
        folder.mkdir(exist_ok=True)
        if "secret" in volume:
            for key, value in self._secret(volume["secret"]["secretName"]).items():
                (folder / key).write_text(value)
        return folder

    def _secret(self, name):
        data = self.api.call("GET", f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}


def _state(code):
    if code is None:
        return {"running": {}}
    reason = {0: "Completed", 137: "OOMKilled"}.get(code, "Error")
    return {"terminated": {"exitCode": code, "reason": reason}}


def _entry(container, state):
    rest = {"imageID": "", "ready": False, "restartCount": 0}
    return {"name": container["name"], "image": container["image"], "state": state} | rest
