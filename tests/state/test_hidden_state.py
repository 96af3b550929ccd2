"""State that lives in a library, and in no variable."""

import random
import sys
import types

import numpy
import pytest
from matplotlib import pyplot

from tests.support.shells import Run, Stopped, outline

HELPER = """
import random, numpy
def prepare(): random.seed(1); numpy.random.seed(1)
def python(): return random.random()
def in_numpy(): return numpy.random.random()
"""
FIRST = {"python": random.Random(1).random(), "in_numpy": numpy.random.RandomState(1).random()}


@pytest.fixture(params=FIRST)
def draw(request, project, monkeypatch):
    (project.root / "dice.py").write_text(HELPER)
    monkeypatch.syspath_prepend(project.root)
    yield request.param
    sys.modules.pop("dice", None)


def branches(project, setup, a, b):
    run = Run(project, outline(setup, a=(a,), b=(b,), join=("pass", "a", "b")))
    run.kernel().do("b")
    return run.kernel().do("a", "join")


def test_a_branch_draws_from_a_helpers_seed(project, draw):
    names = branches(project, "import dice; dice.prepare()", "pass", f"y = dice.{draw}()")
    assert names["y"] == FIRST[draw]


@pytest.mark.parametrize(("setup", "a"), [("dice.prepare()", "x = {}"), ("", "_ = dice.prepare()")])
def test_two_branches_cannot_share_a_helpers_seed(project, draw, setup, a):
    call = f"dice.{draw}()"
    with pytest.raises(Stopped, match=r"random numbers.*Add the tag after:a to 'b'"):
        branches(project, f"import dice\n{setup}", a.format(call), f"y = {call}")


def test_branches_may_each_seed_through_a_helper(project, draw):
    code = f"dice.prepare(); {{}} = dice.{draw}()"
    names = branches(project, "import dice", code.format("x"), code.format("y"))
    assert names["x"] == names["y"] == FIRST[draw]


def test_branches_that_nothing_seeds_draw_freely(project, draw):
    names = branches(project, "import dice", f"x = dice.{draw}()", f"y = dice.{draw}()")
    assert names["x"] != names["y"]


PLOTS = "import matplotlib.pyplot as plt"
LINES = "lines = len(plt.gca().lines)"


def test_open_figures_come_back_in_a_new_kernel_and_for_a_retry(project):
    a = "fig = plt.figure(7); plt.plot([1]); plt.figure(9); plt.figure(7); pass"
    b = f"plt.plot([2]); {LINES}; seen = plt.gcf() is fig, plt.get_fignums()"
    run = Run(project, outline(PLOTS, a=a, b=b))
    run.kernel().do("a")
    pyplot.close("all")
    kernel = run.kernel()
    assert kernel.attempt("b", ["plt.plot([2]); plt.figure(); 1 / 0"])
    names = kernel.do("b")
    assert (names["lines"], names["seen"]) == (2, (True, [7, 9]))
    assert all(name.isidentifier() for name in names)


def test_a_branch_cannot_go_on_with_anothers_figure(project):
    with pytest.raises(Stopped, match=r"figures of pyplot.*Add the tag after:a to 'b'"):
        branches(project, PLOTS, "plt.plot([1]); pass", LINES)


def test_branches_may_each_leave_a_figure_open(project):
    own = "plt.figure(); plt.plot([1]); "
    assert branches(project, PLOTS, own + "pass", own + LINES)["lines"] == 1


def test_a_result_that_stayed_in_an_earlier_kernel_is_named(project):
    run = Run(project, outline(a="6 * 7", b="x = Out[2]"))
    run.kernel().do("a")
    with pytest.raises(Stopped, match=r"Out\[2\], which stayed in the kernel that ran task 'a'"):
        run.kernel().do("b")


def test_polars_draws_run_alls_numbers_or_the_run_stops(project):
    setup = "import polars as pl; pl.set_random_seed(1); numbers = pl.Series(range(99))"
    notebook = outline(setup, a="pass", b="x = list(numbers.sample(9))", c="y = numbers.shuffle()")
    expected = Run(project, notebook).kernel().do("a", "b", "c")["x"]

    run = Run(project, notebook, number=2)
    run.kernel().do("a")["numbers"].shuffle()  # These kernels share the generator.
    kernel = run.kernel()
    assert kernel.attempt("b", ["numbers.sample(9); 1 / 0"])
    assert kernel.do("b")["x"] == expected
    with pytest.raises(Stopped, match="polars' random numbers, which can't be put back"):
        run.kernel().do("c")


def test_a_generator_of_an_unknown_library_is_seeded_again_or_the_run_stops(project, monkeypatch):
    library = types.ModuleType("gpu")
    library.random = random.Random()
    monkeypatch.setitem(sys.modules, "gpu", library)
    draw = "x = gpu.random.random()"
    run = Run(project, outline("import gpu; gpu.random.seed(1)", a="pass", b=draw, c=draw))
    run.kernel().do("a")
    library.random.seed()
    assert run.kernel().do("b")["x"] == FIRST["python"]
    with pytest.raises(Stopped, match=r"the numbers of gpu\.random, which can't be put back"):
        run.kernel().do("c")


def test_tensorflow_draws_run_alls_numbers_or_the_run_stops(project):
    tf = pytest.importorskip("tensorflow")  # It is too large for CI.
    tf.random.set_seed(1)
    expected = [float(tf.random.normal([])) for _ in range(2)][1]
    draw, counted = "x = float(tf.random.normal([]))", "y = float(tf.random.normal([], seed=2))"
    setup = "import tensorflow as tf; tf.random.set_seed(1)"
    run = Run(project, outline(setup, a=draw, b=draw, c=counted, d=counted))
    run.kernel().do("a")
    tf.random.set_seed(None)
    kernel = run.kernel()
    assert kernel.attempt("b", [draw, "1 / 0"])
    assert kernel.do("b", "c")["x"] == expected
    with pytest.raises(Stopped, match="TensorFlow's random numbers for a `seed=`"):
        run.kernel().do("d")
