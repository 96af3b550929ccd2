"""The edges that variables add to the branches that `after:` asks for."""

from collections import defaultdict

from nbflow.notebook.analysis.flow import Flow
from nbflow.notebook.analysis.libraries import GENERATORS, SETTINGS
from nbflow.notebook.analysis.outline import Order, Outline
from nbflow.notebook.analysis.usage import ANYTHING

_LABEL_NAMES = 4


def find_edges(outline: Outline) -> dict[str, dict[str, str]]:
    """Each task's upstream tasks, given and found, labelled with the variables that they pass."""
    flow, order = Flow(outline), Order()
    writers: defaultdict[str, list[str]] = defaultdict(list)
    unseeded = GENERATORS - flow.seeded  # Any numbers are as good as Run All's.
    edges = {}
    for task in outline.tasks:
        effects = flow.effects[task.task_id]
        reads = set(writers) if ANYTHING in effects.reads else effects.reads | {SETTINGS}
        passed: defaultdict[str, set[str]] = defaultdict(set)
        for name in reads - unseeded:
            for writer in writers.get(name, ()):
                passed[writer].add(name)
        for writer in writers.get(ANYTHING, ()) if effects.reads else ():
            passed.setdefault(writer, set())

        given = order.tasks[-1:] if task.upstream is None else list(task.upstream)
        needed = order.nearest(order.covered_by(list(passed)) & ~order.covered_by(given))
        order.add(task.task_id, given + needed)
        edges[task.task_id] = {above: _label(passed[above]) for above in given + needed}

        for name in effects.surely_binds:
            writers[name] = []
        for name in effects.binds | effects.mutates:
            waited_for = (each for each in writers[name] if order.waits_for(task.task_id, each))
            writers[name] = [*set(writers[name]).difference(waited_for), task.task_id]
    return edges


def _label(names: set[str]) -> str:
    shown = sorted(names - {ANYTHING})
    return ", ".join(shown[:_LABEL_NAMES] + ["..."] * (len(shown) > _LABEL_NAMES))
