"""Reads a notebook as people save it, into plain nbformat 4.5 data.

Importing nbformat costs more than a whole small run, so only version 3 files use it.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import msgspec

from nbflow.model.errors import InputError
from nbflow.model.limits import MEGABYTE, NOTEBOOK_BYTES

Notebook = dict[str, Any]
RawCell = dict[str, Any]

RUN_KEY = "nbflow_run"  # In the metadata of an executed notebook and of its cells.

_CELL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CELL_TYPES = ("code", "markdown", "raw")
_RUN_METADATA = (RUN_KEY, "papermill", "execution", "ExecuteTime", "widgets", "signature")


class CellError(InputError):
    """A fault in the cell at `index`, from 0. Users count from 1."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.number, self.problem = index + 1, problem

    def __str__(self) -> str:
        return f"Cell {self.number}: {self.problem}"


def read_notebook(path: Path) -> Notebook:
    try:
        if not path.is_file():
            raise InputError(f"There is no notebook at {path}.")
        if path.stat().st_size > NOTEBOOK_BYTES:
            raise InputError(
                f"{path.name} is over the limit of {NOTEBOOK_BYTES // MEGABYTE} MB. "
                "Clear its outputs and save it again."
            )
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    return parse_notebook(content, path.name)


def parse_notebook(content: bytes | str, name: str = "This") -> Notebook:
    try:
        return without_outputs(_decode(content, name), name)
    except RecursionError:
        raise InputError(f"{name} is nested too deeply to be a notebook.") from None


def without_outputs(data: Any, name: str = "This") -> Notebook:
    """A copy with no trace of a run, whose cells have text sources, tag lists and distinct ids."""
    if isinstance(data, dict) and "worksheets" in data:
        data = _upgrade(data, name)
    if not isinstance(data, dict) or not isinstance(data.get("cells"), list):
        raise InputError(f"{name} isn't a notebook: it has no list of cells.")
    if str(data.get("nbformat", 4)) != "4":
        raise InputError(f"{name} is in notebook format {data['nbformat']}; nbflow reads 3 and 4.")
    ids: set[str] = set()
    cells = [_clean_cell(index, cell, ids) for index, cell in enumerate(data["cells"])]
    return {"cells": cells, "metadata": _metadata(data), "nbformat": 4, "nbformat_minor": 5}


def language_of(notebook: Notebook) -> str:
    """In lower case, or "" if the notebook doesn't say."""
    named = section(notebook, "kernelspec").get("language")
    return str(named or section(notebook, "language_info").get("name") or "").strip().lower()


def section(holder: Notebook | RawCell, key: str) -> dict[str, Any]:
    found = holder["metadata"].get(key)
    return found if isinstance(found, dict) else {}


def _decode(content: bytes | str, name: str) -> Any:
    if not content.strip():
        raise InputError(f"{name} is empty, so it isn't a notebook.")
    try:
        return msgspec.json.decode(content)
    except (msgspec.DecodeError, UnicodeError):
        pass  # The slower reader also takes a BOM, UTF-16, NaN and lone surrogates.
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise InputError(f"{name} isn't UTF-8 text. Save it again from Jupyter.") from None
    except json.JSONDecodeError as error:
        cause = "isn't a notebook, or was cut off"
        if re.search(r"^<{7} ", error.doc, re.MULTILINE):
            cause = "has unresolved merge conflicts"
        raise InputError(f"{name} {cause}: its JSON breaks at line {error.lineno}.") from None


def _upgrade(data: Notebook, name: str) -> Any:
    from nbflow.model.lazy import skip_uri_grammar

    with skip_uri_grammar():
        import nbformat

    try:
        old = nbformat.reader.reads(json.dumps(data))  # type: ignore[no-untyped-call]
        upgraded = nbformat.convert(old, 4)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise InputError(f"{name} is an old notebook that can't be converted: {error}") from None
    for cell in upgraded["cells"]:
        cell.pop("id", None)  # These are random, and task names must not change between loads.
    for key in ("orig_nbformat", "orig_nbformat_minor"):
        upgraded["metadata"].pop(key, None)
    return upgraded


def _metadata(holder: dict[str, Any]) -> dict[str, Any]:
    given = holder.get("metadata")
    items = given.items() if isinstance(given, dict) else ()
    return {key: value for key, value in items if key not in _RUN_METADATA}


def _clean_cell(index: int, cell: Any, ids: set[str]) -> RawCell:
    if not isinstance(cell, dict) or cell.get("cell_type") not in _CELL_TYPES:
        raise CellError(index, "it isn't a code, Markdown or raw cell. Save it again from Jupyter.")
    source = cell.get("source") or ""
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        source = "".join(source)
    if not isinstance(source, str):
        raise CellError(index, "its source isn't text. Save it again from Jupyter.")
    source = source.replace("\r\n", "\n")
    metadata = _metadata(cell)
    metadata["tags"] = _tags(index, metadata.get("tags"))
    clean = {
        "cell_type": cell["cell_type"],
        "id": _distinct_id(cell.get("id"), ids),
        "metadata": metadata,
        "source": source,
    }
    if cell["cell_type"] == "code":
        clean |= {"execution_count": None, "outputs": []}
    elif cell.get("attachments"):
        clean["attachments"] = cell["attachments"]
    return clean


def _tags(index: int, given: Any) -> list[str]:
    if isinstance(given, str):
        given = [given]
    if not isinstance(given or [], list) or not all(isinstance(tag, str) for tag in given or ()):
        raise CellError(index, 'its tags must be a list of texts, such as ["task:load"].')
    return list(dict.fromkeys(tag.strip() for tag in given or () if tag.strip()))


def _distinct_id(given: Any, taken: set[str]) -> str:
    """The same on every load. A missing id comes from the position, which an edit keeps."""
    valid = isinstance(given, str) and _CELL_ID.fullmatch(given)
    chosen = given if valid else f"cell-{len(taken) + 1}"
    while chosen in taken:
        chosen = hashlib.sha256(f"{chosen}/{len(taken)}".encode()).hexdigest()[:8]
    taken.add(chosen)
    return str(chosen)
