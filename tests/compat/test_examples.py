"""The examples in dags/, each run from a copy."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tests.support.commands import run, states, xcoms

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def example(project):
    for folder in ("dags", "notebooks"):
        shutil.copytree(REPOSITORY / folder, project.root / folder, dirs_exist_ok=True)
    return lambda name, *more, date="2024-03-15": run(f"dags/{name}.py", "--date", date, *more)


def returned(result, task_id):
    return xcoms(result)[task_id]["return_value"]


def test_csv_to_json(example):
    assert returned(example("csv_to_json"), "report") == "Converted 6 rows for 2024-03-15"
    rows = json.loads(Path("output/orders_2024-03-15.json").read_text())
    assert rows[2]["product"] == "cable, 2 m"


def test_taskflow_etl(example):
    assert returned(example("taskflow_etl"), "load") == 873
    with closing(sqlite3.connect("output/sales.db")) as database:
        assert dict(database.execute("SELECT * FROM revenue")) == {"APAC": 45, "EU": 545, "US": 283}


def test_yaml_factory(example):
    result = example("yaml_factory", "--dag", "orders_summary")
    assert (returned(result, "count"), returned(result, "regions")) == ("6", "APAC,EU,US")
    assert result["edges"] == [["count", "done"], ["regions", "done"]]


def test_branching(example):
    on_sunday = states(example("branching", date="2024-03-17"))
    assert [name for name, state in on_sunday.items() if state != "success"] == ["daily_load"]


def test_wait_for_file(example):
    assert returned(example("wait_for_file"), "count_rows") == 6


def test_notebook_in_dag(example):
    orders = pd.read_csv("notebooks/sales.csv")
    totals = (orders["units"] * orders["unit_price"]).groupby(orders["region"]).sum()
    assert returned(example("notebook_in_dag"), "best_region") == totals[["EU", "US"]].idxmax()
