"""Tasks that run a Bash command."""

import os
import shutil
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.authoring.trigger_values import check_code
from nbflow.operators.python import FunctionOperator
from nbflow.operators.shell import TOO_LONG, SubprocessHook, SubprocessResult, exit_codes


class ShellOperator(BaseOperator):
    """Holds a command. `env` replaces the environment, unless `append_env` is set."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    shell_fields = ("bash_command",)

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, Any] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        cwd: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.cwd = cwd
        self.subprocess_hook = SubprocessHook()

    def get_env(self, context: Context) -> dict[str, str]:
        inherits = self.env is None or self.append_env
        kept = {k: v for k, v in os.environ.items() if inherits or k.startswith("AIRFLOW_CTX_")}
        given = (self.env or {}).items()
        return kept | {name: "" if value is None else str(value) for name, value in given}

    def run_bash_command(self, context: Context) -> SubprocessResult:
        if not isinstance(self.bash_command, str):
            raise AirflowException(f"A Bash command must be text, not {self.bash_command!r}.")
        check_code(self.bash_command, "shell")  # Code may have set it since it was rendered.
        self.log.info("Running %s", self.bash_command)
        # In a file, since other users can read a process's arguments.
        with NamedTemporaryFile(prefix="nbflow-", suffix=".sh") as script:
            script.write(os.fsencode(self.bash_command))
            script.flush()
            command = [shutil.which("bash") or "bash", script.name]
            environment = self.get_env(context)
            return self.subprocess_hook.run_command(
                command, environment, self.output_encoding, self.cwd
            )

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()


class BashOperator(ShellOperator):
    """Runs a command or a `.sh` template. Its last line is the XCom, and exit status 99 skips."""

    template_ext: Sequence[str] = (".sh", ".bash")

    def __init__(
        self,
        *,
        skip_on_exit_code: int | Container[int] | None = 99,
        skip_exit_code: int | None = None,
        xcom_push: bool | None = None,  # Airflow 1's spelling of `do_xcom_push`.
        output_processor: Callable[[str], Any] = str,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.skip_on_exit_code = exit_codes(
            skip_on_exit_code if skip_exit_code is None else skip_exit_code
        )
        self.output_processor = output_processor
        if xcom_push is not None:
            self.do_xcom_push = xcom_push

    def execute(self, context: Context) -> Any:
        code, last_line = self.run_bash_command(context)
        ending = f"The command {self.subprocess_hook.describe_exit(code)}"
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"{ending}, which skips the task.")
        if code:
            quotable = 0 < len(last_line) <= 500 and not self.subprocess_hook.ran_out_of_memory
            raise AirflowException(f"{ending}: {last_line}" if quotable else f"{ending}.")
        if last_line == TOO_LONG and self.do_xcom_push:
            raise AirflowFailException(
                f"The command succeeded, but its XCom would be {TOO_LONG.strip('[]')}. "
                "Send its output to a file, or pass do_xcom_push=False."
            )
        return self.output_processor(last_line)


class BashFunctionOperator(FunctionOperator, BashOperator):
    """`@task.bash`: runs the command that a function returns."""

    template_fields = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **kwargs: Any) -> None:
        kwargs["bash_command"] = ""
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        command = self.call_function(context)
        if not isinstance(command, str) or not command.strip():
            raise AirflowException(f"A @task.bash function must return a command, not {command!r}.")
        self.bash_command = self.render_template(command, context, language="shell")
        return super().execute(context)


class BashSensor(ShellOperator, StatelessSensor):
    """Waits until a command succeeds. With `retry_exit_code`, any other status fails the task."""

    def __init__(self, *, retry_exit_code: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Context) -> bool:
        code = self.run_bash_command(context).exit_code
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(f"The command {self.subprocess_hook.describe_exit(code)}.")
        return code == 0
