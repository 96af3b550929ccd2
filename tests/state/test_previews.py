import pandas
import polars
import pyarrow
import pytest

from nbflow.store.previews import COLUMNS, ROWS, preview

DATA = {f"c{column}": [f"{column}.{row}" for row in range(25)] for column in range(40)}


@pytest.mark.parametrize(
    "make", [pandas.DataFrame, polars.DataFrame, pyarrow.table, pyarrow.record_batch]
)
def test_a_frame_shows_its_corner_and_its_length(make):
    shown = preview(make(DATA))
    assert shown.table.columns == ("", *list(DATA)[:COLUMNS])
    assert (len(shown.table.rows), shown.table.row_count) == (ROWS, 25)
    assert shown.table.rows[9] == ("9", *(f"{column}.9" for column in range(COLUMNS)))
    assert "of 25 rows: c0, c1" in shown.text


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.table])
def test_an_empty_frame_shows_its_columns(make):
    table = preview(make({"a": []})).table
    assert (table.columns, table.rows, table.row_count) == (("", "a"), (), 0)


def test_a_polars_series_is_one_column():
    table = preview(polars.Series("n", [1, None])).table
    assert (table.columns, table.rows) == (("", "n"), (("0", "1"), ("1", "None")))
