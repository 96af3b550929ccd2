"""What is being defined right now: the file, and the `with` blocks that are open in it."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING

from nbflow.authoring import bridge
from nbflow.authoring.dialects import RULES, Rules, dag_package, dialect_of
from nbflow.model.states import Dialect

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.groups import TaskGroup
    from nbflow.authoring.operator import BaseOperator
    from nbflow.model.spec import DagSpec


@dataclass
class Loading:
    """A file that is being loaded, and what it has done so far."""

    path: str
    dialect: Dialect | None
    pinned: DagSpec | None = None  # Set if it is loaded for a run.
    dags: list[DAG] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)


loading: Loading | None = None
context_maker: Callable[[], Context] | None = None  # Set while a task runs.
open_groups: list[TaskGroup] = []  # `with dag:` opens its root group.
open_setups: list[list[BaseOperator]] = []  # The tasks made within each `with setup:`.


@contextmanager
def loading_file(file: Loading) -> Iterator[None]:
    global loading
    outer, groups = loading, open_groups[:]
    loading = file
    open_groups.clear()
    try:
        yield
    finally:
        loading, open_groups[:] = outer, groups


def current_dag() -> DAG | None:
    return open_groups[-1].dag if open_groups else None


def current_group(dag: DAG) -> TaskGroup:
    return next((group for group in reversed(open_groups) if group.dag is dag), dag.task_group)


def user_frames() -> Iterator[FrameType]:
    """The calls that led here, innermost first, without nbflow's own."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_globals.get("__name__", "").startswith("nbflow."):
            yield frame
        frame = frame.f_back


def current_rules() -> Rules:
    """The open DAG's rules, else the loading file's, else those of the code that calls."""
    if dag := current_dag():
        return dag.rules
    if loading and loading.dialect:
        return RULES[loading.dialect]
    return RULES[next(filter(None, map(_dialect, user_frames())), Dialect.NBFLOW)]


def dialect_of_new_dag() -> Dialect:
    """A DAG belongs to the package that its `DAG` came from, also in a helper's factory."""
    usual, maker = current_rules().dialect, next(user_frames(), None)
    if maker is None or (loading and (loading.pinned or loading.path == maker.f_code.co_filename)):
        return usual
    package = dag_package(_source(maker))
    if package is None or (package == "airflow" and usual is not Dialect.NBFLOW):
        return usual
    return _dialect(maker) or usual


def _source(frame: FrameType) -> str:
    if not (cells := frame.f_globals.get("_ih")):
        return "".join(linecache.getlines(frame.f_code.co_filename))
    # A kernel's imports may be in any cell, but a later import of `DAG` replaces an earlier one.
    makers = [at for at, cell in enumerate(cells) if "flow" in cell and dag_package(cell)]
    return "\n".join(cell for at, cell in enumerate(cells) if at not in makers[:-1])


def _dialect(frame: FrameType) -> Dialect | None:
    return dialect_of(_source(frame), bridge.project().settings.airflow_version)


def user_line() -> tuple[str, int]:
    """The file and line that are defining something, for errors that are found later."""
    return next(((frame.f_code.co_filename, frame.f_lineno) for frame in user_frames()), ("", 0))


def is_in_import() -> bool:
    """Whether the top level that is running is that of a module which the loading file imports."""
    top_levels = (frame.f_code for frame in user_frames() if frame.f_code.co_name == "<module>")
    files = (code.co_filename for code in top_levels if not code.co_filename.startswith("<"))
    return loading is not None and next(files, loading.path) != loading.path
