"""Wherever a message is shortened or split, no telling part of a secret is left."""

import json
from types import SimpleNamespace

import pytest

from nbflow.model.errors import summary
from nbflow.model.limits import ERROR_CHARACTERS
from nbflow.model.masking import Masker
from nbflow.operators.http import HttpError, HttpHook
from tests.support.commands import nbflow, run, write, xcoms
from tests.support.notebooks import write_notebook

KEY = "Zq7Lk2Pw9Xc4Vb6Nm1As8Df3Gh5Jt0RyEu"
PHRASE = "correct horse battery staple"  # Unlike a key, it is known only whole or beside dots.


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"invalid literal: '{KEY[:20]}", "invalid literal: '***"),
        (f"{KEY[-20:]} was refused", "*** was refused"),
        (f"{KEY[:17]}\x1b[K{KEY[17:]}", "***\x1b[K***"),
        (f"{PHRASE[:20]} and /opt/keys/service1/", None),
    ],
)
def test_a_long_part_of_a_key_is_masked_without_dots(text, shown):
    masker = Masker([KEY, PHRASE, "/opt/keys/service1/account.json"])
    assert masker.mask(text) == (shown or text)


def test_a_key_that_comes_in_two_chunks_is_masked_as_one():
    masker = Masker([KEY])
    for cut in range(len(KEY)):
        first, held = masker.mask_stream(f"a {KEY[:cut]}")
        assert first + "".join(masker.mask_stream(f"{held}{KEY[cut:]} b")) == "a *** b"


def test_a_summary_and_a_servers_answer(caplog):
    mask = Masker([PHRASE]).mask
    assert mask(summary(OSError("-" * 480 + PHRASE))).endswith("-***…")
    answer = SimpleNamespace(ok=False, text="-" * 1980 + PHRASE, url="", status_code=400, reason="")
    with pytest.raises(HttpError):
        HttpHook().check_response(answer)
    assert "-***…" in mask(caplog.text)


def test_a_cells_long_error_and_a_wrong_parameter(project):
    nbflow("variables", "set", "password", PHRASE)
    cell = "import nbflow\nraise OSError('-' * 9980 + nbflow.Variable.get('password'))"
    write_notebook(project.root / "n.ipynb", "[parameters] n = 1", cell)
    preset = "-" * 60 + "{{ var.value.password }}"
    write(project.dags / "s.dag.toml", f"notebook = '../n.ipynb'\n[params]\nn = '{preset}'")
    for target in ("n.ipynb", "s"):
        shown = json.dumps(run(target, expect=1))
        assert "-***" in shown and "correct" not in shown


def test_a_dead_tasks_last_words_and_an_xcoms_key(project):
    nbflow("variables", "set", "password", PHRASE)
    nbflow("variables", "set", "db_password", "postgres")
    write(
        project.dags / "d.py",
        """
        import os
        from nbflow import DAG, Variable, task
        from nbflow.worker.processes import TAIL_CHARACTERS
        with DAG("d"):
            @task
            def dies():
                os.write(1, (Variable.get("password") + "-" * (TAIL_CHARACTERS - 20)).encode())
                os._exit(3)
            @task(multiple_outputs=True)
            def keys():
                return {Variable.get("password"): 1, "postgres_rows": 2}
            dies(), keys()
        """,
    )
    done = nbflow("run", "d", "--json", expect=1)
    assert "staple" not in done.stdout + done.stderr
    assert {"***", "postgres_rows"} < xcoms(json.loads(done.stdout))["keys"].keys()


def test_a_tried_task_that_prints_a_secret_in_two_pieces(project):
    nbflow("variables", "set", "password", PHRASE)
    write(
        project.dags / "d.py",
        """
        import fcntl, os, termios, time
        from nbflow import DAG, task
        with DAG("d"):
            @task
            def prints():
                os.write(1, b"<correct hor")
                while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):  # Until it has been read.
                    time.sleep(0.01)
                os.write(1, b"se battery staple> co")
            prints()
        """,
    )
    done = nbflow("tasks", "test", "d", "prints")
    assert "<***> co" in done.stdout + done.stderr


def test_an_error_on_load_is_shortened(project):
    write(project.dags / "d.py", "raise OSError('first' + '-' * 1_000_000 + 'last')")
    (error,) = json.loads(nbflow("check", "dags/d.py", "--json", expect=2).stdout)["errors"]
    assert len(error["message"]) < ERROR_CHARACTERS + 100
    assert all(each in error["message"] for each in ("first", "are cut here", "last"))
