"""Logins, roles, paths and consent."""

import inspect
import json
import re
import shutil
from operator import attrgetter
from pathlib import Path

import psutil
import pytest
import websocket

from nbflow.model.errors import InputError
from nbflow.server.access import Forbidden, Role
from nbflow.server.operations import OPERATIONS, call
from nbflow.server.site import Site
from nbflow.system.project import Project
from tests.support.commands import write
from tests.support.lab import Lab
from tests.support.notebooks import is_gone, write_notebook
from tests.support.servers import wait_for


def test_no_route_answers_without_a_login(lab):
    # With a matching XSRF pair, so that it is the login which is missing.
    stranger = {"Cookie": "_xsrf=abcd", "X-XSRFToken": "abcd"}
    assert lab.request("nbflow/project", headers=stranger)[0] == 403
    for name in OPERATIONS:
        assert lab.request(f"nbflow/api/{name}", b"{}", stranger)[0] == 403, name

    changes = lab.url.replace("http", "ws") + "nbflow/changes"
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        websocket.create_connection(changes)
    socket = websocket.create_connection(f"{changes}?token={lab.token}")
    assert json.loads(socket.recv()) == ["all"]
    socket.close()


def test_no_path_leads_out_of_the_project(lab):
    outside = write_notebook(lab.root.parent / "outside.ipynb", "open('ran', 'w')")
    (lab.root / "link.ipynb").symlink_to(outside)
    for path in ("../outside.ipynb", str(outside), "link.ipynb"):
        for name in ("notebooks.outline", "notebooks.run", "notebooks.latest", "schedules.list"):
            assert "outside the project" in lab.call(name, 403, notebook=path)["message"]
        lab.call("schedules.save", 403, notebook=path, schedule="@daily", timezone="UTC")
        lab.call("runs.trigger", 404, dag_id=path)
    assert lab.request("nbflow/project?folder=..")[0] == 403
    assert lab.request("nbflow/api/dags.list?folder=..", b"{}")[0] == 403


def test_a_project_below_the_root_is_its_own(lab):
    (lab.root / "inner" / "dags").mkdir(parents=True)
    (lab.root / "plain folder").mkdir()
    for folder, root in {"inner/dags": lab.root / "inner", "plain%20folder": lab.root}.items():
        assert json.loads(lab.request(f"nbflow/project?folder={folder}")[1])["root"] == str(root)


@pytest.mark.parametrize(
    ("name", "arguments", "status", "said"),
    [
        ("dags.lists", {}, 404, "Did you mean 'dags.list'"),
        ("dags.get", {}, 400, "dag_id"),
        ("dags.get", {"dag_id": 1}, 400, "Expected `str`"),
        ("dags.get", {"dag_id": "absent"}, 404, "absent"),
        ("dags.grid", {"dag_id": "a", "limit": 10**9}, 400, "limit"),
        ("pools.list", {"extra": 1}, 400, "unknown field"),
        ("schedules.preview", {"schedule": "61 * * * *", "timezone": "UTC"}, 400, "61"),
    ],
)
def test_bad_input_gets_its_status_and_cause(lab, name, arguments, status, said):
    assert said in lab.call(name, status, **arguments)["message"]


def test_each_operation_needs_its_role(project):
    site = Site(project)
    for name, operation in OPERATIONS.items():
        for role in Role:
            with pytest.raises(Forbidden if role < operation.role else InputError):
                call(site, role, name, b"not JSON")
    open_to_viewers = [name for name, each in OPERATIONS.items() if each.role is Role.VIEWER]
    changing = r"variables|connections|\.set|save|delete|mark|clear|trigger|pause|start|stop|\.run$"
    assert not [name for name in open_to_viewers if re.search(changing, name)]


def test_each_operation_fits_the_function_behind_it(project):
    client = Site(project).client
    for name, operation in OPERATIONS.items():
        names = operation.arguments.replace("?", "").split()
        function = operation.function or attrgetter(name)(client)
        by_name = names if operation.function else names[1:]
        by_place = [None] if operation.function or names else []
        inspect.signature(function).bind(*by_place, **dict.fromkeys(by_name))


def test_looking_starts_no_project(tmp_path):
    site = Site(Project(tmp_path))
    for name in (
        "dags.list",
        "dags.errors",
        "dags.assets",
        "runs.failures",
        "variables.list",
        "connections.list",
    ):
        assert json.loads(call(site, Role.ADMIN, name, b"")) == [], name
    assert not json.loads(call(site, Role.ADMIN, "scheduler.status", b""))["running"]
    assert call(site, Role.ADMIN, "notebooks.latest", b'{"notebook": "a.ipynb"}') == b"null"
    assert not list(tmp_path.iterdir())


