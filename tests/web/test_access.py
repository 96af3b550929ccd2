import re

import pytest
import requests

from nbflow.server import rest
from nbflow.server.access import Role, Throttled, Unauthorized
from nbflow.server.operations import OPERATIONS
from nbflow.server.site import Site
from nbflow.server.web import gate
from nbflow.store import tables
from tests.support.lab import browser_page
from tests.web.conftest import ROLES


def test_standalone_prints_a_password_that_works_and_stores_only_its_hash(web):
    password = re.search(r"password: (\S+)", web.printed)[1]
    assert web.url.startswith("http://127.0.0.1:")
    assert "admin (Admin)" in web.log_in("admin", password)[1].text
    assert web.log_in("admin", "admin")[1].status_code == 401
    with web.client.database.read() as db:
        stored = str([db.execute(table.select()).all() for table in (tables.users, tables.tokens)])
    assert "$argon2id$" in stored
    assert password not in stored
    assert web.tokens["Admin"] not in stored


def test_every_route_checks_the_role(web):
    assert {each.path for each in rest.ROUTES if each.role is None} == {
        "/health",
        "/version",
        "/openapi.json",
    }
    for each in filter(lambda each: each.role, rest.ROUTES):
        assert each.role > Role.VIEWER or each.method == "GET" or each.path.endswith("/list")
        path = re.sub(r"{\w+}", "7", each.path)
        assert web.api(each.method, path, None).status_code == 401, each
        for role in ROLES:
            refused = web.api(each.method, path, role).status_code == 403
            assert refused == (Role[role.upper()] < each.role), (each, role)
    assert requests.get(f"{web.url}metrics").status_code == 401
    assert requests.get(f"{web.url}changes").status_code == 401
    assert requests.get(web.url).url.endswith("/login")


@pytest.mark.parametrize("role", ROLES)
def test_every_operation_of_the_page_checks_the_role_and_the_csrf_token(web, role):
    session, _ = web.log_in(role.lower() + "1", f"{role} password")
    headers = {"X-XSRFToken": session.cookies["_xsrf"]}
    for name, operation in OPERATIONS.items():
        status = session.post(f"{web.url}api/{name}", data="[]", headers=headers).status_code
        assert status == (403 if Role[role.upper()] < operation.role else 400), name
    assert session.post(f"{web.url}api/dags.list").status_code == 403
    assert session.get(f"{web.url}api/v1/dags").status_code == 401
    cookies = session.cookies.copy()
    session.post(f"{web.url}logout", headers=headers)
    assert (
        requests.post(f"{web.url}api/dags.list", headers=headers, cookies=cookies).status_code
        == 401
    )


def test_another_sites_page_cannot_use_a_remembered_password(web):
    answer = web.api("POST", "/dags/orders/dagRuns", headers={"Origin": "https://example.com"})
    assert answer.status_code == 403


def test_a_revoked_token_and_a_deleted_user_lose_access(web):
    web.client.users.create("leaver", "Op", "secret")
    first, second = (web.client.users.create_token("leaver") for _ in range(2))

    def status(token):
        return web.api(
            "GET", "/dags", None, headers={"Authorization": f"Bearer {token}"}
        ).status_code

    web.client.users.revoke_token(first)
    assert (
        status(first),
        status(second),
        web.api("GET", "/dags", None, auth=("leaver", "secret")).status_code,
    ) == (401, 200, 200)
    web.client.users.delete("leaver")
    assert (
        status(second),
        web.api("GET", "/dags", None, auth=("leaver", "secret")).status_code,
    ) == (401, 401)


def test_a_new_password_ends_only_that_users_logins(project):
    users = Site(project).client.users
    for name in ("analyst", "other"):
        users.create(name, "User", "old")
    logins = [users.create_token(name, is_login=True) for name in ("analyst", "other")]
    token = users.create_token("analyst")
    users.set_password("analyst", "new")
    assert [bool(users.by_token(each, is_login=True)) for each in logins] == [False, True]
    assert users.by_token(token)
    assert users.by_password("analyst", "new")


def test_guessing_is_throttled_for_a_minute(project):
    now, site = [0], Site(project)
    site.client.users.create("analyst", "User", "right")
    door = gate.Gate(site, lambda: now[0])
    for _ in range(gate.FAILURES_PER_NAME):
        with pytest.raises(Unauthorized):
            door.by_password("analyst", "wrong", "127.0.0.1")
    with pytest.raises(Throttled):
        door.by_password("analyst", "right", "127.0.0.1")
    assert door.by_password("analyst", "right", "127.0.0.2").role == "User"
    now[0] = gate.WINDOW_SECONDS + 1
    assert door.by_password("analyst", "right", "127.0.0.1").role == "User"


def test_other_addresses_and_spellings_give_no_more_guesses(project, monkeypatch):
    monkeypatch.setattr(gate, "FAILURES_FROM_ANYWHERE", 2)
    site = Site(project)
    site.client.users.create("analyst", "User", "right")
    door = gate.Gate(site)
    for address in ("127.0.0.1", "127.0.0.2"):
        with pytest.raises(Unauthorized):
            door.by_password("analyst", "wrong", address)
    with pytest.raises(Throttled):
        door.by_password("analyst", "right", "127.0.0.3")
    with pytest.raises(Unauthorized):
        door.by_password("ana\0lyst", "right", "127.0.0.3")


def test_changes_are_recorded_without_their_values(web):
    web.api("POST", "/variables", "Op", json={"key": "api_token", "value": "t-123456"})
    web.api("DELETE", "/variables/api_token", "Viewer")
    refused, done = web.client.users.history(2)
    assert (done.username, done.action, done.status) == (
        "op1",
        "POST /api/v1/variables key=api_token",
        200,
    )
    assert (refused.username, refused.status) == ("viewer1", 403)


def test_a_browser_logs_in_and_sees_a_run(web):
    from playwright.sync_api import expect

    with browser_page() as page:
        page.goto(web.url)
        page.get_by_label("Username").fill("user1")
        page.get_by_label("Password").fill("User password")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_text("orders").first).to_be_visible(timeout=60_000)
        web.api("POST", "/dags/orders/dagRuns", json={})
        page.goto(f"{web.url}#dag_id=orders")
        expect(page.get_by_role("button", name="extract: success")).to_be_visible(timeout=60_000)
