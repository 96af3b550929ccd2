"""Variables, connections, pools and the database."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from nbflow.client import Client
from nbflow.model.records import ConnectionRecord

PASSWORD = "p@ss/w%rd"
SAVED_AS = {
    "plain": str.encode,
    "with a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.encode("utf-16"),
}


def test_variables_survive_an_export_a_reset_and_an_import(cli):
    values = {"version": "1.10", "zip": "007", "quoted": '"a"', "offset": "-5", "año": "ñ"}
    for key, value in values.items():
        cli("variables", "set", key, value)
    cli("variables", "set", "limits", '{"a": [1]}', "--json", "--description", "Some")
    cli("variables", "export", "out.json")
    assert Path("out.json").stat().st_mode & 0o777 == 0o600
    cli("db", "reset", "--yes")
    assert cli("variables", "list", "-o", "json").json == []
    cli("variables", "import", "out.json")
    assert {key: cli("variables", "get", key).out[:-1] for key in values} == values
    assert cli("variables", "get", "limits", "--json").json == {"a": [1]}
    assert json.loads(Path("out.json").read_text())["limits"]["description"] == "Some"


def test_missing_and_existing_variables(cli):
    cli("variables", "set", "region", "EU")
    assert "Did you mean 'region'?" in cli("variables", "get", "regoin", expect=2).err
    assert cli("variables", "get", "other", "-d", "x").out == "x\n"
    Path("in.json").write_text('{"region": "US", "new": 1}')
    cli("variables", "import", "in.json", "-a", "fail", expect=2)
    cli("variables", "get", "new", expect=2)
    assert cli("variables", "import", "in.json", "-a", "skip").out.startswith("1 of 2")
    assert cli("variables", "get", "region").out == "EU\n"


def test_a_listed_variable_holds_no_secret(project):
    with Client() as client:
        client.variables.set("api_token", "abc")
        client.variables.set("config", '{"password": "hunter2"}')
        client.variables.set("region", "EU")
        assert {each.key: each.value for each in client.variables.list()} == {
            "api_token": None,
            "config": None,
            "region": "EU",
        }


@pytest.mark.parametrize("ending", ["json", "yaml", "env"])
def test_connections_survive_each_format_however_it_is_saved(cli, ending):
    cli("connections", "add", "shop", "--conn-uri", f"postgres://ada:{PASSWORD}@db:5432/shop?a=b")
    cli("connections", "add", "api", "--conn-json", '{"conn_type": "http", "password": "0123"}')
    before = cli("connections", "list", "--show-secrets", "-o", "json").json
    assert [each["password"] for each in before] == ["0123", PASSWORD]
    cli("connections", "export", f"out.{ending}")
    text = Path(f"out.{ending}").read_text()
    for save in SAVED_AS.values():
        cli("db", "reset", "-y")
        Path(f"in.{ending}").write_bytes(save(text))
        cli("connections", "import", f"in.{ending}")
        after = cli("connections", "list", "--show-secrets", "-o", "json").json
        assert [each["get_uri"] for each in after] == [each["get_uri"] for each in before]


def test_yaml_guesses_no_types_but_in_extras(cli):
    Path("in.yaml").write_text("a:\n  conn_type: http\n  password: 0123\n  extra:\n    tls: true\n")
    cli("connections", "import", "in.yaml")
    (found,) = cli("connections", "get", "a", "--show-secrets", "-o", "json").json
    assert (found["password"], found["extra_dejson"]) == ("0123", {"tls": True})


def test_connections_show_no_secret_unless_asked(cli):
    extra = '{"token": "xy", "url": "https://h/?k=hunter2", "region": "eu"}'
    cli(
        "connections",
        "add",
        "a",
        "--conn-type",
        "http",
        "--conn-password",
        "hunter2",
        "--conn-extra",
        extra,
    )
    for words in (["list"], ["get", "a"]):
        for output in ("table", "json", "yaml", "plain"):
            printed = cli("connections", *words, "-o", output).out
            assert "eu" in printed and "hunter2" not in printed and "xy" not in printed


def test_a_connection_is_replaced_only_when_asked(cli):
    cli("connections", "add", "a", "--conn-uri", "http://one")
    assert (
        "exists already" in cli("connections", "add", "a", "--conn-uri", "http://two", expect=2).err
    )
    Path("in.env").write_text("a=http://two\n")
    assert "Passed over a" in cli("connections", "import", "in.env").out
    assert cli("connections", "get", "a", "-o", "json").json[0]["host"] == "one"
    cli("connections", "import", "in.env", "--overwrite")
    assert cli("connections", "get", "a", "-o", "json").json[0]["host"] == "two"


def test_a_form_that_never_saw_the_secrets_keeps_them(project):
    with Client() as client:
        stored = ConnectionRecord(
            "a", "http", password="hunter2", extra='{"token": "abcdef", "n": 1}'
        )
        client.connections.save(stored)
        (shown,) = client.connections.list()
        edited = replace(stored, host="h", password=None, extra=shown.extra.replace("1", "2"))
        client.connections.save(edited)
        assert client.connections.get("a") == replace(
            stored, host="h", extra='{"token": "abcdef", "n": 2}'
        )


def test_testing_a_connection_sets_the_exit_code(cli, project):
    Path("a.db").touch()
    cli("connections", "add", "good", "--conn-type", "sqlite", "--conn-host", project.root / "a.db")
    cli(
        "connections",
        "add",
        "bad",
        "--conn-type",
        "sqlite",
        "--conn-host",
        project.root / "no/a.db",
    )
    assert "success" in cli("connections", "test", "good").out
    assert "failed" in cli("connections", "test", "bad", expect=1).out


def test_pools(cli):
    cli("pools", "set", "warehouse", "4", "Queries")
    cli("pools", "set", "default_pool", "-1")
    cli("pools", "export", "pools.json")
    cli("pools", "delete", "warehouse")
    cli("pools", "get", "warehouse", expect=2)
    cli("pools", "import", "pools.json")
    assert cli("pools", "get", "warehouse", "-o", "json").json == [
        {"pool": "warehouse", "slots": 4, "used": 0, "description": "Queries"}
    ]
    assert "can't be deleted" in cli("pools", "delete", "default_pool", expect=2).err


@pytest.mark.parametrize(
    ("noun", "name", "content", "cause"),
    [
        ("variables", "a.json", b"{'a': 1}", "isn't valid JSON"),
        ("variables", "a.json", b"[1]", "must be a JSON object"),
        ("variables", "a.json", '{"a": "ñ"}'.encode("cp1252"), "isn't UTF-8"),
        ("variables", "a.json", b'{"ok": 1, " ": 2}', "needs a name"),
        ("pools", "a.json", b'{"ok": {"slots": 1}, "a": {"slots": "many"}}', "whole number"),
        ("connections", "a.txt", b"a=sqlite://", "must end in .json"),
        ("connections", "a.env", b"a=http://x\nhunter2", "line 2"),
        ("connections", "a.env", b"a=http://x\na=http://y", "twice"),
        ("connections", "a.yaml", b"a:\n  password: 'hunter2", "isn't valid YAML"),
    ],
)
def test_a_bad_import_names_the_cause_and_changes_nothing(cli, noun, name, content, cause):
    Path(name).write_bytes(content)
    before = cli(noun, "list", "-o", "json").json
    said = cli(noun, "import", name, expect=2).err
    assert cause in said and "hunter2" not in said
    assert cli(noun, "list", "-o", "json").json == before


def test_a_reset_with_nobody_to_agree_changes_nothing(cli, monkeypatch):
    cli("variables", "set", "a", "1")
    with open("/dev/null") as nothing:
        monkeypatch.setattr("sys.stdin", nothing)
        assert "--yes" in cli("db", "reset", expect=2).err
    assert cli("variables", "get", "a").out == "1\n"
