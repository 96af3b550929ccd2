"""Telling people how a run went. This runs in a child process, whose output is the run's log."""

import time
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from nbflow.authoring.connection import Connection
from nbflow.authoring.exceptions import AirflowFailException, AirflowNotFoundException
from nbflow.model.errors import InputError
from nbflow.model.messages import Job, Outcome
from nbflow.model.spec import DagSpec
from nbflow.model.states import TaskState
from nbflow.operators.clients import CONNECT_TIMEOUT, known_secrets
from nbflow.operators.email import send_email
from nbflow.operators.http import HttpHook
from nbflow.operators.slack.hooks import SlackHook, SlackWebhookHook
from nbflow.worker import receipts
from nbflow.worker.alert_text import Alert, describe

RETRY_PAUSES = (1, 3, 9)
_HOPELESS = (InputError, AirflowNotFoundException, AirflowFailException)


def deliver(spec: DagSpec, job: Job) -> Outcome:
    """Sends to everyone who asked for this event. One failed delivery doesn't stop the others."""
    targets = dict.fromkeys(each.to.strip() for each in spec.alerts if job.reason in each.on)
    alert = describe(spec, job.run, job.reason)
    problems = []
    for target in targets:
        try:
            receipts.once(job.run, job.reason, target, partial(_send, alert, target))
            print(f"Sent the {job.reason} alert to {_shown(target)}.", flush=True)
        except Exception as error:
            problems.append(
                f"Sending the {job.reason} alert to {_shown(target)} failed: {_why(error, target)}"
            )
            print(problems[-1], flush=True)
    return Outcome(job.id, TaskState.FAILED if problems else TaskState.SUCCESS, " ".join(problems))


def _send(alert: Alert, target: str) -> None:
    retrying = partial(_retrying, target)
    kind, _, rest = target.partition(":")
    kind, rest = kind.lower(), rest.strip()
    if kind == "slack":
        hook = SlackHook()
        posted = retrying(lambda: hook.post(channel=rest, text=alert.slack_text))
        if alert.report:
            upload = {"content": alert.report, "filename": alert.report_name}
            place = {"channel_id": posted["channel"], "thread_ts": posted["ts"]}
            retrying(lambda: hook.send_file_v2(file_uploads=upload, **place))
    elif kind == "conn":
        retrying(lambda: _through_connection(alert, Connection.get(rest)))
    elif kind in ("http", "https"):
        retrying(lambda: _post(alert, Connection(_shown(target), "http"), target))
    else:
        retrying(lambda: _mail(alert, rest if kind == "mailto" else target))


def _retrying(target: str, step: Callable[[], Any]) -> Any:
    for pause in RETRY_PAUSES:
        try:
            return step()
        except _HOPELESS:
            raise
        except Exception as error:
            print(f"No delivery to {_shown(target)}: {_why(error, target)}; again in {pause} s.")
            time.sleep(pause)
    return step()


def _mail(alert: Alert, to: str) -> None:
    files = {f"chart-{number}.png": chart for number, chart in enumerate(alert.charts, 1)}
    pictures = (f'<p><img src="cid:{name}" alt="{name}" style="max-width: 100%">' for name in files)
    html = f"<pre>{escape(alert.text)}</pre>{''.join(pictures)}"
    if alert.report:
        files[alert.report_name] = alert.report.encode()
    with TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        send_email(to, alert.title, html, [Path(folder, name) for name in files])


def _through_connection(alert: Alert, connection: Connection) -> None:
    if connection.conn_type == SlackWebhookHook.conn_type:
        SlackWebhookHook(connection.conn_id).send_text(alert.slack_text)
    elif connection.conn_type in ("http", "https"):
        _post(alert, connection, "")
    else:
        raise InputError(f"Connection {connection.conn_id!r} must be of type http or slackwebhook.")


def _post(alert: Alert, connection: Connection, url: str) -> None:
    hook = HttpHook("POST", connection.conn_id)
    hook.connection = connection
    is_slack = urlsplit(hook.url_from_endpoint(url)).hostname == "hooks.slack.com"
    body = {"text": alert.slack_text} if is_slack else alert.as_json()
    # A redirect would turn the POST into a GET, which "succeeds" with nothing delivered.
    options = {"allow_redirects": False, "timeout": hook.extras.number("timeout", CONNECT_TIMEOUT)}
    if (response := hook.run(url, extra_options=options, json=body)).is_redirect:
        raise InputError(f"The webhook has moved ({response.status_code}). Give its new address.")


def _shown(target: str) -> str:
    """Whoever knows a webhook's path can post to it, so only its host is ever shown."""
    url = urlsplit(target)
    return f"the webhook at {url.hostname}" if url.scheme in ("http", "https") else target


def _why(error: Exception, target: str) -> str:
    text, url = str(error) or type(error).__name__, urlsplit(target)
    masker = known_secrets()
    if url.scheme in ("http", "https"):
        masker.add(url.path, url.query, url.password or "")
    return masker.mask(text)
