import pytest

from nbflow.notebook.analysis.outline import Block, Outline
from nbflow.notebook.branches import find_edges
from tests.support.shells import Run, Stopped, outline

# Setup, the task above, a branch that names no task, and the label of its edge if it gets one.
EDGES = {
    "a read": ("", "x = 1", "y = x", "x"),
    "a name used again": ("", "x = 1", "x = 2; y = x", None),
    "a loop's name": ("", "for i in [1]: print(i)", "for i in [2]: print(i)", None),
    "a name bound on one path": ("", "x = 1", "if k: x = 2\ny = x", "x"),
    "a name bound on both": ("", "x = 1", "if k: x = 2\nelse: x = 3\ny = x", None),
    "locals": ("", "x = i = 1", "def f(x): return [i for i in x]\nf([])", None),
    "two readers": ("df = read()", "df.head(); a = df.sum()", "b = df.mean()", None),
    "one module": ("import time", "time.sleep(1)", "time.sleep(1)", None),
    "one function": ("def f(x): return x", "a = f(1)", "b = f(2)", None),
    "an item": ("d = {}", "d['a'] = 1", "y = d", "d"),
    "in place": ("df = read()", "df.dropna(inplace=True)", "y = df", "df"),
    "a deletion": ("x = 1", "del x", "y = x", "x"),
    "an alias": ("a = []; b = a", "b.append(1)", "y = a", "a"),
    "a function's read": ("def f(): return k", "k = 2", "y = f()", "k"),
    "a function's write": ("def f():\n global k\n k = 2", "f()", "y = k", "k"),
    "a method's read": ("class C:\n def m(s): return k\no = C()", "k = 2", "y = o.m()", "k"),
    "an argument": ("def f(x): x.append(1)\nl = []", "f(l)", "y = l", "l"),
    "a magic": ("", "%time x = 1", "!echo {x}", "x"),
    "a cell magic": ("", "%%time\nx = 1", "%%capture out\nprint(x)", "x"),
    "a query": ("", "limit = 1", "df.query('a > @limit')", "limit"),
    "%run": ("", "%run lib.py", "y = k", "k"),
    "%run of a file to come": ("", "%run later.py", "y = k", ""),
    "a star import": ("", "from math import *", "y = pi", ""),
    "exec": ("", "exec('k = 1')", "y = k", "k"),
    "globals()": ("", "k = 1", "y = globals()['k']", "k"),
    "a connection": ("db = connect()", "a = read(db)", "b = read(db)", "db"),
    "a figure": ("fig, ax = plt.subplots()", "ax.plot([])", "fig.savefig('a')", "fig"),
    "seeded numbers": (
        "import random as r; r.seed(1)",
        "a = r.random()",
        "b = r.random()",
        "random numbers",
    ),
    "a seed each": ("import random as r", "r.seed(1); r.random()", "r.seed(2); r.random()", None),
    "unseeded numbers": ("import random as r", "a = r.random()", "b = r.random()", None),
    "the folder": ("import os", "os.chdir('a')", "open('b')", "process settings"),
    "a broken cell": ("", "x = (", "y = x", None),
}


@pytest.mark.parametrize(("setup", "a", "b", "label"), EDGES.values(), ids=list(EDGES))
def test_edge(tmp_path, setup, a, b, label):
    (tmp_path / "lib.py").write_text("k = 1")
    given = Outline((setup,), (Block("a", (a,), ()), Block("b", (b,), ())), str(tmp_path))
    assert find_edges(given)["b"].get("a") == label


def side_by_side(project, setup, a, b, join):
    run = Run(project, outline(setup, a=(a,), b=(b,), join=(join, "a", "b")))
    assert run.outline.tasks[1].upstream == ()
    run.kernel().do("b")
    return run.kernel().do("a", "join")


JOINS = {
    "the lower binding wins": ("x = 0", "x = 1", "x = 0", "x == 0"),
    "both keep one object": ("base = []", "p = [base]", "q = [base]", "p[0] is q[0] is base"),
    "functions and classes": (
        "k = 1; f = lambda: k\nclass C: pass\no = C()",
        "mine = C()",
        "k = 2; seen = f(), isinstance(o, C)",
        "seen == (2, True) and f() == 2 and type(mine) is type(o) is C",
    ),
    "frames from one frame": (
        "import pandas as pd; df = pd.DataFrame({'a': [1, 2], 'b': [3, 4]})",
        "part = df[['a']]; top = df.groupby('a').b.sum().max()",
        "df.loc[0, 'a'] = 5; df = df.dropna()",
        "(part.a.sum(), df.a.sum(), top) == (3, 7, 4)",
    ),
    "unseeded branches draw apart": (
        "import random",
        "x = random.random()",
        "y = random.random()",
        "x != y",
    ),
}


@pytest.mark.parametrize(("setup", "a", "b", "holds"), JOINS.values(), ids=list(JOINS))
def test_join(project, setup, a, b, holds):
    assert side_by_side(project, setup, a, b, f"result = {holds}")["result"]


CONFLICTS = {
    "a hidden change": ("import operator; l = []", "_ = operator.iadd(l, [1])", "n = len(l)", "l"),
    "a kept reference": ("l = []", "kept = dict(l=l)", "l.append(1)", "l"),
    "a hidden draw": (
        "import numpy as np, pandas as pd; np.random.seed(1); s = pd.Series(range(9))",
        "kept = s.sample()",
        "other = s.sample()",
        "NumPy's random numbers",
    ),
}


@pytest.mark.parametrize(("setup", "a", "b", "name"), CONFLICTS.values(), ids=list(CONFLICTS))
def test_conflict(project, setup, a, b, name):
    with pytest.raises(Stopped, match=f"{name}['\"].*Add the tag after:a to 'b'"):
        side_by_side(project, setup, a, b, "print(kept)")
