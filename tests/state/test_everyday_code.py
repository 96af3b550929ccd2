"""Code as analysts write it gives Run All's result after a retry, and in a new kernel."""

import re
import sys

import pytest

from tests.support.shells import Run, Stopped, new_shell, outline, run_cells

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
        "errors = [Bad(1), KeyError()]; errors[0].__cause__ = errors[1].__cause__ = OSError()",
        "errors.append(0); result = str(errors[0]), errors[0].a, [e.__cause__ for e in errors[:2]]",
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
    "NumPy's own NaN": (
        "import numpy as np, pandas as pd",
        "few = [np.nan, float('nan')]; many = few * 300; rows = [{'a': x} for x in many]\n"
        "df = pd.DataFrame({'a': [1, 'b', np.nan]})",
        "lists = few, many, [row['a'] for row in rows], df.a\n"
        "result = [sum(x is np.nan for x in each) for each in lists]",
    ),
    "a function in a polars expression": (
        "import polars as pl, warnings; warnings.simplefilter('ignore')",
        "rate = 1\ndef add(x): return x + rate\n"
        "apply = lambda f: pl.col('a').map_elements(f, return_dtype=pl.Int64)\n"
        "times = apply(lambda x: x * rate); plan = pl.LazyFrame({'a': [5]}).select(apply(add))",
        "rate += 1; del add; result = plan.select(times).collect().item()",
    ),
    "a part of an object that pickles as plain data": (
        "class Trace:\n"
        "    def __init__(self, data, chart=None): self.data, self.chart = data, chart\n"
        "    def __reduce__(self): return Trace, (dict(self.data),)\n"
        "    def __eq__(self, other): return self.data == other.data\n"
        "class Chart:\n    def __init__(self, rows, notes):\n"
        "        self.traces, self.notes = [Trace(row, self) for row in rows], notes\n"
        "    def __reduce__(self):\n"
        "        return Chart, ([{**t.data} for t in self.traces], [*self.notes])",
        "notes = []; chart = Chart([{'n': 0}], notes); held = {'first': chart.traces[0]}",
        "held['first'].data['n'] += 1; notes.append(1)\n"
        "result = chart.traces[0].data, chart.notes, held['first'].chart is chart",
    ),
    "views of a frame and of a dict": (
        "import pandas as pd, types",
        "df = pd.DataFrame({'a': [1, 2], 'on': pd.date_range('2024', periods=2)})\n"
        "index = df.index; monthly = df.resample('ME', on='on')\n"
        "limits = {'a': 0}; shown = types.MappingProxyType(limits)",
        "index.name = 'row'; df['a'] += 1; limits['a'] += 1\n"
        "result = df.index.name, monthly.a.sum().item(), shown",
    ),
    "an object that reads a variable as it loads": (
        "class Fit:\n    def __setstate__(self, state): vars(self).update(state); power",
        "fit = Fit(); fit.n = 1; power = 2",
        "fit.n += power; result = fit.n",
    ),
    "classes whose own code must not run again": (
        "import collections\ncalls = []\n"
        "class Doubled(list):\n    def append(self, x): super().append(2 * x)\n"
        "    def extend(self, xs): [*map(self.append, xs)]\n"
        "class Logged(dict):\n"
        "    def __setitem__(self, k, v): calls.append(k); super().__setitem__(k, v + 1)\n"
        "class Cents(float):\n    def __new__(cls, x): return super().__new__(cls, 100 * x)\n"
        "class Counted:\n    def __new__(cls): calls.append(0); return super().__new__(cls)\n"
        "class Tally(collections.Counter): pass",
        "a = Doubled(); a.append(1); b = Logged(); b['k'] = 1; c = Cents(2)\n"
        "d = [Counted() for _ in range(600)]; e = Tally('aab'); e.label = 'x'",
        "a.append(2); b['j'] = 2; d.pop(); result = a, b, c, len(calls), e, e.label",
    ),
    "attributes of a frame and of an array": (
        "import numpy as np, pandas as pd\nclass Metres(np.ndarray): pass",
        "df = pd.DataFrame({'a': [1]}); df.source = 'erp'; notes = df.attrs\n"
        "plain = np.ones(2); length = plain.view(Metres); length.unit = 'm'\n"
        "own = length.copy(); own.unit = 'km'; table = np.zeros(2, 'i4,f8'); row = table[1]",
        "notes['n'] = 1; plain += 1; own += 1; row['f1'] += 1\n"
        "result = df.source, df.attrs, length, length.unit, own, own.unit, table",
    ),
    "what a helper's functions keep": (
        "import helper",
        "prices = helper.prices('EU'); prices.append(1); helper.count()",
        "helper.prices('EU').append(2); helper.prices('US').append(3)\n"
        "result = prices, helper.prices('US'), helper.count()",
    ),
    "an array over a buffer": (
        "import array, numpy as np",
        "raw = array.array('d', [1, 2, 3]); tail = np.frombuffer(raw)[1:]",
        "raw[1] += 1; tail[1] += 1; result = raw, tail",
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
import functools, numpy, pandas
frame, rng = None, numpy.random.default_rng(0)
class Config: level = 1
@functools.lru_cache
def prices(region): return []
def count(calls=[]):
    calls.append(1)
    return len(calls)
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


# Each needs a library that is too large for CI.
WITH_EXTRAS = {
    "tensors with views and gradients": (
        "import torch; torch.manual_seed(0)",
        "net = torch.nn.Linear(2, 1); x = torch.rand(3, 2); row = x[1]; net(x).sum().backward()",
        "x += 1; net(x).sum().backward(); result = row, net.weight.grad, torch.rand(1)",
    ),
    "tensors that share memory with arrays": (
        "import torch, numpy",
        "t = torch.zeros(3, 2); column = t[:, 1].numpy()[1:]; box = {'a': numpy.zeros(99_000)}\n"
        "lent = torch.from_numpy(box['a'][2:5]); again = lent.numpy()",
        "t += 1; column += 1; lent += 1; again += 1; box['a'] += 1\n"
        "result = t, column, lent, again, box['a'][:6]",
    ),
    "the traces and axes of a plotly figure": (
        "import plotly.graph_objects as go, numpy; two = numpy.ones(2)",
        "fig = go.Figure([go.Bar(y=[1]), go.Bar(y=two)]); trace = fig.data[0]; both = fig.data\n"
        "axis = fig.layout.xaxis; marker = trace.marker; fig = fig.update_layout(width=300)",
        "trace.y += (3,); axis.title = 'x'; marker.color = 'red'; fig.update_traces(name='n')\n"
        "result = fig.data, fig.layout.xaxis, trace, both",
    ),
}


@pytest.mark.parametrize("name", WITH_EXTRAS)
def test_with_a_large_library(project, name):
    setup, a, b = cells = WITH_EXTRAS[name]
    pytest.importorskip(re.findall(r"\w+", setup)[1])
    expected, run = run_all(cells), Run(project, outline(setup, a=a, idle="pass", b=b))
    run.kernel().do("a")
    run.kernel().do("idle")
    kernel = run.kernel()
    assert isinstance(kernel.attempt("b", [b, "1 / 0"]), ZeroDivisionError)
    assert repr(kernel.do("b")["result"]) == expected


COME_APART = {
    "a part in a tuple": (
        "class Pair:\n    def __init__(self, rows): self.both = rows, 0\n"
        "    def __reduce__(self): return Pair, (list(self.both[0]),)\n"
        "whole = Pair([]); part = whole.both[0]"
    ),
    "a view of variable-width text": (
        "import numpy as np; whole = np.array(['a', 'b'], 'T'); part = whole[1:]"
    ),
    "a copy in a library's own pickle": (
        "import polars as pl; whole = {1: 2}; part = pl.col('a').map_elements(whole.get)"
    ),
}


@pytest.mark.parametrize("make", COME_APART.values(), ids=list(COME_APART))
def test_what_would_come_back_as_a_separate_copy_is_named(project, make):
    run = Run(project, outline(a=make, b="print(whole)", c="print(part)"))
    run.kernel().do("a")
    run.kernel().do("b")
    with pytest.raises(Stopped, match=r"needs 'part'.*shares data with 'whole'.*Clear 'a'"):
        run.kernel().do("c")
