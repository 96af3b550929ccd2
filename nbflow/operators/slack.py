"""Slack's Web API and its incoming webhooks, through slack_sdk."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from nbflow.authoring import bridge
from nbflow.authoring.connection import Connection
from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.hooks import BaseNotifier
from nbflow.authoring.operator import BaseOperator
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, ClientHook, known_secrets, load_client

_WEBHOOKS = "https://hooks.slack.com/services"
_MESSAGE_FIELDS = ("attachments", "blocks", "channel", "username")

Blocks = Sequence[dict[str, Any]] | None


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], ())}


class _SlackClientHook(ClientHook):
    def __init__(self, **client_arguments: Any) -> None:
        super().__init__()
        self._arguments = _given(**client_arguments)

    def _settings(self) -> dict[str, Any]:
        retry, extras = load_client("slack_sdk.http_retry"), self.extras
        return {
            "timeout": int(extras.number("timeout", CONNECT_TIMEOUT)),
            "proxy": extras.get("proxy"),
            "retry_handlers": [
                retry.ConnectionErrorRetryHandler(),
                retry.RateLimitErrorRetryHandler(max_retry_count=4),
            ],
            **self._arguments,
        }


class SlackHook(_SlackClientHook):
    """The connection's password is the bot's token."""

    conn_name_attr = "slack_conn_id"
    default_conn_name = "slack_api_default"
    conn_type = "slack"

    def __init__(
        self, slack_conn_id: str | None = None, token: str | None = None, **client_arguments: Any
    ) -> None:
        super().__init__(**client_arguments)
        self.slack_conn_id = slack_conn_id or self.default_conn_name
        if token:
            self.connection = Connection(self.slack_conn_id, "slack", password=token)

    @cached_property
    def client(self) -> Any:
        if not (token := self.connection.password):
            raise InputError(f"Connection {self.slack_conn_id!r} needs a token as its password.")
        settings = _given(base_url=self.extras.get("base_url")) | self._settings()
        return load_client("slack_sdk").WebClient(token.strip(), **settings)

    def get_conn(self) -> Any:
        return self.client

    def probe(self) -> None:
        with self.naming():
            self.client.auth_test()

    def call(self, api_method: str, **request: Any) -> Any:
        """Calls any method of the API, with the project's secrets masked in what it sends."""
        masker = known_secrets()
        bodies = {
            name: masker.mask_json(request[name]) for name in request.keys() & {"json", "data"}
        }
        with self.naming():
            return self.client.api_call(api_method, **request | bodies)

    def post(self, **message: Any) -> Any:
        return self.call("chat.postMessage", json=_given(**message))

    def send_file_v2(
        self, *, channel_id: str | None = None, file_uploads: Any, **options: Any
    ) -> Any:
        uploads = [file_uploads] if isinstance(file_uploads, dict) else file_uploads
        with self.naming():
            return self.client.files_upload_v2(channel=channel_id, file_uploads=uploads, **options)


class SlackWebhookHook(_SlackClientHook):
    """The connection's password is the webhook's URL, or the part of it after the host's."""

    conn_name_attr = "slack_webhook_conn_id"
    default_conn_name = "slack_default"
    conn_type = "slackwebhook"

    def __init__(
        self,
        slack_webhook_conn_id: str | None = None,
        webhook_token: str | None = None,
        **client_arguments: Any,
    ) -> None:
        super().__init__(**client_arguments)
        self.slack_webhook_conn_id = slack_webhook_conn_id or self.default_conn_name
        self.webhook_token = webhook_token
        if webhook_token and not slack_webhook_conn_id:
            self.connection = Connection(self.slack_webhook_conn_id, "slackwebhook")

    @property
    def url(self) -> str:
        to = self.connection
        token = (self.webhook_token or to.password or self.extras.get("webhook_token", "")).strip()
        if "://" in token:
            return token
        base = to.host or _WEBHOOKS
        if "://" not in base:
            base = f"{to.schema if to.schema in ('http', 'https') else 'https'}://{base}"
        parts = urlsplit(base.rstrip("/"))
        path = parts.path or ("/services" if parts.hostname == "hooks.slack.com" else "")
        port = f":{to.port}" if to.port and not parts.port else ""
        if not token and path in ("", "/services"):
            raise InputError(f"Connection {to.conn_id!r} needs the webhook's URL as its password.")
        return f"{parts.scheme}://{parts.netloc}{port}{path}/{token.lstrip('/')}".rstrip("/")

    @cached_property
    def client(self) -> Any:
        return load_client("slack_sdk").WebhookClient(self.url, **self._settings())

    def get_conn(self) -> Any:
        return self.client

    def probe(self) -> None:
        # Slack checks the address before the message, so an empty one tests it and posts nothing.
        with self.naming():
            reply = self.client.send_dict({})
        if reply.status_code != 400:
            self._check(reply)

    def send_dict(self, body: dict[str, Any], *, headers: dict[str, str] | None = None) -> Any:
        if len(path := urlsplit(self.url).path) > 20:  # Whoever knows the path can post.
            bridge.services().mask_secret(path)
        with self.naming():
            return self._check(self.client.send_dict(known_secrets().mask_json(body), headers))

    def send(self, *, headers: dict[str, str] | None = None, **message: Any) -> Any:
        return self.send_dict(_given(**message), headers=headers)

    def send_text(self, text: str, **options: Any) -> Any:
        return self.send(text=text, **options)

    def _check(self, reply: Any) -> Any:
        if not 200 <= reply.status_code < 300:
            raise AirflowException(
                f"Slack answered {reply.status_code} {reply.body[:200]} "
                f"(connection {self.slack_webhook_conn_id!r})"
            )
        return reply


