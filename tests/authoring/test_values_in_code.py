"""A value given at trigger time stays text after code has decoded it, cut it up or passed it on."""

import base64
import html
import json
import shlex
import sqlite3
from contextlib import closing, suppress
from urllib.parse import quote, unquote

import pytest

from nbflow import BashOperator, trusted
from nbflow.authoring import scope, trigger_values
from nbflow.authoring.exceptions import AirflowException, UnsafeValue
from nbflow.operators.shell import SubprocessHook
from nbflow.operators.sql.checks import SQLTableCheckOperator
from nbflow.operators.sql.sqlite import SqliteHook
from tests.authoring.test_trigger_values import HOSTILE, bash, prepared
from tests.support.commands import write


@pytest.fixture(autouse=True)
def new_task_process(monkeypatch):
    for name in ("TRUSTED", "_settled"):
        monkeypatch.setattr(trigger_values, name, set())


def to_base64(text):
    return base64.b64encode(text.encode()).decode()


def from_base64(text):
    return base64.b64decode(text).decode()


def every_character(form):
    return lambda text: "".join(form.format(ord(each)) for each in text)


in_json = every_character("\\u{:04x}")
CODINGS = {
    "Base64": (to_base64, from_base64),
    "part of a token": (lambda v: f"v1.{to_base64(v)}.z", lambda v: from_base64(v.split(".")[1])),
    "Base64 among junk": (lambda v: "-!".join(to_base64(v)), from_base64),
    "hex": (lambda v: v.encode().hex(), lambda v: bytes.fromhex(v).decode()),
    "URL": (quote, unquote),
    "HTML": (every_character("&#{};"), html.unescape),
    "JSON": (lambda v: f'{{"a": "{in_json(v)}"}}', lambda v: json.loads(v)["a"]),
    "Base64 of JSON": (
        lambda v: to_base64(json.dumps([v])),
        lambda v: json.loads(from_base64(v))[0],
    ),
}


@pytest.mark.parametrize(("encode", "decode"), CODINGS.values(), ids=list(CODINGS))
def test_a_decoded_value_arrives_as_text(encode, decode, project):
    for value in HOSTILE:
        task, context = prepared(encode(value), change=decode, command="echo {{ pulled() }}")
        built = task.render_template(f'echo "in/{value}"', context, language="shell")
        assert (bash(task.command), bash(built)) == (value, f"in/{value}")
    with pytest.raises(UnsafeValue):
        prepared(encode("1 OR 1=1"), change=decode, statement="SELECT {{ pulled() }}")


WORDS = "{% for word in pulled() %}{{ word }} {% endfor %}"


@pytest.mark.parametrize("template", [f"echo {WORDS}", WORDS, "echo {{ pulled()[1] }} touch pwned"])
def test_a_value_cut_into_words_never_runs(template, project):
    for value in ("x ; touch pwned", "x > pwned", "x | tee pwned", "touch pwned"):
        with suppress(UnsafeValue):
            bash(prepared(value, change=str.split, command=template)[0].command)
        assert not (project.root / "pwned").exists(), value


def test_a_lone_operator_from_a_value_joins_no_command(project):
    task, context = prepared("a ; b")
    with pytest.raises(UnsafeValue):
        task.render_template("echo ; touch pwned", context, language="shell")
    assert task.render_template("cd .; ls | wc", context, language="shell") == "cd .; ls | wc"


@pytest.mark.parametrize("words", [WORDS, WORDS.replace("pulled()", "params.x.split()")])
def test_words_in_a_row_make_no_sql(words, project):
    with pytest.raises(UnsafeValue):
        prepared("0 OR 1", change=str.split, statement=f"SELECT 1 WHERE 5 = {words}")
    task, _ = prepared("price integer", change=str.split, statement=f"CREATE TABLE t ({words})")
    assert task.statement == "CREATE TABLE t (price integer )"


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("sed 's/a/{{ params.x }}/' in.txt", "b/;e touch pwned #"),
        ("sed -e 1d -e 's/a/{{ params.x }}/' in.txt", "b/;e touch pwned #"),
        ("sed -i .bak 's/a/{{ params.x }}/' in.txt", "b/;e touch pwned #"),
        ("sed -e 1d '{{ params.x }}' in.txt", "-es/a/b/;e touch pwned"),
        ("awk -F , -v a=1 '{{ params.x }}' in.txt", 'BEGIN {system("touch pwned")}'),
    ],
)
def test_a_value_adds_no_command_to_a_sed_or_awk_script(command, value, project):
    with pytest.raises(UnsafeValue):
        prepared(value, command=command)


@pytest.mark.parametrize(
    "command", ["""awk -v n="{{ params.x }}" 'BEGIN {print n}'""", 'sed -n 1p "{{ params.x }}"']
)
def test_sed_and_awk_take_any_value_beside_their_script(command, project):
    (project.root / (value := "O'Brien & Co (1).csv")).write_text(f"{value}\n")
    assert bash(prepared(value, command=command)[0].command) == value


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("out/{{ params.x }}.ipynb", "../../x"),
        ("out_{{ params.x | upper }}.ipynb", "a/../../x"),
        ("cat data/{{ params.x }}", "a b/../../../etc/passwd"),
        ("/srv/data/{{ params.x }}", "../private/a.csv"),
        ("{{ run_id }}.ipynb", "../x"),
    ],
)
def test_a_value_leads_no_path_out_of_the_project(template, value, project):
    for field in ("plain", "command"):
        with pytest.raises(UnsafeValue):
            prepared(value, run_id=value if "run_id" in template else "manual", **{field: template})


