import re
import shlex
from base64 import b64encode

import pandas as pd
import pytest
from markupsafe import escape

from nbflow.authoring.connection import Connection
from nbflow.client.connections import without_secrets
from nbflow.model.masking import Masker, connection_secrets, variable_secrets
from nbflow.store.previews import preview

PASSWORD = 'it\'s+"hunter2"/ñ@ x'
SHOWN_AS = {
    "a hook's URI": lambda to: to.get_hook().get_uri(),
    "a connection's URI": lambda to: to.get_uri(),
    "JSON": lambda to: to.as_json(),
    "a command": lambda to: shlex.quote(to.password),
    "a statement": lambda to: to.password.replace("'", "''"),
    "a Jinja page": lambda to: str(escape(to.password)),
}


@pytest.mark.parametrize("show", SHOWN_AS.values(), ids=list(SHOWN_AS))
def test_a_password_is_masked_however_it_is_spelled(show):
    to = Connection("db", "postgres", host="db", login="me", password=PASSWORD)
    assert "hunter2" in show(to)
    assert "hunter2" not in Masker(connection_secrets(to.record)).mask(show(to))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("postgresql://me:hunter2@db/shop", "postgresql://me:***@db/shop"),
        ('{"dsn": "host=db password=hunter2"}', '{"dsn": "host=db password=***"}'),
        ("Server=db;PWD=hunter2;UID=me", "Server=db;PWD=***;UID=me"),
        ("https://hooks.slack.com/services/T/B/hunter2", "https://hooks.slack.com/services/***"),
        ("https://api.example.com:8443/a@b?token={token}", None),
    ],
)
def test_a_secret_inside_an_ordinary_variable(value, shown):
    assert Masker(variable_secrets("source", value)).mask(value) == (shown or value)


def test_the_headers_of_an_http_connection_and_the_lines_of_a_key():
    token, line = "t" * 20, "k" * 64
    extra = {"X-Shop-Key": "hunter2", "Authorization": f"Bearer {token}", "Accept": "text/csv"}
    extra["private_key"] = f"-----BEGIN KEY-----\n{line}\n-----END KEY-----"
    to = Connection("api", "http", login="me", password="pass", extra=extra)
    text = f"hunter2 {token} {b64encode(b'me:pass').decode()} {line} text/csv"
    assert Masker(connection_secrets(to.record)).mask(text) == "*** *** *** *** text/csv"


def test_a_listing_hides_a_secret_in_a_host():
    hook = Connection("hook", "http", host="https://hooks.slack.com/services/T/B/hunter2")
    assert without_secrets(hook.record).host == "https://hooks.slack.com/services/***"
    db = Connection("db", "postgres", host="postgres", password="postgres")
    assert without_secrets(db.record).host == "postgres"


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_base64_as_ssh_tasks_return_it(before):
    shown = Masker([PASSWORD]).mask(b64encode(f"{before}{PASSWORD}\n".encode()).decode())
    assert "***" in shown and len(shown) <= 12


def test_a_long_secret_that_a_table_or_a_preview_cuts_short():
    token = "".join(f"{n:03}x" for n in range(2000))
    frame = pd.DataFrame({"token": [token]})
    shown = [repr(frame), repr(preview(frame)), preview(token).text, preview([token]).text]
    for text in shown:
        assert "001x" in text and not re.search("001x|1999x", Masker([token]).mask(text))


@pytest.mark.parametrize(
    ("key", "value", "text"),
    [
        ("db_password", "analytics_2024!", "Loading analytics..."),
        (
            "webhook",
            "https://example.com/hook/hunter2",
            "Use https://... or https://example.com/...",
        ),
        ("webhook_enabled", "true", '{"done": true}'),
        ("credentials", '{"project_id": "shop", "database": "sales"}', "FROM shop.sales"),
        ("max_tokens", "4096", "4096 rows"),
        ("model", '{"tokenizer": "basic", "token_type": "Bearer"}', "A basic Bearer"),
    ],
)
def test_ordinary_text_is_left_whole(key, value, text):
    assert Masker(variable_secrets(key, value)).mask(text) == text


def test_credentials_hide_each_part_that_is_not_known_to_be_harmless():
    masker = Masker(variable_secrets("credentials", '{"database": "sales", "pw": "hunter2"}'))
    assert masker.mask("sales hunter2") == "sales ***"
