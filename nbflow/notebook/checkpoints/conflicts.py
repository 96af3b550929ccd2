"""Finds that two branches which ran side by side needed to run in order."""

from nbflow.notebook.analysis.flow import Flow
from nbflow.notebook.analysis.libraries import FIGURES
from nbflow.notebook.analysis.outline import SETUP
from nbflow.notebook.analysis.usage import ANYTHING
from nbflow.notebook.checkpoints.records import Checkpoint
from nbflow.notebook.checkpoints.settings import FOLDER_KEY, GENERATOR_KEYS
from nbflow.notebook.checkpoints.state import clash


def find_conflict(above: Checkpoint, below: Checkpoint, flow: Flow) -> str | None:
    effects = flow.effects[below.task_id]
    written = above.mutated.union(above.bound, above.deleted)
    names = written if ANYTHING in effects.reads else written & (effects.reads | below.mutated)
    if above.task_id in below.follows:  # What can't be saved stayed in the kernel that both used.
        names -= {name for name, variable in above.altered.items() if variable.key is None}
    if effects.continues_figure and FIGURES in written:
        names.add(FIGURES)
    for generator in flow.seeded.union(above.seeders) - effects.surely_binds:
        if GENERATOR_KEYS[generator] in above.settings.keys() & below.settings.keys():
            tasks = list(flow.effects)
            if tasks.index(below.seeders.get(generator, SETUP)) < tasks.index(above.task_id):
                names.add(generator)
    if FOLDER_KEY in above.settings:
        names.add("the working folder")
    if any(call.endswith("getenv") for call in effects.calls) or "os" in effects.reads:
        variables = (key.partition("/")[2] for key in above.settings if key.startswith("environ/"))
        names.update(name for name in variables if repr(name) in effects.code)
    if not names:
        return None
    return clash(
        min(names), above.task_id, below.task_id, "the first changed what the second uses:"
    )
