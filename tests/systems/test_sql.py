import io
import signal
import threading
from contextlib import closing
from datetime import date
from pathlib import Path

import pandas as pd
import pendulum
import pytest
from sqlalchemy import text

from nbflow.authoring.connection import Connection
from nbflow.authoring.exceptions import AirflowException, AirflowFailException, AirflowTaskTimeout
from nbflow.model.errors import InputError
from nbflow.operators.sql import checks
from nbflow.operators.sql.operators import PostgresOperator, SQLExecuteQueryOperator, SqlSensor
from nbflow.operators.sql.transfer import GenericTransfer
from tests.support.servers import wait_for

AWKWARD = "Robert'); DROP TABLE people; -- 100% \\ \t\n ñ😀"


@pytest.fixture
def people(db):
    db.run("CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, day DATE)")
    db.insert_rows("people", [(1, AWKWARD, date(2024, 3, 15)), (2, None, date(2024, 3, 8))])
    return db


def ids(db):
    return [row[0] for row in db.get_records("SELECT id FROM people ORDER BY id")]


def test_reading(people):
    query = f"SELECT id, name FROM people WHERE name = {people.placeholder}"
    assert people.get_records(query, [AWKWARD]) == [(1, AWKWARD)]
    assert people.get_records(query, ["' OR '1'='1"]) == []
    assert people.get_first("SELECT count(*) FROM people WHERE name LIKE '%Robert%'") == (1,)
    assert people.get_pandas_df(query, [AWKWARD]).to_dict("list") == {"id": [1], "name": [AWKWARD]}
    assert list(people.get_pandas_df(query, ["nobody"]).columns) == ["id", "name"]
    chunks = people.get_pandas_df_by_chunks("SELECT id FROM people ORDER BY id", chunksize=1)
    assert [chunk.id.tolist() for chunk in chunks] == [[1], [2]]
    engine = people.get_sqlalchemy_engine()
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT name FROM people WHERE id = :n"), {"n": 1}) == AWKWARD
    engine.dispose()
    assert people.test_connection() == (True, "Connection successfully tested")


def test_a_failure_leaves_nothing_half_applied(people):
    failing = ["DELETE FROM people", "INSERT INTO missing VALUES (1)"]
    for attempt in (
        lambda: people.run(failing),
        lambda: people.run(";".join(failing)),
        lambda: people.run(";".join(failing), split_statements=True),
        lambda: people.insert_rows("people", [(n,) for n in [*range(3, 2500), 1]], ["id"]),
    ):
        with pytest.raises(Exception, match="connection 'db'"):
            attempt()
        assert ids(people) == [1, 2]
    if people.conn_type != "mysql":  # Where a DROP commits by itself.
        with pytest.raises(Exception, match="missing"):
            people.run(["DROP TABLE people", "SELECT * FROM missing"])
        assert ids(people) == [1, 2]
    with pytest.raises(Exception, match="missing"):
        people.run(failing, autocommit=True)
    assert ids(people) == []


def test_inserting_a_frame_and_replacing_rows(db):
    db.run(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {db.quote_name('order')} TEXT, n INTEGER)")
    frame = pd.DataFrame({"id": [1, 2], "order": ["a", None], "n": pd.array([None, 7], "Int64")})
    db.insert_rows("t", frame.itertuples(index=False), frame.columns)
    db.insert_rows("t", [(1, "b", 5)], ["ID", "order", "n"], replace=True)
    assert db.get_records("SELECT * FROM t ORDER BY id") == [(1, "b", 5), (2, None, 7)]


