"""Values given at trigger time stay text, as a real shell and a real database read them."""

import ast
import shlex
import sqlite3
import subprocess
from contextlib import suppress

import pytest

from nbflow import DAG, BaseOperator, Param
from nbflow.authoring.context import build_context
from nbflow.authoring.exceptions import UnsafeValue
from nbflow.authoring.specs import dag_spec
from nbflow.model.base import utcnow
from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.states import RunState, RunType


class Code(BaseOperator):
    template_fields = ("command", "statement", "plain")
    shell_fields, sql_fields = ("command",), ("statement",)

    def __init__(self, command=None, statement=None, plain=None, conn_id=None, **kwargs):
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.command, self.statement, self.plain = command, statement, plain


class HiveCode(Code):
    escapes_with_backslash = True


class WrittenForAirflow(Code):
    shell_fields = sql_fields = ()
    template_fields_renderers = {"command": "bash", "statement": "sql"}


def prepared(value, run_id="manual", kind=Code, change=str, **fields):
    macros = {"built": lambda: f"in/{value}", "pulled": lambda: change(value)}
    with DAG(
        "d", params={"x": "default", "own": Param("a | tr a b")}, user_defined_macros=macros
    ) as dag:
        task = kind(task_id="t", **fields)
    dag.fileloc = "d.py"  # What stands in this file would count as the author's own text.
    context = context_of(task, dag, value, run_id)
    task.render_template_fields(context)
    return task, context


def context_of(task, dag, value, run_id):
    run = RunRecord(
        1, "d", run_id, "", RunType.MANUAL, RunState.RUNNING, utcnow(), utcnow(), conf={"x": value}
    )
    return build_context(dag_spec(dag, "d.py"), run, TaskRecord(1, task.task_id), dag)


def bash(command):
    return subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout[:-1]


HOSTILE = [
    "x; touch pwned",
    "$(touch pwned)",
    "`touch pwned`",
    "'; touch pwned; '",
    '"; touch pwned; "',
    "x\ntouch pwned",
    "x > pwned",
    "\\'; touch pwned #",
    "a touch pwned",
    "x[$(touch pwned)]",
]
PASSED = [
    "echo {{ params.x }}",
    "echo '{{ dag_run.conf.x }}'",
    "echo \"{{ dag_run.conf.get('x') }}\"",
    "echo {{ params.x | quote }}",
    "echo {{ params.x | upper | lower }}",
    "echo {{ [params.x] | map('quote') | join(' ') }}",
    "{% macro say(v) %}echo '{{ v }}'{% endmacro %}{{ say(params.x) }}",
    "{% set y = params.x[:99] ~ '' %}echo {{ y | lower }}",
    "{% for v in dag_run.conf.values() %}echo {{ v | lower }}{% endfor %}",
    "V={{ params.x }} bash -c 'echo \"$V\"'",
]
PASSED_OR_REFUSED = [
    "{{ params.x }}",
    "true && {{ params.x }}",
    "true && \\\n {{ params.x }}",
    "V=$(date) {{ params.x }}",
    "{ {{ params.x }}; }",
    "bash <<END\n{{ params.x }}\nEND",
    "{% set y = params.x | lower %}{{ params.own }}; echo {{ y }}",
    "eval echo {{ params.x }}",
    'bash -c "echo {{ params.x }}"',
    "sh -c '{{ params.x }}'",
    "echo echo {{ params.x }} | sh",
    'echo "echo {{ params.x }}" | /bin/bash',
    "cat <<END\n{{ params.x }}\nEND",
    'echo "$(echo {{ params.x }})"',
    "echo $(echo {{ params.x }})",
    "echo `echo {{ params.x }}`",
    "echo $(( {{ params.x }} + 1 ))",
    "echo ${UNSET:-{{ params.x }}}",
    "echo a # {{ params.x }}",
    "echo \\{{ params.x }}",
    "echo {{ params | tojson }}",
    "echo {{ dag_run.conf }}",
    "echo {{ params.x | reverse | reverse }}",
    "{% macro m(v) %}{{ v }}{% endmacro %}echo {{ m(params.x) }}",
    "echo {{ built() }} {{ built() | upper | lower }} {{ built()[:-1] }}",
    "eval {{ params.x }}",
    "timeout 5 {{ params.x }}",
    "bash -c 'cd . && {{ params.x }} '",
    "bash -c 'V={{ params.x }} true'",
    "{% filter lower %}echo {{ params.x }}{% endfilter %}",
]


