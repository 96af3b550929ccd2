"""Posting as a bot, and through a webhook."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from nbflow.authoring import bridge
from nbflow.authoring.connection import Connection
from nbflow.authoring.exceptions import AirflowException
from nbflow.model.errors import InputError
from nbflow.model.excerpts import start_of
from nbflow.operators.clients import CONNECT_TIMEOUT, ClientHook, known_secrets, load_client

_WEBHOOKS = "https://hooks.slack.com/services"


def given_only(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [], ())}


def _masked(body: Any) -> Any:
    """Not its channel: `#airflow-alerts` must be found though a password is `airflow`."""
    masked = known_secrets().mask_json(body)
    return masked | given_only(channel=body.get("channel")) if isinstance(body, dict) else masked


class _SlackClientHook(ClientHook):
    def __init__(self, **client_arguments: Any) -> None:
        super().__init__()
        self._arguments = given_only(**client_arguments)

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
        settings = given_only(base_url=self.extras.get("base_url")) | self._settings()
        return load_client("slack_sdk").WebClient(token.strip(), **settings)

    def get_conn(self) -> Any:
        return self.client

    def probe(self) -> None:
        with self.naming():
            self.client.auth_test()

    def call(self, api_method: str, **request: Any) -> Any:
        """Calls any method of the API, with the project's secrets masked in what it sends."""
        bodies = {name: _masked(request[name]) for name in request.keys() & {"json", "data"}}
        with self.naming():
            return self.client.api_call(api_method, **request | bodies)

    def post(self, **message: Any) -> Any:
        return self.call("chat.postMessage", json=given_only(**message))

    def send_file_v2(
        self, *, channel_id: str | None = None, file_uploads: Any, **options: Any
    ) -> Any:
        uploads = [file_uploads] if isinstance(file_uploads, dict) else file_uploads
        with self.naming():
            return self.client.files_upload_v2(channel=channel_id, file_uploads=uploads, **options)

    def send_file_v1_to_v2(
        self,
        *,
        channels: str | Sequence[str] | None = None,
        file: Any = None,
        content: str | None = None,
        filename: str | None = None,
        title: str | None = None,
        snippet_type: str | None = None,
        filetype: str | None = None,  # Slack now works this out itself.
        **options: Any,
    ) -> list[Any]:
        """Uploads a file or a text once for each channel, which may be given by its name."""
        if (file is None) == (content is None):
            raise InputError("Give Slack either a file or its content.")
        upload = given_only(file=file and os.fspath(file), content=_masked(content), title=title)
        name = filename or os.path.basename(file or "text")
        upload |= given_only(filename=name, snippet_type=snippet_type)
        names = channels.split(",") if isinstance(channels, str) else channels or ()
        return [
            self.send_file_v2(channel_id=each, file_uploads=upload, **_masked(options))
            for each in [self.get_channel_id(name) for name in names] or [None]  # type: ignore[list-item]
        ]

    send_file = send_file_v1_to_v2

    def get_channel_id(self, channel_name: str) -> str:
        if re.fullmatch(r"[CDG][A-Z0-9]+", name := channel_name.strip().removeprefix("#")):
            return name
        with self.naming():
            kinds = "public_channel,private_channel"
            for page in self.client.conversations_list(types=kinds, limit=999):
                for channel in page["channels"]:
                    if channel["name"] == name:
                        return str(channel["id"])
        raise AirflowException(f"Connection {self.slack_conn_id!r} can see no channel #{name}.")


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
            return self._check(self.client.send_dict(_masked(body), headers))

    def send(self, *, headers: dict[str, str] | None = None, **message: Any) -> Any:
        return self.send_dict(given_only(**message), headers=headers)

    def send_text(self, text: str, **options: Any) -> Any:
        return self.send(text=text, **options)

    def _check(self, reply: Any) -> Any:
        if not 200 <= reply.status_code < 300:
            raise AirflowException(
                f"Slack answered {reply.status_code} {start_of(reply.body, 200)} "
                f"(connection {self.slack_webhook_conn_id!r})"
            )
        return reply
