import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nbflow.authoring.connection import HOOKS, Connection
from nbflow.authoring.exceptions import AirflowNotFoundException
from nbflow.authoring.hooks import BaseHook
from nbflow.model.connection_formats import from_json, from_text, from_uri, to_json, to_uri
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.records import ConnectionRecord
from tests.support.servers import free_port

URIS = {
    "postgresql://u:p%40s%2Fs%25@db:5432/x": {"conn_type": "postgres", "password": "p@s/s%"},
    "mysql://u:p@ss/w%rd@db:3306/x": {"password": "p@ss/w%rd", "host": "db", "schema": "x"},
    "mysql://u:12/a#b?c@db/x": {"login": "u", "password": "12/a#b?c", "port": None},
    "mysql://u:50%ab@db": {"password": "50%ab"},
    "smtp://me@x.org:pw@mail:25?from_email=a@b.c": {"login": "me@x.org", "host": "mail"},
    "http://https://u:p@api.test:8443/?a=1": {"host": "https://api.test", "extra": '{"a": "1"}'},
    "aws://@/?__extra__=%7B%22n%22%3A+1%7D": {"host": "", "extra": '{"n": 1}'},
    "sqlite:///tmp/a@b.db": {"login": None, "schema": "tmp/a@b.db"},
    "google-cloud-platform://": {"conn_type": "google_cloud_platform"},
    "postgres://[::1]:5432": {"host": "::1", "port": 5432},
    "\ufeff  SSH://host \r\n": {"conn_type": "ssh", "host": "host"},
    '{"Conn_Type": "ssh", "port": " 22 ", "password": 1234}': {"port": 22, "password": "1234"},
    '{"uri": "ssh://h", "description": "d"}': {"host": "h", "description": "d"},
}
BAD = {
    "just hunter2": "isn't a URI",
    "mysql://u:hunter2": "port",
    '{"password": "hunter2",}': "valid JSON",
    '{"pasword": "hunter2"}': "Did you mean 'password'",
}


@pytest.mark.parametrize(("text", "expected"), URIS.items())
def test_reading(text, expected):
    record = from_text("c", text)
    assert {name: getattr(record, name) for name in expected} == expected


@pytest.mark.parametrize(("text", "cause"), BAD.items())
def test_an_error_names_the_connection_and_not_its_password(text, cause):
    with pytest.raises(InputError, match=cause) as error:
        from_text("orders", text)
    assert "orders" in str(error.value) and "hunter2" not in str(error.value)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(min_size=1), st.dictionaries(st.text(min_size=1), st.text() | st.integers()))
def test_any_password_and_extra_survive_both_forms(password, extra):
    text = json.dumps(extra) if extra else None
    record = ConnectionRecord("c", "my_db", None, "https://h", 1, "a/b", "me@x", password, text)
    assert from_uri("c", to_uri(record)) == from_json("c", to_json(record)) == record


def test_a_missing_connection_says_how_to_add_it():
    with pytest.raises(AirflowNotFoundException, match="nbflow connections add orders"):
        BaseHook.get_connection("orders")


def test_a_missing_client_names_what_to_install(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(NbflowError, match="pip install 'pymysql'"):
        BaseHook.get_hook(connect("db", "mysql://127.0.0.1")).get_conn()


def test_dag_files_load_without_any_client():
    code = (
        "import sys, importlib\n"
        "from nbflow.airflow.provider_names import SYSTEM_ROWS\n"
        "for row in SYSTEM_ROWS: importlib.import_module(row.home)\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    clients = "boto3 google.cloud pandas paramiko psycopg pyarrow pyhive pymysql requests slack_sdk"
    assert not loaded & {*clients.split(), "sqlalchemy"}


NETWORKED = sorted(HOOKS.keys() - {"sqlite", "hive_cli", "spark", "email", "s3", "mariadb"})


@pytest.mark.parametrize("conn_type", NETWORKED)
@pytest.mark.parametrize("trouble", ["down", "hangs"])
def test_an_unreachable_server_is_named(conn_type, trouble, silent_port):
    port = silent_port if trouble == "hangs" else free_port()
    url = f"http://127.0.0.1:{port}"
    extra = {"timeout": 0.2, "connect_timeout": 0.2} | {
        "aws": {
            "endpoint_url": url,
            "config_kwargs": {"read_timeout": 0.2, "retries": {"max_attempts": 0}},
        },
        "gcpbigquery": {"api_endpoint": url, "is_anonymous": True, "project": "p"},
        "slack": {"base_url": url},
    }.get(conn_type.replace("google_cloud_platform", "gcpbigquery"), {})
    if conn_type == "postgres":
        extra = {"connect_timeout": 2}
    connection = Connection("far", conn_type, None, "127.0.0.1", "me", "hunter2", None, port, extra)
    worked, message = connection.test_connection()
    assert not worked and "connection 'far'" in message and "hunter2" not in message
