"""Web APIs, through requests."""

import copy
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from nbflow.authoring.context import Context, call_with_context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.model.errors import InputError
from nbflow.model.excerpts import start_of
from nbflow.operators.clients import (
    CONNECT_TIMEOUT,
    LONGEST_RETRY_AFTER,
    ClientHook,
    load_client,
    never_defers,
)

READ_TIMEOUT = 300
_TRIES_WHEN_BUSY = 5
# A connection's other extras are headers.
_OPTIONS = (
    "allow_redirects", "cert", "check_response", "max_redirects", "proxies", "proxy", "stream",
    "timeout", "trust_env", "verify", "verify_ssl",
)  # fmt: skip

Table = dict[str, Any]


class HttpError(AirflowException):
    """Its text starts with the status, such as `404:`, which is how Airflow's users test it."""

    def __init__(self, message: str, http_status_code: int = 0) -> None:
        super().__init__(message)
        self.http_status_code = http_status_code


def retry_delay(response: Any, tries: int) -> float | None:
    """How long to wait if the server is too busy for the request, and so hasn't acted on it."""
    asked = response.headers.get("Retry-After")
    if response.status_code != 429 and not (response.status_code == 503 and asked):
        return None
    urllib3 = load_client("urllib3")
    try:
        delay = float(urllib3.Retry().parse_retry_after(asked or ""))
    except urllib3.exceptions.InvalidHeader:
        delay = 2 ** (tries - 1)
    return delay if delay <= LONGEST_RETRY_AFTER and tries < _TRIES_WHEN_BUSY else None


class HttpHook(ClientHook):
    """The connection gives the base URL, a login, and in its extras options and headers."""

    conn_name_attr = "http_conn_id"
    default_conn_name = "http_default"
    conn_type = "http"
    default_headers: dict[str, str] = {}

    def __init__(
        self,
        method: str = "POST",
        http_conn_id: str = default_conn_name,
        auth_type: Any = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        adapter: Any = None,
    ) -> None:
        super().__init__()
        self.method, self.http_conn_id = method.upper(), http_conn_id
        self.auth_type, self.adapter = auth_type, adapter
        probes = (tcp_keep_alive_idle, tcp_keep_alive_count, tcp_keep_alive_interval)
        self._keep_alive = probes if tcp_keep_alive else None

    @cached_property
    def base_url(self) -> str:
        to = self.connection
        host, path = to.host or "", to.schema or ""
        scheme = "https" if to.conn_type == "https" or to.port == 443 else "http"
        if path.lower() in ("http", "https"):
            scheme, path = path.lower(), ""
        if not host:
            return ""
        if host.count(":") > 1 and "/" not in host and "[" not in host:
            host = f"[{host}]"
        url = urlsplit(host if "://" in host else f"{scheme}://{host}")
        port = f":{to.port}" if to.port and not url.port else ""
        return _join(url._replace(netloc=url.netloc + port).geturl(), path)

    def url_from_endpoint(self, endpoint: str | None) -> str:
        base, endpoint = self.base_url, endpoint or ""
        # A next page is often a whole URL. One elsewhere must not be sent our credentials.
        if urlsplit(endpoint).scheme in ("http", "https"):
            if base and urlsplit(endpoint)[:2] != urlsplit(base)[:2]:
                raise InputError(
                    f"{endpoint} isn't on the host of connection {self.http_conn_id!r}."
                )
            return endpoint
        if not base:
            raise InputError(f"Connection {self.http_conn_id!r} has no host.")
        return _join(base, endpoint)

    def _options(self, given: Table | None) -> Table:
        extras = self.extras
        options = {name: extras[name] for name in ("cert",) if name in extras}
        options["proxies"] = extras.table("proxies") or extras.table("proxy")
        options["stream"] = extras.flag("stream")
        for name in ("allow_redirects", "check_response", "trust_env"):
            options[name] = extras.flag(name, True)
        options["verify"] = extras.flag_or_path("verify" if "verify" in extras else "verify_ssl")
        options["max_redirects"] = int(extras.number("max_redirects", 30))
        options["timeout"] = extras.number("timeout", 0) or (CONNECT_TIMEOUT, READ_TIMEOUT)
        for name in (given or {}).keys() - set(_OPTIONS):
            raise InputError(f"extra_options takes {', '.join(_OPTIONS)}; not {name}.")
        older = {"proxy": "proxies", "verify_ssl": "verify"}
        return options | {older.get(name, name): value for name, value in (given or {}).items()}

    def get_conn(self, headers: Table | None = None, extra_options: Table | None = None) -> Any:
        load_client("requests")
        from nbflow.operators.http_session import PrivateSession

        to, options = self.connection, self._options(extra_options)
        self.extras.refuse("srv_lookup")
        own = {name: str(value) for name, value in self.extras.items() if name not in _OPTIONS}
        session = PrivateSession(own, self._keep_alive, self.adapter)
        session.headers.update(self.default_headers | (headers or {}))
        if self.auth_type:
            session.auth = self.auth_type(*([to.login, to.password] if to.login else []))
        elif to.login:
            session.auth = (to.login.encode(), (to.password or "").encode())  # type: ignore[assignment]
        for name in ("cert", "max_redirects", "proxies", "stream", "trust_env", "verify"):
            if options.get(name) is not None:
                setattr(session, name, options[name])
        return session

    def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        headers: Table | None = None,
        extra_options: Table | None = None,
        **request_kwargs: Any,
    ) -> Any:
        """Returns the `requests.Response`. For a GET, `data` is the query."""
        session = self.get_conn(headers, extra_options)
        if data:
            request_kwargs["params" if self.method in ("GET", "HEAD") else "data"] = data
        with self.naming():
            url = self.url_from_endpoint(endpoint)
            request = load_client("requests").Request(self.method, url, **request_kwargs)
            return self.run_and_check(session, session.prepare_request(request), extra_options)

    def run_and_check(self, session: Any, prepped_request: Any, extra_options: Table | None) -> Any:
        options = self._options(extra_options)
        settings = session.merge_environment_settings(
            prepped_request.url, dict(session.proxies), session.stream, session.verify, session.cert
        )
        settings |= {name: options[name] for name in ("timeout", "allow_redirects")}
        can_repeat = isinstance(prepped_request.body, str | bytes | None)
        for tries in count(1):
            response = session.send(prepped_request, **settings)
            if not can_repeat or (delay := retry_delay(response, tries)) is None:
                break
            self.log.warning("Got %s; trying again in %g s", response.status_code, delay)
            response.close()
            time.sleep(delay)
        if options["check_response"]:
            self.check_response(response)
        return response

    def check_response(self, response: Any) -> None:
        if not response.ok:
            self.log.error("The server answered: %s", start_of(response.text, 2000))
            where = f"{urlsplit(response.url).path}, connection {self.http_conn_id!r}"
            status = response.status_code
            raise HttpError(f"{status}:{response.reason} ({where})", status)

    def run_with_advanced_retry(self, _retry_args: Table, *args: Any, **kwargs: Any) -> Any:
        return load_client("tenacity").Retrying(**_retry_args)(self.run, *args, **kwargs)

    def probe(self) -> None:
        reader = copy.copy(self)
        reader.method = "GET"
        try:
            reader.run(extra_options={"timeout": self.extras.number("timeout", CONNECT_TIMEOUT)})
        except HttpError as error:
            if error.http_status_code not in (404, 405):  # Many APIs serve nothing at their root.
                raise


