"""Servers for the hooks to talk to. All are on loopback, and no client looks anywhere else."""

import email
import email.policy
import json
import os
import socket
import ssl
import uuid
from contextlib import ExitStack

import pytest

from tests.support.mariadb import mariadb
from tests.support.s3 import s3_server
from tests.support.servers import free_port
from tests.support.web import web_server


@pytest.fixture(autouse=True)
def no_ambient_accounts(project, monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "SSH_", "PG")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def connect(monkeypatch):
    """Defines a connection, by a URI or by its fields."""

    def define(conn_id, uri=None, **fields):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", uri or json.dumps(fields))
        return conn_id

    return define


@pytest.fixture(scope="session")
def mariadb_server():
    with mariadb() as server:
        yield server


@pytest.fixture
def database_of(request, connect):
    """Makes `db` a connection to a new database of the given kind, and returns its hook."""
    from nbflow.authoring.hooks import BaseHook

    def make(kind):
        if kind == "sqlite":
            connect("db", conn_type="sqlite", host="my data #1.db")
        else:
            connect("db", request.getfixturevalue(f"{kind}_server").new_database())
        return BaseHook.get_hook("db")

    return make


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def db(request, database_of):
    return database_of(request.param)


@pytest.fixture(scope="session")
def s3_connection():
    with s3_server() as fields:
        yield fields


@pytest.fixture
def s3(s3_connection, connect):
    """The hook of `aws_default`, whose own bucket is a new one, named in `s3.bucket`."""
    from nbflow.operators.s3.hook import S3Hook

    bucket = f"test-{uuid.uuid4().hex}"
    hook = S3Hook(connect("aws_default", **s3_connection, schema=bucket))
    hook.create_bucket()
    hook.bucket = bucket
    return hook


@pytest.fixture
def silent_port():
    """Accepts connections, and never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def start_web():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(web_server())


@pytest.fixture
def web(start_web):
    return start_web()


@pytest.fixture
def slack(web, connect):
    """Answers as Slack's reference says that chat.postMessage and a file's upload do."""

    def api(request):
        if request.path == "/upload":
            return 200, "OK"
        if request.headers["Authorization"] != "Bearer xoxb-good":
            return 200, {"ok": False, "error": "invalid_auth"}
        upload = {"upload_url": f"{web.url}/upload", "file_id": "F1", "files": [{"id": "F1"}]}
        return 200, {"ok": True, "channel": "C1", "ts": "1.2", **upload}

    web.app = api
    extra = {"base_url": f"{web.url}/api/"}
    connect("slack_api_default", conn_type="slack", password="xoxb-good", extra=extra)
    return web


class Mailbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        message.was_encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.append(message)
        return "250 OK"


@pytest.fixture
def start_mail(connect, tmp_path):
    """Starts an SMTP server, plain, `starttls` or `ssl`, and makes it `smtp_default`."""
    import trustme
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"m@il/p%ss", handled=False)

    def start(security=None):
        box, options = Mailbox(), {}
        box.fields = {"conn_type": "smtp", "host": "127.0.0.1", "port": free_port()}
        if security:
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            authority.cert_pem.write_to_path(tmp_path / "ca.pem")
            options = {"ssl_context" if security == "ssl" else "tls_context": context}
            options |= {"authenticator": check, "auth_require_tls": security != "ssl"}
            box.fields |= {"login": "robot@example.com", "password": "m@il/p%ss"}
            box.fields["extra"] = {"ca_file": str(tmp_path / "ca.pem")}
        server = Controller(box, "127.0.0.1", box.fields["port"], ready_timeout=60, **options)
        server.start()
        stack.callback(server.stop)
        connect("smtp_default", **box.fields)
        return box

    with ExitStack() as stack:
        yield start
