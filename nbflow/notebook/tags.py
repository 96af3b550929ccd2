"""What one cell's tags, `%%task` line and `metadata.nbflow` say."""

import re
import shlex
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from nbflow.model.errors import InputError
from nbflow.model.pasted import plain
from nbflow.notebook.document import RawCell
from nbflow.notebook.options import TASK_OPTIONS, key_name, names, task_fields

PARAMETERS = "parameters"
INJECTED = "injected-parameters"

_TASK_LINE = re.compile(r"\A\s*%%task(?:[ \t]+([^\n]*))?(?:\n|\Z)")
_LATE_TASK_LINE = re.compile(r"\A(?:[ \t]*(?:#[^\n]*)?\n)+%%task\b")
_TASK_NAME = re.compile(r"\w[\w.-]{0,199}")
_MAIN_KEYS = ("task", "after", "retries", "timeout", "trigger_rule", "pool")
_WITHOUT_COLON = re.compile(
    r"(?i)(retries|trigger[_-]rule|(?:task|after|timeout|pool)(?=\s))(?:\s+(\S+))?"
)
_SEVERAL = re.compile(
    rf"^(parameters|skip|{'|'.join(_MAIN_KEYS)})\b.*?[,; ]({'|'.join(_MAIN_KEYS)})[:=]", re.I
)
# Other tools use these words in tags of their own, so they count only in metadata and `%%task`.
_NOT_IN_TAGS = ("doc", "doc_md", "owner", "resources", "executor_config")


@dataclass
class Marks:
    code: str  # Without the `%%task` line.
    task: str | None = None  # "" for a bare `task`.
    after: list[str] | None = None
    fields: dict[str, Any] = field(default_factory=dict)  # Of a `TaskSpec`.
    is_parameters: bool = False
    is_skipped: bool = False
    may_raise: bool = False

    def start_task(self, name: str) -> None:
        if name and not _TASK_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} can't name a task. Use up to 200 letters, digits, '_', '-' and '.'."
            )
        if self.task and name and self.task != name:
            raise InputError(f"it starts two tasks, {self.task!r} and {name!r}. Keep one.")
        self.task = name or self.task or ""

    def set(self, key: str, value: Any) -> None:
        if key_name(key) == "after":
            self.after = [*(self.after or ()), *names(value)]
        else:
            merge_fields(self.fields, task_fields({key: value}))


def read_marks(cell: RawCell) -> Marks:
    marks = Marks(cell["source"])
    for tag in cell["metadata"]["tags"]:
        _read_tag(tag, marks)
    if cell["cell_type"] == "code" and "%%task" in marks.code:
        _read_task_line(marks)
    options = cell["metadata"].get("nbflow") or {}
    if not isinstance(options, dict):
        raise InputError('its metadata.nbflow must be a table, such as {"retry_delay": 60}.')
    marks.fields = task_fields(options) | marks.fields
    return marks


def merge_fields(fields: dict[str, Any], more: dict[str, Any]) -> None:
    for name, value in more.items():
        if fields.setdefault(name, value) != value:
            raise InputError(f"its task has {name} twice, as {fields[name]} and {value}. Keep one.")


def _read_tag(tag: str, marks: Marks) -> None:
    tag = plain(tag).lstrip("#")
    if _SEVERAL.search(tag):
        raise InputError(f"{tag!r} is several tags in one. Add each as a tag of its own.")
    written, colon, value = (part.strip() for part in re.sub("=", ":", tag, count=1).partition(":"))
    key = key_name(written)
    if key == "task":
        marks.start_task(value)
    elif not colon and (spaced := _WITHOUT_COLON.fullmatch(tag)):
        meant = f"{key_name(spaced[1])}:{spaced[2] or 'VALUE'}"
        raise InputError(f"nbflow has no tag {tag!r}. Did you mean {meant!r}?")
    elif not colon:
        # A stale injected cell holds defaults too: Run All runs it, and it must undo no override.
        marks.is_parameters |= key in (PARAMETERS, key_name(INJECTED))
        marks.is_skipped |= key == "skip"
        marks.may_raise |= key == "raises_exception"
    elif key == "after" or (key in TASK_OPTIONS and key not in _NOT_IN_TAGS):
        marks.set(key, value)
    elif meant := next((known for known in _MAIN_KEYS if _is_misspelt(key, known)), ""):
        raise InputError(f"nbflow has no tag {tag!r}. Did you mean '{meant}:{value}'?")


def _is_misspelt(written: str, known: str) -> bool:
    if (written, known) == ("retry", "retries") or sorted(written) == sorted(known):
        return written[0] == known[0]
    return written[:1] == known[0] and SequenceMatcher(None, written, known).ratio() >= 0.8


def _read_task_line(marks: Marks) -> None:
    line = _TASK_LINE.match(marks.code)
    if not line:
        if _LATE_TASK_LINE.match(marks.code):
            raise InputError("%%task must be the cell's first line. Move it to the top.")
        return
    marks.code = marks.code[line.end() :]
    try:
        words = shlex.split(re.sub(r"\s*,\s*|\s+(?==)", _tight, line[1] or ""), comments=True)
    except ValueError as error:
        raise InputError(f"its %%task line can't be read: {error}.") from None
    marks.start_task(words.pop(0) if words and "=" not in words[0] else "")
    while words:
        word = words.pop(0)
        key, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"%%task takes a name, then options such as retries=2, not {word!r}.")
        if not value and words and "=" not in words[0]:
            value = words.pop(0)
        marks.set(key, value)


def _tight(match: re.Match[str]) -> str:
    return match[0].strip()
