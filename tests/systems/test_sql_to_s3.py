import gzip
import io
import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from nbflow.model.errors import InputError
from nbflow.operators.s3.sql_to_s3 import SqlToS3Operator
from nbflow.operators.s3.writers import write
from nbflow.operators.sql import sqlite_batches

TEXTS = ["\ufeffñ😀", 'a,"b"\r\nc', "", "NULL", "\\.", "x" * 300, "y" * 70_000, None]


def export(s3, query, key="out", **options):
    where = {"s3_bucket": s3.bucket, "s3_key": key, "sql_conn_id": "db", "replace": True}
    SqlToS3Operator(task_id="t", query=query, **where | options).execute({})


def content(s3, key="out"):
    return s3.get_key(key).get()["Body"].read()


def rows_of(tables):
    return [tuple(row.values()) for row in pa.concat_tables(tables).to_pylist()]


def test_values_reach_parquet_unchanged(db, s3):
    kinds = {"mysql": ("LONGTEXT", "DATETIME(6)")}.get(db.conn_type, ("TEXT", "TIMESTAMP"))
    db.run(
        "CREATE TABLE t (name {}, id BIGINT, n INTEGER, price DECIMAL(10, 2), wide DECIMAL(30, 4),"
        " day DATE, seen {})".format(*kinds)
    )
    dated = (
        Decimal("12345678901234567890.1234"),
        date(2024, 3, 15),
        datetime(2024, 3, 15, 1, 2, 3, 4),
    )
    dated = (None,) * 3 if db.conn_type == "sqlite" else dated
    rows = [(text, 2**62 + n, n or None, 19.99, *dated) for n, text in enumerate(TEXTS)]
    db.insert_rows("t", rows)
    query = f"SELECT * FROM t WHERE id > {db.placeholder} ORDER BY id; -- all"
    export(s3, query, parameters=[0], file_format="parquet")
    assert rows_of([parquet.read_table(io.BytesIO(content(s3)))]) == rows
    assert rows_of(db.get_batches("SELECT name FROM t ORDER BY id")) == [(text,) for text in TEXTS]


def test_an_empty_result_keeps_its_columns(db, s3):
    db.run("CREATE TABLE t (id INTEGER, name TEXT)")
    export(s3, "SELECT * FROM t", pd_kwargs={"index": False})
    assert content(s3) == b"id,name\n"
    export(s3, "SELECT * FROM t", file_format="json", pd_kwargs={"orient": "records"})
    assert content(s3) == b"[]"
    export(s3, "SELECT * FROM t", file_format="parquet")
    assert parquet.read_table(io.BytesIO(content(s3))).column_names == ["id", "name"]


COUNTING = {
    "sqlite": "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 60000) "
    "SELECT n, printf('%200d', n) AS text {} FROM c",
    "postgres": "SELECT n, lpad(n::text, 200) AS text {} FROM generate_series(1, 60000) n",
    "mysql": "SELECT seq AS n, lpad(seq, 200) AS text {} FROM seq_1_to_60000",
}
FAILS_LATE = {
    "sqlite": ", abs(-9223372036854775807 - (n > 59000))",
    "postgres": ", 1 / (59000 - n)",
    "mysql": ", 18446744073709551615 + (seq > 59000)",
}


def test_a_long_result_comes_in_batches_and_a_late_failure_leaves_no_object(db, s3):
    batches = list(db.get_batches(COUNTING[db.conn_type].format("")))
    assert len(batches) > 2
    assert rows_of(batches) == [(n, f"{n:200}") for n in range(1, 60001)]
    with pytest.raises(Exception, match=r"(overflow|zero|range).*connection 'db'"):
        export(s3, COUNTING[db.conn_type].format(FAILS_LATE[db.conn_type]), max_rows_per_file=20000)
    assert s3.list_keys() == []


def test_mysql_rows_of_several_packets_and_odd_values(database_of):
    db = database_of("mariadb")
    for size in (0xFFFFFF - 4, 17_000_000):  # The first just fills a packet.
        batches = db.get_batches(f"SELECT repeat('z', {size}) FROM seq_1_to_2")
        assert rows_of(batches) == [("z" * size,)] * 2
    db.run("CREATE TABLE t (a DATE, b BLOB, c BIGINT UNSIGNED, d INT(4) ZEROFILL, e DOUBLE)")
    db.run("INSERT INTO t VALUES ('0000-00-00', x'fffe', 18446744073709551615, 7, 1e-20)")
    assert rows_of(db.get_batches("SET @a = 1; SELECT * FROM t")) == [
        (None, b"\xff\xfe", 2**64 - 1, 7, 1e-20)
    ]


