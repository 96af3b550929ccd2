"""The pod that serves a session."""

from collections.abc import Mapping
from typing import Any

from nbflow.model.errors import InputError, NotFound
from nbflow.model.manifests import Manifest, label_value, merge, pod_name, with_main_container
from nbflow.operators.containers import digest, project_id
from nbflow.operators.kubernetes.cluster import read_pod_file
from nbflow.system.project import Project
from nbflow.worker.remote.transport import Session

CONTAINER = "base"
PROJECT_LABEL = "nbflow-project"
_AGENT = ("python", "-m", "nbflow.worker.remote.agent")

# Airflow's names, whose plain numbers for sizes are megabytes, and then Kubernetes' own.
_RESOURCES = {
    "cpus": "cpu",
    "ram": "memory",
    "disk": "ephemeral-storage",
    "gpus": "nvidia.com/gpu",
    "cpu": "cpu",
    "memory": "memory",
    "gpu": "nvidia.com/gpu",
    "ephemeral-storage": "ephemeral-storage",
}
_OLD_RESOURCES = [f"{bound}_{kind}" for bound in ("request", "limit") for kind in _RESOURCES]
_OLD_CONTAINER = {"image": "image", "image_pull_policy": "imagePullPolicy"}
_OLD_CONTAINER |= {"volume_mounts": "volumeMounts"}
_OLD_SPEC = {"affinity": "affinity", "tolerations": "tolerations", "volumes": "volumes"}
_OLD_SPEC |= {"node_selector": "nodeSelector", "node_selectors": "nodeSelector"}
_OLD_SPEC |= {"service_account_name": "serviceAccountName"}
_OLD_METADATA = {"labels": "labels", "annotations": "annotations"}


def name_for(project: Project, session: str) -> str:
    """From the session alone, so that sending twice makes one pod, and any driver can find it."""
    return pod_name("nbflow", digest(project_id(project), session))


def pod_for(project: Project, session: Session, secret: str, namespace: str) -> Manifest:
    settings, task, run = project.settings, session.task, session.job.run
    config: dict[str, Any] = dict(task.executor_config)
    file = config.pop("pod_template_file", None) or settings.kubernetes_pod_template
    override = config.pop("pod_override", {})
    if not isinstance(override, dict):
        raise InputError("pod_override must be a V1Pod, or a pod's manifest as a dict.")
    image = {"image": settings.kubernetes_image} if settings.kubernetes_image else {}
    names = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": task.task_id}
    labels = {key: label_value(text) for key, text in names.items()}
    fixed = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name_for(project, session.name),
            "namespace": namespace,
            "labels": labels | {PROJECT_LABEL: project_id(project)},
        },
        "spec": {"restartPolicy": "Never"},
    }
    pod = merge(
        _container({"envFrom": [{"secretRef": {"name": secret}}]}),
        with_main_container(read_pod_file(project.root / file), CONTAINER) if file else {},
        _container(image | {"resources": _resources(task.resources)}),
        _old_style(config.pop("KubernetesExecutor", {}) | config),
        with_main_container(override, CONTAINER),
        _container(
            {
                # As arguments, so that the image's entry point can set up its environment.
                # Kubernetes reads `$(NAME)` in them, and `$$` as a dollar sign.
                "args": [*_AGENT, session.name.replace("$", "$$")],
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }
        ),
        fixed,
    )
    if not pod["spec"]["containers"][0].get("image"):
        raise InputError("Pods need an image with nbflow in it. Set `kubernetes_image`.")
    return pod


def _container(fields: Manifest) -> Manifest:
    return {"spec": {"containers": [{"name": CONTAINER} | fields]}}


def _resources(given: Mapping[str, Any]) -> Manifest:
    """A plain amount is a request. For memory and devices it is the limit too."""
    found: Manifest = {"requests": {}, "limits": {}}
    for key, amount in given.items():
        if key in found and isinstance(amount, dict):
            found[key] |= {name: str(each) for name, each in amount.items()}
            continue
        bound, _, kind = key.partition("_") if key in _OLD_RESOURCES else ("", "", key)
        if kind not in _RESOURCES and "/" not in kind:
            raise NotFound.among("resource", key, _RESOURCES, "Use cpus, ram, disk or gpus.")
        name = _RESOURCES.get(kind, kind)
        is_size = name in ("memory", "ephemeral-storage") and isinstance(amount, int | float)
        usual = ["requests"] if name == "cpu" else ["requests", "limits"]
        for each in [f"{bound}s"] if bound else usual:
            found[each][name] = f"{amount}Mi" if is_size else str(amount)
    return {key: amounts for key, amounts in found.items() if amounts}


def _old_style(config: Mapping[str, Any]) -> Manifest:
    """The plain keys that Airflow took before `pod_override`."""
    known = [*_OLD_CONTAINER, *_OLD_SPEC, *_OLD_METADATA, *_OLD_RESOURCES, "pod_override"]
    for key in config.keys() - known:
        raise NotFound.among("executor_config key", key, known, "Use pod_override.")

    def renamed(fields: Mapping[str, str]) -> Manifest:
        return {field: config[key] for key, field in fields.items() if key in config}

    resources = _resources({key: config[key] for key in _OLD_RESOURCES if key in config})
    return merge(
        _container(renamed(_OLD_CONTAINER) | {"resources": resources}),
        {"metadata": renamed(_OLD_METADATA), "spec": renamed(_OLD_SPEC)},
    )