class SlackAPIOperator(BaseOperator):
    """Calls one method of the Web API."""

    template_fields: Sequence[str] = ("slack_conn_id",)

    def __init__(
        self,
        *,
        method: str,
        api_params: dict[str, Any] | None = None,
        slack_conn_id: str | None = None,
        token: str | None = None,
        base_url: str | None = None,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method, self.api_params, self.slack_conn_id = method, api_params, slack_conn_id
        self._client_arguments = _given(
            token=token,
            base_url=base_url,
            proxy=proxy,
            timeout=timeout,
            retry_handlers=retry_handlers,
        )

    @property
    def hook(self) -> SlackHook:
        return SlackHook(self.slack_conn_id, **self._client_arguments)

    def construct_api_call_params(self) -> None:
        """Override this to set `api_params` from fields that are templates."""

    def execute(self, context: Context) -> None:
        if not self.api_params:
            self.construct_api_call_params()
        self.hook.call(self.method, json=self.api_params or {})


class SlackAPIPostOperator(SlackAPIOperator):
    template_fields: Sequence[str] = (*_MESSAGE_FIELDS, "text", "thread_ts", "slack_conn_id")

    def __init__(
        self,
        channel: str = "#general",
        username: str | None = None,
        text: str | None = None,
        icon_url: str | None = None,
        blocks: Blocks = None,
        attachments: Blocks = None,
        thread_ts: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(method="chat.postMessage", **kwargs)
        self.channel, self.username, self.text, self.icon_url = channel, username, text, icon_url
        self.blocks, self.attachments, self.thread_ts = blocks, attachments, thread_ts

    def construct_api_call_params(self) -> None:
        self.api_params = _message(self, "text", "icon_url", "thread_ts")


class SlackWebhookOperator(BaseOperator):
    template_fields: Sequence[str] = (*_MESSAGE_FIELDS, "message", "slack_webhook_conn_id", "proxy")

    def __init__(
        self,
        *,
        slack_webhook_conn_id: str | None = None,
        http_conn_id: str | None = None,
        webhook_token: str | None = None,
        message: str = "",
        attachments: Blocks = None,
        blocks: Blocks = None,
        channel: str | None = None,
        username: str | None = None,
        icon_emoji: str | None = None,
        icon_url: str | None = None,
        link_names: bool | None = None,
        proxy: str | None = None,
        timeout: int | None = None,
        retry_handlers: list[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.slack_webhook_conn_id, self.proxy = slack_webhook_conn_id or http_conn_id, proxy
        self.message, self.attachments, self.blocks = message, attachments, blocks
        self.channel, self.username, self.link_names = channel, username, link_names
        self.icon_emoji, self.icon_url = icon_emoji, icon_url
        self._client_arguments = _given(
            webhook_token=webhook_token, timeout=timeout, retry_handlers=retry_handlers
        )

    def execute(self, context: Context) -> None:
        hook = SlackWebhookHook(
            self.slack_webhook_conn_id, proxy=self.proxy, **self._client_arguments
        )
        hook.send(text=self.message, **_message(self, "icon_emoji", "icon_url", "link_names"))


def _message(owner: Any, *more: str) -> dict[str, Any]:
    return _given(**{name: getattr(owner, name) for name in (*_MESSAGE_FIELDS, *more)})


class _SlackNotifier(BaseNotifier):
    template_fields: Sequence[str] = (*_MESSAGE_FIELDS, "text")

    def __init__(
        self,
        *,
        text: str | None = None,
        channel: str | None = None,
        username: str | None = None,
        icon_url: str | None = None,
        attachments: Blocks = None,
        blocks: Blocks = None,
        unfurl_links: bool | None = None,
        unfurl_media: bool | None = None,
        **client_arguments: Any,
    ) -> None:
        super().__init__()
        self.text, self.channel, self.username, self.icon_url = text, channel, username, icon_url
        self.attachments, self.blocks = attachments, blocks
        self.unfurl_links, self.unfurl_media = unfurl_links, unfurl_media
        self.client_arguments = client_arguments

    @property
    def message(self) -> dict[str, Any]:
        return _message(self, "text", "icon_url", "unfurl_links", "unfurl_media")


class SlackNotifier(_SlackNotifier):
    """A callback that posts through `slack_conn_id`."""

    def notify(self, context: Any) -> None:
        SlackHook(**self.client_arguments).post(**{"channel": "#general"} | self.message)


class SlackWebhookNotifier(_SlackNotifier):
    """A callback that posts through `slack_webhook_conn_id`."""

    def notify(self, context: Any) -> None:
        SlackWebhookHook(**self.client_arguments).send(**self.message)


send_slack_notification = SlackNotifier
send_slack_webhook_notification = SlackWebhookNotifier
