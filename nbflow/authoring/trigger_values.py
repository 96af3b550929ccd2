"""Values given at trigger time stay text, also inside a shell command or a SQL statement.

Rendering leaves a numbered mark wherever such a value would go. `settle` then reads the author's
text around each mark, and writes the value in the form that is only text in that place.
Text that code has built is searched for the values: whole, decoded or in pieces.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from os.path import normpath
from pathlib import Path
from typing import Any

from nbflow.authoring import bridge, quoting, scope
from nbflow.authoring.context import Context, Lookup
from nbflow.authoring.decodings import texts_in, with_decodings
from nbflow.authoring.exceptions import UnsafeValue
from nbflow.authoring.templates import Language, render_value
from nbflow.authoring.traces import Span, Traces, cut, folded
from nbflow.model.records import RunRecord

_MARK = re.compile("\ue000(\\d+)\ue001")
_BACKSLASH_SYSTEM = re.compile(r"hive.*|spark.*|databricks|impala|gcpbigquery")
_APOSTROPHE = re.compile(r"[^\W_]'[^\W_]|'")
_APOSTROPHE_FORMS = ("'", "''", "'\"'\"'")  # Itself, in SQL, and from `shlex.quote`.
_PLAIN_WORD = re.compile(r"[\w.:+/-]*")
_QUERY_FILES = (".sql", ".hql", ".yaml", ".yml")

TRUSTED: set[str] = set()
_settled: set[str] = set()  # Code that is safe as it stands, which a hook needn't judge again.
_running: TriggerValues | None = None


class Trusted(str):
    """The author means this value to be code."""


def trusted(value: object) -> Trusted:
    """Lets a value that was given at trigger time through as code."""
    global _running
    TRUSTED.add(text := str(value))
    _running = None
    return Trusted(text)


def already_safe(code: str) -> str:
    """For what an operator has made of its rendered fields. The values in it stay untrusted."""
    _settled.add(code)
    return code


def check_code(code: object, language: Language) -> None:
    """For a hook: refuses text in which the running task has let a given value become code."""
    global _running
    if scope.context_maker is None:
        return
    context = scope.context_maker()
    if _running is None or _running.context is not context:
        _running = TriggerValues(context)
    for text in texts_in(code) if _running else ():
        if text not in _settled and _running.are_code_in(text, language):
            quoting.refuse(language)


class TriggerValues:
    """The texts in a run's conf and id that its DAG's author didn't write."""

    def __init__(self, context: Context, written: str = "") -> None:
        """`written` is more of the author's code, such as a notebook's cells."""
        self._written = written
        run = getattr(context.get("dag_run"), "record", None)
        self._texts: set[str] = set()
        self._marked: list[str] = []
        self._remnants: set[int] = set()  # Marks that may hold some of the author's text too.
        self._recently_judged = lru_cache(32)(self._would_be_quoted)  # Loops repeat statements.
        self.context, self.has_run_id = context, False
        if not isinstance(run, RunRecord):  # A test may give a mock, or no run at all.
            return
        # A function's `**kwargs` are often passed on as the context.
        declared = (context if isinstance(context, Context) else Context(context)).declared_params
        for name, value in run.conf.items():
            param = declared.get(name)
            if not param or value not in (param.value, *param.schema.get("enum", ())):
                self._texts.update(texts_in(value if param else {name: value}))
        if not _PLAIN_WORD.fullmatch(run.run_id) or re.search(r"--|\.\.", run.run_id):
            self._texts.add(run.run_id)
            self.has_run_id = True
        self._texts.discard("")

    def __bool__(self) -> bool:
        return bool(self._texts)

    def are_within(self, value: Any) -> bool:
        return any(text in self._texts for text in texts_in(value))

    def is_authors(self, container: Any) -> bool:
        """Whether what is looked up in it, unless it was given, is the author's own text."""
        return isinstance(container, Lookup) or container is self.context.get("params")

    def mark(self, text: str) -> str:
        self._marked.append(text)
        return f"\ue000{len(self._marked) - 1}\ue001"

    def mark_within(self, text: str, is_authors: bool = False) -> str:
        """Marks what a task or a macro has put into `text` of the given values, changed or not."""
        if text in TRUSTED:
            return text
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
    def _forms(self) -> set[str]:
        """What code may have made of the texts, but for those that the author has let through."""
        return _untrusted(with_decodings(_untrusted(self._texts)))

    @cached_property
    def _telling(self) -> set[str]:
        return {folded(each) for each in self._forms if _is_telling(each)}

    @cached_property
    def _copies(self) -> set[str]:
        return {each.replace("'", form) for each in self._telling for form in _APOSTROPHE_FORMS}

    @cached_property
    def _traces(self) -> Traces:
        return Traces(self._telling)

    @cached_property
    def _authors_text(self) -> str:
        texts = [self._written]
        for path in _authors_files(self.context.get("dag")):
            with suppress(OSError):
                texts.append(path.read_text(errors="replace"))
        return folded("\n".join(texts))

    def _is_piece(self, text: str) -> bool:
        lower = folded(text)
        holders = [each for each in self._telling if lower in each]
        if not _PLAIN_WORD.fullmatch(text):
            return bool(text.strip() and (holders or text in map(str.strip, self._forms)))
        is_word = text in self._forms or any(lower in _PLAIN_WORD.findall(t) for t in holders)
        return is_word and lower not in self._authors_text

    def _copies_in(self, text: str) -> Iterator[Span]:
        lower = folded(text)
        for each in filter(lower.__contains__, self._copies):
            start = -1
            while (start := lower.find(each, start + 1)) >= 0:
                if text[start : start + len(each)] in self._forms or each not in self._authors_text:
                    yield start, start + len(each)

    def _traces_in(self, text: str) -> list[Span]:
        spans = self._traces.find(text)
        return [span for span in spans if folded(text[slice(*span)]) not in self._authors_text]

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
        return any(any(self._copies_in(text)) or self._traces_in(text) for text in texts_in(value))

    def are_code_in(self, text: str, language: Language) -> bool:
        if language == "sql" and text not in TRUSTED and not self._may_end_a_string(text):
            text = quoting.without_sql_strings(text)
        return self._recently_judged(text, language)

    def are_code_in_fields(self, pieces: list[str], language: Language) -> bool:
        """`pieces` are the author's text and what is filled into it, by turns."""
        marked = pieces[0]
        for field, written in zip(pieces[1::2], pieces[2::2], strict=True):
            # A word or a path is harmless, as in `timeout 30s`, unless it starts a command.
            starts_command = marked.rstrip(" \t")[-1:] in ";&|(`\n"
            is_harmless = _PLAIN_WORD.fullmatch(field) and not starts_command
            marked += (field if is_harmless else self.mark_within(field)) + written
        return self.settle(marked, language) != "".join(pieces)

    def taken_out_of(self, text: str) -> tuple[str, dict[str, str]]:
        """The text with marks in the values' places, and what each mark stands for."""
        marked = self.mark_within(text)
        return marked, {found[0]: self.settle(found[0], None) for found in _MARK.finditer(marked)}

    def _would_be_quoted(self, text: str, language: Language) -> bool:
        return self.settle(self.mark_within(text), language) != text

    def _may_end_a_string(self, sql: str) -> bool:
        """An apostrophe within a word doesn't, if it has been doubled or isn't there."""
        lower = folded(sql)
        return any(len(each) < 3 or each in lower for each in self._apostrophes)

    @cached_property
    def _apostrophes(self) -> set[str]:
        return {each for text in self._forms for each in _APOSTROPHE.findall(folded(text))}

    def check_paths(self, text: str) -> None:
        """A value may be any path, but must not lead the author's own out of the project."""
        root, lower = bridge.project().root, folded(text)
        for value in (each for each in self._forms if ".." in each.split("/")):
            for found in re.finditer(re.escape(folded(value)), lower):
                before = text[max(0, found.start() - 255) : found.start()]
                begun = re.sub("['\"]", "", re.split(r"[\s=<>(]", before)[-1])
                is_name = begun or value == self.context.get("run_id")
                if is_name and not Path(normpath(root / (begun + value))).is_relative_to(root):
                    raise UnsafeValue(
                        "A value given when the run was triggered would lead a path out of the "
                        "project, with `..`. If it may, write {{ ... | trusted }}."
                    )

    def settle(self, text: str, language: Language | None) -> str:
        if not self._marked:
            return text
        parts = _MARK.split(text)
        written, numbers = parts[::2], list(map(int, parts[1::2]))
        values = found = [self._unmarked(self._marked[number]) for number in numbers]
        if language and found:
            values = quoting.QUOTERS[language](written, found, self._texts | self._forms)
            for number, before, after in zip(numbers, found, values, strict=True):
                if number in self._remnants and before != after:  # Its true ends are unknown.
                    quoting.refuse(language)
        return "".join(part + value for part, value in zip(written, [*values, ""], strict=True))

    def settle_for_task(self, text: str, language: Language | None) -> str:
        """In the SQL of the task's own system. Its hook will take the result as it is."""
        if language == "sql" and _MARK.search(text) and _escapes_with_backslash(self.context):
            language = "backslash sql"
        settled = self.settle(text, language)
        return already_safe(settled) if language else settled

    def _unmarked(self, text: str) -> str:
        """A Jinja macro's output is marked as a whole, with the marks of its own values inside."""
        if text in self._texts:
            return text
        return _MARK.sub(lambda found: self._marked[int(found[1])], text)


def _untrusted(texts: set[str]) -> set[str]:
    return texts - {text for code in TRUSTED for text in texts if text in code}


def _authors_files(dag: Any) -> set[Path]:
    """The DAG's file, the project's modules that are in use, and the files that hold queries."""
    root = bridge.project().root
    own = root / (getattr(dag, "fileloc", None) or getattr(dag, "source_file", ""))
    names = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    modules = (Path(name) for name in names if isinstance(name, str) and "-packages" not in name)
    beside = (*own.parent.glob("*.sql"), *own.parent.glob("*/*.sql"))
    folders = (root / name for name in ("dags", "include", "sql"))
    kept = (path for each in folders for path in each.rglob("*") if path.suffix in _QUERY_FILES)
    return {own, *beside, *kept, *(path for path in modules if path.is_relative_to(root))}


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
    length = len(text.strip()) + ("\n" in text)  # A line break ends a command.
    return length > 1 and not _PLAIN_WORD.fullmatch(text)