@pytest.mark.parametrize(
    "template",
    [
        "{{ params.x }}/b",
        "run --in={{ params.x }}",
        "in/{{ params.x }}",
        "/a/{{ params.x | trusted }}",
    ],
)
def test_a_whole_path_or_one_that_stays_inside_may_climb(template, project):
    assert "../a" in prepared("../a", plain=template)[0].plain


@pytest.fixture
def running_with(project, monkeypatch):
    def enter(value, **fields):
        task, context = prepared(value, **fields)
        monkeypatch.setattr(scope, "context_maker", lambda: context)
        return task

    return enter


@pytest.fixture
def hook(project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", f"sqlite:///{project.root}/shop.db")
    with closing(sqlite3.connect(project.root / "shop.db")) as db:
        db.executescript("CREATE TABLE t (a); INSERT INTO t VALUES ('New York'), ('O''Brien')")
    return SqliteHook("shop")


QUERIES = {
    "run": lambda hook, sql: hook.run([sql]),
    "get_first": lambda hook, sql: hook.get_first(sql),
    "get_df": lambda hook, sql: hook.get_df(sql),
    "get_df_by_chunks": lambda hook, sql: list(hook.get_df(sql, chunksize=1)),
    "iter_rows": lambda hook, sql: list(hook.iter_rows(sql)),
    "get_batches": lambda hook, sql: list(hook.get_batches(sql)),
    "insert_rows": lambda hook, sql: hook.insert_rows("t", [], preoperator=sql),
}


@pytest.mark.parametrize("query", QUERIES.values(), ids=list(QUERIES))
def test_a_hook_refuses_sql_that_a_value_has_joined(query, hook, running_with):
    running_with(value := "x' OR '1'='1")
    with pytest.raises(UnsafeValue, match="parameters="):
        query(hook, f"SELECT * FROM t WHERE a = '{value}'")


@pytest.mark.parametrize("value", ["New York", "O'Brien"])
def test_a_hook_takes_a_value_that_stays_text(value, hook, running_with):
    task = running_with(value, statement="SELECT a FROM t WHERE a = '{{ params.x }}'")
    doubled = value.replace("'", "''")
    assert hook.get_records(task.statement) == [(value,)]
    assert hook.get_records(f"SELECT max(a) FROM t WHERE a = '{doubled}'") == [(value,)]
    assert hook.get_records("SELECT a FROM t WHERE a = ?", [value]) == [(value,)]


@pytest.mark.parametrize(
    "value", ["EU, US", "l'été, d'accord", "C:\\new, D:\\old", '{"a": "EU", "b": [1, 2]}']
)
def test_a_hook_takes_the_pieces_of_a_value_that_code_has_quoted(value, hook, running_with):
    running_with(value)
    pieces = (*value.split(","), json.dumps(value))
    listed = ", ".join("'" + each.replace("'", "''") + "'" for each in pieces)
    assert hook.get_first(f"SELECT {listed}") == pieces


@pytest.mark.parametrize("value", ["a,x'or'y", "a,x') OR (1=1) --", "a\\,) OR 1=1 --"])
def test_a_hook_refuses_a_piece_that_ends_its_string(value, hook, running_with):
    running_with(value)
    listed = ", ".join(f"'{each}'" for each in value.split(","))
    with pytest.raises(UnsafeValue):
        hook.get_first(f"SELECT a FROM t WHERE a IN ({listed})")


@pytest.mark.parametrize("value", ["['a', 'b']", "For 'EU' only, it's late (see #12)"])
def test_a_hook_takes_a_value_that_shlex_has_quoted(value, running_with):
    running_with(value)
    command = shlex.join(["echo", f"name={value}"])
    assert SubprocessHook().run_command(["bash", "-c", command]).output == f"name={value}"


def test_a_list_that_code_has_split_and_quoted_stays_as_it_is(project):
    task, context = prepared("New York, Los Angeles, Kids' Town")
    for language, code in [
        ("shell", "echo 'New York' 'Los Angeles'"),
        ("sql", "SELECT 1 WHERE a IN ('New York', 'Los Angeles', 'Kids'' Town')"),
    ]:
        assert task.render_template(code, context, language=language) == code


def test_a_hook_runs_what_the_author_trusts(hook, running_with):
    running_with(value := "length(a) > 7")
    assert hook.get_records(f"SELECT a FROM t WHERE {trusted(value)}") == [("New York",)]
    task = running_with("length(a) < 8", plain="{{ params.x | trusted }}")
    assert hook.get_records(f"SELECT a FROM t WHERE {task.plain}") == [("O'Brien",)]


@pytest.mark.parametrize("file", ["sql/count.sql", "include/sql/count.sql", "dags/a/b/all.yaml"])
def test_sql_from_the_authors_file_is_not_taken_for_a_value(file, hook, running_with, project):
    write(project.root / file, sql := "SELECT count(a) FROM t")
    running_with("Please count (a new load) from t")
    assert hook.get_first(sql) == (2,)


@pytest.mark.parametrize(
    "run",
    [
        lambda code: SubprocessHook().run_command(["bash", "-c", code], cwd="."),
        lambda code: BashOperator(task_id="inner", bash_command=code, cwd=".").execute({}),
    ],
    ids=["hook", "operator called by hand"],
)
def test_a_command_made_in_python_runs_no_value(run, running_with, project):
    for value in HOSTILE:
        running_with(value)
        with suppress(AirflowException):
            run(f"echo {value}")
    running_with("a b")
    run("touch a b")
    assert {each.name for each in project.root.iterdir() if each.is_file()} == {"a", "b"}


def test_a_checks_own_sql_is_not_taken_for_a_value(hook, running_with):
    running_with("Again, in case when it ran min(ok) was wrong")
    checks = {"filled": {"check_statement": "a IS NOT NULL"}}
    check = SQLTableCheckOperator(task_id="check", conn_id="shop", table="t", checks=checks)
    assert check.execute({}) is None
