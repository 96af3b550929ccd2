"""Running another program from a task."""

import codecs
import re
import signal
import subprocess
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.trigger_values import check_code
from nbflow.model.limits import LINE_BYTES, MEGABYTE
from nbflow.system import memory
from nbflow.system.exits import OUT_OF_MEMORY, ExitReader

TOO_LONG = f"[a line of over {LINE_BYTES // MEGABYTE} MB]"
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)  # A shell reports its child's as the second.


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str  # The last line, from either stream, or `TOO_LONG`.


class SubprocessHook:
    """Runs a command in the task's process group, and copies its output to the task's log."""

    def __init__(self) -> None:
        self.sub_process: subprocess.Popen[bytes] | None = None
        self.ran_out_of_memory = False

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | Path | None = None,
    ) -> SubprocessResult:
        """Without `cwd`, the command runs in an empty temporary folder."""
        if ends_in_script(command):
            check_code(command[-1], "shell")
        if cwd is not None and not Path(cwd).is_dir():
            raise AirflowException(f"Can't run a command in {cwd}: there is no such folder.")
        with ExitStack() as stack:
            folder = cwd or stack.enter_context(scratch_folder())
            exits = ExitReader()
            stack.enter_context(memory.kills.watched())
            try:
                self.sub_process = process = subprocess.Popen(
                    command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder, env=env
                )
            except (FileNotFoundError, PermissionError) as error:
                raise AirflowException(f"Can't run {command[0]}: {error.strerror}.") from None
            assert process.stdout is not None
            line = _copy_to_log(stack.enter_context(process.stdout), output_encoding)
            code = process.wait()
            self.ran_out_of_memory = code in _KILLED and exits.ran_out_of_memory()
            return SubprocessResult(code, line)

    def describe_exit(self, code: int) -> str:
        """Of the latest command. Completes a sentence such as "The command ..."."""
        if self.ran_out_of_memory:
            return OUT_OF_MEMORY
        if code >= 0:
            return f"exited with status {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"

    def send_sigterm(self) -> None:
        """Lets the command and its children clean up, before the whole task is killed."""
        import psutil

        if self.sub_process is None or self.sub_process.poll() is not None:
            return
        with suppress(psutil.NoSuchProcess):
            leader = psutil.Process(self.sub_process.pid)
            for process in [leader, *leader.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.terminate()


def ends_in_script(*parts: Any) -> bool:
    """Whether the last of these words is code for a shell, as in `bash -c CODE`."""
    lists = (part.split() if isinstance(part, str) else part for part in parts)
    words = [str(word) for each in lists if isinstance(each, list | tuple) for word in each]
    return (
        len(words) > 2
        and re.fullmatch(r"-[a-z]*c[a-z]*", words[-2]) is not None
        and any(re.fullmatch(r"(\S*/)?(a|ba|z|da|k)?sh", word) for word in words[:-2])
    )


def _copy_to_log(output: IO[bytes], encoding: str) -> str:
    """Returns the last line. One that is too long to hold passes through in pieces."""
    line = ""
    while data := output.readline(LINE_BYTES + 1):
        if len(data) <= LINE_BYTES or data.endswith(b"\n"):
            line = data.decode(encoding, errors="backslashreplace").rstrip()
            print(line, flush=True)
            continue
        line, decode = TOO_LONG, codecs.getincrementaldecoder(encoding)("backslashreplace").decode
        while data:
            print(decode(data), end="")
            data = b"" if data.endswith(b"\n") else output.readline(MEGABYTE)
        print(decode(b"", True), end="", flush=True)
    return line


def scratch_folder() -> "TemporaryDirectory[str]":
    return TemporaryDirectory(prefix="nbflow-", ignore_cleanup_errors=True)


def exit_codes(codes: int | Container[int] | None) -> Container[int]:
    return [codes] if isinstance(codes, int) else codes or ()
