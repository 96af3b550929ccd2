"""An error as its user should see it: their own frames, and none of nbflow's."""

import traceback

from nbflow.model.records import Failure
from nbflow.system.tracebacks import is_ours

_OUR_MODULES = ("nbflow.authoring.exceptions.", "nbflow.model.errors.")


def describe_failure(error: BaseException) -> Failure:
    whole = traceback.TracebackException.from_exception(error)
    waiting = [whole]
    while waiting:
        part = waiting.pop()
        part.stack[:] = [frame for frame in part.stack if not is_ours(frame.filename)]
        waiting += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    text = "".join(whole.format())
    for prefix in _OUR_MODULES:
        text = text.replace(prefix, "")
    said = error.msg if isinstance(error, SyntaxError) else str(whole)
    first_line = said.strip().partition("\n")[0]
    return Failure(f"{type(error).__name__}: {first_line}".removesuffix(": "), text)


def line_in(error: BaseException, path: str) -> int | None:
    """The last line of the file at `path` that led to the error."""
    if isinstance(error, SyntaxError) and error.filename == path:
        return error.lineno
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    return lines[-1] if lines else getattr(error, "line", None)
