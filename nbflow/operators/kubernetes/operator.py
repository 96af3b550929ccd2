"""A task that runs as a pod."""

import os
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import (
    AirflowException,
    AirflowNotFoundException,
    AirflowSkipException,
)
from nbflow.authoring.hooks import BaseHook
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.manifests import (
    Manifest,
    label_value,
    manifest,
    merge,
    pod_name,
    with_main_container,
)
from nbflow.operators.clients import Extras, never_defers, refuse
from nbflow.operators.containers import INSTANCE_LABEL, instance_id
from nbflow.operators.kubernetes import status
from nbflow.operators.kubernetes.cluster import Cluster, read_pod_file
from nbflow.operators.kubernetes.following import XCOM_CONTAINER, Follower, xcom_layer
from nbflow.operators.kubernetes.secret import Secret
from nbflow.operators.shell import ends_in_script, exit_codes

_DEFAULT_CONNECTION = "kubernetes_default"
_CHECKED = "already_checked"

# Arguments that go into the pod as they are, and their fields there.
_CONTAINER_FIELDS = {
    "image": "image",
    "image_pull_policy": "imagePullPolicy",
    "ports": "ports",
    "volume_mounts": "volumeMounts",
    "container_resources": "resources",
    "container_security_context": "securityContext",
    "termination_message_policy": "terminationMessagePolicy",
}
_SPEC_FIELDS = {
    "volumes": "volumes",
    "affinity": "affinity",
    "tolerations": "tolerations",
    "node_selector": "nodeSelector",
    "runtime_class_name": "runtimeClassName",
    "service_account_name": "serviceAccountName",
    "automount_service_account_token": "automountServiceAccountToken",
    "hostnetwork": "hostNetwork",
    "host_aliases": "hostAliases",
    "security_context": "securityContext",
    "dnspolicy": "dnsPolicy",
    "dns_config": "dnsConfig",
    "hostname": "hostname",
    "subdomain": "subdomain",
    "schedulername": "schedulerName",
    "init_containers": "initContainers",
    "priority_class_name": "priorityClassName",
    "active_deadline_seconds": "activeDeadlineSeconds",
    "termination_grace_period": "terminationGracePeriodSeconds",
}


class OnFinishAction(StrEnum):
    DELETE_POD = "delete_pod"
    DELETE_SUCCEEDED_POD = "delete_succeeded_pod"
    DELETE_ACTIVE_POD = "delete_active_pod"
    KEEP_POD = "keep_pod"


