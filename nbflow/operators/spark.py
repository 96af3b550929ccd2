"""Spark applications, through `spark-submit`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from nbflow.authoring.connection import Connection
from nbflow.authoring.context import Context
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError
from nbflow.model.masking import is_sensitive
from nbflow.operators.clients import known_secrets, refuse
from nbflow.operators.programs import ProgramHook, find_program, refuse_secrets

_PROGRAMS = ("spark-submit", "spark2-submit", "spark3-submit")
_RENAMED = {"java_class": "class", "yarn_queue": "queue"}
# Each of these is the option of spark-submit with the same name.
_OPTIONS = (
    "files", "py_files", "archives", "driver_class_path", "jars", "java_class", "packages",
    "exclude_packages", "repositories", "total_executor_cores", "executor_cores", "executor_memory",
    "driver_memory", "keytab", "principal", "proxy_user", "name", "num_executors", "yarn_queue",
    "deploy_mode", "properties_file",
)  # fmt: skip
_SETTINGS = ("conf", "conn_id", "application_args", "env_vars", "verbose", "spark_binary")


class SparkSubmitHook(ProgramHook):
    """The connection's host is the master. With no `spark_default`, Spark's own settings decide."""

    default_conn_name = "spark_default"
    conn_type = "spark"

    def __init__(
        self,
        conf: Mapping[str, Any] | None = None,
        conn_id: str = default_conn_name,
        *,
        application_args: Sequence[Any] | None = None,
        env_vars: Mapping[str, Any] | None = None,
        verbose: bool = False,
        spark_binary: str | None = None,
        status_poll_interval: float = 1,
        **options: Any,
    ) -> None:
        super().__init__()
        refuse(self, **{name: value for name, value in options.items() if name not in _OPTIONS})
        self.conn_id, self.conf, self.options = conn_id, dict(conf or {}), options
        self.application_args = [str(each) for each in application_args or ()]
        self.env_vars = {name: str(value) for name, value in (env_vars or {}).items()}
        self.verbose, self.spark_binary = verbose, spark_binary

    @cached_property
    def connection(self) -> Connection:
        if self.conn_id == self.default_conn_name:
            return Connection.find(self.conn_id) or Connection(self.conn_id, "spark")
        return self.get_connection(self.conn_id)

    @property
    def master(self) -> str:
        to = self.connection
        host = to.host or ""
        if to.port and "://" not in host:
            host = f"{to.conn_type}://{host}"
        return f"{host}:{to.port}" if to.port else host

    @property
    def program(self) -> str:
        stated = self.extras.get("spark-binary", _PROGRAMS[0])
        if stated not in _PROGRAMS:  # Editing a connection must not be a way to run any program.
            raise InputError(
                f"spark-binary in {self.conn_id!r} must be one of {', '.join(_PROGRAMS)}."
            )
        return find_program(self.spark_binary or stated)

    def probe(self) -> None:
        import socket
        from urllib.parse import urlsplit

        find_program(self.program)
        if (master := urlsplit(self.master.split(",")[0] if "://" in self.master else "")).hostname:
            with self.naming():
                socket.create_connection((master.hostname, master.port or 7077), 10).close()

    def submit(self, application: str = "") -> None:
        """Runs the application to its end, with its output in the log."""
        extras, master = self.extras, self.master
        extras.refuse("keytab", "spark-home")
        options = {name: extras.get(name) for name in ("queue", "deploy-mode", "principal")}
        for name, value in self.options.items():
            if value:
                options[_RENAMED.get(name, name).replace("_", "-")] = value
        conf = self._conf(master, options["deploy-mode"] == "cluster")
        refuse_secrets([application, *self.application_args, str(options.get("repositories"))])
        masker = known_secrets()
        secret = {k: v for k, v in conf.items() if is_sensitive(k) or masker.mask(v) != v}
        with self._properties(secret, options.pop("properties-file", None)) as properties:
            command = [self.program, *(["--verbose"] if self.verbose else [])]
            for name, value in {"master": master, **options, "properties-file": properties}.items():
                text = ",".join(value) if isinstance(value, list | tuple) else value
                command += [f"--{name}", str(text)] if text else []
            for key in sorted(conf.keys() - secret):
                command += ["--conf", f"{key}={conf[key]}"]
            self.run_program([*command, application, *self.application_args], self.env_vars)

    def _conf(self, master: str, on_cluster: bool) -> dict[str, str]:
        conf = {}
        if master.startswith("yarn"):
            conf = {f"spark.yarn.appMasterEnv.{k}": v for k, v in self.env_vars.items()}
        elif master.startswith("k8s"):
            conf = {f"spark.kubernetes.driverEnv.{k}": v for k, v in self.env_vars.items()}
            if namespace := self.extras.get("namespace"):
                conf["spark.kubernetes.namespace"] = namespace
        if on_cluster and master.startswith(("k8s", "spark://")):
            # There spark-submit exits with 0 whatever becomes of the application.
            raise InputError(
                f"nbflow can't follow an application in cluster mode on {master}. "
                "Use deploy_mode='client'."
            )
        return conf | {key: str(value) for key, value in self.conf.items()}

    @contextmanager
    def _properties(self, secret: dict[str, str], given: str | None) -> Iterator[str | None]:
        """A private copy of the settings file, with those added that must not be arguments."""
        if not secret:
            yield given
            return
        home = os.environ.get("SPARK_HOME") or Path(self.program).resolve().parents[1]
        usual = Path(os.environ.get("SPARK_CONF_DIR") or Path(home, "conf"), "spark-defaults.conf")
        with NamedTemporaryFile("w", encoding="utf-8", suffix=".conf") as file:
            if given or usual.exists():
                file.write(Path(given or usual).read_text(encoding="utf-8-sig") + "\n")
            for key, value in secret.items():
                escaped = value.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
                file.write(f"{key}={escaped}\n")
            file.flush()
            yield file.name


class SparkSubmitOperator(BaseOperator):
    template_fields: Sequence[str] = (
        "application",
        "conf",
        "application_args",
        "env_vars",
        *_OPTIONS,
    )

    def __init__(
        self,
        *,
        application: str = "",
        conf: dict[str, Any] | None = None,
        conn_id: str = SparkSubmitHook.default_conn_name,
        files: str | None = None,
        py_files: str | None = None,
        archives: str | None = None,
        driver_class_path: str | None = None,
        jars: str | None = None,
        java_class: str | None = None,
        packages: str | None = None,
        exclude_packages: str | None = None,
        repositories: str | None = None,
        total_executor_cores: int | None = None,
        executor_cores: int | None = None,
        executor_memory: str | None = None,
        driver_memory: str | None = None,
        keytab: str | None = None,
        principal: str | None = None,
        proxy_user: str | None = None,
        name: str | None = None,
        num_executors: int | None = None,
        application_args: list[Any] | None = None,
        env_vars: dict[str, Any] | None = None,
        verbose: bool = False,
        spark_binary: str | None = None,
        properties_file: str | None = None,
        yarn_queue: str | None = None,
        deploy_mode: str | None = None,
        status_poll_interval: float = 1,  # The program itself is followed, and nothing is polled.
        **kwargs: Any,
    ) -> None:
        given = locals()
        super().__init__(**kwargs)
        self.application = application
        vars(self).update({each: given[each] for each in (*_OPTIONS, *_SETTINGS)})
        self._hook: SparkSubmitHook | None = None

    def execute(self, context: Context) -> None:
        self._hook = SparkSubmitHook(
            **{each: getattr(self, each) for each in (*_OPTIONS, *_SETTINGS)}
        )
        self._hook.submit(self.application)

    def on_kill(self) -> None:
        if self._hook:
            self._hook.on_kill()
