"""A reference to a Kubernetes Secret. Its value never passes through nbflow."""

from dataclasses import dataclass
from typing import Any

from nbflow.model.errors import InputError
from nbflow.model.manifests import Manifest, manifest


@dataclass
class Secret:
    """One key as a variable, all keys as variables, or the whole Secret as a folder."""

    deploy_type: str
    deploy_target: str | None
    secret: str
    key: str | None = None
    items: Any = None

    def __post_init__(self) -> None:
        if self.deploy_type not in ("env", "volume"):
            raise InputError(f"deploy_type must be 'env' or 'volume', not {self.deploy_type!r}.")
        if not self.deploy_target and (self.key or self.deploy_type == "volume"):
            raise InputError(f"The Secret {self.secret!r} needs a deploy_target.")
        if self.deploy_type == "env" and self.deploy_target:
            self.deploy_target = self.deploy_target.upper()

    def layer(self, container: str, number: int) -> Manifest:
        """What it adds to a pod."""
        spec: Manifest = {}
        added: Manifest
        if self.deploy_type == "volume":
            name, source = f"secret-{number}", {"secretName": self.secret, "items": self.items}
            spec["volumes"] = [{"name": name, "secret": manifest(source)}]
            mount = {"name": name, "mountPath": self.deploy_target, "readOnly": True}
            added = {"volumeMounts": [mount]}
        elif self.key:
            source = {"secretKeyRef": {"name": self.secret, "key": self.key}}
            added = {"env": [{"name": self.deploy_target, "valueFrom": source}]}
        else:
            added = {"envFrom": [{"secretRef": {"name": self.secret}}]}
        return {"spec": spec | {"containers": [{"name": container} | added]}}
