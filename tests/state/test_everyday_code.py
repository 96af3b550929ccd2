"""Code as analysts write it gives Run All's result after a retry, and in a new kernel."""

import sys

import pytest

from tests.support.shells import Run, new_shell, outline, run_cells

# Setup, an earlier task, and the task that sets `result`.
SAVED = {
    "a closed file": (
        "",
        "with open('a.txt', 'w') as f: f.write('a')",
        "result = f.name, f.mode, f.closed",
    ),
    "matches": (
        "import re",
        "found = [re.fullmatch('a|(?P<n>ab)', 'ab'), *re.finditer(r'\\d', 'a1b2')]",
        "result = [(each.span(), each.groupdict()) for each in found]",
    ),
    "sqlite3 rows": (
        "import sqlite3",
        "db = sqlite3.connect(':memory:'); db.row_factory = sqlite3.Row\n"
        "rows = db.execute('select 1 as \"a b\"').fetchall(); db.close()",
        "result = [dict(row) for row in rows]",
    ),
    "finished futures": (
        "from concurrent.futures import ThreadPoolExecutor",
        "with ThreadPoolExecutor() as pool: futures = [pool.submit(abs, -1)]",
        "result = futures[0].result()",
    ),
    "widgets and their observers": (
        "import ipywidgets as w",
        "s = w.IntSlider(3); box = w.VBox([s, w.Dropdown(options='a b'.split())]); log = []\n"
        "s.observe(lambda change: log.append(change['new']), 'value')",
        "s.value += 1; result = log, box.children[0] is s, box.children[1].value",
    ),
    "what a cache remembers": (
        "import functools\ncalls = []\n@functools.lru_cache(typed=True)\n"
        "def f(*a, **k): calls.append(1); return []\n"
        "@functools.cache\ndef g(a): calls.append(2); return []",
        "f(1).append(1); f(1, 2, z=3).append(2); f(); g('a').append(3); g((1, 2))",
        "f(1).append(4); result = f(1), f(1, 2, z=3), f(), g('a'), g((1, 2)), calls",
    ),
    "a generic function": (
        "import functools\n@functools.singledispatch\ndef show(x): return 'any'",
        "@show.register\ndef for_int(x: int): return 'int'",
        "result = show(1), show('')",
    ),
    "a base that lists its classes": (
        "class Base:\n    names = []\n    def __init_subclass__(cls): Base.names.append(1)",
        "class A(Base): count = 0",
        "A.count += 1; result = Base.names, A.count",
    ),
    "errors with arguments of their own": (
        "class Bad(Exception):\n    def __init__(self, a): "
        "super().__init__(f'bad {a}'); self.a = a",
        "errors = [Bad(1)]",
        "errors.append(0); result = str(errors[0]), errors[0].a",
    ),
    "an object that delegates": (
        "class Config:\n    def __init__(self, d): self.d = d\n"
        "    def __getattr__(self, name): return self.d[name]",
        "config = Config({'a': 1})",
        "config.d['a'] += 1; result = config.a",
    ),
    "postponed annotations": (
        "from __future__ import annotations",
        "pass",
        "def f(x: Later): pass\nresult = f.__annotations__",
    ),
    "IPython's last result": ("", "1 + 1", "result = _\nresult * 5"),
    "a helper module's data": (
        "import helper\nfrom helper import rng",
        "frame = helper.load(); rng.random(); helper.Config.level += 1",
        "helper.Config.level += 1\n"
        "result = rng.random(), helper.Config.level, frame is helper.frame, frame.a.tolist()",
    ),
    "long lists of records": (
        "import dataclasses, datetime\n@dataclasses.dataclass\nclass P: x: list",
        "rows = [{'n': n, 'p': P([n]), 'on': datetime.date.min} for n in range(3500)]\n"
        "by_name = {str(n): (n, [n]) for n in range(1500)}\n"
        "last = rows[-1]; inner = rows[5]['p'].x\n"
        "pair = by_name['7']; rows[1200]['all'] = rows",
        "last['n'] += 1; inner.append(0); pair[1].append(0); rows[2500]['p'].x.append(0)\n"
        "result = rows[-1], rows[5], rows[2500], rows[1200]['all'] is rows, list(by_name.items())",
    ),
    "DuckDB, which reads variables": (
        "import duckdb, pandas; db = duckdb.connect()",
        "df = pandas.DataFrame({'a': [1, 2]}); db.sql('select * from df').fetchall()",
        "result = db.sql('select sum(a) from df').fetchall()",
    ),
}
ONLY_LIVE = {
    "an object that holds a lock": (
        "import threading, types",
        "seen = []; job = types.SimpleNamespace(lock=threading.Lock(), seen=seen, count=0)",
        "job.count += 1; seen.append(1); result = job.count, job.seen",
    ),
    "sqlite3 in memory": (
        "import sqlite3; db = sqlite3.connect(':memory:')",
        "db.executescript('create table t (x); insert into t values (1)')",
        "db.executescript('update t set x = x + 1; create table u (x)')\n"
        "result = db.execute('select x from t').fetchall(); db.commit()",
    ),
    "an engine in memory": (
        "import pandas, sqlalchemy; engine = sqlalchemy.create_engine('sqlite://')",
        "df = pandas.DataFrame({'x': [1]}); df.to_sql('t', engine)",
        "df.to_sql('t', engine, if_exists='append'); result = len(pandas.read_sql('t', engine))",
    ),
    "DuckDB in memory": (
        "import duckdb; db = duckdb.connect()",
        "db.execute('create table t as select 1 x; create view v as from t')",
        "db.execute('insert into t values (2); create table u (x int)')\n"
        "result = db.sql('select sum(x) from v').fetchall()",
    ),
    "a file being written": (
        "f = open('out.txt', 'w')",
        "f.write('a')",
        "f.write('b'); f.flush(); result = open('out.txt').read()",
    ),
}
HELPER = """
import numpy, pandas
frame, rng = None, numpy.random.default_rng(0)
class Config: level = 1
def load():
    global frame
    frame = pandas.DataFrame({'a': [1]})
    return frame
"""