class KubernetesPodOperator(BaseOperator):
    """With `do_xcom_push`, what the pod writes to /airflow/xcom/return.json is the XCom."""

    template_fields: Sequence[str] = (
        "image", "name", "namespace", "hostname", "cmds", "arguments", "env_vars", "env_from",
        "configmaps", "labels", "annotations", "config_file", "cluster_context",
        "kubernetes_conn_id", "pod_template_file", "pod_template_dict", "container_resources",
        "volumes", "volume_mounts", "node_selector", "base_container_name",
    )  # fmt: skip

    def __init__(
        self,
        *,
        image: str | None = None,
        name: str | None = None,
        namespace: str | None = None,
        random_name_suffix: bool = True,
        cmds: Sequence[str] | None = None,
        arguments: Sequence[str] | None = None,
        env_vars: Any = None,
        env_from: Any = None,
        pod_runtime_info_envs: Any = None,
        configmaps: Sequence[str] | None = None,
        secrets: Sequence[Secret] | None = None,
        image_pull_secrets: Any = None,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        pod_template_file: str | None = None,
        pod_template_dict: Manifest | None = None,
        full_pod_spec: Any = None,
        base_container_name: str | None = None,
        kubernetes_conn_id: str | None = _DEFAULT_CONNECTION,
        config_file: str | None = None,
        cluster_context: str | None = None,
        in_cluster: bool | None = None,
        startup_timeout_seconds: float = 120,
        schedule_timeout_seconds: float | None = None,
        get_logs: bool = True,
        container_logs: Any = None,
        init_container_logs: Any = None,
        log_events_on_failure: bool = False,
        do_xcom_push: bool = False,
        xcom_sidecar_container_security_context: Any = None,
        skip_on_exit_code: int | Container[int] | None = None,
        reattach_on_restart: bool = True,
        on_finish_action: str = OnFinishAction.DELETE_POD,
        is_delete_operator_pod: bool | None = None,
        deferrable: bool = False,
        callbacks: Any = None,
        progress_callback: Any = None,
        # These only tune Airflow's polling and logging.
        startup_check_interval_seconds: float = 5,
        poll_interval: float = 2,
        logging_interval: float | None = None,
        log_pod_spec_on_failure: bool = True,
        # The rest are in `_CONTAINER_FIELDS` and `_SPEC_FIELDS`.
        image_pull_policy: str | None = None,
        ports: Any = None,
        volume_mounts: Any = None,
        container_resources: Any = None,
        container_security_context: Any = None,
        termination_message_policy: str | None = None,
        volumes: Any = None,
        affinity: Any = None,
        tolerations: Any = None,
        node_selector: Mapping[str, str] | None = None,
        runtime_class_name: str | None = None,
        service_account_name: str | None = None,
        automount_service_account_token: bool | None = None,
        hostnetwork: bool | None = None,
        host_aliases: Any = None,
        security_context: Any = None,
        dnspolicy: str | None = None,
        dns_config: Any = None,
        hostname: str | None = None,
        subdomain: str | None = None,
        schedulername: str | None = None,
        init_containers: Any = None,
        priority_class_name: str | None = None,
        active_deadline_seconds: int | None = None,
        termination_grace_period: int | None = None,
        **kwargs: Any,
    ) -> None:
        given = dict(locals())
        super().__init__(do_xcom_push=do_xcom_push, **kwargs)
        refuse(self, callbacks=callbacks, progress_callback=progress_callback)
        never_defers(self, deferrable)
        # As plain dicts, the client's objects have their templates rendered.
        for argument in (*_CONTAINER_FIELDS, *_SPEC_FIELDS):
            setattr(self, argument, manifest(given[argument]))
        self.name, self.namespace, self.random_name_suffix = name, namespace, random_name_suffix
        self.cmds, self.arguments = cmds or [], arguments or []
        self.env_vars, self.env_from = manifest(variables_of(env_vars)), manifest(env_from or [])
        self.pod_runtime_info_envs, self.configmaps = pod_runtime_info_envs or [], configmaps or []
        self.secrets, self.image_pull_secrets = secrets or [], image_pull_secrets
        self.labels, self.annotations = labels or {}, annotations or {}
        self.pod_template_file, self.pod_template_dict = pod_template_file, pod_template_dict
        self.full_pod_spec, self.base_container_name = full_pod_spec, base_container_name or "base"
        self.kubernetes_conn_id, self.config_file = kubernetes_conn_id, config_file
        self.cluster_context, self.in_cluster = cluster_context, in_cluster
        self.startup_timeout_seconds = startup_timeout_seconds + (schedule_timeout_seconds or 0)
        self.get_logs, self.log_events_on_failure = get_logs, log_events_on_failure
        self.container_logs, self.init_container_logs = container_logs, init_container_logs
        self.xcom_sidecar_container_security_context = xcom_sidecar_container_security_context
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.reattach_on_restart = reattach_on_restart
        if is_delete_operator_pod is not None:
            on_finish_action = "delete_pod" if is_delete_operator_pod else "keep_pod"
        if on_finish_action not in list(OnFinishAction):
            raise InputError(f"on_finish_action must be one of {', '.join(OnFinishAction)}.")
        self.on_finish_action = OnFinishAction(on_finish_action)
        self._running: tuple[Cluster, str] | None = None

    @property
    def shell_fields(self) -> Sequence[str]:  # type: ignore[override]
        last = "arguments" if self.arguments else "cmds"
        return (last,) if ends_in_script(self.cmds, self.arguments) else ()

    def execute(self, context: Context) -> Any:
        extras = self._connection_extras()
        pod = self._pod(context, extras)
        cluster = self._cluster(pod["metadata"].get("namespace"), extras)
        name = self._earlier_pod(cluster, instance_id(context))
        try:
            self._running = cluster, name or pod["metadata"]["name"]
            name = name or self._create(cluster, pod)
            context["ti"].xcom_push("pod_name", name)
            context["ti"].xcom_push("pod_namespace", cluster.namespace)
            return self._follow(cluster, name)
        finally:
            self.on_kill()

    def on_kill(self) -> None:
        """A running pod is deleted whatever `on_finish_action` says: a retry may follow."""
        if self._running:
            cluster, name = self._running
            try:
                cluster.delete_pod(name)
            except NbflowError as error:
                self.log.warning("The pod %s is left: %s", name, error)
            self._running = None

    def _create(self, cluster: Cluster, pod: Manifest) -> str:
        try:
            name = str(cluster.create_pod(pod)["metadata"]["name"])
        except InputError:
            self._running = None  # Any pod of that name is somebody else's.
            raise
        self.log.info("Created the pod %s in %s", name, cluster.namespace)
        return name

    def _earlier_pod(self, cluster: Cluster, instance: str) -> str | None:
        """One whose attempt was killed before it could see the pod's end."""
        for pod in cluster.find_pods(f"{INSTANCE_LABEL}={instance},{_CHECKED}!=True"):
            name = str(pod["metadata"]["name"])
            if "deletionTimestamp" in pod["metadata"]:
                continue
            if self.reattach_on_restart and status.phase(pod) != "Failed":
                self.log.info("Following the pod %s, which an earlier attempt started", name)
                return name
            cluster.delete_pod(name)
        return None

    def _follow(self, cluster: Cluster, name: str) -> Any:
        main = self.base_container_name
        follower = Follower(cluster, name, main)
        follower.await_start(self.startup_timeout_seconds)
        pod = follower.await_end(self.get_logs)
        for container in self._others_to_print(pod):
            follower.print_log(container)
        code, failure = status.exit_code(pod, main), status.why_failed(pod, main)
        if failure and self.log_events_on_failure:
            with suppress(NbflowError):
                for event in cluster.events(name):
                    self.log.warning("%s: %s", event.get("reason"), event.get("message"))
        result = follower.xcom() if self.do_xcom_push and not failure else None
        kept = self.on_finish_action is not OnFinishAction.DELETE_POD and (
            failure or self.on_finish_action is not OnFinishAction.DELETE_SUCCEEDED_POD
        )
        if kept and (code is not None or status.has_ended(pod)):
            cluster.label_pod(name, {_CHECKED: "True"})
            self._running = None
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The pod exited with status {code}, which skips the task.")
        if failure:
            raise AirflowException(f"The pod {name} {failure}.")
        return result

    def _others_to_print(self, pod: Manifest) -> list[str]:
        asked = {"initContainers": self.init_container_logs, "containers": self.container_logs}
        return [
            each["name"]
            for kind, names in asked.items()
            for each in (pod["spec"].get(kind, ()) if names and self.get_logs else ())
            if each["name"] not in (self.base_container_name, XCOM_CONTAINER)
            and (names is True or each["name"] in ([names] if isinstance(names, str) else names))
        ]

    def _connection_extras(self) -> Extras | None:
        try:
            conn_id = self.kubernetes_conn_id
            return Extras(BaseHook.get_connection(conn_id)) if conn_id else None
        except AirflowNotFoundException:
            if self.kubernetes_conn_id != _DEFAULT_CONNECTION:
                raise
            return None

    def _cluster(self, namespace: str | None, extras: Extras | None) -> Cluster:
        config: Any = self.config_file
        context, in_cluster = self.cluster_context, self.in_cluster
        if extras:
            import yaml

            inline = extras.get("kube_config")
            inline = yaml.safe_load(inline) if isinstance(inline, str) else inline
            config = config or extras.get("kube_config_path") or inline
            context = context or extras.get("cluster_context")
            namespace = namespace or extras.get("namespace")
            if in_cluster is None and not self.config_file and extras.flag("in_cluster"):
                in_cluster = True
        return Cluster(namespace, config, context, in_cluster)

    def _pod(self, context: Context, extras: Extras | None) -> Manifest:
        main, task = self.base_container_name, context["ti"]
        template = self.pod_template_dict or {}
        if self.pod_template_file:
            beside = Path(self.dag.folder, self.pod_template_file)
            template = read_pod_file(beside if beside.exists() else Path(self.pod_template_file))
        layers = [
            *(
                with_main_container(manifest(each or {}), main)
                for each in (template, self.full_pod_spec)
            ),
            self._from_arguments(),
            *(each.layer(main, number) for number, each in enumerate(self.secrets)),
        ]
        if self.do_xcom_push:
            image = extras.get("xcom_sidecar_container_image") if extras else None
            security = self.xcom_sidecar_container_security_context
            layers.append(manifest(xcom_layer(main, image or "alpine:3", security)))
        pod = merge(*layers)
        suffix = os.urandom(4).hex() if self.random_name_suffix else ""
        labels = {key: label_value(getattr(task, key)) for key in ("dag_id", "task_id", "run_id")}
        metadata = {
            "name": pod_name(pod["metadata"].get("name") or self.task_id, suffix),
            "labels": labels | {INSTANCE_LABEL: instance_id(context)},
        }
        fixed = {"apiVersion": "v1", "kind": "Pod", "spec": {"restartPolicy": "Never"}}
        return merge(pod, fixed, {"metadata": metadata})

    def _from_arguments(self) -> Manifest:
        container = {field: getattr(self, name) for name, field in _CONTAINER_FIELDS.items()} | {
            "name": self.base_container_name,
            "command": [str(word) for word in self.cmds] or None,
            "args": [str(word) for word in self.arguments] or None,
            "env": [
                each | {"value": str(each["value"])} if "value" in each else each
                for each in manifest([*variables_of(self.env_vars), *self.pod_runtime_info_envs])
            ],
            "envFrom": [*self.env_from, *({"configMapRef": {"name": n}} for n in self.configmaps)],
        }
        pull_secrets = self.image_pull_secrets
        if isinstance(pull_secrets, str):
            pull_secrets = [{"name": each.strip()} for each in pull_secrets.split(",")]
        spec = {field: getattr(self, name) for name, field in _SPEC_FIELDS.items()}
        metadata = {
            "name": self.name,
            "namespace": self.namespace,
            "labels": {key: str(value) for key, value in self.labels.items()},
            "annotations": {key: str(value) for key, value in self.annotations.items()},
        }
        spec |= {"containers": [container], "imagePullSecrets": pull_secrets}
        return dict(manifest({"metadata": metadata, "spec": spec}))


def variables_of(given: Any) -> Any:
    """A dict as Kubernetes' list. A template or an XCom stays, and may become either."""
    if isinstance(given, Mapping):
        return [{"name": name, "value": value} for name, value in given.items()]
    return given or []