@pytest.mark.parametrize("template", PASSED)
def test_a_value_reaches_the_command_as_it_was_given(template, project):
    for value in [*HOSTILE, "O'Brien", "a b", "https://a.example/?b=1&c=2", "{{ 1 + 1 }}"]:
        value = value.lower()
        assert bash(prepared(value, command=template)[0].command) == value
    assert not (project.root / "pwned").exists()


@pytest.mark.parametrize("option", ["--title ", "--job-name=", "-q --subject "])
def test_a_value_may_stand_in_a_sentence_that_an_option_takes(option, project):
    template = f'last() {{ echo "${{@: -1}}"; }}; last {option}"Sales of {{{{ params.x }}}}"'
    for value in [*HOSTILE, "O'Brien", "R&D (EU)"]:
        shown = bash(prepared(value, command=template)[0].command)
        assert shown.removeprefix(option) == f"Sales of {value}"
    assert not (project.root / "pwned").exists()


@pytest.mark.parametrize("template", PASSED_OR_REFUSED)
def test_a_value_never_runs(template, project):
    for value in [*HOSTILE, "touch pwned"]:
        try:
            bash(prepared(value, command=template)[0].command)
        except UnsafeValue as refusal:
            assert "env=" in str(refusal)
        assert not (project.root / "pwned").exists(), value


def test_ordinary_values_and_the_authors_text_are_written_as_they_are(project):
    for value in ("a b", "2024-03-15T00:00:00+00:00", "data/in.csv", "José", 7):
        command = prepared(value, command='bash -c "ls {{ params.x }}"')[0].command
        assert command == f'bash -c "ls {value}"'
    assert bash(prepared("x; y", command="echo {{ params.own }}")[0].command) == "b"
    assert bash(prepared("echo a | tr a c", command="{{ params.x | trusted }}")[0].command) == "c"


@pytest.mark.parametrize(
    "template",
    [
        "echo $(date) `date` {{ params.x }} 2>&1 {{ params.x }} &>{{ params.x }}",
        "find . -exec cp {} {{ params.x }} +",
        "cat <<END\n{{ params.x }}\nit's here\nEND",
        "all=({{ params.x }})",
        "{% if params.x %}{{ params.own }}{% endif %} {{ run_id }} {{ params.x }}",
        "{% set n = params.x %}{{ params.own }} {{ n }}",
    ],
)
def test_a_command_with_ordinary_values_is_what_plain_jinja_gives(template, project):
    task, _ = prepared("a b", command=template, plain=template)
    assert task.command == task.plain


@pytest.mark.parametrize(
    ("field", "template", "value"),
    [
        ("command", "{{ 'ls | wc' if params.x == 'all' else 'ls' }}", "all"),
        ("command", """curl -d '{"text": "{{ params.x }}"}'""", "Hello, world!"),
        ("command", """psql -c "SELECT 1 WHERE a LIKE '{{ params.x }}'" """, "New%"),
        ("statement", "{% for v in params.x %}{{ v }}{{ ',' if not loop.last }}{% endfor %}", "ab"),
        ("statement", "SELECT 1 {{ 'WHERE a = 1' if params.x == 'y' else '' }}", "y"),
        ("statement", "SELECT {{ {'d': 'date(at)', 'm': 'month(at)'}[params.x] }}", "d"),
        ("statement", "SELECT {{ params.x | join(',\n  ') }}", ["a", "b"]),
        ("statement", "SELECT {{ params.x }} FROM t", "*"),
        ("statement", "SELECT now() - INTERVAL {{ params.x }}", "7 day"),
        ("statement", '-- For {{ params.x }}\nSELECT "{{ params.x }}"', "Revenue (USD)"),
    ],
)
def test_everyday_templates_raise_no_false_alarm(field, template, value, project):
    task, _ = prepared(value, plain=template, **{field: template})
    assert getattr(task, field) == task.plain


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("SELECT {{ params.x if params.x else '1' }}", "1 OR 1"),
        ("SELECT {{ {'a': params.x}['a'] }}", "1 OR 1"),
        ("SELECT 1 /{{ params.x }}", "*"),
        ('SELECT "{{ params.x }}"', 'a", "b'),
        ("SELECT 1 -- {{ params.x }}", "a\n, 2"),
    ],
)
def test_what_only_resembles_an_everyday_template_is_refused(template, value, project):
    with pytest.raises(UnsafeValue):
        prepared(value, statement=template)


