"""A task that runs in a Docker container."""

import ast
import io
import pickle
import tarfile
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.authoring.hooks import BaseHook
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError
from nbflow.operators.clients import Extras, load_client, refuse
from nbflow.operators.containers import INSTANCE_LABEL, instance_id, lines_of
from nbflow.operators.shell import ends_in_script, exit_codes

Command = str | Sequence[str] | None

_REMOVALS = {False: "never", True: "success"} | {
    each: each for each in ("never", "success", "force")
}
# Arguments that the SDK takes under the same names.
_HOST_OPTIONS = (
    "network_mode", "mem_limit", "shm_size", "dns", "dns_search", "privileged", "cap_add",
    "extra_hosts", "device_requests", "ipc_mode", "port_bindings", "ulimits",
)  # fmt: skip


class DockerOperator(BaseOperator):
    """The container's last line is the XCom; with `xcom_all`, all of its lines are."""

    template_fields: Sequence[str] = (
        "image", "command", "environment", "env_file", "container_name", "mounts", "docker_conn_id",
    )  # fmt: skip
    template_ext: Sequence[str] = (".sh", ".bash", ".env")

    def __init__(
        self,
        *,
        image: str,
        command: Command = None,
        entrypoint: Command = None,
        container_name: str | None = None,
        environment: Mapping[str, Any] | None = None,
        private_environment: Mapping[str, Any] | None = None,
        env_file: str | None = None,
        mounts: Sequence[Mapping[str, Any]] | None = None,
        volumes: Sequence[str] | None = None,  # Airflow 1's `host:container[:mode]`.
        mount_tmp_dir: bool = True,
        tmp_dir: str = "/tmp/airflow",
        host_tmp_dir: str | None = None,
        auto_remove: str | bool = "never",
        force_pull: bool = False,
        docker_conn_id: str | None = None,
        docker_url: str | Sequence[str] | None = None,
        api_version: str | None = None,
        timeout: int = 60,
        tls_ca_cert: str | None = None,
        tls_client_cert: str | None = None,
        tls_client_key: str | None = None,
        tls_verify: bool = True,
        tls_hostname: str | bool | None = None,
        tls_ssl_version: str | None = None,
        xcom_all: bool = False,
        xcom_push: bool | None = None,  # Airflow 1's spelling of `do_xcom_push`.
        retrieve_output: bool = False,
        retrieve_output_path: str | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        skip_exit_code: int | None = None,
        user: str | int | None = None,
        working_dir: str | None = None,
        hostname: str | None = None,
        tty: bool = False,
        labels: Mapping[str, str] | Sequence[str] | None = None,
        cpus: float = 1.0,
        log_opts_max_size: str | None = None,
        log_opts_max_file: str | None = None,
        network_mode: str | None = None,
        mem_limit: float | str | None = None,
        shm_size: int | str | None = None,
        dns: list[str] | None = None,
        dns_search: list[str] | None = None,
        privileged: bool = False,
        cap_add: Iterable[str] | None = None,
        extra_hosts: dict[str, str] | None = None,
        device_requests: list[Any] | None = None,
        ipc_mode: str | None = None,
        port_bindings: dict[Any, Any] | None = None,
        ulimits: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        given = dict(locals())
        super().__init__(**kwargs)
        refuse(self, tls_hostname=tls_hostname, tls_ssl_version=tls_ssl_version)
        if auto_remove not in _REMOVALS:
            raise InputError(f"auto_remove must be never, success or force, not {auto_remove!r}.")
        for name in _HOST_OPTIONS:
            setattr(self, name, given[name])
        self.image, self.command, self.entrypoint = image, command, entrypoint
        self.environment, self.env_file = environment or {}, env_file
        self._private_environment = private_environment or {}
        self.mounts, self.volumes = mounts or [], volumes
        self.mount_tmp_dir, self.tmp_dir, self.host_tmp_dir = mount_tmp_dir, tmp_dir, host_tmp_dir
        self.container_name, self.auto_remove = container_name, _REMOVALS[auto_remove]
        self.force_pull, self.docker_conn_id = force_pull, docker_conn_id
        self.docker_url, self.api_version, self.timeout = docker_url, api_version, timeout
        self.tls_ca_cert, self.tls_verify = tls_ca_cert, tls_verify
        self.tls_client_cert, self.tls_client_key = tls_client_cert, tls_client_key
        self.xcom_all, self.retrieve_output = xcom_all, retrieve_output
        self.retrieve_output_path = retrieve_output_path
        self.skip_on_exit_code = exit_codes(skip_exit_code or skip_on_exit_code)
        self.user, self.working_dir, self.hostname, self.tty = user, working_dir, hostname, tty
        self.labels, self.cpus = labels or {}, cpus
        self.log_opts_max_size, self.log_opts_max_file = log_opts_max_size, log_opts_max_file
        if xcom_push is not None:
            self.do_xcom_push = xcom_push
        self._container: str | None = None
        self._has_ended = False

    @property
    def shell_fields(self) -> Sequence[str]:  # type: ignore[override]
        """The SDK splits text into words as a shell does."""
        is_text = isinstance(self.command, str) and not self.command.lstrip().startswith("[")
        words = self.command if is_text else _loosely_split(self.command)
        is_code = is_text or ends_in_script(_loosely_split(self.entrypoint), words)
        return ("command",) if is_code else ()

    @cached_property
    def cli(self) -> Any:
        docker, problems = load_client("docker"), []
        options = {"version": self.api_version or "auto", "timeout": self.timeout}
        if self.tls_ca_cert or self.tls_client_cert:
            pair = self.tls_client_cert and (self.tls_client_cert, self.tls_client_key)
            options["tls"] = docker.tls.TLSConfig(pair, self.tls_ca_cert, self.tls_verify)
        urls = [self.docker_url] if isinstance(self.docker_url, str) else self.docker_url
        for address in [{"base_url": url} for url in urls or ()] or [
            docker.utils.kwargs_from_env()
        ]:
            try:
                client = docker.APIClient(**address | options)
                client.ping()
                return client
            except (docker.errors.DockerException, OSError) as error:
                problems.append(f"{address.get('base_url', 'its usual socket')} ({error})")
        raise AirflowException(
            f"Can't reach Docker at {', or at '.join(problems)}. Start it, or correct docker_url."
        )

    def execute(self, context: Context) -> Any:
        for value in self._private_environment.values():
            bridge.services().mask_secret(str(value))
        with _explained(), ExitStack() as stack:
            self._fetch_image()
            instance = instance_id(context)
            for left in self.cli.containers(filters={"label": f"{INSTANCE_LABEL}={instance}"}):
                self.log.info("Removing %.12s, which an earlier attempt left running", left["Id"])
                self.cli.remove_container(left["Id"], force=True)
            folder = None
            if self.mount_tmp_dir:
                scratch = TemporaryDirectory(dir=self.host_tmp_dir, ignore_cleanup_errors=True)
                folder = stack.enter_context(scratch)
            stack.callback(self.on_kill)
            self._container, self._has_ended = self._create(instance, folder), False
            return self._run(self._container)

    def on_kill(self) -> None:
        """There is no grace: the task's own process has only a second left."""
        if not (container := self._container):
            return
        try:
            if self.auto_remove != "never":
                self.cli.remove_container(container, force=True)
            elif not self._has_ended:
                self.cli.stop(container, timeout=0)
        except OSError as error:  # The SDK's errors are among these.
            self.log.warning("The container %.12s is left: %s", container, error)
        self._container = None

    def _fetch_image(self) -> None:
        from docker.errors import NotFound

        if not self.force_pull:
            try:
                self.cli.inspect_image(self.image)
                return
            except NotFound:
                pass
        self.log.info("Pulling %s", self.image)
        for step in self.cli.pull(self.image, stream=True, decode=True, auth_config=self._login()):
            if "error" in step:
                raise AirflowException(f"Can't pull {self.image}: {step['error']}")
            if "status" in step and not step.get("progressDetail"):
                print(step.get("id", ""), step["status"], flush=True)

    def _login(self) -> dict[str, Any] | None:
        """Only for the connection's own registry, so that no other is sent its password."""
        from docker.auth import resolve_index_name, resolve_repository_name

        if not self.docker_conn_id:
            return None
        found = BaseHook.get_connection(self.docker_conn_id)
        registry = f"{found.host}:{found.port}" if found.port else found.host or "docker.io"
        ours = resolve_index_name(registry).removesuffix(":443").removeprefix("registry-1.")
        if ours != resolve_repository_name(self.image)[0].removesuffix(":443"):
            self.log.warning("The image isn't at %s, so that login isn't used.", registry)
            return None
        login = {"username": found.login, "password": found.password, "serveraddress": registry}
        return login | {"email": Extras(found).get("email", "")}

    def _create(self, instance: str, folder: str | None) -> str:
        from docker.errors import APIError
        from docker.types import LogConfig, Mount

        mounts = [each if "Target" in each else Mount(**each) for each in self.mounts]
        variables = _read_variables(self.env_file or "")
        variables |= {**self.environment, **self._private_environment}
        if folder:
            mounts.append(Mount(self.tmp_dir, folder, "bind"))
            variables["AIRFLOW_TMP_DIR"] = self.tmp_dir
        limits = {"max-size": self.log_opts_max_size, "max-file": self.log_opts_max_file}
        limits = {name: limit for name, limit in limits.items() if limit}
        options = {name: getattr(self, name) for name in _HOST_OPTIONS}
        labels = self.labels if isinstance(self.labels, Mapping) else dict.fromkeys(self.labels, "")
        try:
            created = self.cli.create_container(
                self.image,
                command=_words(self.command),
                entrypoint=_words(self.entrypoint),
                name=self.container_name,
                environment=variables,
                labels={**labels, INSTANCE_LABEL: instance},
                ports=[tuple(str(each).split("/")) for each in options["port_bindings"] or ()],
                user=self.user,
                working_dir=self.working_dir,
                hostname=self.hostname,
                tty=self.tty,
                host_config=self.cli.create_host_config(
                    mounts=mounts,
                    binds=self.volumes,
                    cpu_shares=round(self.cpus * 1024),
                    log_config=LogConfig(config=limits) if limits else None,
                    **options,
                ),
            )
        except APIError as error:
            if not folder or folder not in str(error):
                raise
            self.log.warning("The engine is on another machine, so %s isn't mounted.", self.tmp_dir)
            return self._create(instance, None)
        return str(created["Id"])

    def _run(self, container: str) -> Any:
        self.cli.start(container)
        lines: deque[str] = deque(maxlen=None if self.xcom_all and self.do_xcom_push else 1)
        for line in lines_of(self.cli.logs(container, stream=True, follow=True)):
            print(line, flush=True)
            lines.append(line.strip())
        code = self.cli.wait(container)["StatusCode"]
        self._has_ended = True
        ending = f"The container exited with status {code}"
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"{ending}, which skips the task.")
        if code and self.cli.inspect_container(container)["State"].get("OOMKilled"):
            raise AirflowException("The container ran out of memory. Raise mem_limit.")
        if code:
            quotable = lines and 0 < len(lines[-1]) <= 500
            raise AirflowException(f"{ending}: {lines[-1]}" if quotable else f"{ending}.")
        if self.retrieve_output:
            return self._pickled_output(container)
        if not lines:
            return None
        return list(lines) if self.xcom_all else lines[-1]

    def _pickled_output(self, container: str) -> Any:
        chunks, found = self.cli.get_archive(container, self.retrieve_output_path)
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            file = archive.extractfile(found["name"])
            return pickle.load(file) if file and found["size"] else None


@contextmanager
def _explained() -> Iterator[None]:
    errors = load_client("docker.errors", "docker")
    try:
        yield
    except errors.APIError as error:
        raise AirflowException(f"Docker refused: {error.explanation or error}") from None
    except errors.DockerException as error:
        raise AirflowException(f"Docker's client refused: {error}") from None
    except load_client("requests").RequestException as error:
        raise AirflowException(f"Lost the connection to Docker: {error}") from None


def _words(command: Command) -> Command:
    """A template may give a list as text."""
    if not (isinstance(command, str) and command.lstrip().startswith("[")):
        return command if isinstance(command, str | None) else [str(word) for word in command]
    try:
        return [str(word) for word in ast.literal_eval(command.strip())]
    except (ValueError, SyntaxError):
        raise InputError(f"A command that begins with [ must be a list: {command}") from None


def _loosely_split(command: Command) -> Command:
    """Before rendering, a list in text may not be one yet."""
    try:
        return _words(command)
    except InputError:
        return command


def _read_variables(text: str) -> dict[str, Any]:
    if not text.strip():
        return {}
    dotenv = load_client("dotenv", "python-dotenv")
    return dict(dotenv.dotenv_values(stream=io.StringIO(text.removeprefix("\ufeff"))))
