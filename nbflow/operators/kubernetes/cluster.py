"""One namespace of a cluster. Objects go in and come out as plain JSON."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nbflow.model.errors import Conflict, InputError, NbflowError, NotFound
from nbflow.model.manifests import Manifest
from nbflow.operators.clients import load_client

_TIMEOUT = (5, 15)
_QUIET_LOG_SECONDS = 300
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Unavailable(NbflowError):
    """The same request may work later."""


class Cluster:
    def __init__(
        self,
        namespace: str | None = None,
        config: str | Manifest | None = None,
        context: str | None = None,
        in_cluster: bool | None = None,
    ) -> None:
        """`config` is a kubeconfig or its path. With none, a pod uses its service account."""
        client, loaders = load_client("kubernetes.client"), load_client("kubernetes.config")
        settings = client.Configuration()
        if in_cluster is None:
            named = config or context or os.environ.get("KUBECONFIG")
            in_cluster = not named and "KUBERNETES_SERVICE_HOST" in os.environ
        try:
            if in_cluster:
                loaders.load_incluster_config(client_configuration=settings)
                usual: str | None = _OWN_NAMESPACE.read_text().strip()
            else:
                usual = _load_kubeconfig(loaders, settings, config, context)
        except Exception as error:  # The client's own, YAML's, or those of an odd file.
            source = config if isinstance(config, str) else "the Kubernetes configuration"
            cause = str(error).partition("\n")[0]  # Further lines may quote a token.
            raise InputError(f"Can't use {source}: {cause}") from None
        settings.retries = False
        self.namespace = namespace or usual or "default"
        self._host, self._api = settings.host, client.CoreV1Api(client.ApiClient(settings))

    def create_pod(self, pod: Manifest) -> Manifest:
        return self._json("create_namespaced_pod", body=pod)

    def read_pod(self, name: str) -> Manifest:
        return self._json("read_namespaced_pod", name=name)

    def find_pods(self, selector: str) -> list[Manifest]:
        return self._json("list_namespaced_pod", label_selector=selector).get("items") or []

    def label_pod(self, name: str, labels: Mapping[str, str]) -> None:
        self._json("patch_namespaced_pod", name=name, body={"metadata": {"labels": labels}})

    def delete_pod(self, name: str, grace_seconds: int | None = None) -> None:
        with suppress(NotFound):
            self._json("delete_namespaced_pod", name=name, grace_period_seconds=grace_seconds)

    def events(self, pod: str) -> list[Manifest]:
        found = self._json("list_namespaced_event", field_selector=f"involvedObject.name={pod}")
        return found.get("items") or []

    def put_secret(self, secret: Manifest) -> None:
        try:
            self._json("create_namespaced_secret", body=secret)
        except Conflict:
            self._json("replace_namespaced_secret", name=secret["metadata"]["name"], body=secret)

    def log(self, pod: str, container: str, **options: Any) -> Iterator[bytes]:
        timeout = (_TIMEOUT[0], _QUIET_LOG_SECONDS)
        with self._call(
            "read_namespaced_pod_log", timeout, name=pod, container=container, **options
        ) as response:
            yield from response.stream(1 << 16)

    def _json(self, method: str, **arguments: Any) -> Manifest:
        with self._call(method, _TIMEOUT, **arguments) as response:
            return dict(json.loads(response.data))

    @contextmanager
    def _call(self, method: str, timeout: tuple[int, int], **arguments: Any) -> Iterator[Any]:
        from kubernetes.client.exceptions import ApiException
        from urllib3.exceptions import HTTPError

        call = getattr(self._api, method)
        try:
            try:
                response = call(
                    namespace=self.namespace,
                    _preload_content=False,
                    _request_timeout=timeout,
                    **arguments,
                )
            except ValueError as error:  # The client checks what it is given.
                raise InputError(f"Kubernetes can't take this: {_faults(error)}") from None
            if response.status >= 400:
                raise _refusal(response.status, response.data)
            yield response
        except ApiException as error:
            raise _refusal(error.status, error.body or error.reason) from None
        except (HTTPError, OSError) as error:
            raise Unavailable(f"Can't reach Kubernetes at {self._host}: {error}") from None


def read_pod_file(path: Path) -> Manifest:
    import yaml

    try:
        pod = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Can't read the pod template {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"The pod template {path} isn't one YAML document: {error}") from None
    if not isinstance(pod, dict) or pod.get("kind", "Pod") != "Pod":
        raise InputError(f"The pod template {path} must describe a Pod.")
    return pod


def _load_kubeconfig(
    loaders: Any, settings: Any, config: str | Manifest | None, context: str | None
) -> str | None:
    """Returns the context's namespace."""
    if isinstance(config, dict):
        loaders.load_kube_config_from_dict(config, context, settings)
        contexts, context = config["contexts"], context or config["current-context"]
    else:
        config = config or os.environ.get("KUBECONFIG")
        loaders.load_kube_config(config, context, settings, persist_config=False)
        contexts = loaders.kube_config.KubeConfigMerger(
            config or loaders.KUBE_CONFIG_DEFAULT_LOCATION
        ).config
        contexts, context = contexts["contexts"].value, context or contexts["current-context"]
    chosen = next(each for each in contexts if each["name"] == context)["context"]
    return str(getattr(chosen, "value", chosen).get("namespace") or "") or None


def _faults(error: ValueError) -> str:
    """Without the values, which may be secret."""
    found = error.errors() if hasattr(error, "errors") else []
    places = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in found)
    return "; ".join(places) or str(error)


def _refusal(status: int, body: str | bytes) -> NbflowError:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    with suppress(ValueError, KeyError, TypeError):
        text = json.loads(text)["message"]
    kinds = {400: InputError, 403: InputError, 404: NotFound, 409: Conflict, 422: InputError}
    # A full quota is a 403 and a race over one a 409, and both pass.
    is_quota = "exceeded quota" in text or "fulfilled on resourcequotas" in text
    kind = Unavailable if is_quota else kinds.get(status, Unavailable)
    return kind(f"Kubernetes answered {status}: {text}")
