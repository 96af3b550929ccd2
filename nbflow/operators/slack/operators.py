"""Tasks and callbacks that post to Slack."""

from collections.abc import Sequence
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.hooks import BaseNotifier
from nbflow.authoring.operator import BaseOperator
from nbflow.operators.slack.hooks import SlackHook, SlackWebhookHook, given_only

_MESSAGE_FIELDS = ("attachments", "blocks", "channel", "username")

Blocks = Sequence[dict[str, Any]] | None


class SlackAPIOperator(BaseOperator):
    """Calls one method of the Web API."""

    template_fields: Sequence[str] = ("slack_conn_id",)

    def __init__(
        self,
        *,
        method: str = "",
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
        self._client_arguments = given_only(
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


class SlackAPIFileOperator(SlackAPIOperator):
    """Uploads the file `filename`, or `content`."""

    template_fields: Sequence[str] = (
        "channels", "initial_comment", "filename", "content", "title", "thread_ts", "slack_conn_id",
    )  # fmt: skip

    def __init__(
        self,
        channels: str | Sequence[str] | None = None,
        initial_comment: str | None = None,
        filename: str | None = None,
        filetype: str | None = None,
        content: str | None = None,
        title: str | None = None,
        display_filename: str | None = None,
        snippet_type: str | None = None,
        thread_ts: str | None = None,
        method_version: str | None = None,  # Slack has retired all but the second.
        channel: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.channels, self.initial_comment = channels or channel, initial_comment
        self.filename, self.content, self.title = filename, content, title
        self.display_filename, self.snippet_type = display_filename, snippet_type
        self.thread_ts = thread_ts

    def execute(self, context: Context) -> None:
        names = ("channels", "initial_comment", "content", "title", "snippet_type", "thread_ts")
        self.hook.send_file_v1_to_v2(
            file=self.filename,
            filename=self.display_filename,
            **{name: getattr(self, name) for name in names},
        )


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
        self._client_arguments = given_only(
            webhook_token=webhook_token, timeout=timeout, retry_handlers=retry_handlers
        )

    def execute(self, context: Context) -> None:
        hook = SlackWebhookHook(
            self.slack_webhook_conn_id, proxy=self.proxy, **self._client_arguments
        )
        hook.send(text=self.message, **_message(self, "icon_emoji", "icon_url", "link_names"))


def _message(owner: Any, *more: str) -> dict[str, Any]:
    return given_only(**{name: getattr(owner, name) for name in (*_MESSAGE_FIELDS, *more)})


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
