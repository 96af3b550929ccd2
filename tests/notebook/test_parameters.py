"""A value goes from a command line or a caller, through JSON, into a cell, and keeps its type."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbflow.model.errors import InputError
from nbflow.model.limits import CONF_BYTES, NESTING
from nbflow.model.params import checked_conf, from_json
from nbflow.model.spec import DagSpec, ParamSpec
from nbflow.notebook.document import without_outputs
from nbflow.notebook.injection import with_parameters
from nbflow.notebook.parameters import declared_parameters
from nbflow.notebook.plan import plan_notebook
from tests.support.notebooks import notebook

IMPORTS = """
import os, pandas as pd
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Literal, Optional
"""


def variables(*cells, values=None, texts=None):
    plan = plan_notebook(without_outputs(notebook(IMPORTS, *cells)))
    spec = DagSpec("n", "n.ipynb", "n.ipynb", "notebook", params=declared_parameters(plan))
    conf = json.loads(json.dumps(checked_conf(spec, values or {}, texts or {}), allow_nan=False))
    kinds = {param.name: param.kind for param in spec.params}
    namespace = {}
    for cell in with_parameters(plan, {k: from_json(v, kinds[k]) for k, v in conf.items()}).cells():
        exec(cell.code, namespace)
    return namespace


TEXTS = [
    ("p = 0.5", "2", 2.0),
    ("p = 'a=b'  # note", "007", "007"),
    ("p = True", " False", False),
    ("p = -1", "1e3", 1000),
    ("p = 60 * 5", "7", 7),
    ("p = 'x'", "'\"\\\n{{ 1 + 1 }}", "'\"\\\n{{ 1 + 1 }}"),
    ("p: Literal['x', 'y'] = 'x'", "y", "y"),
    ("p: Optional[int] = None", "3", 3),
    ("p: str | None = None", "3", "3"),
    ("p: int | None = None", "None", None),
    ("p: float = 1", "2.5", 2.5),
    ("p = None", "007", "007"),
    ("p = None", "7", 7),
    ("p = ['a']", "EU, US", ["EU", "US"]),
    ("p = ['90210']", "10001, 007", ["10001", "007"]),
    ("p: list[str] = []", "2030", ["2030"]),
    ("p = [0.5]", "1,2", [1.0, 2.0]),
    ("p = [1]", "1,2.5", [1, 2.5]),
    ("p = ['a']", "[1]", [1]),
    ("p = [date.today()]", "2030-01-31", [date(2030, 1, 31)]),
    ("p = (date.today(),)", '["2030-01-31"]', (date(2030, 1, 31),)),
    ("p = date.today().replace(day=1)", "2030-01-31", date(2030, 1, 31)),
    ("p = pd.Timestamp.now().normalize()", "2030-01-31", pd.Timestamp("2030-01-31")),
    ("p = (1, 2)", "[3, 4]", (3, 4)),
    ("p = {'a': 1}", "{'b': True}", {"b": True}),
    ("q, p = 1, 2.0", "3", 3.0),
    ("q = 1.5\np = q", "3", 3.0),
    ("p = date(2020, 1, 1)", "2030/1/31", date(2030, 1, 31)),
    ("p = date.today() - timedelta(days=1)", "20300131", date(2030, 1, 31)),
    ("p = datetime.now()", "2030-01-31 08:00", datetime(2030, 1, 31, 8)),
    ("p = date.today().isoformat()", "2030", "2030"),
    ("p = pd.Timestamp('2020-01-01')", "2030-01-31", pd.Timestamp("2030-01-31")),
    ("p = Path('a') / 'b'", "c", Path("c")),
    ("p = Decimal('1.10')", "2.50", Decimal("2.50")),
    ("p = os.environ.get('A', 'b')", "1", "1"),
]


@pytest.mark.parametrize(("default", "text", "expected"), TEXTS)
def test_text_takes_the_defaults_type(default, text, expected):
    value = variables(f"[parameters] {default}", texts={"p": text})["p"]
    assert repr(value) == repr(expected)


REFUSED = [
    ("p = [0.5]", {"p": "1,x"}, "items are each a number"),
    ("p = 0.5", {"p": "abc"}, "'p' must be a number"),
    ("p = 1", {"p": "1.5"}, "whole number"),
    ("p = 1", {"p": "1e999999999"}, "whole number"),
    ("p = True", {"p": "maybe"}, "true or false"),
    ("p = date.today()", {"p": "01/02/2030"}, "2030-01-31"),
    ("p: Literal['x', 'y'] = 'x'", {"p": "z"}, "one of 'x', 'y'"),
    ("region = 1", {"regoin": "1"}, "Did you mean 'region'"),
    ("p: int", {}, "no default"),
    ("p = ''", {"p": "x" * 2_000_000}, "limited to 1 MB"),
    ("p = []", {"p": "[" * 100 + "]" * 100}, "nested at most"),
]


@pytest.mark.parametrize(("default", "texts", "words"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_wrong_value_is_refused(default, texts, words):
    with pytest.raises(InputError, match=words):
        variables(f"[parameters] {default}", texts=texts)


def test_a_notebook_without_the_tag_takes_no_parameters():
    with pytest.raises(InputError, match=r"'n'.*tagged 'parameters'"):
        variables("n = 1", texts={"n": "2"})


def test_no_default_is_hidden_by_the_text_or_the_type_of_another():
    cell = """[parameters] s = "a=b"\nk: Literal["x", "y"] = "x"\n"""
    found = variables(cell, texts={"s": "c=d", "k": "y"})
    assert (found["s"], found["k"]) == ("c=d", "y")


def test_a_value_is_taken_up_to_the_limits_and_refused_just_past_them():
    def conf(value):
        return checked_conf(DagSpec("d", "d.py", "d.py"), {"x": value}, {})

    deepest = reduce(lambda inner, _: [inner], range(NESTING), 1)
    longest = "a" * (CONF_BYTES - len('{"x": ""}'))
    assert [conf(deepest), conf(longest)] == [{"x": deepest}, {"x": longest}]
    for value, words in (([deepest], "nested at most 64"), (longest + "a", "1 MB")):
        with pytest.raises(InputError, match=words):
            conf(value)


def test_no_later_default_undoes_an_override():
    cells = ["[parameters] a = 1", "c = a", "[parameters] a = b = 1", "[injected-parameters] b = 9"]
    found = variables(*cells, texts={"a": "2", "b": "2"})
    assert (found["a"], found["b"], found["c"]) == (2, 2, 2)


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.dates(),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.just(timedelta(hours=1)),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(SCALARS, inner),
        max_leaves=6,
    )
)
def test_a_value_keeps_its_type(value):
    assert repr(variables("[parameters] p = None", values={"p": value})["p"]) == repr(value)


def test_a_python_dags_conf_is_plain_json_checked_by_its_schema():
    count = ParamSpec("count", "int", 1, schema={"type": "integer", "minimum": 1})
    spec = DagSpec("d", "d.py", "d.py", params=(count,))
    conf = checked_conf(spec, {"day": date(2030, 1, 31)}, {"count": "3", "code": "007"})
    assert conf == {"day": "2030-01-31", "count": 3, "code": "007"}
    with pytest.raises(InputError, match=r"'count'.*minimum"):
        checked_conf(spec, {"count": 0}, {})


def test_a_conf_that_is_huge_only_by_sharing_is_refused_before_it_is_copied():
    shared = []
    for _ in range(40):
        shared = [shared, shared]
    with pytest.raises(InputError, match="1 MB"):
        checked_conf(DagSpec("d", "d.py", "d.py"), {"x": shared}, {})
