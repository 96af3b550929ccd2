"""A notebook's plan as the `TaskSpec`s that the scheduler runs."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nbflow.model.spec import TaskSpec
from nbflow.notebook.plan import Cell, Plan

OPERATOR = "NotebookTask"
RETRY_DELAY = 10

_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import|import[ \t]+([^#;\n]+))")
# After one of these, a library imported beforehand might not be what the notebook would get.
_CHANGES_IMPORTS = re.compile(
    r"environ\s*(\[[^\]]*\]\s*=|\.(setdefault|update|pop)|\|=)|putenv|dotenv|sys\.path|"
    r"%(set_)?env\b|%run\b|\b(pip3?|conda|mamba|uv)\b.*\b(install|add)\b|monkey"
)


def task_specs(
    plan: Plan, cell_count: int, defaults: Mapping[str, Any], shared: Any = None
) -> tuple[TaskSpec, ...]:
    """`defaults` are the DAG's task options. A change in `shared` makes a resume rerun all."""
    setup = _digest(shared, _code(plan.setup))
    ends = [*(task.start for task in plan.tasks[1:]), cell_count]
    # The notebook as a whole produces an asset, so only its last piece of work announces it.
    common = {"retry_delay": RETRY_DELAY, **defaults, "outlets": ()}
    specs = []
    for task, end in zip(plan.tasks, ends, strict=True):
        fields = common | task.fields
        if task is plan.last_work:
            fields["outlets"] += defaults.get("outlets", ())
        specs.append(
            TaskSpec(
                task_id=task.name,
                operator=OPERATOR,
                upstream=task.upstream,
                labels=task.labels,
                notebook="",
                cells=tuple(range(task.start, end)),
                fingerprint=_digest(setup, _code(task.cells), sorted(task.upstream)),
                **fields,
            )
        )
    return tuple(specs)


def early_imports(plan: Plan, folder: Path) -> tuple[str, ...]:
    """The modules that a kernel may import before the first cell with no change in meaning."""
    found: dict[str, None] = {}
    lines = (line for cell in plan.cells() for line in cell.code.split("\n"))
    for line in lines if plan.language == "python" else ():
        if _CHANGES_IMPORTS.search(line):
            break
        for origin, listed in _IMPORT.findall(line) if "import" in line else ():
            modules = [origin] if origin else re.findall(r"(?:^|,)\s*([\w.]+)", listed)
            found |= dict.fromkeys(module.partition(".")[0] for module in modules)
    if (folder / "matplotlibrc").exists():
        return ()
    shadowed = {name for name in found if (folder / name).exists()}
    shadowed |= {name for name in found if (folder / f"{name}.py").exists()}
    return tuple(sorted(found.keys() - shadowed - {""}))


def _code(cells: tuple[Cell, ...]) -> list[tuple[str, bool]]:
    return [(cell.code.strip(), cell.may_raise) for cell in cells]


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
