"""Commands on another machine, through paramiko."""

import io
import os
import select
import sys
import time
from base64 import b64decode, b64encode
from codecs import getincrementaldecoder
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from nbflow.authoring.connection import Connection
from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.trigger_values import check_code
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, ClientHook, load_client
from nbflow.operators.shell import exit_codes

DEFAULT_COMMAND_TIMEOUT = 10  # Of silence, as in Airflow.
UNSET: Any = ...  # Because a timeout of None means no limit.


class SSHHook(ClientHook):
    """Connects only to a host whose key is in the extra `host_key`, or in `known_hosts`."""

    conn_name_attr = "ssh_conn_id"
    default_conn_name = "ssh_default"
    conn_type = "ssh"

    def __init__(
        self,
        ssh_conn_id: str | None = None,
        remote_host: str | None = "",
        username: str | None = None,
        password: str | None = None,
        key_file: str | None = None,
        port: int | None = None,
        timeout: float | None = None,
        conn_timeout: float | None = None,
        cmd_timeout: float | None = UNSET,
        keepalive_interval: int = 30,
        banner_timeout: float | None = None,
        disabled_algorithms: dict[str, list[str]] | None = None,
        auth_timeout: float | None = None,
        host_proxy_cmd: str | None = None,
        no_host_key_check: bool | None = None,
    ) -> None:
        super().__init__()
        self.ssh_conn_id = ssh_conn_id or remote_host or self.default_conn_name
        if remote_host and not ssh_conn_id:
            self.connection = Connection(remote_host, "ssh")
        self.remote_host, self.port = remote_host, port
        self.username, self.password, self.key_file = username, password, key_file
        self.conn_timeout, self.cmd_timeout = conn_timeout or timeout, cmd_timeout
        self.banner_timeout, self.auth_timeout = banner_timeout, auth_timeout
        self.keepalive_interval, self.disabled_algorithms = keepalive_interval, disabled_algorithms
        self.host_proxy_cmd, self.no_host_key_check = host_proxy_cmd, no_host_key_check

    def get_conn(self) -> Any:
        return self.get_ssh_client()

    def get_ssh_client(self) -> Any:
        """A new `paramiko.SSHClient`, which the caller closes."""
        paramiko = load_client("paramiko")
        client = paramiko.SSHClient()
        try:
            with self.naming():
                settings = self._settings(paramiko)
                self._trust(paramiko, client, settings["hostname"], settings["port"])
                client.connect(**settings)
        except BaseException:
            client.close()
            raise
        client.get_transport().set_keepalive(self.keepalive_interval)
        return client

    def get_tunnel(
        self, remote_port: int, remote_host: str = "localhost", local_port: int | None = None
    ) -> Any:
        from nbflow.operators.ssh_tunnel import Tunnel

        return Tunnel(self, (remote_host, remote_port), local_port or 0)

    def probe(self) -> None:
        self.get_ssh_client().close()

    def _settings(self, paramiko: Any) -> dict[str, Any]:
        to, extras = self.connection, self.extras
        extras.refuse("ciphers", "allow_host_key_change")
        if not (host := self.remote_host or to.host):
            raise InputError(f"Connection {self.ssh_conn_id!r} has no host.")
        config = Path("~/.ssh/config").expanduser()
        usual = paramiko.SSHConfig.from_path(config).lookup(host) if config.exists() else {}
        key_file, password = self.key_file or extras.get("key_file"), self.password or to.password
        passphrase, key = extras.get("private_key_passphrase"), extras.get("private_key")
        timeout = self.conn_timeout or extras.number(
            "conn_timeout", extras.number("timeout", CONNECT_TIMEOUT)
        )
        proxy = self.host_proxy_cmd or usual.get("proxycommand")
        has_own = bool(password or key or key_file)
        identities = [path for path in usual.get("identityfile", ()) if os.path.exists(path)]
        return {
            "hostname": usual.get("hostname", host),
            "port": self.port or to.port or int(usual.get("port", 22)),
            "username": self.username or to.login or usual.get("user"),
            "password": password or None,
            "passphrase": passphrase,
            "pkey": key and self._read_key(paramiko, key, passphrase),
            "key_filename": os.path.expanduser(key_file) if key_file else identities,
            "look_for_keys": extras.flag("look_for_keys", not has_own),
            "allow_agent": not has_own,
            "compress": extras.flag("compress", True),
            "timeout": timeout,
            "banner_timeout": self.banner_timeout or timeout,
            "auth_timeout": self.auth_timeout or timeout,
            "disabled_algorithms": self.disabled_algorithms or extras.table("disabled_algorithms"),
            "sock": proxy and paramiko.ProxyCommand(proxy),
        }

    def _read_key(self, paramiko: Any, text: str, passphrase: str | None) -> Any:
        for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
            try:
                return kind.from_private_key(io.StringIO(text.replace("\\n", "\n")), passphrase)
            except (paramiko.SSHException, ValueError):
                continue
        raise InputError(
            f"The private_key of connection {self.ssh_conn_id!r} isn't an Ed25519, ECDSA or RSA "
            "key, or private_key_passphrase doesn't open it."
        )

    def _trust(self, paramiko: Any, client: Any, host: str, port: int) -> None:
        extras = self.extras
        if stated := extras.get("host_key"):
            # A bare RSA key, a `.pub` file's line, or a line from ssh-keyscan.
            try:
                raw = b64decode(next(word for word in stated.split() if word.startswith("AAAA")))
                key = paramiko.PKey.from_type_string(paramiko.Message(raw).get_text(), raw)
            except Exception:
                raise InputError(
                    f"The host_key of connection {self.ssh_conn_id!r} should look like "
                    "'ssh-ed25519 AAAA...'."
                ) from None
            client.get_host_keys().add(
                host if port == 22 else f"[{host}]:{port}", key.get_name(), key
            )
        elif self.no_host_key_check or (
            self.no_host_key_check is None and extras.flag("no_host_key_check")
        ):
            client.set_missing_host_key_policy(paramiko.AutoAddPolicy)
        else:
            known = extras.get("known_hosts")
            client.load_system_host_keys(known and os.path.expanduser(known))
            client.set_missing_host_key_policy(self)

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        raise AirflowException(
            f"Connection {self.ssh_conn_id!r} doesn't know the host key of {hostname}, whose "
            f"fingerprint is {key.fingerprint}. If that is right, add the host to "
            f'~/.ssh/known_hosts, or the extra "host_key": "{key.get_name()} {key.get_base64()}".'
        )

    def exec_ssh_client_command(
        self,
        ssh_client: Any,
        command: str,
        get_pty: bool = False,
        environment: dict[str, Any] | None = None,
        timeout: float | None = UNSET,
    ) -> tuple[int, bytes, bytes]:
        """The exit status, output and errors. `timeout` is the longest silence allowed."""
        check_code(command, "shell")
        timeout = self.cmd_timeout if timeout is UNSET else timeout
        if timeout is UNSET:
            stated = self.connection.extra_dejson.get("cmd_timeout", DEFAULT_COMMAND_TIMEOUT)
            timeout = stated and self.extras.number("cmd_timeout", stated)
        with self.naming(), ssh_client.get_transport().open_session() as channel:
            if get_pty:
                channel.get_pty()
            for name, value in (environment or {}).items():
                self._set_variable(channel, name, str(value))
            channel.exec_command(command)
            channel.shutdown_write()
            output, errors = self._collect(channel, timeout)
            return channel.recv_exit_status(), output, errors

    def _set_variable(self, channel: Any, name: str, value: str) -> None:
        """paramiko's own request asks for no reply, so a refused variable would just be missing."""
        paramiko = load_client("paramiko")
        request = paramiko.Message()
        request.add_byte(paramiko.common.cMSG_CHANNEL_REQUEST)
        request.add_int(channel.remote_chanid).add_string("env").add_boolean(True)
        channel._event_pending()
        channel.transport._send_user_message(request.add_string(name).add_string(value))
        try:
            channel._wait_for_event()
        except paramiko.SSHException:
            raise AirflowException(
                f"The server of connection {self.ssh_conn_id!r} refused the variable {name}. "
                "Add it to AcceptEnv in that server's sshd_config."
            ) from None

    def _collect(self, channel: Any, timeout: float | None) -> tuple[bytes, bytes]:
        output, errors = _Echo(), _Echo()
        heard_at = time.monotonic()
        while True:
            has_ended = channel.closed or (channel.exit_status_ready() and channel.eof_received)
            if channel.recv_ready() or channel.recv_stderr_ready():
                output.add(channel.recv(1 << 16) if channel.recv_ready() else b"")
                errors.add(channel.recv_stderr(1 << 16) if channel.recv_stderr_ready() else b"")
                heard_at = time.monotonic()
            elif has_ended:
                return bytes(output.data), bytes(errors.data)
            elif timeout and time.monotonic() - heard_at > timeout:
                raise AirflowException(
                    f"The command on connection {self.ssh_conn_id!r} timed out: it said nothing "
                    f"for {timeout:g} s. Raise cmd_timeout, or set it to None."
                )
            elif channel.eof_received:
                channel.status_event.wait(0.2)
            else:
                select.select([channel], [], [], 0.2)


