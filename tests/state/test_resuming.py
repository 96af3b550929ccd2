import decimal
import logging
import os
import shutil
import sys
import warnings

import numpy
import pandas
import pytest

from nbflow.model.errors import NbflowError
from nbflow.model.spec import TaskSpec
from nbflow.notebook.checkpoints import inspection
from nbflow.store import values
from tests.support.shells import Run, Stopped, new_shell, outline

DATABASE = "import sqlite3\npath = 'a.db'\ndb = sqlite3.connect(path)\npath = None\n"
MEMORY = "import sqlite3\ndb = sqlite3.connect(':memory:')\n"
TABLE = "db.execute('create table t (x)')\ndb.execute('insert into t values (1)')\ndb.commit()\n"
INSERT = "db.execute('insert into t values (1)'); db.commit()"
COUNT = "result = db.execute('select count(*) from t').fetchone()[0]"

# Setup, a task that is kept, a task that runs in a new kernel, and its result or its message.
UNSAVEABLE = {
    "a connection is opened again": (DATABASE + TABLE, INSERT, COUNT, 2),
    "with its settings": (
        DATABASE + "db.row_factory = sqlite3.Row",
        "pass",
        "result = db.execute('select 1 as a').fetchone()['a']",
        1,
    ),
    "and its cursor": (DATABASE + "c = db.cursor()", "pass", "result = c.connection is db", True),
    "a database in memory is filled again": (MEMORY + TABLE, "pass", COUNT, 1),
    "unless a task used it": (
        MEMORY + TABLE,
        INSERT,
        COUNT,
        "needs 'db'.*'a' has used it. Clear 'a'",
    ),
    "or only read it": (MEMORY + TABLE, COUNT, COUNT, 1),
    "a connection whose options a task changed": (
        DATABASE,
        "db.execute('pragma foreign_keys = on')",
        "db.commit()",
        "'a' has used it",
    ),
    "rows that an earlier task asked for": (
        DATABASE + TABLE + "c = db.cursor()",
        "c.execute('select x from t')",
        "result = c.fetchall()",
        "rows of an earlier query",
    ),
    "a cursor that is only passed on": (
        DATABASE + "c = db.cursor()",
        "c.execute('select 1')",
        "result = bool(c)",
        True,
    ),
    "a function that also empties a table is not called again": (
        "import sqlite3\ndef fresh():\n    db = sqlite3.connect('a.db')\n"
        "    db.executescript('drop table if exists t; create table t (x)')\n    return db\n"
        "db = fresh()",
        INSERT,
        COUNT,
        "could change files or tables",
    ),
    "nor a statement that removes the file": (
        "import os, sqlite3\ntry: os.remove('a.db')\nexcept OSError: pass\n"
        "finally: db = sqlite3.connect('a.db')",
        TABLE,
        COUNT,
        "could change files or tables",
    ),
    "DuckDB's own tables": (
        "import duckdb",
        "duckdb.sql('create or replace table t as select 1')",
        "duckdb.sql('from t')",
        "DuckDB's default connection.*Clear 'a'",
    ),
    "a generator stands where setup left it": (
        "g = (i for i in range(5))\nfirst = next(g)",
        "pass",
        "result = next(g)",
        1,
    ),
    "one that a task advanced": ("g = (i for i in [1, 2])", "next(g)", "next(g)", "needs 'g'"),
    "one that a task made": ("", "g = (i for i in [1])", "next(g)", "needs 'g'.*Clear 'a'"),
    "one that nothing needs": ("", "g = (i for i in [1])", "result = 1", 1),
    "one behind a function": ("def f(): return next(g)", "g = (i for i in [1])", "f()", "'g'"),
    "a lock": (
        "import threading\nlock = threading.Lock()",
        "with lock: pass",
        "result = lock.acquire(False)",
        True,
    ),
    "a file being read": ("f = open('in.txt')", "f.readline()", "f.readline()", "needs 'f'"),
    "a file not yet read": ("f = open('in.txt')", "pass", "result = f.read(1) == '1'", True),
    "a class that holds a lock": (
        "import threading",
        "class C:\n    lock = threading.Lock()\n    size = 3",
        "result = C.size",
        3,
    ),
}


@pytest.mark.parametrize(("setup", "a", "b", "expected"), UNSAVEABLE.values(), ids=list(UNSAVEABLE))
def test_unsaveable_value(project, setup, a, b, expected):
    (project.root / "in.txt").write_text("1\n2\n")
    run = Run(project, outline(setup, a=a, b=b))
    run.kernel().do("a")
    if isinstance(expected, str):
        with pytest.raises(Stopped, match=expected):
            run.kernel().do("b")
    else:
        assert run.kernel().do("b")["result"] == expected


