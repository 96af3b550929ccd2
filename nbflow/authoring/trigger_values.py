"""Values given at trigger time stay text, also inside a shell command or a SQL statement.

Rendering leaves a numbered mark wherever such a value would go. `settle` then reads the author's
text around each mark, and writes the value in the form that is only text in that place.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from nbflow.authoring import quoting
from nbflow.authoring.context import Context, Lookup
from nbflow.authoring.templates import Language, render_value
from nbflow.authoring.traces import Span, Traces, cut, folded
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
        self._remnants: set[int] = set()  # Marks that may hold some of the author's text too.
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

    def mark_within(self, text: str, is_authors: bool = False) -> str:
        """Marks what a task or a macro has put into `text` of the given values, changed or not."""
        if text in self._texts or (not is_authors and self._is_piece(text)):
            return self.mark(text)
        pieces = cut(text, self._copies_in(text))
        pieces[1::2] = map(self.mark, pieces[1::2])
        if not is_authors:
            pieces[::2] = map(self._mark_remnants, pieces[::2])
        return "".join(pieces)

    def _mark_remnants(self, text: str) -> str:
        pieces = cut(text, self._traces_in(text))
        first = len(self._marked)
        pieces[1::2] = map(self.mark, pieces[1::2])
        self._remnants.update(range(first, len(self._marked)))
        return "".join(pieces)

    @cached_property
    def _telling(self) -> set[str]:
        return {folded(each) for each in self._texts if _is_telling(each)}

    @cached_property
    def _traces(self) -> Traces:
        return Traces(self._telling)

    @cached_property
    def _dag_source(self) -> str:
        with suppress(OSError):
            path = Path(getattr(self._context.get("dag"), "fileloc", ""))
            return folded(path.read_text(errors="replace"))
        return ""

    def _is_piece(self, text: str) -> bool:
        return _is_telling(text) and any(folded(text) in each for each in self._telling)

    def _copies_in(self, text: str) -> Iterator[Span]:
        lower = folded(text)
        for each in self._telling:
            start = -1
            while (start := lower.find(each, start + 1)) >= 0:
                if text[start : start + len(each)] in self._texts or each not in self._dag_source:
                    yield start, start + len(each)

    def _traces_in(self, text: str) -> list[Span]:
        spans = self._traces.find(text)
        return [span for span in spans if folded(text[slice(*span)]) not in self._dag_source]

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
        return any(any(self._copies_in(text)) or self._traces_in(text) for text in _texts_in(value))

    def settle(self, text: str, language: Language | None) -> str:
        if not self._marked:
            return text
        parts = _MARK.split(text)
        written, numbers = parts[::2], list(map(int, parts[1::2]))
        values = found = [self._unmarked(self._marked[number]) for number in numbers]
        if language and found:
            is_other_sql = language == "sql" and _escapes_with_backslash(self._context)
            quoter = quoting.QUOTERS["backslash sql" if is_other_sql else language]
            values = quoter(written, found, self._texts)
            for number, before, after in zip(numbers, found, values, strict=True):
                if number in self._remnants and before != after:  # Its true ends are unknown.
                    quoting.refuse(before, "SQL" if language == "sql" else "a shell command")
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


def _is_telling(text: str) -> bool:
    """Whether finding `text` in a command is more than chance, as finding `,` or `a` would be."""
    return len(text.strip()) > 1 and not _PLAIN_WORD.fullmatch(text)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