@pytest.mark.parametrize(
    "saved", [lambda b: b, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")]
)
def test_a_dump_loads_back(people, saved):
    before, dump = people.get_records("SELECT * FROM people ORDER BY id"), Path("dump.tsv")
    people.bulk_dump("people", dump)
    dump.write_bytes(saved(dump.read_bytes()))
    people.run("DELETE FROM people")
    people.bulk_load("people", dump)
    assert people.get_records("SELECT * FROM people ORDER BY id") == before
    with pytest.raises(Exception, match="missing"):
        people.bulk_dump("missing", "other.tsv")
    assert not list(Path().glob("*other*")) and not list(Path().glob(".*partial"))


def test_load_data_refuses_a_file_with_a_bad_row(database_of):
    db = database_of("mariadb")
    db.local_infile = True
    db.run("CREATE TABLE people (id INTEGER PRIMARY KEY)")
    Path("it's.tsv").write_text("1\n2\n")
    db.bulk_load("people", "it's.tsv")
    Path("it's.tsv").write_text("3\n1\n")
    with pytest.raises(Exception, match="Duplicate"):
        db.bulk_load("people", "it's.tsv")
    assert ids(db) == [1, 2]


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_wrong_password(database_of, kind):
    connection = database_of(kind).connection
    connection.password = "wrong-one"
    worked, message = connection.test_connection()
    assert not worked and "connection 'db'" in message and "password" in message


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_dict_rows_leave_frames_right(database_of, kind):
    db = database_of(kind)
    db.connection.extra = '{"cursor": "dictcursor"}'
    assert db.get_records("SELECT 1 AS n") == [{"n": 1}]
    assert db.get_pandas_df("SELECT 1 AS n").n.tolist() == [1]
    assert [chunk.n[0] for chunk in db.get_df_by_chunks("SELECT 1 AS n", chunksize=1)] == [1]


def test_a_postgres_uri_keeps_the_extras():
    uri = "postgresql://me:p%40ss@db:5432/shop?sslmode=verify-full"
    assert Connection("db", uri=uri).get_hook().get_uri() == uri


def test_trying_a_mistyped_file_does_not_create_it():
    assert not Connection("db", "sqlite", host="typo.db").test_connection()[0]
    assert not Path("typo.db").exists()


def test_postgres_means_what_it_does_with_psycopg2(database_of):
    db = database_of("postgres")
    assert db.get_first("SELECT 1; SELECT 'b' IN %s, %s", [("a'", "b"), "x"]) == (True, "x")
    settings = {"search_path": "a, b"}
    task = PostgresOperator(
        task_id="t", postgres_conn_id="db", sql="SHOW search_path", runtime_parameters=settings
    )
    assert task.execute({}) == [("a, b",)]


def test_a_postgres_cursor_copies_as_in_psycopg2(database_of):
    with database_of("postgres").transaction() as conn:
        cursor, saved = conn.cursor(), io.StringIO()
        cursor.execute("CREATE TEMP TABLE towns (id int, name text)")
        cursor.copy_expert("COPY towns FROM STDIN CSV", io.StringIO("\ufeff1,Cádiz\n"))
        cursor.copy_from(io.BytesIO(b"-;2\n"), "towns", ";", "-", columns=["name", "id"])
        cursor.copy_expert("COPY towns TO STDOUT CSV", saved)
    assert saved.getvalue() == "1,Cádiz\n2,\n"


def test_what_a_query_task_returns(db):
    def result(sql, **options):
        return SQLExecuteQueryOperator(task_id="t", conn_id="db", sql=sql, **options).execute({})

    script = "\ufeffSELECT ';';\r\n-- two; then\r\nSELECT 2;\r\n-- the end"
    assert result(script, split_statements=True) == [(2,)]
    assert result(script, split_statements=True, return_last=False) == [[(";",)], [(2,)]]
    assert result(["CREATE TABLE t (a INTEGER)", "SELECT * FROM t"]) == [None, []]
    with pytest.raises(InputError, match="no SQL"):
        result(" ")


def column(measure, **rule):
    return {"table": "people", "column_mapping": {"id": {measure: rule}}}


def table(statement, **options):
    return {"table": "people", "checks": {"a check": {"check_statement": statement}}, **options}


def interval(limit):
    metrics = {"MAX(id)": limit}
    return {"table": "people", "date_filter_column": "day", "metrics_thresholds": metrics}


def threshold(high):
    return {"sql": "SELECT 2", "min_threshold": "SELECT 1", "max_threshold": high}


PASSING_AND_FAILING = [
    (checks.SQLCheckOperator, {"sql": "SELECT 1, 2"}, {"sql": "SELECT 1, 0"}),
    (checks.SQLCheckOperator, {"sql": "SELECT 1"}, {"sql": "SELECT 1 FROM people WHERE id = 9"}),
    (
        checks.SQLValueCheckOperator,
        {"sql": "SELECT 10.5", "pass_value": "10", "tolerance": 0.1},
        {"sql": "SELECT 10.5", "pass_value": 10},
    ),
    (checks.SQLThresholdCheckOperator, threshold(2), threshold(1.5)),
    (checks.SQLIntervalCheckOperator, interval(2.1), interval(2)),
    (checks.SQLColumnCheckOperator, column("max", leq_to=2), column("max", less_than=2)),
    (checks.SQLColumnCheckOperator, column("null_check", equal_to=0), column("min", geq_to=2)),
    (checks.SQLTableCheckOperator, table("COUNT(*) = 2"), table("id < 2")),
    (checks.SQLTableCheckOperator, table("id < 2", partition_clause="id = 1"), table("1 = 0")),
]


def test_checks(people):
    for kind, passing, failing in PASSING_AND_FAILING:
        kind(task_id="t", conn_id="db", **passing).execute({"ds": "2024-03-15"})
        task = kind(task_id="t", conn_id="db", retry_on_failure=False, **failing)
        with pytest.raises(AirflowFailException):
            task.execute({"ds": "2024-03-15"})


def test_sensor(people):
    def poke(condition, **options):
        sql = f"SELECT id FROM people WHERE {condition}"
        return SqlSensor(task_id="t", conn_id="db", sql=sql, **options).poke({})

    assert poke("id = 1") and not poke("id = 9") and not poke("id = 1", success=lambda n: n > 1)
    with pytest.raises(AirflowException, match="no rows"):
        poke("id = 9", fail_on_empty=True)
    with pytest.raises(AirflowException, match="failure"):
        poke("id = 1", failure=bool)


def test_values_from_frames_and_from_a_run_are_bound_as_what_they_are(people):
    query = f"SELECT id FROM people WHERE id = {people.placeholder} AND day = {people.placeholder}"
    given = [pd.Series([1])[0], pendulum.date(2024, 3, 15)]
    assert people.get_records(query, given) == [(1,)]
    assert people.get_pandas_df(query, given).id.tolist() == [1]


def test_rows_given_as_dicts_go_by_name(people):
    people.insert_rows("people", [{"name": "Ada", "id": 3, "more": 0}], ["id", "name"])
    assert people.get_first("SELECT name FROM people WHERE id = 3") == ("Ada",)
    with pytest.raises(InputError, match="tuple"):
        people.insert_rows("people", [{"id": 4, "name": "", "day": None}])


@pytest.mark.parametrize(
    ("kind", "sleep", "running"),
    [
        ("postgres", "pg_sleep(170)", "pg_stat_activity WHERE state = 'active' AND query"),
        ("mariadb", "sleep(170)", "information_schema.processlist WHERE info"),
    ],
)
def test_a_statement_is_cancelled_when_its_task_times_out(database_of, kind, sleep, running):
    db = database_of(kind)

    def is_running():
        return db.get_first(f"SELECT count(*) FROM {running} = 'SELECT {sleep}'")[0]

    def interrupt():
        wait_for(is_running)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def time_out(*ignored):
        raise AirflowTaskTimeout("Timed out.")

    previous = signal.signal(signal.SIGUSR1, time_out)
    threading.Thread(target=interrupt).start()
    with pytest.raises(AirflowTaskTimeout, match="connection 'db'"):
        db.run(f"SELECT {sleep}")
    signal.signal(signal.SIGUSR1, previous)
    wait_for(lambda: not is_running(), "the statement's end", 4)


def test_a_postgres_connection_has_psycopg2s_habits(database_of):
    with closing(database_of("postgres").get_conn()) as conn:
        with conn, conn.cursor() as cursor:
            values = cursor.mogrify("(%s)", ["it's"]).decode(conn.encoding)
            cursor.execute(f"CREATE TABLE t (name) AS VALUES {values}")
        conn.set_isolation_level(0)
        conn.cursor().execute("VACUUM t")
        row = conn.cursor(cursor_factory=type("DictCursor", (), {})).execute("TABLE t").fetchone()
        assert (row[0], row["name"], dict(row)) == ("it's", "it's", {"name": "it's"})


def test_a_transfer_replaces_all_rows_or_none(people, connect):
    connect("source", conn_type="sqlite", host="source.db")

    def transfer(sql, **options):
        places = {"source_conn_id": "source", "destination_conn_id": "db"}
        places |= {"destination_table": "people", "insert_args": {"target_fields": ["id"]}}
        task = GenericTransfer(
            task_id="t", sql=sql, preoperator="DELETE FROM people", **places, **options
        )
        task.execute({})

    with pytest.raises(Exception, match=r"missing \(connection 'source'\)$"):
        transfer(["SELECT 5", "SELECT * FROM missing"])
    assert ids(people) == [1, 2]
    transfer("VALUES (5), (6), (7)", page_size=2, rows_processor=lambda rows: rows[:1])
    assert ids(people) == [5, 7]


def test_an_array_of_dates_and_a_row_that_was_read_can_be_parameters(database_of):
    from nbflow.operators.sql.psycopg2_ways import DictRow

    db, days = database_of("postgres"), pd.to_datetime(["2024-03-15"]).as_unit("ns").to_numpy()
    assert db.get_first("SELECT '2024-03-15'::timestamp = ANY(%s)", [days]) == (True,)
    assert db.get_first("SELECT %s, %s", DictRow(["a", "b"], [1, "x"])) == (1, "x")