def test_a_file_is_never_opened_for_writing_again(project):
    run = Run(project, outline("f = open('out', 'w')", a="f.write('a'); f.flush()", b="f.close()"))
    run.kernel().do("a")
    with pytest.raises(Stopped, match="needs 'f'"):
        run.kernel().do("b")
    assert (project.root / "out").read_text() == "a"


def test_a_retry_keeps_a_live_connection_and_undoes_the_rest(project):
    work = "items.append(2); C.extra = 1; line = f.readline()\n" + COUNT
    first = MEMORY + TABLE + "items = [1]; f = open('in.txt')\nclass C: pass"
    (project.root / "in.txt").write_text("1\n2\n")
    kernel = Run(project, outline(a=first, b="assert not hasattr(C, 'extra')\n" + work)).kernel()
    kernel.do("a")
    assert kernel.attempt("b", [work, "db = None; stray = 1; 1 / 0"])
    names = kernel.do("b")
    assert (names["items"], names["result"], names["line"]) == ([1, 2], 1, "1\n")
    assert "stray" not in names


def test_a_retry_never_goes_on_with_a_half_used_generator(project):
    make = "g = (i for i in [1, 1, 1])"
    kernel = Run(project, outline(make, a="total = sum(g)")).kernel()
    assert kernel.attempt("a", ["next(g); 1 / 0"])
    assert kernel.do("a")["total"] == 3

    kernel = Run(project, outline(a=make, b="total = sum(g)"), number=2).kernel()
    kernel.do("a")
    assert kernel.attempt("b", ["1 / 0"])
    assert kernel.attempt("b", ["next(g); 1 / 0"])
    with pytest.raises(Stopped, match="used it up"):
        kernel.do("b")


def test_the_process_is_set_up_as_it_was(project, monkeypatch):
    (project.root / "lib").mkdir()
    (project.root / "lib/own_helper.py").write_text("CONFIG = {}\nLEVEL = 0\n")
    change = """
import decimal, logging, os, sys, warnings, numpy, pandas
sys.path.insert(0, os.path.abspath('lib')); os.chdir('lib'); os.environ['COLOUR'] = 'red'
import own_helper; from own_helper import CONFIG
CONFIG['a'] = 1; own_helper.LEVEL = 2; decimal.getcontext().prec = 3
pandas.set_option('display.max_rows', 7); numpy.set_printoptions(precision=2)
warnings.filterwarnings('error', 'boom'); logging.root.setLevel(11)
"""
    run, path = Run(project, outline(a=change, b="pass")), list(sys.path)
    with pandas.option_context("display.max_rows", 60), numpy.printoptions():
        with warnings.catch_warnings(), decimal.localcontext(), numpy.printoptions():
            run.kernel().do("a")
        os.chdir(project.root)
        sys.path[:] = path
        pandas.reset_option("display.max_rows")
        logging.root.setLevel(logging.WARNING)
        del os.environ["COLOUR"], sys.modules["own_helper"]

        names = run.kernel().do("b")
        helper = sys.modules.pop("own_helper")
        assert (helper.CONFIG, helper.LEVEL) == ({"a": 1}, 2) and names["CONFIG"] is helper.CONFIG
        assert (os.getcwd(), os.environ["COLOUR"]) == (str(project.root / "lib"), "red")
        assert (pandas.options.display.max_rows, numpy.get_printoptions()["precision"]) == (7, 2)
        assert (decimal.getcontext().prec, logging.root.level) == (3, 11)
        with pytest.raises(UserWarning):
            warnings.warn("boom", stacklevel=1)


def test_additions_to_libraries_come_back(project):
    add = """
%precision 2
import pandas as pd
pd.Series.hello = lambda self: k
@pd.api.extensions.register_series_accessor('twice')
class Twice:
    def __init__(self, series): self.size = 2 * len(series)
"""
    use = "k = 5; s = pd.Series([1]); seen = s.hello(), s.twice.size"
    run = Run(project, outline(a=add, b=use))
    with numpy.printoptions():
        run.kernel().do("a")
        del pandas.Series.hello, pandas.Series.twice
        kernel = run.kernel()
        assert kernel.do("b")["seen"] == (5, 2)
    del pandas.Series.hello, pandas.Series.twice
    pandas.Series._accessors.discard("twice")
    assert kernel.shell.display_formatter.format(1 / 3)[0]["text/plain"] == "0.33"


def test_a_temporary_folder_that_ended_with_its_kernel_is_named(project):
    setup = "import os, tempfile\nscratch = tempfile.TemporaryDirectory()\nwork = scratch.name"
    run = Run(project, outline(setup, a="pass", b="found = os.path.exists(work)"))
    run.kernel().do("a")["scratch"].cleanup()
    with pytest.raises(Stopped, match="needs 'work', a temporary path"):
        run.kernel().do("b")


BIG = "import numpy as np, pandas as pd\ndf = pd.DataFrame(np.arange(400_000.0).reshape(-1, 2))"


