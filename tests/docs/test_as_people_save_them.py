"""Files and short texts from other editors and keyboards give the clean result, or say why not."""

import json
from datetime import UTC, datetime

import pytest

from nbflow.client import connection_files
from nbflow.model.errors import InputError
from nbflow.model.schedule import Cron
from nbflow.model.timetables import parse_moment, parse_ticks, parse_zone
from nbflow.notebook.tags import read_marks
from nbflow.system.settings import read_settings
from tests.support.commands import xcoms

CELLS = {
    "parameters": 'city = "Málaga"  # @param {type:"string"}\r\n',
    "task:greet": 'greeting = "Hola, "\r\ngreeting += city',
}


def version_4(minor, metadata, cell_metadata):
    cells = [
        {"cell_type": "code", "source": code.splitlines(True), "outputs": []}
        | {"metadata": {"tags": [tag]} | cell_metadata}
        for tag, code in CELLS.items()
    ]
    return {"nbformat": 4, "nbformat_minor": minor, "metadata": metadata, "cells": cells}


def version_3():
    cells = [
        {"cell_type": "code", "input": code, "outputs": [], "language": "python"}
        | {"metadata": {"tags": [tag]}, "collapsed": False}
        for tag, code in CELLS.items()
    ]
    heading = {"cell_type": "heading", "level": 1, "source": "Hola", "metadata": {}}
    sheet = {"cells": [heading, *cells], "metadata": {}}
    return {"nbformat": 3, "nbformat_minor": 0, "metadata": {"name": ""}, "worksheets": [sheet]}


EDITORS = {
    "Colab": version_4(
        0,
        {"colab": {"provenance": []}, "kernelspec": {"name": "python3", "display_name": "Py"}},
        {"id": "Xy_3-kq", "cellView": "form"},
    ),
    "VS Code": version_4(
        2,
        {"language_info": {"name": "python"}, "orig_nbformat": 4},
        {"vscode": {"languageId": "python"}},
    ),
    "classic Notebook": version_4(
        1,
        {"celltoolbar": "Tags", "kernelspec": {"name": "conda-env-py", "language": "python"}},
        {"collapsed": True, "scrolled": "auto"},
    ),
    "IPython 2": version_3(),
}


@pytest.mark.parametrize("saved", EDITORS.values(), ids=list(EDITORS))
def test_a_notebook_from_another_editor_runs(saved, project, cli):
    path = project.root / "mis cuadernos" / "Año 1 (v2).ipynb"
    path.parent.mkdir()
    text = json.dumps(saved, indent=1, ensure_ascii=False)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    result = cli("run", path, "-p", "city", "Cádiz", "--json").json
    assert result["dag_id"] == "Año_1_v2"
    assert xcoms(result) == {"greet": {"greeting": "Hola, Cádiz"}}


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15 08.30",
        "15.03.2024 8.30.00",
        "2024\u201103\u201115\u00a008:30",
        "\u201c2024-03-15T08:30\u201d",
        "Fri, 15 March 2024 8:30\u202fAM",
    ],
)
def test_a_typed_moment(text):
    assert parse_moment(text) == datetime(2024, 3, 15, 8, 30, tzinfo=UTC)


def test_pasted_zones_and_cron_lines():
    assert parse_zone("UTC\u22125") == "-05:00"
    for text in ("\u201c0 8 * * 1\u20135\u201d", "0 8 * * 1-5  # On workdays"):
        assert parse_ticks(text) == Cron(("0 8 * * 1-5",))


def test_what_could_mean_two_things_is_refused():
    with pytest.raises(InputError, match="2024-03-15 is a Friday"):
        parse_moment("Monday 15 March 2024")
    with pytest.raises(InputError, match="minutes or months"):
        parse_ticks("1M")


def marks_of(tag):
    return read_marks({"cell_type": "code", "source": "", "metadata": {"tags": [tag]}})


def test_typed_tags():
    for tag in ('"task:load"', "#task:load", "task\uff1aload", "Task:\u00a0load"):
        assert marks_of(tag).task == "load"
    for tag in ("parameters,task:a", "task:load retries:2", "after:a, timeout=5"):
        with pytest.raises(InputError, match="several tags in one"):
            marks_of(tag)


@pytest.mark.parametrize(
    ("line", "password"),
    [
        ("shop=postgres://me:pw@host/db  # Production", "pw"),
        ("shop='postgres://me:pw@host/db' # Ask ops@example.com", "pw"),
        ("shop=postgres://me:p #w@host/db", "p #w"),
        ('shop={"password": "p #w", "schema": "db"}  # Production', "p #w"),
    ],
)
def test_comments_and_line_ends_in_an_env_file(line, password):
    shop, api = connection_files.parse(f"{line}\rapi=http://example.com\r\n", "all.env")
    assert (shop.password, shop.schema, api.host) == (password, "db", "example.com")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("parallelism\u00a0= 8", "no-break or invisible space"),
        ("executor = \u201clocal\u201d", "curly quotes"),
        ("executor = local", "Put text between double quotes"),
        ("checkpoints = False", "in lower case"),
        ("parallelism: 8", "not a colon"),
        (r'storage_url = "C:\Users\me"', "two backslashes"),
        ('executor = "threads"', "use one of sequential, local"),
    ],
)
def test_a_slip_in_toml_is_named(line, said, tmp_path):
    (tmp_path / "nbflow.toml").write_text(f"keep_days = 1\r\n{line}\r\n", encoding="utf-8-sig")
    with pytest.raises(InputError, match=said):
        read_settings(tmp_path)
