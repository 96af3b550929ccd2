"""Serves the REST API and the metrics. Both take only an Authorization header, never a cookie."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec

from nbflow.client.users import UserView
from nbflow.model.errors import NbflowError, StoreError
from nbflow.server import rest
from nbflow.server.access import Forbidden, Role, require_role, status_of
from nbflow.server.handlers import in_thread
from nbflow.server.rest.routing import Request, Text, WrongMethod
from nbflow.server.web import metrics
from nbflow.server.web.pages import SiteHandler, named_in

_HEADERS = {
    HTTPStatus.UNAUTHORIZED: ("WWW-Authenticate", 'Basic realm="nbflow"'),
    HTTPStatus.TOO_MANY_REQUESTS: ("Retry-After", "60"),
}


class _HeaderHandler(SiteHandler):
    user: UserView | None = None

    def check_xsrf_cookie(self) -> None:
        """No cookie counts here, and `admit` refuses the requests of other sites' pages."""

    def admit(self, role: Role) -> None:
        headers = self.request.headers
        if "Origin" in headers and headers["Origin"].partition("://")[2] != self.request.host:
            raise Forbidden("Pages of other sites may not call this API.")
        self.user = self.gate.by_header(headers.get("Authorization", ""), self.address)
        require_role(Role[self.user.role.upper()], role)

    async def respond(self, work: Callable[[], Any]) -> None:
        try:
            result = await in_thread(work)
        except WrongMethod as error:
            self.set_header("Allow", ", ".join(error.allowed))
            self.refuse(HTTPStatus.METHOD_NOT_ALLOWED, str(error))
        except StoreError:
            raise
        except NbflowError as error:
            self.refuse(status_of(error), str(error))
        else:
            self._send(result)

    def _send(self, result: Any) -> None:
        if result is None:
            self.set_status(HTTPStatus.NO_CONTENT)
        elif isinstance(result, Text):
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.write(result.text)
        else:
            self.set_header("Content-Type", "application/json")
            self.write(msgspec.json.encode(result))

    def refuse(self, status: HTTPStatus, detail: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "application/problem+json")
        if status in _HEADERS:
            self.set_header(*_HEADERS[status])
        detail = detail.encode(errors="replace").decode()
        self.write(
            msgspec.json.encode(rest.Problem("about:blank", status.phrase, status.value, detail))
        )


class RestHandler(_HeaderHandler):
    _is_audited = False

    async def get(self) -> None:
        await self.respond(self._call_route)
        if self._is_audited and self.user:
            request = self.request
            patterns = self._query.get("dag_id_pattern", ())
            words = request.method, request.path, *patterns, named_in(request.body)
            await self.record(self.user, " ".join(filter(None, words)), self.get_status())

    post = patch = put = delete = get

    def _call_route(self) -> Any:
        request = self.request
        route, arguments = rest.find(request.method or "", request.path.removeprefix(rest.PREFIX))
        if route.role:
            self._is_audited = route.method != "GET" and route.role > Role.VIEWER
            self.admit(route.role)
        wants_json = "json" in request.headers.get("Accept", "").partition("text/plain")[0]
        given = Request(arguments, self._query, request.body, wants_json)
        return route.call(self.site.client, given)

    @property
    def _query(self) -> dict[str, list[str]]:
        given = self.request.query_arguments.items()
        return {name: [each.decode(errors="replace") for each in values] for name, values in given}


class HealthHandler(_HeaderHandler):
    async def get(self) -> None:
        await self.respond(lambda: rest.health(self.site.client))


class MetricsHandler(_HeaderHandler):
    async def get(self) -> None:
        def work() -> Text:
            self.admit(Role.VIEWER)
            return Text(metrics.exposition(self.site.client))

        await self.respond(work)
