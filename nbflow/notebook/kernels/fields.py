"""Runs inside a kernel, and has the host judge what IPython makes of `{name}` and `$name`.

Like the agent, it imports nothing of nbflow's and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import json
import os
import re
import socket
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from IPython.utils.text import DollarFormatter

_RUN_A_SHELL = ("system_piped", "system_raw", "getoutput")  # Behind `!`, aliases, `%sx` and `%pip`.
_SCRIPTS = {name: name for name in ("bash", "sh", "python", "python3", "perl", "ruby")}
_SCRIPTS["script"] = "command"  # Its line names the program.
_FENCE = f"<{os.urandom(16).hex()}>"


class _Fenced(DollarFormatter):
    """Split at the fences, its result is the written text and the fields' values, by turns."""

    def format_field(self, value: Any, format_spec: str) -> str:
        return f"{_FENCE}{super().format_field(value, format_spec)}{_FENCE}"


class UnsafeValue(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this, which has only the user's own lines."""
        frames = traceback.extract_tb(self.__traceback__)
        own = [f for f in frames if f.filename != __file__ and "-packages" not in f.filename]
        return [*(f"Line {f.lineno}: {f.line}" for f in own), f"UnsafeValue: {self}"]

    def __reduce__(self) -> tuple[Any, ...]:
        """For a pool's worker to send it back: this class can't be imported."""
        return RuntimeError, (f"UnsafeValue: {self}",)


def install(shell: Any, address: str) -> None:
    expand = shell.var_expand
    latest = threading.local()  # The pieces of the magic's line that this thread last filled in.

    def var_expand(text: str, depth: int = 0, **options: Any) -> str:
        caller = sys._getframe(1)
        is_command = caller.f_code.co_name in _RUN_A_SHELL
        is_cell_magic = caller.f_code.co_name == "run_cell_magic"  # Its depth is one too many.
        if _is_constant(text, 2 if is_cell_magic else depth + 1) and not options:
            pieces = expand(text, depth + 1, formatter=_Fenced()).split(_FENCE)
            if is_command:
                _ask(address, "check", pieces, text)
            elif is_cell_magic and (program := _program_given_options(caller, pieces)):
                _ask(address, "check", [f"{program} {pieces[0]}", *pieces[1:]], text)
            latest.pieces = [] if is_command else pieces
            return "".join(pieces)
        # Code has built it, or a magic has filled in its line and now runs that as a command.
        filled, values = _ask(address, "mark", text) if "{" in text or "$" in text else (text, {})
        filled = expand(filled, depth + 1, **options)
        for mark, value in values.items():
            filled = filled.replace(mark, value)
        if is_command:
            _ask(address, "check", _within(filled, vars(latest).pop("pieces", [])), None)
        return str(filled)

    shell.var_expand = var_expand


def _is_constant(text: str, depth: int) -> bool:
    try:
        return text in sys._getframe(depth + 1).f_code.co_consts
    except ValueError:  # A thread that has no code of the notebook's under it.
        return False


def _program_given_options(caller: FrameType, pieces: list[str]) -> str:
    """No shell reads the line of `%%bash -s {name}`, but `-c` there brings a script of its own."""
    has_option = any(re.search(r"""(^|\s)['"\\]*-""", field) for field in pieces[1::2])
    return _SCRIPTS.get(caller.f_locals.get("magic_name", ""), "") if has_option else ""


def _within(command: str, line: list[str]) -> list[str]:
    """The command in pieces, if it holds the line that a magic was given."""
    before, found, after = command.rpartition("".join(line)) if any(line[1::2]) else ("", "", "")
    return [before + line[0], *line[1:-1], line[-1] + after] if found else [command]


def _ask(address: str, verb: str, *arguments: Any) -> Any:
    trusted = getattr(sys.modules.get("nbflow.authoring.trigger_values"), "TRUSTED", ())
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as answers:
        line.settimeout(None)  # Whatever default the notebook has set.
        line.connect(address)
        line.sendall(json.dumps([verb, arguments, list(trusted)]).encode() + b"\n")
        answer, refusal = json.loads(answers.readline())
    if refusal:
        raise UnsafeValue(refusal)
    return answer