def test_the_views_know_the_same_operations():
    table = Path(__file__).parents[2] / "labextension/src/api/operations.ts"
    assert set(re.findall(r"'(\w+\.\w+)':", table.read_text())) == set(OPERATIONS)


def test_jupyter_restarts_only_a_scheduler_that_this_user_started(tmp_path):
    lab = Lab(tmp_path)
    write(lab.root / "dags" / "loads.py", "# An nbflow DAG.\nopen('loaded', 'w').close()\n")
    lab.command("start")
    wait_for((lab.root / "loaded").exists, "the DAG file to load")
    scheduler = psutil.Process(json.loads(lab.command("status", "--json").stdout)["pid"])
    processes = [scheduler, *scheduler.children(recursive=True)]
    scheduler.kill()
    # The database's side files come and go until the last of them has left.
    wait_for(lambda: all(is_gone(each.pid) for each in processes), "the driver to leave")
    downloaded = lab.root / "downloaded"
    ignored = shutil.ignore_patterns("wake", "loaded", "downloaded")
    shutil.copytree(lab.root, downloaded, ignore=ignored)
    write(downloaded / "dags" / "loads.py", "# Another nbflow DAG.\nopen('loaded', 'w').close()\n")

    def status_of_download():
        return json.loads(lab.request("nbflow/api/scheduler.status?folder=downloaded", b"{}")[1])

    with lab.serving():
        assert not status_of_download()["enabled"]
        assert lab.request("nbflow/api/dags.list?folder=downloaded", b"{}")[0] == 200
        wait_for(lambda: lab.call("scheduler.status")["running"], "the scheduler to restart")
        assert not status_of_download()["running"]
    assert not (downloaded / "loaded").exists()


def test_a_user_who_may_not_run_code_can_only_look(tmp_path):
    lab = Lab(tmp_path)
    write(
        Path(lab.environment["JUPYTER_CONFIG_DIR"], "jupyter_server_config.py"),
        """
        from jupyter_server.auth import Authorizer

        class ReadOnly(Authorizer):
            def is_authorized(self, handler, user, action, resource):
                return action == "read"

        c.ServerApp.authorizer_class = ReadOnly
        """,
    )
    with lab.serving():
        assert lab.call("dags.list") == []
        assert "needs the role admin" in lab.call("scheduler.start", 403)["message"]
        assert "needs the role op" in lab.call("variables.list", 403)["message"]
    assert not list(lab.root.iterdir())


def test_ending_queued_runs_leaves_other_dags_alone(project):
    site = Site(project)
    for dag_id in ("ended", "other"):
        source = f"from nbflow import DAG\ndag = DAG({dag_id!r}, schedule='@daily')\n"
        write(project.dags / f"{dag_id}.py", source)
        site.client.runs.backfill(site.client.dags.discover(dag_id), "2024-03-01", "2024-03-03")
    call(site, Role.USER, "runs.cancel_queued", b'{"dag_id": "ended"}')
    assert [run.state for run in site.client.runs.list("ended")] == ["failed"] * 3
    assert [run.state for run in site.client.runs.list("other")] == ["queued"] * 3
    site.client.close()


def test_an_alert_s_missing_connection_is_named(project, monkeypatch):
    def missing(*targets):
        body = json.dumps({"targets": targets}).encode()
        found = call(Site(project), Role.ADMIN, "schedules.missing_connections", body)
        return [each["conn_id"] for each in json.loads(found)]

    assert missing("a@example.com", "b@example.com") == ["smtp_default"]
    assert missing("Slack:#data", "conn: pager") == ["slack_api_default", "pager"]
    assert missing("https://me@example.com/hook", "") == []
    monkeypatch.setenv("AIRFLOW_CONN_PAGER", "http://example.com")
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", "localhost")
    assert missing("a@example.com", "conn:pager") == []


def test_a_notebook_does_not_run_under_a_scheduled_namesake(lab):
    for folder in ("first", "second"):
        (lab.root / folder).mkdir()
        write_notebook(lab.root / folder / "twin.ipynb", "pass")
    lab.call("schedules.save", notebook="first/twin.ipynb", schedule="@yearly", timezone="UTC")
    assert lab.call("notebooks.run", notebook="second/twin.ipynb")["dag_id"] == "second.twin"
    assert lab.call("notebooks.run", notebook="first/twin.ipynb")["dag_id"] == "twin"
