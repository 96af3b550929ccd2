"""What cells leave in a library for later cells. It is saved and loaded as if it were variables."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from nbflow.notebook.analysis.libraries import DUCKDB, FIGURES, RESULTS
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.own_modules import cached_answers, set_cached_answers

_ANSWERS = "what functions of your modules have cached"
NAMES = frozenset({FIGURES, DUCKDB, _ANSWERS, *RESULTS.values()})


class Hidden:
    def __init__(self, shell: Any, belongings: Belongings) -> None:
        self._belongings = belongings
        self.wanted: set[str] = set()  # Besides figures. The rest matter only if code uses them.
        self._shell, self._namespace = shell, shell.user_ns
        self._values: dict[str, Any] = {}
        for sign in RESULTS:  # Until a cell shows a value, IPython's blanks look like the user's.
            if (blank := getattr(shell.displayhook, sign)) is shell.user_ns.get(sign):
                shell.user_ns_hidden[sign] = blank

    @contextmanager
    def as_variables(self) -> Iterator[None]:
        """Meanwhile they share with the variables, such as one that holds a figure."""
        found = {name: getattr(self._shell.displayhook, sign) for sign, name in RESULTS.items()}
        if DUCKDB in self.wanted and "duckdb" in sys.modules:
            found[DUCKDB] = default_duckdb()
        self._namespace.update({name: found[name] for name in self.wanted & found.keys()})
        # The current figure is the last. They outlive a cell under any backend but the inline one.
        if figures := tuple((number, each.canvas.figure) for number, each in _managers().items()):
            before = self._values.get(FIGURES)
            self._namespace[FIGURES] = before if figures == before else figures
        if answers := cached_answers(self._belongings.own()):
            self._namespace[_ANSWERS] = answers
        try:
            yield
        finally:
            self._values = {n: self._namespace.pop(n) for n in NAMES & self._namespace.keys()}

    def put_back(self, own_names: Collection[str]) -> None:
        """Makes the libraries hold just what those variables do. `own_names` are the user's."""
        set_cached_answers(self._namespace.get(_ANSWERS, {}))
        managers = _managers()
        managers.clear()
        for number, figure in self._namespace.get(FIGURES, ()):
            if manager := figure.canvas.manager:
                manager.num = number
                managers[number] = manager
        for sign, name in RESULTS.items():
            if name in self.wanted:
                result = self._namespace.get(name, "")
                setattr(self._shell.displayhook, sign, result)
                if sign not in own_names:
                    self._shell.push({sign: result}, interactive=False)


def default_duckdb() -> Any:
    default = import_module("duckdb").default_connection
    return default() if callable(default) else default


def _managers() -> Any:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}
