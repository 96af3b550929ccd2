"""Tasks that call a function in another Python environment."""

import ast
import inspect
import json
import os
import pickle
import shutil
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.model import signatures
from nbflow.operators.branch import BranchMixIn
from nbflow.operators.environments import Recipe, environment
from nbflow.operators.python import FunctionOperator, PythonOperator
from nbflow.operators.shell import SubprocessHook, exit_codes, scratch_folder

SERIALIZERS = ("pickle", "cloudpickle", "dill")
GUEST_SCRIPT = Path(__file__).with_name("guest.py")


def is_venv_installed() -> bool:
    return find_spec("venv") is not None


class SentFunctionOperator(FunctionOperator):
    """Sends a function's source to another interpreter, so it must make its own imports.

    Of the context, it can ask for what is plain data: dates, ids and `params`.
    """

    def __init__(
        self,
        *,
        serializer: str | None = None,
        use_dill: bool = False,
        string_args: Iterable[str] = (),
        expect_airflow: bool = True,  # What the other environment holds is found out there.
        expect_pendulum: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        function = inspect.unwrap(self.python_callable)
        if not inspect.isfunction(function) or function.__name__ == "<lambda>":
            raise AirflowException(f"{self.task_id!r} needs a function that is written with def.")
        self.serializer = "dill" if use_dill else serializer or "pickle"
        if self.serializer not in SERIALIZERS:
            raise AirflowException(f"serializer is one of {SERIALIZERS}, not {serializer!r}.")
        self.string_args = string_args

    def write_call(self, folder: Path, context: Context) -> None:
        """Fills `folder`, whose `guest.py` then makes the call."""
        shutil.copy(GUEST_SCRIPT, folder)  # Away from modules that it would shadow.
        function = inspect.unwrap(self.python_callable)
        context["templates_dict"] = self.templates_dict
        given = dict(self.op_kwargs)
        positional = list(signatures.signature(function).parameters)[: len(self.op_args)]
        from_context = _plain_context(function, context, {*given, *positional})
        call = {
            "source": _standalone_source(function),
            "file": function.__code__.co_filename,
            "name": function.__name__,
            "serializer": self.serializer,
            "string_args": [str(each) for each in self.string_args or ()],
            "dates": [key for key, value in from_context.items() if isinstance(value, datetime)],
        }
        (folder / "call.json").write_text(json.dumps(call))
        # dill reads what cloudpickle writes, so only the other environment needs it.
        writer = import_module(self.serializer if find_spec(self.serializer) else "cloudpickle")
        arguments = list(self.op_args), from_context | given
        (folder / "arguments").write_bytes(writer.dumps(arguments, protocol=4))


class OtherPythonOperator(SentFunctionOperator, PythonOperator):
    """Calls the function with another interpreter on this machine."""

    def __init__(
        self,
        *,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.env_vars = env_vars
        self.inherit_env = inherit_env
        self.subprocess_hook = SubprocessHook()

    def call_in(self, python: str, context: Context) -> Any:
        with scratch_folder() as name:
            folder = Path(name)
            self.write_call(folder, context)
            variables = {**(os.environ if self.inherit_env else {}), **(self.env_vars or {})}
            script = str(folder / GUEST_SCRIPT.name)
            code = self.subprocess_hook.run_command([python, "-u", script], variables, cwd=".")[0]
            ending = self.subprocess_hook.describe_exit(code)
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function {ending}.")
            if (folder / "error").exists():
                raise AirflowException((folder / "error").read_text(encoding="utf-8"))
            if code:
                raise AirflowException(f"{python} {ending}.")
            result = folder / "result"
            return pickle.loads(result.read_bytes()) if result.exists() else None

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()


def _standalone_source(function: Callable[..., Any]) -> str:
    """The function without its decorators, on its own lines so that tracebacks are right."""
    lines, first = inspect.getsourcelines(function)
    text = "".join(lines)
    # Dedenting would change multi-line strings, so an indented function is parsed in a block.
    indented = text[0].isspace()
    statement = ast.parse(f"if True:\n{text}" if indented else text).body[0]
    definition = statement.body[0] if isinstance(statement, ast.If) else statement
    assert isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef)
    skipped = definition.lineno - 1 - indented
    return (
        "\n" * (first + skipped - 1 - indented) + "if True:\n" * indented + "".join(lines[skipped:])
    )


def _plain_context(
    function: Callable[..., Any], context: Context, taken: set[str]
) -> dict[str, Any]:
    parameters = signatures.signature(function).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    plain: dict[str, Any] = {}
    for key in (key for key in context if key not in taken and (takes_all or key in parameters)):
        value = context[key]
        if isinstance(value, datetime):
            plain[key] = datetime.fromisoformat(value.isoformat())
        elif key in ("params", "templates_dict") and value is not None:
            plain[key] = dict(value)
        elif value is None or isinstance(value, str | int | float):
            plain[key] = value
        elif key in parameters and parameters[key].default is inspect.Parameter.empty:
            raise AirflowException(
                f"{key!r} can't be sent to another Python environment. "
                "Pass what the function needs from it in op_kwargs, as a template."
            )
    return plain


class ExternalPythonOperator(OtherPythonOperator):
    """Calls the function with an interpreter that exists already."""

    template_fields: Sequence[str] = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: str | os.PathLike[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.python = python

    def call_function(self, context: Context) -> Any:
        return self.call_in(os.fspath(self.python), context)


class PythonVirtualenvOperator(OtherPythonOperator):
    """Calls the function in a new virtual environment, or one kept under `venv_cache_path`."""

    template_fields: Sequence[str] = (
        *PythonOperator.template_fields,
        *("requirements", "index_urls", "venv_cache_path"),
    )
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | float | None = None,
        system_site_packages: bool = True,
        pip_install_options: Sequence[str] | None = None,
        index_urls: Sequence[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = _listed(requirements or ())
        self.python_version = python_version
        self.system_site_packages = system_site_packages
        self.pip_install_options = pip_install_options
        self.index_urls = None if index_urls is None else _listed(index_urls)
        self.venv_cache_path = venv_cache_path

    def call_function(self, context: Context) -> Any:
        serializer = [] if self.serializer == "pickle" else [self.serializer]
        recipe = Recipe(
            python_version=str(self.python_version or ""),
            requirements=(*self.requirements, *serializer),
            system_site_packages=self.system_site_packages,
            pip_options=tuple(self.pip_install_options or ()),
            index_urls=None if self.index_urls is None else tuple(self.index_urls),
        )
        with environment(recipe, self.venv_cache_path, self.subprocess_hook) as python:
            return self.call_in(python, context)


def _listed(texts: Iterable[str] | str) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


class BranchExternalPythonOperator(ExternalPythonOperator, BranchMixIn):
    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class BranchPythonVirtualenvOperator(PythonVirtualenvOperator, BranchMixIn):
    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))