def test_data_is_stored_once_and_xcoms_outlive_checkpoints(project):
    run = Run(
        project, outline(a=BIG, b="more = df.assign(c=True); n = 1", c="g = (n for _ in 'a')")
    )
    run.kernel().do("a", "b", "c")
    files = {p.stat().st_ino: p.stat().st_size for p in project.run_folder(1).glob("*/*")}
    assert 3_200_000 < sum(files.values()) < 3_800_000
    shutil.rmtree(project.run_folder(1) / "checkpoints")
    assert {task: set(found) for task, found in run.xcoms.items() if task} == {
        "a": {"df"},
        "b": {"more", "n"},
        "c": {"g"},
    }
    assert values.load(run.xcoms["b"]["more"], project).iloc[-1, 1] == 399_999
    with pytest.raises(NbflowError, match="generator couldn't be stored"):
        values.load(run.xcoms["c"]["g"], project)


@pytest.mark.parametrize("harm", ["deleted", "cut", "flipped"])
@pytest.mark.parametrize("pattern", ["a-*", "?" * 32])
def test_a_harmed_checkpoint_is_named_and_can_be_made_again(project, harm, pattern):
    run = Run(project, outline(a=BIG, b="last = df.iloc[-1, 1]"))
    run.kernel().do("a")
    (path,) = project.run_folder(1).glob(f"checkpoints/{pattern}")
    content = path.read_bytes()
    path.write_bytes(content[:-9] + (b"?" * 9 if harm == "flipped" else b""))
    if harm == "deleted":
        path.unlink()
    with pytest.raises(Stopped, match=r"checkpoint of task 'a'.*Clear 'a'"):
        run.kernel().do("b")
    del run.states["a"]
    run.kernel().do("a")
    assert run.kernel().do("b")["last"] == 399_999


def test_without_checkpoints_nothing_goes_on_from_a_wrong_state(project):
    run = Run(project, outline(a="items = [1]", b="items.append(2)"))
    kernel = run.kernel(enabled=False)
    kernel.do("a")
    assert kernel.attempt("b", ["items.append(2); 1 / 0"])
    for each in (kernel, run.kernel(enabled=False)):
        with pytest.raises(Stopped, match="switched off"):
            each.do("b")
    assert not (project.run_folder(1) / "checkpoints").exists()


def test_a_failure_can_be_inspected(project):
    failing = "def clean(rows):\n    size = len(rows)\n    1 / 0\nitems.append(2); clean(items)"
    run = Run(project, outline(a="items = [1]; g = (i for i in items)", b=failing))
    kernel = run.kernel()
    kernel.do("a")
    assert kernel.attempt("b")
    tasks, shell = [TaskSpec("a"), TaskSpec("b", upstream=("a",))], new_shell()
    shell.user_ns["mine"] = 1
    restored = inspection.restore(shell, project, 1, tasks, run.states, "b")
    assert (restored.frame, restored.frame_locals) == (
        "clean(), line 3",
        {"rows": [1, 2], "size": 2},
    )
    assert (shell.user_ns["items"], list(restored.missing)) == ([1, 2], ["g"])
    inspection.restore(shell, project, 1, tasks, run.states, "b", before=True)
    assert (shell.user_ns["items"], shell.user_ns["mine"]) == ([1], 1)
    assert inspection.lost_tasks(project, 1, tasks) == {}
    shutil.rmtree(project.run_folder(1) / "checkpoints")
    assert list(inspection.lost_tasks(project, 1, tasks)) == ["a", "b"]


@pytest.mark.parametrize(
    "lines", ["open('in.txt')", "map(str.strip, open('in.txt'))", "map(str, (c for c in 'h123'))"]
)
def test_a_retry_never_skips_the_lines_that_a_loop_had_read(project, lines):
    (project.root / "in.txt").write_text("head\n1\n2\n3\n")
    begin, work = f"lines = {lines}\nhead = next(lines)", "total = sum(map(int, lines))"
    kernel = Run(project, outline(begin, a=work)).kernel()
    assert kernel.attempt("a", ["next(lines); 1 / 0"])
    assert kernel.do("a")["total"] == 6

    kernel = Run(project, outline(a=begin, b=work), number=2).kernel()
    kernel.do("a")
    assert kernel.attempt("b", ["next(lines); 1 / 0"])
    with pytest.raises(Stopped, match="used it up"):
        kernel.do("b")


def test_a_retry_takes_back_the_first_tables_of_duckdbs_default_connection(project):
    fill = "duckdb.sql('create table if not exists r (x int); insert into r values (1)')"
    work = f"import duckdb\n{fill}\nrows = duckdb.sql('from r').fetchall()"
    kernel = Run(project, outline(a=work, b="duckdb.sql('drop table r')")).kernel()
    assert kernel.attempt("a", [work, "1 / 0"])
    assert kernel.do("a", "b")["rows"] == [(1,)]
