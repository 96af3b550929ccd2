"""`@task.docker` and `@task.kubernetes`: a function, called in an image that needs only Python."""

import base64
import io
import os
import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException
from nbflow.model.limits import CONTAINER_CALL_BYTES
from nbflow.operators.clients import refuse
from nbflow.operators.docker import DockerOperator
from nbflow.operators.kubernetes.following import XCOM_FILE
from nbflow.operators.kubernetes.operator import KubernetesPodOperator, variables_of
from nbflow.operators.virtualenv import SentFunctionOperator

_PART = 100_000  # Linux takes no longer variable than 128 kB.
_UNPACK_AND_CALL = """
import base64, io, json, os, pathlib, runpy, sys, tempfile, zipfile
parts = [os.environ.pop(name) for name in sorted(os.environ) if name.startswith("NBFLOW_CALL_")]
folder, target = pathlib.Path(tempfile.mkdtemp()), pathlib.Path(sys.argv[1])
zipfile.ZipFile(io.BytesIO(base64.b64decode("".join(parts)))).extractall(folder)
(folder / "result").touch()
try:
    runpy.run_path(str(folder / "guest.py"), run_name="__main__")
finally:
    result = (folder / "result").read_bytes()
    if target.suffix == ".json":
        result = json.dumps(base64.b64encode(result).decode()).encode()
    target.write_bytes(result)
"""


class DockerFunctionOperator(DockerOperator, SentFunctionOperator):
    template_fields: Sequence[str] = (
        *DockerOperator.template_fields,
        *SentFunctionOperator.template_fields,
    )
    template_ext: Sequence[str] = (".env",)

    def __init__(self, *, python_command: str = "python3", **kwargs: Any) -> None:
        refuse(self, **{name: kwargs.get(name) for name in ("command", "retrieve_output_path")})
        super().__init__(**kwargs)
        self.python_command = python_command

    def execute(self, context: Context) -> Any:
        self.retrieve_output, self.retrieve_output_path = True, _result_path()
        self.command = _command(self.python_command, self.retrieve_output_path)
        self.environment = {**self.environment, **_packed_call(self, context)}
        return super().execute(context)


class PodFunctionOperator(KubernetesPodOperator, SentFunctionOperator):
    """As in Airflow, what the function returns is kept only with `do_xcom_push`."""

    template_fields: Sequence[str] = (
        *KubernetesPodOperator.template_fields,
        *SentFunctionOperator.template_fields,
    )

    def __init__(self, **kwargs: Any) -> None:
        refuse(self, cmds=kwargs.get("cmds"), arguments=kwargs.get("arguments"))
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        self.cmds = _command("python", XCOM_FILE if self.do_xcom_push else os.devnull)
        self.env_vars = [*variables_of(self.env_vars), *variables_of(_packed_call(self, context))]
        result = super().execute(context)
        return pickle.loads(base64.b64decode(result)) if result else None


def _command(python: str, result_path: str) -> list[str]:
    return [*python.split(), "-u", "-c", _UNPACK_AND_CALL, result_path]


def _result_path() -> str:
    return f"/tmp/nbflow-result-{os.urandom(6).hex()}"


def _packed_call(task: SentFunctionOperator, context: Context) -> dict[str, str]:
    """As variables, which reach a container on any machine, with no mount and no `exec`."""
    packed = io.BytesIO()
    with (
        TemporaryDirectory() as folder,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as files,
    ):
        task.write_call(Path(folder), context)
        for path in Path(folder).iterdir():
            files.write(path, path.name)
    if packed.tell() > CONTAINER_CALL_BYTES:
        raise AirflowException(
            f"Its arguments are {packed.tell() // 1000} kB even when compressed, and a container "
            f"takes {CONTAINER_CALL_BYTES // 1000} kB. Store the data, and pass its address."
        )
    text = base64.b64encode(packed.getvalue()).decode()
    return {f"NBFLOW_CALL_{at:09}": text[at : at + _PART] for at in range(0, len(text), _PART)}
