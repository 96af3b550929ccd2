"""Kubernetes as a transport: a pod for each session."""

import json
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from nbflow.model.errors import Conflict, InputError
from nbflow.model.manifests import Manifest
from nbflow.operators.containers import project_id
from nbflow.operators.kubernetes import status
from nbflow.operators.kubernetes.cluster import Cluster
from nbflow.system.environment import CONNECTION_PREFIXES, VARIABLE_PREFIXES
from nbflow.system.project import Project
from nbflow.worker.remote.pod_specs import CONTAINER, PROJECT_LABEL, name_for, pod_for
from nbflow.worker.remote.transport import Session, Survey

_RENEW_SECONDS = 60  # In case somebody deleted the Secret.
_TIDY_SECONDS = 120  # A new driver adopts pods well before it first tidies.
_SHARED = (
    *("database_url", "fernet_key", "storage_url"),
    *("checkpoints", "airflow_version", "load_timeout", "max_map_length"),
)


class PodTransport:
    batch_size = 1  # Kubernetes may refuse one pod and take the next.

    def __init__(self, project: Project) -> None:
        self._project, self._id = project, project_id(project)
        self._secret = project.settings.kubernetes_secret or f"nbflow-{self._id}"
        self._renew_at, self._tidy_at = 0.0, time.monotonic() + _TIDY_SECONDS
        self._undeleted: set[str] = set()

    @cached_property
    def _cluster(self) -> Cluster:
        settings = self._project.settings
        config = settings.kubernetes_config and os.path.join(
            self._project.root, os.path.expanduser(settings.kubernetes_config)
        )
        return Cluster(settings.kubernetes_namespace, config, settings.kubernetes_context)

    def send(self, *sessions: Session) -> None:
        (session,) = sessions
        settings = self._project.settings
        if not (settings.database_url and settings.fernet_key and settings.storage_url):
            raise InputError(
                "Pods share no disk with the scheduler, so the kubernetes executor needs the "
                "settings `database_url`, `storage_url` and `fernet_key`."
            )
        pod = pod_for(self._project, session, self._secret, self._cluster.namespace)
        if not settings.kubernetes_secret and time.monotonic() >= self._renew_at:
            self._cluster.put_secret(self._secret_manifest())
            self._renew_at = time.monotonic() + _RENEW_SECONDS
        with suppress(Conflict):
            self._cluster.create_pod(pod)

    def survey(self, unclaimed: Collection[Session], claimed: Collection[Session]) -> Survey:
        survey = Survey({}, {})
        if tidies := time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
        elif not (unclaimed or claimed):
            return survey
        found = self._cluster.find_pods(f"{PROJECT_LABEL}={self._id}")
        pods = {pod["metadata"]["name"]: pod for pod in found}
        waiting = {each.name for each in unclaimed}
        for session in (*unclaimed, *claimed):
            name = name_for(self._project, session.name)
            if (pod := pods.pop(name, None)) is None:
                # One that had begun may still run, on a node that is cut off. Silence will tell.
                if session.name in waiting:
                    self._send_again(session, survey)
            elif failure := status.why_failed(pod, CONTAINER):
                survey.failures[session.name] = f"Its pod, {name}, {failure}"
            elif status.exit_code(pod, CONTAINER) == 0:  # Harmless if it recorded its outcomes.
                survey.failures[session.name] = f"Its pod, {name}, ended without doing the task"
            elif session.name in waiting:
                survey.waits[session.name] = f"Waits for its pod, {name}: {status.why_pending(pod)}"
        if tidies:
            self._tidy(pods)
        return survey

    def finish(self, session: str) -> None:
        self._delete(name_for(self._project, session))

    def _send_again(self, session: Session, survey: Survey) -> None:
        try:
            self.send(session)
        except InputError as error:
            survey.failures[session.name] = str(error)

    def _tidy(self, others: dict[str, Manifest]) -> None:
        """Pods that still run may be another driver's, or about to be adopted."""
        self._undeleted &= others.keys()
        for name, pod in others.items():
            is_over = status.has_ended(pod) or name in self._undeleted
            if is_over and "deletionTimestamp" not in pod["metadata"]:
                self._delete(name)

    def _delete(self, name: str) -> None:
        self._undeleted.add(name)
        self._cluster.delete_pod(name)
        self._undeleted.remove(name)

    def _secret_manifest(self) -> Manifest:
        settings, given = self._project.settings, (*CONNECTION_PREFIXES, *VARIABLE_PREFIXES)
        values = {name: text for name, text in os.environ.items() if name.startswith(given)}
        for key in _SHARED:
            if (value := getattr(settings, key)) is not None:
                values[f"NBFLOW_{key.upper()}"] = str(value)
        values["NBFLOW_STORAGE_OPTIONS"] = json.dumps(settings.storage_options)
        metadata = {"name": self._secret, "labels": {PROJECT_LABEL: self._id}}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}