def test_postgres_types_and_statements_that_copy_does_not_suit(database_of):
    db = database_of("postgres")
    query = "SET TIME ZONE 'Asia/Kolkata'; SELECT true AS a, '2024-03-15 00:00Z'::timestamptz AS b"
    assert rows_of(db.get_batches(query)) == [(True, pd.Timestamp("2024-03-15", tz="UTC"))]
    query = """SELECT ARRAY[1, 2] AS a, '\\xff'::bytea AS b, '{"k": 1}'::jsonb AS c"""
    assert rows_of(db.get_batches(query)) == [([1, 2], b"\xff", '{"k": 1}')]
    assert rows_of(db.get_batches("SHOW client_encoding")) == [("UTF8",)]


def test_a_sqlite_column_may_change_its_type_late(database_of):
    late = ", CASE WHEN n = 60000 THEN 0.5 ELSE n END AS a, CASE WHEN n = 60000 THEN 'x' END AS b"
    rows = rows_of(database_of("sqlite").get_batches(COUNTING["sqlite"].format(late)))
    assert (rows[0][2:], rows[-1][2:]) == ((1, None), (0.5, "x"))


FRAME = pd.DataFrame(
    {
        "n": [1, 2, 3, 4],
        "x": [1.0, -2.5, None, 0.1],
        "s": ["a", 'b,"c"', None, "d\ne;\\/\x01"],
        "day": [date(2024, 3, 15), None, date(1960, 1, 1), date(2024, 1, 1)],
        "at": [datetime(2024, 3, 15, 1, 2, 3)] * 4,
        "ok": [True, False, True, False],
    }
)


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("csv", {}),
        ("csv", {"index": False, "sep": ";", "header": False}),
        ("csv", {"na_rep": "-", "encoding": "utf-16", "columns": ["s"]}),
        *(("json", {"orient": each}) for each in ("columns", "index", "records", "values")),
        ("json", {"orient": "records", "lines": True}),
        ("json", {"orient": "split"}),
        ("json", {"orient": "split", "index": False}),
        ("json", {"force_ascii": False}),
        ("json", {"orient": "records", "force_ascii": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*epoch")
def test_batches_give_the_file_that_pandas_writes_at_once(file_format, options):
    ours, theirs, table = io.BytesIO(), io.BytesIO(), pa.table(FRAME)
    write(file_format, iter([table[:3], table[3:], table[:0]]), options, ours)
    getattr(FRAME, f"to_{file_format}")(theirs, **options)
    assert ours.getvalue() == theirs.getvalue()


def test_several_files(database_of, s3):
    database_of("sqlite")
    query = "SELECT 1 AS n, 'a' AS g UNION ALL SELECT 2, 'a' UNION ALL SELECT 3, NULL"
    export(s3, query, "p.csv.gz", max_rows_per_file=2, pd_kwargs={"compression": "gzip"})
    assert gzip.decompress(content(s3, "p_1.csv.gz")) == b",n,g\n0,3,\n"
    export(s3, query, "g.json", file_format="json", groupby_kwargs={"by": "g"})
    assert json.loads(content(s3, "g_a.json"))["n"] == {"0": 1, "1": 2}
    assert s3.list_keys() == ["g_a.json", "g_nan.json", "p.csv.gz", "p_1.csv.gz"]
    with pytest.raises(ValueError, match="already exists"):
        export(s3, query, "p.csv.gz", replace=False)


@pytest.mark.parametrize("db", ["mariadb"], indirect=True)
def test_a_late_result_after_the_rows_is_read_too(db):
    assert rows_of(db.get_batches("SELECT 1; DO SLEEP(0.05)")) == [(1,)]


def test_a_postgres_numeric_loses_no_digit(database_of, s3):
    db, wide = database_of("postgres"), Decimal("12345678901234567890.125")
    db.run("CREATE TABLE t (small numeric, wide numeric, fixed numeric(30, 2))")
    db.insert_rows("t", [(Decimal("1.5"), Decimal("-0.5"), "NaN"), (None, wide, 1), (2, "NaN", 2)])
    expected = [(1.5, Decimal("-0.5"), None), (None, wide, 1), (2.0, None, 2)]
    assert rows_of(db.get_batches("SELECT * FROM t")) == expected
    assert rows_of(db.get_batches("SELECT avg(small) / 3 FROM t")) == [(1.75 / 3,)]
    export(s3, "SELECT max(wide) FROM t WHERE fixed = 1", file_format="json")
    assert json.loads(content(s3), parse_float=Decimal) == {"max": {"0": wide}}
    assert rows_of(db.get_batches("DELETE FROM t WHERE fixed = 1 RETURNING *")) == [expected[1]]


def test_postgres_columns_of_rarer_types_leave_the_others_theirs(database_of):
    db = database_of("postgres")
    db.run("CREATE TYPE mood AS ENUM ('ok')")
    [table] = db.get_batches(
        "SELECT 'ok'::mood AS a, NULL::int AS b, '1 day'::interval AS c, ARRAY['ñ'] AS d,"
        " 'infinity'::date AS e, '-infinity'::timestamp AS f, 'infinity'::timestamptz AS g"
    )
    last = datetime.max.replace(tzinfo=UTC)
    assert rows_of([table]) == [("ok", None, timedelta(1), ["ñ"], date.max, datetime.min, last)]
    assert table["b"].type == pa.int64()


@pytest.mark.parametrize("position", [2, 5000])
@pytest.mark.parametrize(
    ("usual", "odd", "expected"),
    [
        ("'a'", "0.123456789012", ("a", "0.123456789012")),
        ("0.5", str(2**62 + 1), ("0.5", str(2**62 + 1))),
        ("1", "0.5", (1, 0.5)),
        ("NULL", "'a'", (None, "a")),
        ("'a'", "x'ff'", (b"a", b"\xff")),
    ],
)
def test_a_sqlite_column_of_mixed_types_keeps_each_value(
    database_of, position, usual, odd, expected
):
    db = database_of("sqlite")
    db.run(
        "CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c"
        f" WHERE n < {position}) SELECT iif(n = {position}, {odd}, {usual}) AS a FROM c"
    )
    rows = rows_of(db.get_batches("SELECT * FROM t"))
    assert (rows[0][0], rows[-1][0], len(rows)) == (*expected, position)


def test_sqlite_is_read_in_bulk_unless_this_process_has_the_file_open(database_of):
    db = database_of("sqlite")
    db.run("CREATE TABLE t AS SELECT 1 AS n")
    query = (db.path, db._address(mode="ro"), "SELECT n FROM t WHERE n > ?", [0])
    assert rows_of(sqlite_batches.read_batches(*query)) == [(1,)]
    with closing(db.get_conn()):
        assert sqlite_batches.read_batches(*query) is None


def test_groups_gather_their_rows_from_every_batch(database_of, s3):
    database_of("postgres")
    query = COUNTING["postgres"].format(", nullif(n % 3, 2) AS g")
    export(s3, query, file_format="parquet", groupby_kwargs={"by": ["g"]})
    for label, first in {"0": 3, "1": 1, "nan": 2}.items():
        table = parquet.read_table(io.BytesIO(content(s3, f"out_{label}.parquet")))
        assert table["n"].to_pylist() == list(range(first, 60001, 3))


def test_rows_or_columns_that_would_overwrite_each_other_are_refused(database_of, s3):
    database_of("sqlite")
    query = "SELECT 'a_b' AS x, 'c' AS y UNION ALL SELECT 'a', 'b_c'"
    with pytest.raises(InputError, match=r"both be written to out_a_b_c\.csv"):
        export(s3, query, groupby_kwargs={"by": ["x", "y"]})
    with pytest.raises(InputError, match="2 columns called 'id'"):
        export(s3, "SELECT 1 AS id, 2 AS id", file_format="parquet")
    assert s3.list_keys() == []


def test_a_slash_in_a_text_or_a_comment_rounds_no_sum(database_of):
    query = "SELECT sum(12345678901234567.89), 'n/a' -- in/out"
    assert rows_of(database_of("postgres").get_batches(query)) == [
        (Decimal("12345678901234567.89"), "n/a")
    ]


def test_a_time_keeps_its_zone_outside_copy_too(database_of):
    db = database_of("postgres")
    db.run("CREATE TABLE t (at timetz)")
    inserted = db.get_batches("INSERT INTO t VALUES ('10:00+02') RETURNING at")
    assert rows_of(inserted) == [("10:00:00+02:00",)]


@pytest.mark.parametrize("options", [{}, {"date_format": "iso"}])
def test_a_decimal_is_an_exact_json_number_whatever_the_options(options):
    amounts = [Decimal("12345678901234567.89"), Decimal("0.00000001"), None]
    write("json", iter([pa.table({"a": amounts})]), options, file := io.BytesIO())
    assert list(json.loads(file.getvalue(), parse_float=Decimal)["a"].values()) == amounts


def test_a_sqlite_column_of_nulls_has_one_type_however_it_is_read(database_of):
    (db := database_of("sqlite")).run("CREATE TABLE t AS SELECT NULL AS note, 1 AS n")
    [in_bulk] = db.get_batches("SELECT * FROM t")
    [row_by_row] = db.get_batches("SELECT * FROM t WHERE n = :n", {"n": 1})
    assert in_bulk.equals(row_by_row)
