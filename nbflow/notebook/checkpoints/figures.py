"""pyplot's open figures, which outlive a cell under any backend but the inline one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

FIGURES = "open figures of pyplot"  # No variable can have this name.


class OpenFigures:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._numbered: tuple[tuple[int, Any], ...] = ()  # The current figure is the last.

    @contextmanager
    def as_variable(self) -> Iterator[None]:
        """Meanwhile they are saved and loaded like one, sharing with those that hold a figure."""
        numbered = tuple((number, each.canvas.figure) for number, each in _managers().items())
        if numbered != self._numbered:
            self._numbered = numbered
        if numbered:
            self._namespace[FIGURES] = self._numbered
        try:
            yield
        finally:
            self._numbered = self._namespace.pop(FIGURES, ())

    def reopen(self) -> None:
        """Makes pyplot hold just the figures that the variable did."""
        managers = _managers()
        managers.clear()
        for number, figure in self._numbered:
            if manager := figure.canvas.manager:
                manager.num = number
                managers[number] = manager


def _managers() -> Any:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}