def test_a_run_id_stays_text(project):
    task, _ = prepared(1, "x; touch pwned", command="echo {{ run_id | upper }} {{ ti.run_id }}")
    assert bash(task.command) == "X; TOUCH PWNED x; touch pwned"


@pytest.mark.parametrize("value", ["x; touch pwned", "{{ 6 * 7 }}", "a {% if %}"])
def test_a_command_built_in_python_neither_runs_nor_renders_the_value(value, project):
    task, context = prepared(value, plain="{{ params.x }}")
    command = task.render_template(f"echo {value} {{{{ run_id }}}}", context, language="shell")
    assert (task.plain, bash(command)) == (value, f"{value} manual")


def select(value, template):
    return sqlite3.connect(":memory:").execute(prepared(value, statement=template)[0].statement)


@pytest.mark.parametrize("value", ["O'Brien", "x' OR '1'='1", "'; DROP TABLE t; --", "a b", "''"])
def test_a_value_stays_inside_a_sql_string(value, project):
    assert select(value, "SELECT '{{ params.x }}'").fetchall() == [(value,)]
    doubled = """SELECT '{{ params.x | replace("'", "''") }}'"""
    assert select(value, doubled).fetchall() == [(value,)]


@pytest.mark.parametrize("value", ["1 OR 1=1", "1; DROP TABLE t", "1 UNION SELECT 2", "1--", "1)"])
def test_sql_outside_a_string_is_refused(value, project):
    with pytest.raises(UnsafeValue, match="parameters="):
        select(value, "SELECT 1 WHERE 2 IN ({{ params.x }}) AND 1")


@pytest.mark.parametrize("value", ["2", "1, 2", "'a', 2", "2.0"])
def test_numbers_and_lists_go_into_sql(value, project):
    assert select(value, "SELECT 1 WHERE 2 IN ({{ params.x }})").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("value", "template"),
    [
        (["a", "O'Brien"], """{{ params.x | join("', '") }}"""),
        (["a", "O'Brien"], """{{ "','".join(params.x) }}"""),
        ("a,O'Brien", """{{ params.x | replace(",", "','") }}"""),
    ],
)
def test_the_quotes_that_an_author_puts_between_values_stay_quotes(value, template, project):
    assert select(value, f"SELECT '{template}'").fetchall() == [("a", "O'Brien")]
    whole = """SELECT {{ "'" ~ params.x | join("','") ~ "'" }}"""
    assert select(["a", "b"], whole).fetchall() == [("a", "b")]


@pytest.mark.parametrize(
    "fields",
    [
        {"statement": "# it's MySQL\nSELECT {{ params.x }} # that's all"},
        {"statement": "DO $$ BEGIN DELETE FROM t WHERE id = {{ params.x }}; END $$"},
        {"statement": r"SELECT 'it\'s', {{ params.x }}, 'a'"},
        {"statement": "SELECT {{ params.x }}", "kind": WrittenForAirflow},
        {"statement": "SELECT {{ params.x }}", "kind": HiveCode},
        {"command": 'psql -c "DELETE FROM t WHERE id = {{ params.x }}"'},
    ],
)
def test_words_are_refused_wherever_they_would_be_sql(fields, project):
    assert prepared("12", **fields)
    with pytest.raises(UnsafeValue):
        prepared("1 OR 1=1", **fields)


