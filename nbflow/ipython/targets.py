"""What the words of a `%nbflow` line stand for."""

import os
import re
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

from nbflow.client import Client, text
from nbflow.model.errors import InputError
from nbflow.model.spec import DagSpec

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG

_NAME = re.compile(r"\$\{(\w+)\}|\$(\w+)|(?<!\{)\{(\w+)\}(?!\})")


class Word(str):
    """`$name` or `{name}` as a whole word, which keeps the variable's own value."""

    value: Any


def words(line: str, namespace: dict[str, Any]) -> list[str]:
    """Split as a shell does. Variables are put in afterwards, so their text is never split."""

    def variable(match: re.Match[str]) -> Any:
        return namespace.get(match[match.lastindex or 0], match[0])

    def filled(word: str) -> str:
        if (match := _NAME.fullmatch(word)) and not isinstance(variable(match), str):
            whole = Word(variable(match))
            whole.value = variable(match)
            return whole
        return _NAME.sub(lambda match: str(variable(match)), word)

    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    found = []
    try:
        while not re.match(r"\s*#(\s|$)", line[lexer.instream.tell() :]):  # type: ignore[attr-defined]
            if (word := lexer.get_token()) is None:
                break
            found.append(filled(word))
    except ValueError as error:
        raise InputError(f"Can't read the line: {str(error).lower()}.") from None
    return found


def value_of(word: Any) -> Any:
    return word.value if isinstance(word, Word) else word


def in_a_run() -> bool:
    return bool(os.environ.get("NBFLOW_RUN"))


def dag_object(word: str | None, namespace: dict[str, Any]) -> "DAG | None":
    return as_dag(word.value if isinstance(word, Word) else namespace.get(word or ""))


def as_dag(value: Any) -> "DAG | None":
    """A DAG, or that of a function with `@dag`."""
    if "nbflow.authoring.dag" not in sys.modules:
        return None
    from nbflow.authoring.dag import DAG

    value = value() if isinstance(value, FunctionType) and hasattr(value, "makes_dag") else value
    return value if isinstance(value, DAG) else None


def as_spec(value: Any) -> DagSpec | None:
    if (dag := as_dag(value)) is None:
        return None
    from nbflow.authoring.specs import dag_spec

    return dag_spec(dag, "")


def source(client: Client, word: str | None, namespace: dict[str, Any]) -> str | Path:
    """The file or the DAG id to run."""
    if dag := dag_object(word, namespace):
        from nbflow.client.cell_dags import file_for

        return file_for(client.project, dag)
    from nbflow.client.sources import file_named

    target = this_notebook(namespace) if word is None else str(word)
    if path := file_named(target):
        saved = datetime.fromtimestamp(path.stat().st_mtime, UTC).astimezone()
        print(f"Using {text.cell(os.path.relpath(path))}, saved {saved:%Y-%m-%d %H:%M:%S}.")
    return target


def recorded(
    client: Client, word: str | None, dag_id: str | None, namespace: dict[str, Any]
) -> str:
    """The id of the DAG whose runs to look at."""
    if dag := dag_object(word, namespace):
        return client.dags.resolve(dag.dag_id)
    return client.dags.resolve(this_notebook(namespace) if word is None else str(word), dag_id)


def this_notebook(namespace: dict[str, Any]) -> Path:
    """From nbflow's Lab extension, else VS Code, else Jupyter, whose name for it can go stale."""
    names = (
        os.environ.get("NBFLOW_NOTEBOOK"),
        namespace.get("__vsc_ipynb_file__"),
        os.environ.get("JPY_SESSION_NAME"),
    )
    for name in filter(None, names):
        # Some Jupyter servers give it relative to their own folder, not to the kernel's.
        for path in (Path(name), Path(Path(name).name)):
            if path.suffix.lower() == ".ipynb" and path.is_file():
                return path.absolute()
    raise InputError(
        "This kernel can't tell which notebook it belongs to; it may have been renamed. "
        "Name the file, as in `%nbflow run sales.ipynb`."
    )
