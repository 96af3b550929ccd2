"""Each case makes values in one kernel, and checks them in another that has only the checkpoint."""

import pytest

from tests.support.shells import Run, outline

FRAME = """
import numpy as np, pandas as pd
def make():
    return pd.DataFrame({
        'kind': pd.Categorical(['b', 'a', 'b'], ['b', 'a'], ordered=True),
        'at': pd.date_range('2024-03-30', periods=3, tz='Europe/Madrid'),
        'count': pd.array([1, None, 3], 'Int64'), 'text': ['x', None, 'z'],
        'mixed': [[1], {'a': 2}, 3.5], 'span': pd.period_range('2024', periods=3, freq='M'),
    }, index=pd.MultiIndex.from_product([['x'], [1, 2, 3]], names=['a', 'b']))
df = make()
daily = pd.Series(range(3), pd.date_range('2024', periods=3))
"""

CASES = {
    "pandas types": (
        FRAME,
        "pd.testing.assert_frame_equal(df, make()); assert daily.index.freq == 'D'\n"
        "df.loc[('x', 1), 'count'] = 5; daily.iloc[0] = 9",
    ),
    "frames that share memory stay apart": (
        "import numpy as np, pandas as pd\n"
        "df = pd.DataFrame(np.zeros((50_000, 2))); both = [df, df[:], df[0]]",
        "both[1].iloc[0, 0] = 1; df.iloc[1, 0] = 2\n"
        "assert both[0] is df and (df[0].sum(), both[1][0].sum(), both[2].sum()) == (2, 1, 0)",
    ),
    "an array sees writes to its frame": (
        "import numpy as np, pandas as pd\ndf = pd.DataFrame(np.zeros((3, 2))); a = df.to_numpy()",
        "df.iloc[0, 0] = 1; assert a[0, 0] == 1",
    ),
    "a list in a frame's cell": (
        "import pandas as pd\nitems = [1]; df = pd.DataFrame({'a': [items]})",
        "assert df.a[0] is items",
    ),
    "views": (
        "import numpy as np\n"
        "a = np.zeros((400, 300), order='F'); v = a[::-2, 1:].T; bits = a.T.view('u8')\n"
        "o = np.array([1, 'a', None]); tail = o[1:]; wide = np.broadcast_to(a[0], (2, 300))\n"
        "days = np.arange(3).astype('M8[D]'); day = days[1:]; m = np.ma.array(a[0], mask=False)\n"
        "records = np.zeros(2, 'i4,f8'); field = records['f1']; empty = a[:0]; one = np.array(1)",
        "v[0, 0] = 1; a[0, 0] = 2; tail[0] = 'b'; day[0] = days[0]; field[1] = 3\n"
        "assert a[-1, 1] == 1 and bits.any() and wide[1, 0] == m[0] == 2 and o[1] == 'b'\n"
        "assert days[1] == days[0] and records[1][1] == 3 and not wide.flags.writeable\n"
        "assert empty.shape == (0, 300) and one == 1",
    ),
    "polars and Arrow": (
        "import polars as pl, pyarrow as pa\n"
        "data = {'a': list(range(50_000))}; p = pl.DataFrame(data); t = pa.table(data)\n"
        "lazy = p.lazy().sum()",
        "assert p.equals(pl.DataFrame(data)) and t.equals(pa.table(data))\n"
        "assert lazy.collect().item() == sum(data['a'])",
    ),
    "a fitted pipeline": (
        "from sklearn import linear_model, pipeline, preprocessing, tree\n"
        "X, y, k = [[1.0], [2.0], [3.0]], [2, 4, 6], 1\n"
        "import numpy as np\n"
        "scale = preprocessing.FunctionTransformer(lambda x: np.array(x) * k)\n"
        "model = pipeline.make_pipeline(scale, linear_model.LinearRegression()).fit(X, y)\n"
        "steps = tree.DecisionTreeRegressor().fit(X, y)",
        "k = 2; assert round(model.predict([[4]])[0]) == 16 and model[0] is scale\n"
        "assert list(steps.predict(X)) == y",
    ),
    "a figure": (
        "import io; from matplotlib.figure import Figure\n"
        "fig = Figure(); ax = fig.subplots(); line, = ax.plot([1, 2])",
        "ax.plot([3]); fig.savefig(io.BytesIO())\n"
        "assert fig.axes == [ax] and ax.lines[0] is line and len(ax.lines) == 2",
    ),
    "a heat map": (
        "from matplotlib.figure import Figure\n"
        "fig = Figure(); image = fig.subplots().imshow([[0, 1]]); bar = fig.colorbar(image)",
        "image.set_clim(0, 5); assert bar.vmax == 5 and bar.ax in fig.axes",
    ),
    "a long chain": (
        "chain = None\nfor _ in range(900): chain = [chain]",
        "for _ in range(900): (chain,) = chain\nassert chain is None",
    ),
    "classes": (
        "import abc, collections, dataclasses, enum, functools, typing\n"
        "class Colour(enum.Enum):\n    RED = 1\n    def twice(self): return self.value * k\n"
        "class Base(abc.ABC):\n    @abc.abstractmethod\n    def size(self): return k\n"
        "@dataclasses.dataclass\nclass Row(Base):\n"
        "    colour: Colour\n    tags: list[str] = dataclasses.field(default_factory=list)\n"
        "    def size(self): return super().size() + 1\n"
        "    @functools.cached_property\n    def name(self): return self.colour.name\n"
        "class Pair(typing.NamedTuple):\n    a: int\n"
        "class Slim:\n    __slots__ = ('a',)\n"
        "k = 1; row = Row(Colour.RED); pair = Pair(1); slim = Slim(); slim.a = row",
        "k = 2; assert row == Row(Colour.RED) and row.colour is Colour.RED and row.size() == 3\n"
        "assert Colour(1).twice() == 2 and row.name == 'RED' and type(pair) is Pair\n"
        "assert slim.a is row and dataclasses.fields(Row)[0].default is dataclasses.MISSING",
    ),
    "static methods, protocols and new types": (
        "import typing\nk = 1; Id = typing.NewType('Id', int)\n"
        "class Sized(typing.Protocol):\n    def size(self) -> Id: ...\n"
        "class Tools:\n    @staticmethod\n    def rate(): return k",
        "k = 2; assert Tools().rate() == 2 and Id(1) == 1 and Sized.size",
    ),
    "functions": (
        "import functools\nk = 1; f = lambda: k\n"
        "@functools.lru_cache\ndef cached(): return k\n"
        "@functools.singledispatch\ndef kind(x): return k\n"
        "def pair():\n    n = 0\n    def up():\n        nonlocal n\n        n += 1\n"
        "    return up, lambda: n\nup, peek = pair()",
        "k = 2; up(); assert (f(), cached(), kind(0), peek()) == (2, 2, 2, 1)",
    ),
    "what belongs to a module or the shell": (
        "import os, sys, random; from random import random as draw\n"
        "env = os.environ; out = sys.stderr; ip = get_ipython(); names = globals()",
        "random.seed(1); assert draw() == random.Random(1).random()\n"
        "assert env is os.environ and out is sys.stderr and names is globals() is ip.user_ns",
    ),
    "big and circular containers": (
        "big = list(range(99_000)); box = {'big': big}; box['me'] = box; keys = box.keys()",
        "box['new'] = 1; assert box['big'] is big and box['me'] is box and 'new' in keys",
    ),
}


@pytest.mark.parametrize(("make", "check"), CASES.values(), ids=list(CASES))
def test_value(project, make, check):
    run = Run(project, outline(make=make, check=check))
    run.kernel().do("make")
    run.kernel().do("check")


@pytest.mark.parametrize("make", [make for make, _ in CASES.values()], ids=list(CASES))
def test_an_untouched_value_is_not_written_again(project, make):
    run = Run(project, outline(make, idle="pass", still="pass"))
    run.kernel().do("idle")
    run.kernel().do("still")
    assert (run.checkpoint("idle").chunks, run.checkpoint("still").chunks) == ({}, {})
