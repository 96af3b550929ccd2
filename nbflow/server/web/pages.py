"""What a browser uses: the login, the page, and the views' transport."""

import json
import logging
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tornado.web import HTTPError, RequestHandler

from nbflow.client.users import UserView
from nbflow.model.errors import StoreError
from nbflow.server.access import Role, Throttled, Unauthorized, status_of
from nbflow.server.handlers import ChangesSocket, answer_call, in_thread
from nbflow.server.operations import OPERATIONS
from nbflow.server.site import Site
from nbflow.server.web.gate import Gate

log = logging.getLogger(__name__)

TEMPLATES = Path(__file__).with_name("templates")
COOKIE = "nbflow_login"
LOGIN_DAYS = 14
_UNAVAILABLE = "The database or the storage can't be used now. The server's log says why."
_NAMES = (
    *("dag_id", "run_id", "dag_run_id", "task_id", "task_ids", "notebook"),
    *("key", "conn_id", "connection_id", "name"),
    *("state", "new_state", "is_paused", "dry_run", "preview"),
)


class SiteHandler(RequestHandler):
    @property
    def site(self) -> Site:
        site: Site = self.settings["site"]
        return site

    @property
    def gate(self) -> Gate:
        gate: Gate = self.settings["gate"]
        return gate

    @property
    def address(self) -> str:
        return self.request.remote_ip or ""

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Content-Security-Policy", "frame-ancestors 'none'")
        self.set_header("Referrer-Policy", "same-origin")

    def compute_etag(self) -> None:
        """No answer is stored, so hashing one would be for nothing."""

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        if isinstance(value, StoreError):
            log.warning("%s", value)
        else:
            super().log_exception(typ, value, tb)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        # A StoreError's own text has addresses, and the caller may not be known yet.
        if isinstance(kwargs.get("exc_info", [None, None])[1], StoreError):
            self.refuse(HTTPStatus.SERVICE_UNAVAILABLE, _UNAVAILABLE)
        else:
            self.refuse(status := HTTPStatus(status_code), f"{status.phrase}.")

    def refuse(self, status: HTTPStatus, detail: str) -> None:
        self.set_status(status)
        self.write({"message": detail})

    async def logged_in(self) -> UserView | None:
        token = self.get_cookie(COOKIE)
        if not token:
            return None
        return await in_thread(lambda: self.site.client.users.by_token(token, is_login=True))

    async def record(self, user: UserView, action: str, status: int = 200) -> None:
        entry = user.username, self.address, action, status
        try:
            await in_thread(lambda: self.site.client.users.record(*entry))
        except StoreError:  # The change is made, so its answer must still go out.
            log.warning("The database can't take this record: %r", entry)


class PageHandler(SiteHandler):
    async def get(self) -> None:
        if user := await self.logged_in():
            await self.render("page.html", user=user)
        else:
            self.redirect("login")


class LoginHandler(SiteHandler):
    def get(self) -> None:
        self.render("login.html", problem="")

    async def post(self) -> None:
        username = self.get_body_argument("username", "")
        password = self.get_body_argument("password", "", strip=False)
        try:
            user = await in_thread(partial(self.gate.by_password, username, password, self.address))
        except (Unauthorized, Throttled) as error:
            self.set_status(status_of(error))
            await self.render("login.html", problem=str(error))
            return
        users = self.site.client.users
        token = await in_thread(
            partial(users.create_token, user.username, days=LOGIN_DAYS, is_login=True)
        )
        await self.record(user, "login")
        secure = self.request.protocol == "https"
        self.set_cookie(
            COOKIE, token, expires_days=LOGIN_DAYS, httponly=True, samesite="Lax", secure=secure
        )
        self.redirect("./", status=303)


class LogoutHandler(SiteHandler):
    async def post(self) -> None:
        if user := await self.logged_in():
            await in_thread(
                partial(self.site.client.users.revoke_token, self.get_cookie(COOKIE) or "")
            )
            await self.record(user, "logout")
        self.clear_cookie(COOKIE)
        self.redirect("login", status=303)


class CallHandler(SiteHandler):
    async def post(self, name: str) -> None:
        if not (user := await self.logged_in()):
            ended = "Your login has ended. Reload the page to log in again."
            self.refuse(HTTPStatus.UNAUTHORIZED, ended)
            return
        await answer_call(self, lambda: self.site, Role[user.role.upper()], name)
        reads = name.endswith((".list", ".types", ".outline"))
        if name in OPERATIONS and OPERATIONS[name].role > Role.VIEWER and not reads:
            await self.record(
                user, f"{name} {named_in(self.request.body)}".strip(), self.get_status()
            )


class ChangesHandler(ChangesSocket, SiteHandler):
    async def get(self, *args: Any, **kwargs: Any) -> None:
        if not await self.logged_in():
            raise HTTPError(401)
        await super().get(*args, **kwargs)

    def open(self, *args: str, **kwargs: str) -> None:
        self.follow(self.site)


def named_in(body: bytes) -> str:
    """What a request acted on, without its values, which may be secret."""
    try:
        given = json.loads(body)
        given = given | given.get("connection", {})
        return " ".join(f"{name}={given[name]}" for name in _NAMES if name in given)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return ""
