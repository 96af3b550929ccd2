"""Values given at trigger time stay text, also inside a shell command or a SQL statement.

Rendering leaves a numbered mark wherever such a value would go. `settle` then reads the author's
text around each mark, and writes the value in the form that is only text in that place.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from nbflow.authoring import quoting
from nbflow.authoring.context import Context, Lookup
from nbflow.authoring.templates import Language, render_value
from nbflow.model.records import RunRecord

_MARK = re.compile("\ue000(\\d+)\ue001")
_BACKSLASH_SYSTEM = re.compile(r"hive.*|spark.*|databricks|impala|gcpbigquery")
_PLAIN_WORD = re.compile(r"[\w.:+/-]*")


class Trusted(str):
    """What the `trusted` filter gives: the author means this value to be code."""


class TriggerValues:
    """The texts in a run's conf and id that its DAG's author didn't write."""

    def __init__(self, context: Context) -> None:
        run = getattr(context.get("dag_run"), "record", None)
        self._texts: set[str] = set()
        self._marked: list[str] = []
        self._context, self.has_run_id = context, False
        if not isinstance(run, RunRecord):  # A test may give a mock, or no run at all.
            return
        # A function's `**kwargs` are often passed on as the context.
        declared = (context if isinstance(context, Context) else Context(context)).declared_params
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
        return isinstance(container, Lookup) or container is self._context.get("params")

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
        # Copies that overlap make one mark, or one value could hide the start of another.
        spans: list[list[int]] = []
        for start, end in sorted(span for each in copied for span in _spans(each, text)):
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        edges = pairwise([0, *(edge for span in spans for edge in span), len(text)])
        pieces = [text[start:end] for start, end in edges]
        pieces[1::2] = map(self.mark, pieces[1::2])
        return "".join(pieces)

    def mark_between(self, text: str, constants: Iterable[str]) -> str:
        """Leaves unmarked the quotes that the author put between values, as `join("','")` does."""
        is_inside_quotes = not text.lstrip("([").startswith(("'", '"'))
        for separator in constants if is_inside_quotes else ():
            quotes = separator.count("'") + separator.count('"')
            is_between = quotes == 2 and separator[0] == separator[-1] in "'\"" and separator[1:-1]
            if is_between and separator in text and not any(separator in t for t in self._texts):
                return separator.join(map(self.mark, text.split(separator)))
        return self.mark(text)

    def are_copied_into(self, value: Any) -> bool:
        telling = [each for each in self._texts if _is_telling(each)]
        return any(each in text for text in _texts_in(value) for each in telling)

    def settle(self, text: str, language: Language | None) -> str:
        if not self._marked:
            return text
        parts = _MARK.split(text)
        written = parts[::2]
        values = [self._unmarked(self._marked[int(number)]) for number in parts[1::2]]
        if language and values:
            is_other_sql = language == "sql" and _escapes_with_backslash(self._context)
            quoter = quoting.QUOTERS["backslash sql" if is_other_sql else language]
            values = quoter(written, values, self._texts)
        return "".join(part + value for part, value in zip(written, [*values, ""], strict=True))

    def _unmarked(self, text: str) -> str:
        """A Jinja macro's output is marked as a whole, with the marks of its own values inside."""
        if text in self._texts:
            return text
        return _MARK.sub(lambda found: self._marked[int(found[1])], text)


def _escapes_with_backslash(context: Context) -> bool:
    """Whether the task's SQL is for Hive, Spark or BigQuery, by its class or its connection."""
    from nbflow.authoring.connection import Connection

    task = context.get("task")
    if getattr(task, "escapes_with_backslash", False):
        return True
    fields = getattr(task, "__dict__", {}).items()
    ids = [
        render_value(each, context) for name, each in fields if name.endswith("conn_id") and each
    ]
    kinds = [getattr(Connection.find(str(each)), "conn_type", None) or "" for each in ids]
    # Every one of them, since a backslash protects nothing in standard SQL.
    return bool(kinds) and all(map(_BACKSLASH_SYSTEM.fullmatch, kinds))


def _spans(part: str, text: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(part, start + 1)) >= 0:
        yield start, start + len(part)


def _is_telling(text: str) -> bool:
    """Whether finding `text` in a command is more than chance, as finding `,` or `a` would be."""
    return len(text.strip()) > 1 and not _PLAIN_WORD.fullmatch(text)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