class _Echo:
    """Gathers a stream, and copies it to the log as it comes."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._decoder = getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        self.data += data
        sys.stdout.write(self._decoder.decode(data))
        sys.stdout.flush()


class SSHOperator(BaseOperator):
    """Returns the output in Base64, as Airflow does. The exit status is the XCom `ssh_exit`."""

    template_fields: Sequence[str] = ("command", "environment", "remote_host", "ssh_conn_id")
    template_ext: Sequence[str] = (".sh", ".bash", ".csh", ".zsh", ".dash", ".ksh")
    shell_fields = ("command",)

    def __init__(
        self,
        *,
        command: str,
        ssh_hook: SSHHook | None = None,
        ssh_conn_id: str | None = None,
        remote_host: str | None = None,
        conn_timeout: float | None = None,
        cmd_timeout: float | None = UNSET,
        timeout: float | None = None,
        environment: dict[str, Any] | None = None,
        get_pty: bool = False,
        banner_timeout: float | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.command, self.environment, self.get_pty = command, environment, get_pty
        self.ssh_hook, self.ssh_conn_id, self.remote_host = ssh_hook, ssh_conn_id, remote_host
        self.conn_timeout, self.banner_timeout = conn_timeout or timeout, banner_timeout
        self.cmd_timeout = timeout if timeout and cmd_timeout is UNSET else cmd_timeout
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)

    def execute(self, context: Context) -> str:
        hook = self.ssh_hook or SSHHook(self.ssh_conn_id or SSHHook.default_conn_name)
        for name in ("remote_host", "conn_timeout", "banner_timeout"):
            setattr(hook, name, getattr(self, name) or getattr(hook, name))
        needs_terminal = self.get_pty or self.command.startswith("sudo")
        with hook.get_ssh_client() as client:
            status, output, errors = hook.exec_ssh_client_command(
                client, self.command, needs_terminal, self.environment, self.cmd_timeout
            )
        if self.do_xcom_push and context and "ti" in context:
            context["ti"].xcom_push("ssh_exit", status)
        ending = f"The command on connection {hook.ssh_conn_id!r} ended with exit status {status}."
        if status in self.skip_on_exit_code:
            raise AirflowSkipException(ending)
        if status:
            last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise AirflowException(f"{ending} {last_words}".strip())
        return b64encode(output).decode()