@pytest.fixture(autouse=True)
def helper(project, monkeypatch):
    (project.root / "helper.py").write_text(HELPER)
    monkeypatch.syspath_prepend(project.root)
    yield
    sys.modules.pop("helper", None)


def run_all(cells):
    shell = new_shell()
    assert run_cells(shell, cells) is None
    sys.modules.pop("helper", None)
    return repr(shell.user_ns["result"])


@pytest.mark.parametrize("name", SAVED | ONLY_LIVE)
def test_after_a_retry(project, name):
    setup, a, b = cells = (SAVED | ONLY_LIVE)[name]
    expected, kernel = run_all(cells), Run(project, outline(setup, a=a, b=b)).kernel()
    kernel.do("a")
    assert isinstance(kernel.attempt("b", [b, "1 / 0"]), ZeroDivisionError)
    assert repr(kernel.do("b")["result"]) == expected


@pytest.mark.parametrize("name", SAVED)
def test_in_a_new_kernel(project, name):
    setup, a, b = cells = SAVED[name]
    expected, run = run_all(cells), Run(project, outline(setup, a=a, b=b))
    run.kernel().do("a")
    sys.modules.pop("helper", None)
    assert repr(run.kernel().do("b")["result"]) == expected


HIDDEN_READS = {
    "in DuckDB's SQL": ("import duckdb", "duckdb.sql('select * from x')"),
    "in SQL that is kept for later": ("import polars; q = 'select 1 from x'", "polars.sql(q)"),
    "where a binding may be passed over": ("", "with suppress(OSError): x = f()\nprint(x)"),
    "in a command": ("", "!echo {1 + x}"),
    "in a query of pandas": ("", "df.query(f'{column} > @x')"),
}


@pytest.mark.parametrize(("setup", "reader"), HIDDEN_READS.values(), ids=list(HIDDEN_READS))
def test_a_branch_waits_for_a_name_that_is_read_indirectly(setup, reader):
    assert outline(setup, a=("x = 1",), b=(reader,)).tasks[1].upstream == ("a",)


def test_branches_take_turns_at_pytorchs_seeded_numbers():
    draw = ("x = torch.rand(1)",)
    assert outline("import torch; torch.manual_seed(0)", a=draw, b=draw).tasks[1].upstream == ("a",)
    assert outline("import torch", a=draw, b=draw).tasks[1].upstream == ()


def test_tensors_keep_their_views_and_gradients(project):
    pytest.importorskip("torch")  # It is too large for CI.
    setup = "import torch; torch.manual_seed(0)"
    a = "net = torch.nn.Linear(2, 1); x = torch.rand(3, 2); row = x[1]; net(x).sum().backward()"
    b = "x += 1; net(x).sum().backward(); result = row, net.weight.grad, torch.rand(1)"
    expected, run = run_all((setup, a, b)), Run(project, outline(setup, a=a, b=b))
    run.kernel().do("a")
    assert repr(run.kernel().do("b")["result"]) == expected
