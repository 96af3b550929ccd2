"""Keeps the values given at trigger time text in a kernel's `!command`s. `fields` asks here."""

import json
import re
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbflow.model.errors import summary
from nbflow.model.records import RunRecord
from nbflow.model.spec import DagSpec
from nbflow.notebook.kernels.kernel import Kernel

if TYPE_CHECKING:
    from nbflow.authoring.trigger_values import TriggerValues

_FIELDS = Path(__file__).with_name("fields.py")
_REFUSAL = (
    "A value given when the run was triggered could run as code in this shell command. "
    'Write {shlex.quote(name)} for it, or put it in os.environ and write "$$NAME". '
    "If it is meant to be code, write {nbflow.trusted(name)}."
)


def guard(kernel: Kernel, dag: DagSpec, run: RunRecord, written: str) -> None:
    """`written` is the notebook's own code."""
    if not kernel.has_agent:
        return
    address = str(kernel.folder / "commands")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen()
    judge = _Judge(dag, run, written)
    threading.Thread(target=judge.serve, args=(listener, kernel), daemon=True).start()
    kernel.call_with_next("extend", file=str(_FIELDS), address=address)


class _Judge:
    def __init__(self, dag: DagSpec, run: RunRecord, written: str) -> None:
        self._dag, self._run = dag, run
        self._written = re.sub(r"\\\n", " ", written)  # As IPython joins a continued line.
        self._trusted_count = 0
        self._given: TriggerValues | None = None

    def serve(self, listener: socket.socket, kernel: Kernel) -> None:
        with listener:
            listener.settimeout(1)
            while kernel.alive:
                with suppress(OSError, ValueError), listener.accept()[0] as line:
                    question = json.loads(line.makefile("rb").readline())
                    try:
                        answer = self._answer(*question)
                    except Exception as error:
                        answer = None, f"nbflow can't check this command: {summary(error)}"
                    line.sendall(json.dumps(answer).encode() + b"\n")

    def _answer(self, verb: str, arguments: list[Any], let_through: list[str]) -> tuple[Any, str]:
        """The answer, and any refusal."""
        from nbflow.authoring.context import build_context
        from nbflow.authoring.exceptions import UnsafeValue
        from nbflow.authoring.trigger_values import TRUSTED, TriggerValues, trusted

        for each in set(let_through) - TRUSTED:
            trusted(each)
        # Another branch's kernel may have let the same text through first.
        if self._given is None or self._trusted_count != len(TRUSTED):
            self._trusted_count = len(TRUSTED)
            self._given = TriggerValues(build_context(self._dag, self._run, None), self._written)
        if verb == "mark":
            return self._given.taken_out_of(*arguments), ""
        with suppress(UnsafeValue):
            if not self._is_code(self._given, *arguments):
                return None, ""
        return None, _REFUSAL

    def _is_code(self, given: "TriggerValues", pieces: list[str], line: str | None) -> bool:
        """`pieces` are text and fields by turns. `line` is what they were filled in from."""
        is_written = line is not None and line in self._written
        if not is_written and given.are_code_in("".join(pieces), "shell"):
            return True
        return given.are_code_in_fields(pieces, "shell")
