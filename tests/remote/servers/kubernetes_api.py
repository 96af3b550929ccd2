"""Kubernetes API servers on loopback: a small one written from the reference, or the real one."""

import base64
import json
import re
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import ThreadingHTTPServer

import requests
import trustme

from tests.remote.servers.node import NAME
from tests.remote.servers.web import Handler, serving
from tests.support.servers import free_port, require, wait_for

TOKEN = "token-for-tests"


class Api:
    """The tests' and the node's own way in. `logs` is the node's."""

    def __init__(self, url, authority=None):
        self.url, self.authority = url, authority
        self.namespace, self.logs = "default", None

    def call(self, method, path, body=None):
        whole = path if path.startswith("/") else f"/api/v1/namespaces/{self.namespace}/{path}"
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        with requests.Session() as session:
            session.trust_env = False
            answer = session.request(
                method, self.url + whole, json=body, headers=headers, verify=self.authority
            )
        answer.raise_for_status()
        return answer.json()

    def pods(self):
        return self.call("GET", "pods")["items"]

    def write_kubeconfig(self, path):
        trust = {"certificate-authority": self.authority} if self.authority else {}
        context = {"cluster": "local", "user": "tests", "namespace": self.namespace}
        config = {
            "clusters": [{"name": "local", "cluster": {"server": self.url} | trust}],
            "users": [{"name": "tests", "user": {"token": TOKEN}}],
            "contexts": [{"name": "local", "context": context}],
            "current-context": "local",
        }
        path.write_text(json.dumps(config))
        return path


class _Objects:
    def __init__(self):
        self.api, self._stored, self._lock = None, {}, threading.Lock()

    def answer(self, method, parts, query, body):
        if len(parts) < 5:
            return 201, body  # A namespace.
        namespace, kind, name, part = (*parts[3:], None, None)[:4]
        with self._lock:
            shelf = self._stored.setdefault((namespace, kind), {})
            if name is None:
                status, answer = _create(shelf, body) if body else _find(shelf, query)
            elif name not in shelf:
                return 404, {"message": f'{kind} "{name}" not found'}
            elif part == "log":
                return self.api.logs(name, query["container"], query)
            else:
                status, answer = 200, _change(shelf, name, method, part, query, body)
            return status, json.loads(json.dumps(answer))


def _create(shelf, body):
    name = body["metadata"]["name"]
    if name in shelf:
        return 409, {"message": f'"{name}" already exists'}
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", name):
        return 422, {"message": "metadata.name: Invalid value"}
    if not all(each.get("image") for each in body.get("spec", {}).get("containers", ())):
        return 422, {"message": "spec.containers[0].image: Required value"}
    shelf[name] = _encoded(body) | {"status": {"phase": "Pending"}}
    return 201, shelf[name]


def _encoded(body):
    texts = body.pop("stringData", {})
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    return body | ({"data": data} if data else {})


def _find(shelf, query):
    terms = re.findall(r"([^,!=]+)(!?)=([^,]*)", query.get("labelSelector", ""))

    def matches(item):
        labels = item["metadata"].get("labels", {})
        return all((labels.get(key) == value) != bool(negated) for key, negated, value in terms)

    return 200, {"items": list(filter(matches, shelf.values()))}


def _change(shelf, name, method, part, query, body):
    item = shelf[name]
    if part == "binding":
        item["spec"]["nodeName"] = body["target"]["name"]
    elif part == "status":
        item["status"] |= body["status"]
    elif method == "PUT":
        shelf[name] = _encoded(body)
    elif method == "PATCH":
        item["metadata"]["labels"] |= body["metadata"]["labels"]
    elif method == "DELETE":
        item["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z"
        is_running = "nodeName" in item["spec"] and item["status"]["phase"] in (
            "Pending",
            "Running",
        )
        if not is_running or query.get("gracePeriodSeconds") == "0":
            del shelf[name]
    return item


@contextmanager
def small_api(folder):
    objects = _Objects()
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler), objects.answer) as server:
        objects.api = Api(f"http://127.0.0.1:{server.server_port}")
        yield objects.api


@contextmanager
def real_api(folder):
    programs = {name: require(shutil.which(name), name) for name in ("etcd", "kube-apiserver")}
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{TOKEN},tests,1,system:masters\n")
    store, peers, port = (*(f"http://127.0.0.1:{free_port()}" for _ in range(2)), free_port())
    options = {
        "etcd": f"--listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peers} --unsafe-no-fsync",
        "kube-apiserver": f"--etcd-servers={store} --secure-port={port} --bind-address=127.0.0.1 "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
        "--tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv "
        "--service-account-key-file=key.pem --service-account-signing-key-file=key.pem "
        "--service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24 "
        "--authorization-mode=RBAC --disable-admission-plugins=ServiceAccount",
    }
    api = Api(f"https://127.0.0.1:{port}", str(folder / "ca.pem"))
    with ExitStack() as stack:
        for name, program in programs.items():
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            server = subprocess.Popen([program, *options[name].split()], cwd=folder, stderr=log)
            stack.enter_context(server)
            stack.callback(server.kill)
        kubelet = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(tls)
        kubelet.socket = tls.wrap_socket(kubelet.socket, server_side=True)
        stack.enter_context(
            serving(kubelet, lambda _, parts, query, __: api.logs(*parts[2:], query))
        )
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.server_port}},
        }

        def register():
            with suppress(requests.RequestException):
                api.call("GET", "/api/v1/namespaces/default")
                node = {"metadata": {"name": NAME}, "status": status}
                return api.call("POST", "/api/v1/nodes", node)

        wait_for(register, "the API server")
        yield api
