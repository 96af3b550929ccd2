"""A set lists its items as it did, and goes on as it would have."""

import pytest

from tests.support.shells import Run, Stopped, outline

WORN = """
import random
class Tags(set): pass
def worn(kind, size, seed):
    chance = random.Random(seed)
    pool = [0, '', -1, -2, 0.5, (-1, 0), (-2, 0), *map(str, range(size)), *range(0, 64 * size, 64)]
    items = set()
    for _ in range(3 * size):
        chance.choice([items.add, items.add, items.discard])(chance.choice(pool))
    items -= set(chance.sample(pool, size))
    items and items.pop()
    return items if kind is set else kind(items)
def make():
    sizes = [*range(40), 2000]
    few = [worn(kind, size, size) for kind in (set, frozenset, Tags) for size in sizes]
    return few + [{0, '', 1, 8, 16}], [{'tags': worn(set, 5, n)} for n in range(600)]
def future(items):
    before = list(items)
    if isinstance(items, set):
        items.update(range(1000, 1300, 32)); before.append(items.pop())
    return before, list(items), all(each in items for each in list(items))
def futures(few, rows): return [*map(future, few), *(future(row['tags']) for row in rows)]
"""


def test_sets_come_back_slot_for_slot(project):
    run = Run(project, outline(WORN, a="few, rows = make()", b="found = futures(few, rows)"))
    run.kernel().do("a")
    kernel = run.kernel()
    assert kernel.attempt("b", ["futures(few, rows); 1 / 0"])
    names = kernel.do("b")
    assert names["found"] == names["futures"](*names["make"]())


NODES = "class Node: pass\nnodes = {Node() for _ in range(50)}"


def test_an_order_that_was_seen_and_is_lost_stops_the_run(project):
    run = Run(project, outline(a=NODES, b="order = list(nodes)", c="pairs = [*zip(order, nodes)]"))
    run.kernel().do("a", "b")
    with pytest.raises(Stopped, match=r"order of a set in 'nodes'.*Clear 'a'"):
        run.kernel().do("c")


@pytest.mark.parametrize(("b", "c"), [("len", "list"), ("list", "len")])
def test_an_order_that_is_seen_only_once_may_change(project, b, c):
    run = Run(project, outline(a=NODES, b=f"x = {b}(nodes)", c=f"y = {c}(nodes)"))
    run.kernel().do("a", "b")
    assert len(run.kernel().do("c")["nodes"]) == 50