@pytest.mark.parametrize("fields", [{"kind": HiveCode}, {"conn_id": "{{ 'lake' }}"}])
def test_hive_and_bigquery_strings_are_escaped_with_backslashes(fields, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LAKE", "hiveserver2://127.0.0.1")
    template = r"""SELECT 'it\'s', '{{ params.x }}', "{{ params.x }}", '''{{ params.x }}'''"""
    for value in ("O'Brien", "'", "\\", 'a";\nb', "\\' OR 1=1 --"):
        statement = prepared(value, statement=template, **fields)[0].statement
        # Python reads these three kinds of string as BigQuery does.
        assert ast.literal_eval(statement.removeprefix("SELECT ")) == ("it's", value, value, value)


def test_a_pattern_matches_files_as_in_airflow(project):
    (project.root / "a.csv").touch()
    assert bash(prepared("*.csv", command="echo {{ params.x }}")[0].command) == "a.csv"


def test_one_value_does_not_hide_another_in_a_built_command(project):
    task, context = prepared(["-n a", "a; touch pwned"])
    bash(task.render_template("echo -n a; touch pwned", dict(context), language="shell"))
    assert not (project.root / "pwned").exists()


def test_an_included_file_is_watched_too(project):
    (project.root / "part.sh").write_text("echo {{ run_id | lower }}")
    with DAG("d", template_searchpath=str(project.root)) as dag:
        task = Code(task_id="t", command="{% include 'part.sh' %}")
    task.render_template_fields(context_of(task, dag, "", "X; TOUCH PWNED"))
    assert bash(task.command) == "x; touch pwned"


CHANGES = {
    "capitals": lambda value: value.swapcase().replace("TOUCH PWNED", "touch pwned"),
    "first of a list": lambda value: value.split(",")[0],
    "rejoined": lambda value: " ".join(reversed(value.split(","))),
    "spaced out": lambda value: value.replace(" ", "  "),
    "sliced into a path": lambda value: f"in/{value[:-2]}",
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_value_that_code_has_changed_never_runs(change, project):
    for value in (f"{each},b" for each in HOSTILE):
        for template in ("echo {{ pulled() }}", "echo '{{ pulled() }}'", 'echo "{{ pulled() }}"'):
            with suppress(UnsafeValue):
                bash(prepared(value, change=change, command=template)[0].command)
            task, context = prepared(value)
            with suppress(UnsafeValue):
                built = template.replace("{{ pulled() }}", change(value))
                bash(task.render_template(built, context, language="shell"))
            assert not list(project.root.glob("pwned*")), (value, template)
    for value in ("0 or 1=1,2", "0 union select 1,2", "0) or (1,2"):
        with pytest.raises(UnsafeValue):
            prepared(value, change=change, statement="SELECT 1 WHERE 5 IN ({{ pulled() }})")


def test_a_changed_value_arrives_whole_where_it_can(project):
    def first(value):
        return value.split(",")[0].upper()

    fields = {"command": "echo {{ pulled() }}", "statement": "SELECT '{{ pulled() }}'"}
    task, context = prepared("O'Brien & Co,Smith", change=first, **fields)
    assert (bash(task.command), task.statement) == ("O'BRIEN & CO", "SELECT 'O''BRIEN & CO'")
    for language, built in {
        "shell": "echo " + shlex.quote("O'BRIEN & CO") + " | cat",
        "sql": "SELECT count(*) FROM t WHERE name IN ('O''BRIEN & CO', 'SMITH')",
    }.items():
        assert task.render_template(built, context, language=language) == built


def test_the_authors_code_is_not_taken_for_a_value_that_resembles_it(project):
    built = "SELECT count(*) FROM sales"
    (project.root / "d.py").write_text(f"query = {built!r}")
    task, context = prepared("The count (all rows) from sales, please")
    assert task.render_template(built, context, language="sql") == built


def test_a_value_of_the_largest_size_is_judged_in_good_time(project):
    task, _ = prepared("a " + "x" * 900_000, change=len, command="echo {{ pulled() }}")
    assert task.command == "echo 900002"
