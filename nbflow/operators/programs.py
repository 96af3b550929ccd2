"""What the hooks that run Spark's and Hive's own programs share."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path

from nbflow.authoring.exceptions import AirflowException, AirflowFailException
from nbflow.model.errors import NbflowError
from nbflow.operators.clients import ClientHook, known_secrets
from nbflow.operators.shell import SubprocessHook


def find_program(name: str) -> str:
    """On the PATH, in a Spark or Hive installation, or where PySpark keeps its own."""
    homes = [os.environ[key] for key in ("SPARK_HOME", "HIVE_HOME") if key in os.environ]
    if pyspark := find_spec("pyspark"):
        homes += pyspark.submodule_search_locations or ()
    folders = [os.environ.get("PATH", ""), *(str(Path(home, "bin")) for home in homes)]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    remedy = "Install Hive, or set the extra use_beeline" if name == "hive" else "Install pyspark"
    raise NbflowError(f"There is no {name} on the PATH. {remedy}.")


class ProgramHook(ClientHook):
    def __init__(self) -> None:
        super().__init__()
        self._subprocess = SubprocessHook()

    def run_program(self, command: list[str], variables: Mapping[str, str]) -> None:
        python = {"PYSPARK_DRIVER_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
        self.log.info("Running: %s", " ".join(command))
        result = self._subprocess.run_command(
            command, python | os.environ | dict(variables), cwd="."
        )
        if result.exit_code:
            raise AirflowException(
                f"{Path(command[0]).name} {self._subprocess.describe_exit(result.exit_code)} "
                f"(connection {self.get_conn_id()!r}). Its output is in the log."
            )

    def on_kill(self) -> None:
        self._subprocess.send_sigterm()

    kill = on_kill


def refuse_secrets(arguments: Iterable[str]) -> None:
    """Not for a login or a queue, which may be spelled just as some password is."""
    secrets = known_secrets().secrets
    for argument in arguments:
        # Only a whole value counts: a password `spark` isn't given away by spark://host.
        if any(re.search(rf"(^|[=:]){re.escape(each)}($|[@&;,])", argument) for each in secrets):
            raise AirflowFailException(
                "An argument holds a secret, and every user of this machine can read a program's "
                "arguments. Pass it in env_vars or conf instead."
            )
