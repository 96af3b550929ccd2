"""Tags, files and settings become a DAG, or an error that says where."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from nbflow.model.errors import InputError
from nbflow.model.schedule import Cron
from nbflow.model.spec import AlertSpec
from nbflow.notebook.loading import load_notebook_file, plan_unsaved
from nbflow.notebook.schedule_file import dag_id_of, read_schedule_file, write_schedule_file
from tests.support.notebooks import notebook, write_notebook


def loaded(project, data):
    return plan_unsaved(data, project.root / "n.ipynb", project)


def spec_of(project, *cells, **options):
    result = loaded(project, notebook(*cells, **options))
    assert not result.errors, result.errors
    return result.dags[0]


def shape(spec):
    return " ".join(task.task_id + "".join(f"<{up}" for up in task.upstream) for task in spec.tasks)


SHAPES = {
    "no tags": (["x = 1", "y = 2"], "notebook"),
    "no cells": ([], "notebook"),
    "a line": (["s = 0", "[task:a] x = 1", "y = 1", "[task:b] 2", "[task:c] 3"], "a b<a c<b"),
    "branches join": (["[task:a] 1", "[task:b, after:] 2", "[task:c] 3"], "a b c<a<b"),
    "a variable adds an edge": (["[task:a] x = 1", "[task:b, after:] y = x"], "a b<a"),
    "an alert is never waited for": (
        [
            "[task:a] x = 1",
            "[task:alert, trigger_rule:one_failed] x += 1",
            "[task:b, after:] y = x",
        ],
        "a alert<a b<a",
    ),
    "the magic": (["%%task a\n1", "%%task b\n2", "%%task c after = a, b\n3"], "a b<a c<a<b"),
    "case and spaces": (["[Task : Load] 1", "[TASK:b] 2"], "Load b<Load"),
    "named by headings": (
        ["[md] # Load *the* data", "[task] 1", "[task] 2", "[md] ## Load the data", "[task] 3"],
        "load_the_data c2<load_the_data load_the_data_2<c2",
    ),
    "a tagged heading": (["[md, task] # Año 1", "x = 1"], "año_1"),
    "other tools' tags": (["[task:a, hide-input, block:x, test:y] 1"], "a"),
    "work below an alert": (
        ["[task:a] 1", "[task:alert, trigger_rule:one_failed] 2", "[task:b] 3"],
        "a alert<a b<a",
    ),
    "work below a clean-up": (
        ["[task:a] 1", "[task:tidy, trigger_rule:all_done] 2", "[task:b] 3"],
        "a tidy<a b<a<tidy",
    ),
}


@pytest.mark.parametrize(("cells", "expected"), SHAPES.values(), ids=list(SHAPES))
def test_tasks_and_edges(project, cells, expected):
    assert shape(spec_of(project, *cells)) == expected


def test_branches_form_a_line_where_nothing_could_carry_their_values(project):
    cells = ["[task:a] 1", "[task:b, after:] 2", "[task:c] 3"]
    assert shape(spec_of(project, *cells, checkpoints=False)) == "a b<a c<b"


WRONG_TAGS = {
    "a repeated task": (["[task:a] 1", "[task:a] 2"], 2, "cell 1 already"),
    "an unknown task": (["[task:load] 1", "[task:b, after:lod] 2"], 2, "Did you mean 'load'"),
    "a cycle": (["[task:a, after:b] 1", "[task:b] 2"], 1, "cycle"),
    "a bad count": (["[task:a, retries:two] 1"], 1, "whole number"),
    "a bad timeout": (["[task:a, timeout:0] 1"], 1, "more than 0"),
    "a bad rule": (["[task:a, trigger_rule:sometimes] 1"], 1, "all_done"),
    "a misspelt tag": (["[task:a, retires:2] 1"], 1, "'retries:2'"),
    "a space for the colon": (["[task load] 1"], 1, "'task:load'"),
    "no value": (["[task:a, retries] 1"], 1, "'retries:VALUE'"),
    "a bad name": (["[task:a b] 1"], 1, "can't name a task"),
    "two names": (["[task:a] %%task b\n1"], 1, "two tasks"),
    "options in setup": (["[retries:1] 1", "[task:a] 2"], 1, "in no task"),
    "options that differ": (["[task:a, retries:1] 1", "[retries:2] 2"], 2, "twice"),
    "an unknown option": (["%%task a retrys=1\n1"], 1, "Did you mean 'retries'"),
    "a late magic": (["# note\n%%task a\n1"], 1, "first line"),
    "broken parameters": (["x = 1", "[parameters] a = = 1"], 2, "valid Python"),
}


@pytest.mark.parametrize(("cells", "number", "words"), WRONG_TAGS.values(), ids=list(WRONG_TAGS))
def test_a_wrong_tag_names_its_cell(project, cells, number, words):
    (error,) = loaded(project, notebook(*cells)).errors
    assert (error.file, error.cell) == ("n.ipynb", number)
    assert words in error.message and f"Cell {number}" in error.message


def test_a_notebook_with_too_many_tasks_is_refused(project, monkeypatch):
    monkeypatch.setattr("nbflow.notebook.plan.TASKS_PER_DAG", 2)
    assert len(spec_of(project, *["[task] 1"] * 2).tasks) == 2
    (error,) = loaded(project, notebook(*["[task] 1"] * 3)).errors
    assert "3 tasks, over the limit of 2" in error.message


def test_a_cells_options_beat_the_dags(project):
    data = notebook("[task:a, retries:1, timeout:2m] 1", "[task:b] 2", retries=5, outlets="s3://x")
    data["cells"][0]["metadata"]["nbflow"] = {"retry_delay": 3}
    a, b = loaded(project, data).dags[0].tasks
    assert (a.retries, a.retry_delay, a.timeout, a.outlets) == (1, 3, 120, ())
    assert (b.retries, b.retry_delay, b.timeout, b.outlets) == (5, 10, None, ("s3://x",))


def test_only_changes_to_code_that_runs_change_a_fingerprint(project):
    def prints(*cells):
        return [task.fingerprint for task in spec_of(project, *cells).tasks]

    a, b = prints("s = 0", "[task:a] x = 1", "[task:b] y = 2")
    assert prints(
        "s = 0", "[md] New", "[task:a, retries:1] x = 1", "[skip] z", "[task:b] y = 2"
    ) == [a, b]
    assert [each in (a, b) for each in prints("s = 0", "[task:a] x = 1", "[task:b] y = 3")] == [
        True,
        False,
    ]
    assert not {a, b} & set(prints("s = 1", "[task:a] x = 1", "[task:b] y = 2"))


def test_tasks_keep_their_names_when_cell_ids_repeat_or_are_missing(project):
    for change in (lambda cell: cell.update(id="same"), lambda cell: cell.pop("id")):
        data = notebook("[task] 1", "[task] 2")
        for cell in data["cells"]:
            change(cell)
        first = shape(loaded(project, data).dags[0])
        data["cells"][1]["source"] = "3"
        assert len(first.split()) == 2 and shape(loaded(project, data).dags[0]) == first


def test_a_notebook_loads_alike_however_it_was_saved(project):
    data = notebook("[task:a] s = '“é”'\nt = 1")
    text = json.dumps(data, indent=1, ensure_ascii=False)
    path, results = project.root / "n.ipynb", []
    windows = text.replace("\n", "\r\n").replace("\\n", "\\r\\n")
    for content in (text.encode(), windows.encode("utf-8-sig"), text.encode("utf-16")):
        path.write_bytes(content)
        results.append(load_notebook_file(path, project))
    assert results[0].dags and results[0] == results[1] == results[2]


NOT_NOTEBOOKS = {
    "empty": (b"", "empty"),
    "cut off": (b'{"cells": [{"cell_type": "co', "cut off"),
    "a script": (b"print(1)\n", "isn't a notebook"),
    "other JSON": (b"[1, 2]", "no list of cells"),
    "in conflict": (b'{\n<<<<<<< HEAD\n"cells": []', "merge conflicts"),
    "binary": (b"\x89PNG\xff\xfe", "UTF-8"),
    "too deep": (b"[" * 100_000, "nested too deeply"),
    "from the future": (b'{"cells": [], "nbformat": 5}', "format 5"),
}


@pytest.mark.parametrize(("content", "words"), NOT_NOTEBOOKS.values(), ids=list(NOT_NOTEBOOKS))
def test_a_file_that_is_no_notebook_says_why(project, content, words):
    (project.root / "n.ipynb").write_bytes(content)
    (error,) = load_notebook_file(project.root / "n.ipynb", project).errors
    assert words in error.message and "n.ipynb" in error.message


def test_the_kernel_is_the_one_that_lab_would_pick(project):
    stand_in = spec_of(project, "1", kernel="gone")
    assert stand_in.options["kernel"] == "python3" and "'python3' runs" in stand_in.warnings[0]
    assert loaded(project, notebook("1") | {"metadata": {}}).dags[0].options["kernel"] == "python3"
    (error,) = loaded(project, notebook("1", kernel="gone", language="cobol")).errors
    assert "'gone'" in error.message and "python3" in error.message


def test_libraries_are_imported_early_only_where_that_changes_nothing(project):
    assert "pandas" in spec_of(project, "import os, pandas as pd", "os.environ['A'] = '1'").imports
    assert "pandas" not in spec_of(project, "%env OMP_NUM_THREADS=1", "import pandas").imports
    (project.root / "pandas.py").touch()
    assert "pandas" not in spec_of(project, "from pandas import x").imports


def test_loading_imports_nothing_slow(project):
    write_notebook(project.root / "n.ipynb", "[parameters] a = 1", "[task:a] b = a")
    code = """if True:
        import sys, pathlib
        from nbflow.notebook.loading import load_notebook_file
        from nbflow.system.project import Project
        assert load_notebook_file(pathlib.Path("n.ipynb"), Project.find()).dags
        print({"nbformat", "jsonschema", "sqlalchemy", "IPython"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def sales(project):
    path = project.root / "notebooks" / "sales.ipynb"
    return write_notebook(path, "[parameters] n = 1\nday = ''", schedule="@hourly", retries=1)


def test_a_schedule_file_overrides_the_notebook_as_people_type_it(project, sales):
    path = project.dags / "daily.dag.toml"
    lines = [
        "Notebook = ' ..\\notebooks\\sales.ipynb'",
        'SCHEDULE = " 0 8 * * 1-5 "',
        'timezone = "europe/madrid"',
        'catchup = "Yes"',
        "start-date = 2030-01-02",
        'deadline = "30m"',
        "keep_days = 7",
        'tags = "a, b"',
        'alert = ["ops@example.com", {to = "slack:#data", on = "success"}]',
        "[Params]",
        'n = "5"',
        'day = "{{ ds }}"',
    ]
    path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    result = load_notebook_file(path, project)
    (spec,) = result.dags
    assert (spec.dag_id, spec.source_file) == ("daily", "notebooks/sales.ipynb")
    assert spec.schedule.ticks == Cron(("0 8 * * 1-5",)) and spec.schedule.catchup
    assert spec.schedule.start_date == datetime(2030, 1, 1, 23, tzinfo=UTC)
    assert (spec.deadline, spec.keep_days, spec.tags) == (1800, 7, ("a", "b"))
    assert (spec.max_active_runs, spec.tasks[0].retries) == (1, 1)
    assert spec.preset_params == {"n": 5, "day": "{{ ds }}"}
    assert spec.alerts == (
        AlertSpec("ops@example.com", ("failure", "deadline")),
        AlertSpec("slack:#data", ("success",)),
    )
    assert result.read_files == (str(sales),)


WRONG_SETTINGS = {
    "a misspelt key": ({"shedule": "@daily"}, "Did you mean 'schedule'"),
    "a bad cron line": ({"schedule": "0 25 * * *"}, "hour"),
    "a bad zone": ({"timezone": "Mars/Olympus"}, "Mars/Olympus"),
    "months that would be minutes": ({"keep_days": "6m"}, "minutes or months"),
    "a negative retention": ({"keep_days": -1}, "number of days"),
    "an unknown parameter": ({"params": {"m": 1}}, "'m'"),
    "a wrong type": ({"params": {"n": "x"}}, "whole number"),
    "a broken template": ({"params": {"day": "{{ ds"}}, "template"),
    "a bad address": ({"alert": "ops"}, "mail address"),
    "a copy over the source": ({"output": "notebooks/sales.ipynb"}, "notebook itself"),
    "a copy that is a DAG": ({"output": "dags/{{ ds }}.ipynb"}, "inside dags/"),
}


@pytest.mark.parametrize(("settings", "words"), WRONG_SETTINGS.values(), ids=list(WRONG_SETTINGS))
def test_wrong_settings_are_never_written(project, sales, settings, words):
    with pytest.raises(InputError, match=words):
        write_schedule_file(project.dags / "s.dag.toml", sales, settings, project)
    assert not list(project.dags.iterdir())


def test_a_schedule_survives_a_moved_project_but_names_a_renamed_notebook(project, tmp_path):
    source = write_notebook(project.root / "año 1 (v2).ipynb", "x = 1")
    name = f"{dag_id_of(source)}.dag.toml"
    write_schedule_file(
        project.dags / name, source, {"schedule": "@daily", "retries": None}, project
    )
    moved = type(project)(project.root.rename(tmp_path / "moved"))
    assert read_schedule_file(moved.dags / name) == {
        "notebook": f"../{source.name}",
        "schedule": "@daily",
    }
    assert load_notebook_file(moved.dags / name, moved).dags[0].dag_id == "año_1_v2"
    (moved.root / source.name).rename(moved.root / "b.ipynb")
    (error,) = load_notebook_file(moved.dags / name, moved).errors
    assert name in str(error) and source.name in str(error)
