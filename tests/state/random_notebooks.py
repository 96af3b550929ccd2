"""Seeded notebooks that rebind, alias, mutate and delete, cut into random tasks and branches."""

import random

from nbflow.notebook.analysis.outline import Block, Outline

SETUP = """
import random
import numpy as np
random.seed(1)
np.random.seed(2)
class Box:
    made = 0
    def __init__(self, items):
        self.items = items
    def total(self):
        return len(self.items) + n0
def counter(count):
    def step():
        nonlocal count
        count += 1
        return count
    return step
def bump():
    global n1
    n1 += 1
def grow(items):
    items.append(len(items))
for i in range(3):
    pass
n0, n1, n2 = 1, 2, 3
l0, l1, l2 = [1], [2], [3]
a0, a1, a2 = np.arange(6), np.ones(6, int), np.zeros(6, int)
o0, o1, o2 = Box([]), Box([4]), Box([5])
f0, f1, f2 = counter(0), counter(10), lambda: n2
d0, d1, d2 = {'k': []}, {'k': [6]}, {'k': [7]}
"""

# Each capital letter stands for a random variable of that kind, and K for a number.
STATEMENTS = [
    "N = K", "N = N + N", "N += K", "N = len(L)", "N = int(A.sum())", "N = F()", "N = O.total()",
    "N = random.randrange(100)", "N = int(np.random.randint(100))", "bump()", "N = Box.made",
    "L = [K]", "L = L", "L = L + [N]", "L.append(N)", "L += [K]", "grow(L)", "L = O.items",
    "L = D['k']", "D['k'] = L", "D = {'k': L}", "D = dict(D)", "D['k'].append(K)",
    "A = np.arange(6) * K", "A = A[::-1]", "A = A.reshape(2, 3).ravel()", "A[1:3] = N", "A += 1",
    "A = A.copy()", "O = Box(L)", "O = O", "O.items.append(K)", "O.items = L", "Box.made += 1",
    "F = counter(N)", "F = F", "F = lambda: N + K", "F = O.total", "N = int(isinstance(O, Box))",
    "spare = L\ndel spare", "del l2\nl2 = [K]", "for i in range(K):\n    N += i",
    "if N % 2:\n    N = K", "if N % 2:\n    L = [K]",
]  # fmt: skip

SUMMARY = """
lists = [l0, l1, l2, o0.items, o1.items, o2.items, d0['k'], d1['k'], d2['k']]
arrays, things = [a0, a1, a2], [o0, o1, o2, d0, d1, d2, f0, f1, f2]
summary = repr([
    n0, n1, n2, i, lists, [each.tolist() for each in arrays], f0(), f1(), f2(), Box.made,
    [[one is other for one in group] for group in (lists, things) for other in group],
    [bool(np.shares_memory(one, other)) for one in arrays for other in arrays],
    [type(each) is Box for each in things], random.random(), np.random.rand(),
])
"""


def random_notebook(seed, branches):
    chance = random.Random(seed)

    def fill(letter, template):
        while letter in template:
            number = (
                chance.randrange(9) if letter == "K" else f"{letter.lower()}{chance.randrange(3)}"
            )
            template = template.replace(letter, str(number), 1)
        return template

    def statement():
        template = chance.choice(STATEMENTS)
        for letter in "NLAOFDK":
            template = fill(letter, template)
        return template

    def cells(most):
        return tuple(statement() for _ in range(chance.randint(1, most)))

    tasks = []
    for number in range(chance.randint(2, 6)):
        after = None
        if branches and chance.random() < 0.6:
            after = tuple(task.task_id for task in tasks if chance.random() < 0.3)
        above = tuple(task.task_id for task in tasks)
        tasks.append(Block(f"t{number}", cells(4), above if after is None else after))
    tasks.append(Block("last", (SUMMARY,), tuple(task.task_id for task in tasks)))
    return Outline((SETUP, *cells(5)), tuple(tasks))
