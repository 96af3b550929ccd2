"""Kubernetes objects as the plain JSON that its API takes."""

import re
from collections.abc import Mapping
from typing import Any

Manifest = dict[str, Any]

# Lists whose items are merged by this key. Any other list is replaced, unless it is in `_ADDED`.
_KEYED = dict.fromkeys(
    ("containers", "initContainers", "env", "volumes", "imagePullSecrets"), "name"
)
_KEYED |= {"volumeMounts": "mountPath"}
_ADDED = ("envFrom", "ports", "tolerations")


def is_model(value: object) -> bool:
    """Whether it is one of the official client's objects, such as a `V1Pod`."""
    return type(value).__module__.startswith("kubernetes.") and hasattr(value, "attribute_map")


def manifest(value: Any) -> Any:
    """With the client's objects turned into dicts, and without what is None."""
    if is_model(value):
        value = {key: getattr(value, name) for name, key in value.attribute_map.items()}
    if isinstance(value, Mapping):
        return {key: manifest(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [manifest(item) for item in value]
    return value


def merge(*layers: Manifest) -> Manifest:
    """Later layers win."""
    merged: Manifest = {}
    for layer in layers:
        for key, new in layer.items():
            old = merged.get(key)
            if isinstance(old, dict) and isinstance(new, dict):
                new = merge(old, new)
            elif isinstance(old, list) and key in _KEYED:
                new = _merge_items(old, new, _KEYED[key], is_deep=key.endswith("ontainers"))
            elif isinstance(old, list) and key in _ADDED:
                new = [*old, *(item for item in new if item not in old)]
            merged[key] = new
    return merged


def _merge_items(old: list[Any], new: list[Any], key: str, is_deep: bool) -> list[Any]:
    items = {item.get(key): item for item in old}
    for item in new:
        items[item.get(key)] = merge(items.get(item.get(key), {}), item) if is_deep else item
    return list(items.values())


def with_main_container(pod: Manifest, name: str) -> Manifest:
    """As in Airflow, a template's first container is the task's, whatever it is called."""
    spec = pod.get("spec") or {}
    containers = spec.get("containers") or []
    if not containers or any(each.get("name") == name for each in containers):
        return pod
    return pod | {"spec": spec | {"containers": [containers[0] | {"name": name}, *containers[1:]]}}


def pod_name(text: str, suffix: str = "") -> str:
    """Also valid as a host name."""
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[: 62 - len(suffix)].rstrip("-")
    return "-".join(filter(None, (stem or "task", suffix)))


def label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "", text)[:63].strip("_.-")