def _join(base: str, path: str) -> str:
    if not path or path.startswith("?"):
        return base + path
    return f"{base.removesuffix('/')}/{path.removeprefix('/')}"


class HttpTask(BaseOperator):
    """What the operator and the sensor both take."""

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        http_conn_id: str = "http_default",
        method: str = "POST",
        headers: Table | None = None,
        response_check: Callable[..., Any] | None = None,
        extra_options: Table | None = None,
        request_kwargs: Table | None = None,
        auth_type: Any = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint, self.http_conn_id, self.method = endpoint, http_conn_id, method
        self.headers, self.response_check, self.auth_type = headers or {}, response_check, auth_type
        self.extra_options, self.request_kwargs = extra_options or {}, request_kwargs or {}
        probes = (tcp_keep_alive_idle, tcp_keep_alive_count, tcp_keep_alive_interval)
        self._keep_alive = (tcp_keep_alive, *probes)

    @property
    def hook(self) -> HttpHook:
        return HttpHook(self.method, self.http_conn_id, self.auth_type, *self._keep_alive)


class HttpOperator(HttpTask):
    """Returns the response's text; with a `pagination_function`, a list with each page's."""

    template_fields: Sequence[str] = ("endpoint", "data", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        data: Any = None,
        pagination_function: Callable[[Any], Table | None] | None = None,
        response_filter: Callable[..., Any] | None = None,
        log_response: bool = False,
        retry_args: Table | None = None,
        deferrable: bool = False,
        warn_on_non_idempotent: bool = True,  # Of deferring, which never repeats a request here.
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.data, self.retry_args = data or {}, retry_args
        self.pagination_function, self.response_filter = pagination_function, response_filter
        self.log_response = log_response
        never_defers(self, deferrable)

    def execute(self, context: Context) -> Any:
        hook = self.hook
        responses = [self._request(hook, {})]
        while self.pagination_function and (page := self.pagination_function(responses[-1])):
            responses.append(self._request(hook, page))
        texts = [response.text for response in responses]
        result, text = (responses, texts) if self.pagination_function else (responses[0], texts[0])
        if self.log_response:
            self.log.info("%s", text)
        if self.response_check and not call_with_context(
            self.response_check, [result], {}, context
        ):
            raise AirflowException(f"response_check refused the reply from {self.http_conn_id!r}.")
        if self.response_filter:
            return call_with_context(self.response_filter, [result], {}, context)
        return text

    def _request(self, hook: HttpHook, page: Table) -> Any:
        names = ("endpoint", "data", "headers", "extra_options")
        request = {name: _merged(getattr(self, name), page.get(name)) for name in names}
        if self.retry_args:
            return hook.run_with_advanced_retry(self.retry_args, **request, **self.request_kwargs)
        return hook.run(**request, **self.request_kwargs)


class SimpleHttpOperator(HttpOperator):
    """The name that `HttpOperator` had before."""


def _merged(first: Any, later: Any) -> Any:
    if isinstance(first, dict) and isinstance(later, dict):
        return first | {key: _merged(first.get(key), value) for key, value in later.items()}
    return first if later is None else later


class HttpSensor(HttpTask, StatelessSensor):
    """Waits until the endpoint answers, and `response_check` accepts the answer."""

    template_fields: Sequence[str] = ("endpoint", "request_params", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        method: str = "GET",
        request_params: Table | None = None,
        response_error_codes_allowlist: Sequence[str | int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(method=method, **kwargs)
        self.request_params = request_params or {}
        self.response_error_codes_allowlist = tuple(
            map(str, response_error_codes_allowlist or [404])
        )

    def poke(self, context: Context) -> Any:
        request = (self.endpoint, self.request_params, self.headers, self.extra_options)
        try:
            response = self.hook.run(*request, **self.request_kwargs)
        except HttpError as error:
            if str(error).startswith((*self.response_error_codes_allowlist, "429")):
                return False
            raise
        if self.response_check:
            return call_with_context(self.response_check, [response], {}, context)
        return True
