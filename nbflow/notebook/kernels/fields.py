"""Runs inside a kernel, and has the host judge what IPython makes of `{name}` and `$name`.

Like the agent, it imports nothing of nbflow's and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import json
import socket
import sys
import traceback
from typing import Any

_RUN_A_SHELL = ("system_piped", "system_raw", "getoutput")  # Behind `!`, aliases, `%sx` and `%pip`.


class UnsafeValue(Exception):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this, which has only the user's own lines."""
        frames = traceback.extract_tb(self.__traceback__)
        own = [f for f in frames if f.filename != __file__ and "-packages" not in f.filename]
        return [*(f"Line {f.lineno}: {f.line}" for f in own), f"UnsafeValue: {self}"]


def install(shell: Any, address: str) -> None:
    expand = shell.var_expand

    def var_expand(text: str, depth: int = 0, **options: Any) -> str:
        has_fields = "{" in text or "$" in text
        if has_fields and text not in sys._getframe(depth + 1).f_code.co_consts:
            # A magic has filled in its line, and the command that it runs is filled in again.
            marked = _ask(address, "mark", text)
            filled = _ask(address, "unmark", expand(marked, depth + 1, **options))
        else:
            filled = expand(text, depth + 1, **options)
        is_command = sys._getframe(1).f_code.co_name in _RUN_A_SHELL
        return _ask(address, "check", filled) if is_command else filled

    shell.var_expand = var_expand


def _ask(address: str, verb: str, text: str) -> str:
    trusted = getattr(sys.modules.get("nbflow.authoring.trigger_values"), "TRUSTED", ())
    with socket.socket(socket.AF_UNIX) as line, line.makefile("rb") as answers:
        line.settimeout(None)  # Whatever default the notebook has set.
        line.connect(address)
        line.sendall(json.dumps([verb, text, list(trusted)]).encode() + b"\n")
        answer, refusal = json.loads(answers.readline())
    if refusal:
        raise UnsafeValue(refusal)
    return str(answer)
