"""Keeps nbflow's own frames out of the tracebacks that users see."""

import os
import sys
from functools import wraps
from types import TracebackType
from typing import Any

import nbflow

_OURS = (os.path.join(nbflow.__path__[0], ""), "<frozen ")


def is_ours(file: str) -> bool:
    return file.startswith(_OURS) or f"{os.sep}jinja2{os.sep}" in file


def hide_own_frames(shell: Any) -> None:
    """In every traceback that this IPython shell shows from now on."""
    show = shell.showtraceback
    if getattr(show, "hides_nbflow", False):
        return

    @wraps(show)
    def showtraceback(*arguments: Any, **options: Any) -> Any:
        _shorten(sys.exception(), set())
        return show(*arguments, **options)

    showtraceback.hides_nbflow = True  # type: ignore[attr-defined]
    shell.showtraceback = showtraceback


def _shorten(error: BaseException | None, seen: set[int]) -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    # One that never passed through nbflow stays just as Jupyter shows it.
    if any(each.tb_frame.f_code.co_filename.startswith(_OURS[0]) for each in entries):
        for each in reversed(entries):
            if not is_ours(each.tb_frame.f_code.co_filename):
                entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
        error.with_traceback(entry)
    for linked in (error.__cause__, error.__context__):
        _shorten(linked, seen)
