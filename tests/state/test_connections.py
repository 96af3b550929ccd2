"""A connection that setup opens, an early task uses, and a later one needs again."""

import pytest

from tests.support.mariadb import PASSWORD, mariadb
from tests.support.shells import Run, Stopped, outline

CONNECTIONS = {
    "sqlite3": "import sqlite3; db = sqlite3.connect('a.db'); ask = lambda q: db.execute(q)",
    "sqlalchemy": "import sqlalchemy; db = sqlalchemy.create_engine('sqlite:///a.db').connect()\n"
    "ask = lambda q: db.exec_driver_sql(q)",
    "session": "import sqlalchemy.orm\n"
    "db = sqlalchemy.orm.Session(sqlalchemy.create_engine('sqlite:///a.db'))\n"
    "ask = lambda q: db.execute(sqlalchemy.text(q))",
    "psycopg": "import psycopg; db = psycopg.connect(where); ask = lambda q: db.execute(q)",
    "pymysql": "import pymysql; db = pymysql.connect(**where); cursor = db.cursor()\n"
    "def ask(q):\n    cursor.execute(q)\n    return cursor",
}
CREATE = "ask('create table t (x int)')"
INSERT = "ask('insert into t values (1)')"
COUNT = "count = ask('select count(*) from t').fetchone()[0]"


@pytest.fixture(scope="module")
def mariadb_server():
    with mariadb() as server:
        yield server


@pytest.fixture(params=CONNECTIONS)
def setup(request):
    where = request.getfixturevalue("postgres_url") if request.param == "psycopg" else ""
    if request.param == "pymysql":
        server = request.getfixturevalue("mariadb_server")
        where = {"host": "127.0.0.1", "port": server.port, "user": "tester"}
        where |= {"password": PASSWORD.encode(), "database": server.new_database().split("/")[-1]}
    return f"where = {where!r}\n{CONNECTIONS[request.param]}"


@pytest.mark.parametrize(
    ("earlier", "attempt", "expected"),
    [("db.commit()", INSERT, 2), ("pass", INSERT, 2), ("pass", f"db.commit(); {INSERT}", 2)],
    ids=["committed", "left open", "committed by the attempt"],
)
def test_a_retry_does_not_see_uncommitted_rows(project, setup, earlier, attempt, expected):
    first = f"{CREATE}; {INSERT}; {earlier}"
    kernel = Run(project, outline(setup, a=first, b=f"{INSERT}; {COUNT}; db.close()")).kernel()
    kernel.do("a")
    assert kernel.attempt("b", [f"{attempt}; ask('select nothing')"])
    assert kernel.do("b")["count"] == expected


def test_a_used_connection_is_opened_again(project, setup):
    work = {"a": f"{CREATE}; {INSERT}", "b": f"db.commit(); {COUNT}", "c": f"{COUNT}; db.close()"}
    run = Run(project, outline(setup, **work))
    run.kernel().do("a", "b")["db"].close()
    assert run.kernel().do("c")["count"] == 1


def test_a_resume_never_goes_on_without_uncommitted_rows(project, setup):
    run = Run(project, outline(setup, a=f"{CREATE}; db.commit(); {INSERT}", b=COUNT))
    run.kernel().do("a")["db"].close()
    with pytest.raises(Stopped, match=r"task 'a' has used it. Clear 'a'"):
        run.kernel().do("b")


@pytest.mark.parametrize("setup", ["pymysql"], indirect=True)
@pytest.mark.parametrize("before", ["pass", f"{INSERT}; db.commit()"])
def test_a_write_that_returns_rows_counts_as_one(project, setup, before):
    returning = f"{before}; ask('insert into t values (2) returning x')"
    count = COUNT.replace("from t", "from t where x = 2")
    run = Run(project, outline(setup, made=CREATE, a=returning, b=count))
    kernel = run.kernel()
    kernel.do("made", "a")
    assert kernel.attempt("b", [INSERT.replace("1", "2"), "1 / 0"])
    assert kernel.do("b")["count"] == 1
    kernel.shell.user_ns["db"].close()
    with pytest.raises(Stopped, match=r"task 'a' has used it. Clear 'a'"):
        run.kernel().do("b")


def test_a_resume_names_the_first_task_that_changed_its_session(project, postgres_url):
    setup = f"import psycopg; db = psycopg.connect({postgres_url!r})"
    read, change = "(one,) = db.execute('select 1').fetchone()", "db.execute('set timezone = 3')"
    run = Run(project, outline(setup, slow=read, a=change, b=read, c=f"{read}; db.close()"))
    run.kernel().do("slow", "a", "b")["db"].close()
    command = r"nbflow tasks clear sales --run 'my run' -t '\^a\$' --downstream"
    with pytest.raises(Stopped, match=command):
        run.kernel(known_as=("sales", "my run")).do("c")
    del run.states["a"], run.states["b"]
    assert run.kernel().do("a", "b", "c")["one"] == 1


def test_branches_share_an_engine(project):
    made = "import sqlalchemy; engine = sqlalchemy.create_engine('sqlite:///a.db')"
    use = ("with engine.connect() as c: one = c.exec_driver_sql('select 1').scalar()",)
    run = Run(project, outline(made, a=use, b=use, c=(*use, "a", "b")))
    run.kernel().do("a")
    run.kernel().do("b")
    assert run.kernel().do("c")["one"] == 1


KEYS = "region_name='eu-west-1', aws_access_key_id='a', aws_secret_access_key='b'"
CLIENTS = {
    "requests": ("import requests; c = requests.Session()", "c.headers['a']", "c.headers['a'] = 1"),
    "boto3": (
        f"import boto3; s = boto3.Session({KEYS}); c = s.client('s3')",
        "c.meta.region_name == s.region_name",
        "c.can_paginate('list_objects')",
    ),
}


@pytest.mark.parametrize(("made", "holds", "use"), CLIENTS.values(), ids=list(CLIENTS))
def test_a_client_comes_back(project, made, holds, use):
    run = Run(project, outline(made, a=use, b=f"result = {holds}"))
    run.kernel().do("a")
    assert run.kernel().do("b")["result"]


def test_branches_and_new_kernels_share_a_hook(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_STORE", "aws://a:b@/?region_name=eu-west-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    made = "from nbflow.operators.s3.hook import S3Hook; hook = S3Hook('store')"
    use = "region = hook.get_conn().meta.region_name"
    run = Run(project, outline(made, a=(use,), b=(use,), c=(use, "a", "b")))
    run.kernel().do("a")
    run.kernel().do("b")
    assert run.kernel().do("c")["region"] == "eu-west-1"
