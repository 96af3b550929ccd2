"""Follows a task's pod to its end: its start, its log and its XCom."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nbflow.authoring.exceptions import AirflowException
from nbflow.model.errors import NbflowError, NotFound
from nbflow.model.manifests import Manifest
from nbflow.operators.containers import lines_of
from nbflow.operators.kubernetes import status
from nbflow.operators.kubernetes.cluster import Cluster, Unavailable

XCOM_CONTAINER = "airflow-xcom-sidecar"
XCOM_FILE = "/airflow/xcom/return.json"
_XCOM_SCRIPT = (
    f"trap '[ ! -e {XCOM_FILE} ] || cat {XCOM_FILE}; exit' TERM; "
    ": > /airflow/xcom/.ready; while :; do sleep 1 & wait; done"
)
_OUTAGE_SECONDS = 120
_LONGEST_PAUSE = 2


def xcom_layer(container: str, image: str, security_context: Any) -> Manifest:
    """A sidecar that prints the result when Kubernetes stops it, once the task has ended.

    So nothing needs the right to run commands in pods, and an abandoned pod still ends.
    """
    mounts = [{"name": "xcom", "mountPath": "/airflow/xcom"}]
    is_ready = {"exec": {"command": ["sh", "-c", "[ -e /airflow/xcom/.ready ]"]}}
    sidecar = {
        "name": XCOM_CONTAINER,
        "image": image,
        "restartPolicy": "Always",
        "command": ["sh", "-c", _XCOM_SCRIPT],
        "startupProbe": is_ready | {"periodSeconds": 1, "failureThreshold": 60},
        "volumeMounts": mounts,
        "securityContext": security_context,
        "resources": {
            "requests": {"cpu": "1m", "memory": "10Mi"},
            "limits": {"cpu": "100m", "memory": "64Mi"},
        },
    }
    return {
        "spec": {
            "volumes": [{"name": "xcom", "emptyDir": {}}],
            "initContainers": [sidecar],
            "containers": [{"name": container, "volumeMounts": mounts}],
        }
    }


class Follower:
    def __init__(self, cluster: Cluster, name: str, container: str) -> None:
        self._cluster, self._name, self._container = cluster, name, container
        self._printed_to = ""  # The time of the last line, as the node wrote it.
        self._printed_at = 0.0
        self._waits = ""

    def await_start(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds

        def has_started(pod: Manifest) -> bool:
            if self._has_ended(pod) or "running" in status.states(pod).get(self._container, {}):
                return True
            if (waits := status.why_pending(pod)) != self._waits:
                self._waits = waits
                print(f"The pod {self._name} waits: {waits}", flush=True)
            if time.monotonic() > deadline:
                raise AirflowException(
                    f"The pod {self._name} didn't start within {seconds:g} s: {waits}. "
                    "If it only needs longer, raise startup_timeout_seconds."
                )
            return False

        self._until(has_started)

    def await_end(self, prints_log: bool) -> Manifest:
        """A stream that breaks is taken up where it stopped."""

        def has_ended(pod: Manifest) -> bool:
            if prints_log:
                self._print_new_lines()
            return self._has_ended(pod)

        return self._until(has_ended)

    def print_log(self, container: str) -> None:
        with suppress(NbflowError):
            for line in lines_of(self._cluster.log(self._name, container)):
                print(f"[{container}] {line}", flush=True)

    def xcom(self) -> Any:
        self._until(status.has_ended)
        text = b"".join(self._cluster.log(self._name, XCOM_CONTAINER))
        try:
            return json.loads(text) if text.strip() else None
        except ValueError as error:
            raise AirflowException(f"The pod's {XCOM_FILE} isn't JSON: {error}.") from None

    def _has_ended(self, pod: Manifest) -> bool:
        succeeded = status.exit_code(pod, self._container) == 0
        return succeeded or status.why_failed(pod, self._container) is not None

    def _print_new_lines(self) -> None:
        seen = self._printed_to
        since = int(time.monotonic() - self._printed_at) + 60 if seen else None
        chunks = self._cluster.log(
            self._name, self._container, follow=True, timestamps=True, since_seconds=since
        )
        with suppress(NbflowError):  # The pod's status says what became of it.
            for line in lines_of(chunks):
                moment, _, text = line.partition(" ")
                if not (moment[:4].isdigit() and moment.endswith("Z")):
                    moment, text = self._printed_to, line
                if moment > seen or not seen:
                    self._printed_to, self._printed_at = moment, time.monotonic()
                    print(text, flush=True)

    def _until(self, is_done: Callable[[Manifest], bool]) -> Manifest:
        pause, answered_at = 0.05, time.monotonic()
        while True:
            try:
                if is_done(pod := self._cluster.read_pod(self._name)):
                    return pod
                answered_at = time.monotonic()
            except NotFound:
                raise AirflowException(f"The pod {self._name} was deleted while it ran.") from None
            except Unavailable:
                if time.monotonic() - answered_at > _OUTAGE_SECONDS:
                    raise
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
