import json
from pathlib import Path
from urllib.parse import urlencode

import pytest

from nbflow import DAG
from nbflow.authoring.exceptions import AirflowException, AirflowFailException
from nbflow.model.errors import InputError
from nbflow.operators.email import EmailOperator, SmtpHook, send_email
from nbflow.operators.slack.hooks import SlackHook, SlackWebhookHook
from nbflow.operators.slack.operators import (
    SlackAPIFileOperator,
    SlackAPIPostOperator,
    SlackNotifier,
    SlackWebhookOperator,
)


@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_an_encrypted_email_with_an_attachment(start_mail, connect, security):
    box = start_mail(security)
    Path("año.csv").write_bytes(b"a,\xff\r\n")
    EmailOperator(
        task_id="t",
        to='a@example.com; "Ops, Night" <b@example.com>',
        bcc=["c@example.com"],
        subject="Señal\r\nBcc: d@example.com",
        html_content="<b>ñ m@il/p%ss</b>",
        files=["año.csv"],
    ).execute({})
    [message] = box
    assert message.was_encrypted and "Bcc" not in message
    assert message.recipients == ["a@example.com", "b@example.com", "c@example.com"]
    assert (message["From"], message["Subject"]) == (
        "robot@example.com",
        "Señal Bcc: d@example.com",
    )
    assert message.get_body().get_content().strip() == "<b>ñ ***</b>"
    [file] = message.iter_attachments()
    assert (file.get_filename(), file.get_payload(decode=True)) == ("año.csv", b"a,\xff\r\n")
    for change, cause in [({"password": "wrong"}, "535"), ({"extra": {}}, "certificate")]:
        worked, why = SmtpHook(connect("other", **box.fields | change)).test_connection()
        assert not worked and cause in why and "connection 'other'" in why


def test_bad_addresses_and_files_are_named(start_mail):
    box = start_mail()
    for to, files, cause in [
        ("ops", [], "'ops' isn't"),
        ("a@example.com", ["gone"], "attach gone"),
    ]:
        with pytest.raises(InputError, match=cause):
            send_email(to, "s", "text", files)
    assert not box
    with pytest.raises(AirflowFailException, match="refused nobody@"):
        send_email("a@example.com, nobody@example.com", "s", "text")


def test_the_server_may_be_in_airflows_settings(start_mail, monkeypatch):
    box = start_mail()
    monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    settings = {"HOST": "127.0.0.1", "PORT": box.fields["port"], "MAIL_FROM": "af@example.com"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AIRFLOW__SMTP__SMTP_{name}", str(value))
    send_email("a@example.com", "s", "text")
    assert box[0]["From"] == "af@example.com"


def test_posting_to_slack_outlasts_a_rate_limit(slack, connect):
    slack.replies = [(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": "0"})]
    SlackAPIPostOperator(task_id="t", channel="#data", text="token xoxb-good").execute({})
    assert slack.requests[1].path == "/api/chat.postMessage"
    assert json.loads(slack.requests[1].body) == {"channel": "#data", "text": "token ***"}
    connect("old", conn_type="slack", password="xoxb-bad", extra={"base_url": f"{slack.url}/api/"})
    worked, why = SlackHook("old").test_connection()
    assert not worked and "invalid_auth" in why and "connection 'old'" in why


def test_one_notifier_serves_many_tasks(slack):
    notifier = SlackNotifier(text="{{ name }} failed")
    notifier({"name": "a"})
    notifier({"name": "b"})
    assert [json.loads(each.body)["text"] for each in slack.requests] == ["a failed", "b failed"]


def test_slack_webhooks(web, connect):
    connect("hook", conn_type="slackwebhook", password=f"{web.url}/services/T/B/x")
    task = SlackWebhookOperator(task_id="t", slack_webhook_conn_id="hook", message="hi")
    task.execute({})
    assert (web.requests[0].path, web.requests[0].body) == ("/services/T/B/x", b'{"text": "hi"}')
    web.replies = [(404, "no_service")]
    with pytest.raises(AirflowException, match=r"404 no_service \(connection 'hook'"):
        task.execute({})
    connect("short", conn_type="slackwebhook", password="/T/B/x")
    assert SlackWebhookHook("short").url == "https://hooks.slack.com/services/T/B/x"


def test_a_channel_is_found_though_its_name_holds_a_password(slack, connect):
    connect("db", "postgres://airflow:airflow@127.0.0.1")
    SlackHook().post(channel="#airflow-alerts", text="as airflow")
    assert json.loads(slack.requests[0].body) == {"channel": "#airflow-alerts", "text": "as ***"}


def test_a_file_goes_to_a_channel_named_on_a_later_page(slack):
    Path("sales.csv").write_text("a,b")
    slack.replies = [
        (200, {"ok": True, "channels": [], "response_metadata": {"next_cursor": "2"}}),
        (200, {"ok": True, "channels": [{"name": "data", "id": "C7"}]}),
    ]
    SlackAPIFileOperator(task_id="t", channels="#data", filename="sales.csv").execute({})
    *_, upload, done = slack.requests
    assert upload.body == b"a,b" and b"channel_id=C7" in done.body + urlencode(done.query).encode()


def test_an_attached_page_is_no_template_and_a_picture_shows_in_the_text(start_mail):
    box = start_mail()
    for name in ("report.html", "day-1.html", "chart.png"):
        Path(name).write_text("{{ kept }}")
    with DAG("d"):
        files = ["report.html", "day-{{ n }}.html", "chart.png"]
        task = EmailOperator(
            task_id="t", to="a@example.com", html_content='<img src="cid:chart.png">', files=files
        )
    task.render_template_fields({"n": 1})
    task.execute({})
    assert [each.get_content() for each in box[0].iter_attachments()] == ["{{ kept }}"] * 2
    assert box[0].get_body().get_payload(1)["Content-ID"] == "<chart.png>"


def test_a_password_need_not_be_ascii(start_mail, connect):
    fields = start_mail("starttls").fields
    assert SmtpHook(connect("mail", **fields | {"login": "niño"})).test_connection()[0]
    assert "535" in SmtpHook(connect("mail", **fields | {"password": "ñ"})).test_connection()[1]
