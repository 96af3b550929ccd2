"""Values given at trigger time stay text, also inside a shell command or a SQL statement.

Rendering leaves a numbered mark wherever such a value would go. `settle` then reads the author's
text around each mark, and writes the value in the form that is only text in that place.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from nbflow.authoring import quoting
from nbflow.model.records import RunRecord

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.authoring.templates import Language

_MARK = re.compile("\ue000(\\d+)\ue001")
_PLAIN_WORD = re.compile(r"[\w.:+/-]*")


class Trusted(str):
    """What the `trusted` filter gives: the author means this value to be code."""


class TriggerValues:
    """The texts in a run's conf and id that its DAG's author didn't write."""

    def __init__(self, context: Context) -> None:
        run: RunRecord | None = getattr(context.get("dag_run"), "record", None)
        self._texts: set[str] = set()
        self._marked: list[str] = []
        self._context, self.has_run_id = context, False
        if run is None:
            return
        declared = context.declared_params
        for name, value in run.conf.items():
            param = declared.get(name)
            if not param or value not in (param.value, *param.schema.get("enum", ())):
                self._texts.update(_texts_in(value if param else {name: value}))
        if not _PLAIN_WORD.fullmatch(run.run_id) or "--" in run.run_id:
            self._texts.add(run.run_id)
            self.has_run_id = True
        self._texts.discard("")

    def __bool__(self) -> bool:
        return bool(self._texts)

    def are_within(self, value: Any) -> bool:
        return any(text in self._texts for text in _texts_in(value))

    def is_authors(self, container: Any) -> bool:
        """Whether what is looked up in it, unless it was given, is the author's own text."""
        from nbflow.authoring.context import Lookup

        return isinstance(container, Lookup) or container is self._context["params"]

    def mark(self, text: str) -> str:
        self._marked.append(text)
        return f"\ue000{len(self._marked) - 1}\ue001"

    def mark_within(self, text: str) -> str:
        """Marks the given values that a task or a macro has copied into `text`."""
        if text in self._texts:
            return self.mark(text)
        copied = [each for each in self._texts if each in text and _is_telling(each)]
        if not copied:
            return text
        pattern = "|".join(map(re.escape, sorted(copied, key=len, reverse=True)))
        return re.sub(pattern, lambda found: self.mark(found[0]), text)

    def settle(self, text: str, language: Language | None) -> str:
        if not self._marked:
            return text
        parts = _MARK.split(text)
        written = parts[::2]
        values = [self._unmarked(self._marked[int(number)]) for number in parts[1::2]]
        if language:
            values = quoting.QUOTERS[language](written, values, self._texts)
        return "".join(part + value for part, value in zip(written, [*values, ""], strict=True))

    def _unmarked(self, text: str) -> str:
        """A Jinja macro's output is marked as a whole, with the marks of its own values inside."""
        if text in self._texts:
            return text
        return _MARK.sub(lambda found: self._marked[int(found[1])], text)


def _is_telling(text: str) -> bool:
    """Whether finding `text` in a command is more than chance, as finding `,` or `a` would be."""
    return len(text.strip()) > 1 and not _PLAIN_WORD.fullmatch(text)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
