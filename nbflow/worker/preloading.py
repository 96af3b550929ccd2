"""The slow libraries that a warm server imports on behalf of the DAGs that use them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

TEMPLATING = ("jinja2.ext", "nbflow.authoring.jinja", "nbflow.operators.bash")
_TEMPLATE_SIGNS = re.compile(r"\{[{%]|bash|sql|template|jinja", re.IGNORECASE)
# Only libraries that are known to survive a fork.
_LIBRARIES = ("numpy", "pandas")
_IMPORT = re.compile(r"^[ \t]*(?:import|from)[ \t]+(\w+)", re.MULTILINE)
# These libraries read such variables once, on import, so a file that sets them must come first.
_TUNING = re.compile(r"_NUM_THREADS|_MAX_THREADS|\b(NPY|PANDAS|ARROW|OPENBLAS)_[A-Z]")


def needs_templates(source: str) -> bool:
    """A guess. If it is wrong, the run's own server imports what is missing."""
    return bool(_TEMPLATE_SIGNS.search(source))


def imported_by(source: str) -> tuple[str, ...]:
    return () if _TUNING.search(source) else preloadable(_IMPORT.findall(source))


def preloadable(imports: Iterable[str]) -> tuple[str, ...]:
    names = set(imports)
    if "pandas" in names:
        names.add("numpy")
    return tuple(name for name in _LIBRARIES if name in names)


def preload(libraries: Iterable[str]) -> None:
    for name in libraries:
        with suppress(Exception):  # The user's own import will then fail, with their traceback.
            import_module(name)
