"""Imports a Python DAG file, in a process that may then fork to run its tasks."""

import linecache
import os
import sys
import zlib
from contextlib import suppress
from importlib.util import decode_source
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from msgspec.structs import replace

from nbflow import airflow
from nbflow.airflow.policies import apply_policies
from nbflow.authoring import bridge, scope
from nbflow.authoring.dag import DAG
from nbflow.authoring.dialects import dialect_of, imported_names
from nbflow.authoring.mapping import MappedOperator
from nbflow.authoring.specs import dag_spec
from nbflow.authoring.templates import precompile
from nbflow.model.errors import InputError, LoadError, NbflowError
from nbflow.model.spec import DagSpec, LoadedFile, PinnedDag
from nbflow.model.states import Dialect
from nbflow.store.values import DAG_MODULE_PREFIX
from nbflow.worker import preloading
from nbflow.worker.failures import describe_failure, line_in

_pinned: tuple[DagSpec, DAG | BaseException] | None = None
_loaded: dict[tuple[str, str], list[DAG]] = {}  # By path and source.


def load_to_run(path: str) -> tuple[LoadedFile, bool]:
    """Keeps the DAGs for `load_pinned`, so that this process can always go on to run one."""
    loaded, dags = load(path)
    _loaded[os.path.realpath(path), loaded.source] = dags
    return loaded, True


def load(path: str) -> tuple[LoadedFile, list[DAG]]:
    file, source = bridge.project().relative(Path(path)), ""
    specs: dict[str, DagSpec] = {}
    errors: list[LoadError] = []
    loading = scope.Loading(path, None)
    try:
        source = _read(path)
        airflow.check_imports(source)
        dags = _execute(loading, source)
    except BaseException as error:
        dags, errors = [], [_load_error(error, path, file)]
    for dag in dags:
        try:
            spec = _checked(dag_spec(dag, file), source)
            specs[dag.dag_id] = _repeated(spec, specs[dag.dag_id]) if dag.dag_id in specs else spec
        except Exception as error:
            specs.pop(dag.dag_id, None)
            errors.append(_load_error(error, path, file, dag.defined_at))
    variables = tuple(sorted(loading.variables))
    loaded = LoadedFile(file, source, tuple(specs.values()), tuple(errors))
    return replace(loaded, read_variables=variables), dags


def _repeated(spec: DagSpec, earlier: DagSpec) -> DagSpec:
    """Airflow takes either one, so a file may well call its `@dag` function twice."""
    if spec.dialect is Dialect.NBFLOW or replace(earlier, warnings=spec.warnings) != spec:
        raise InputError(f"The DAG id {spec.dag_id!r} is used twice. Rename one.")
    return replace(spec, warnings=(*spec.warnings, "It is made twice, and the last one is used."))


def rehearse_loading() -> None:
    """Builds, once for all loaders, the tables, patterns and decoders that every file needs."""
    source = "from airflow import DAG"
    airflow.check_imports(source)
    dialect_of(source, None)
    _checked(DagSpec("", "", ""), source)


def import_dags(path: str) -> list[DAG]:
    """The file's DAG objects. Its errors are raised."""
    source = _read(path)
    airflow.check_imports(source)
    return _execute(scope.Loading(path, None), source)


def import_by_module_name(name: str) -> None:
    """For a pickled class or function that is defined in a DAG file."""
    project = bridge.project()
    folders = [project.root, *map(Path, reversed(sys.path))]  # Loading a file adds its folder.
    files = chain(project.dags.rglob("*.py"), *(folder.glob("*.py") for folder in folders))
    path = next((path for path in files if _module_name(path) == name), None)
    if path is None:
        raise NbflowError(
            "This value's class was defined in a DAG file that has been moved or deleted. "
            "Clear the task that made it, to run it again."
        )
    import_dags(str(path))


def load_pinned(pinned: Any) -> None:
    """Imports a run's own copy of the file. If that fails, each of the run's tasks says why."""
    global _pinned
    pinned = msgspec.convert(pinned, PinnedDag)
    spec: DagSpec = pinned.spec
    loading = scope.Loading(str(bridge.project().root / spec.source_file), spec.dialect, spec)
    try:
        known = _loaded.get((os.path.realpath(loading.path), pinned.source))
        dags = {dag.dag_id: dag for dag in known or _execute(loading, pinned.source)}
        if spec.dag_id not in dags:
            raise NbflowError(f"{spec.source_file} no longer defines the DAG {spec.dag_id!r}.")
        _prepare(dags[spec.dag_id])
        _pinned = spec, dags[spec.dag_id]
    except BaseException as error:
        _pinned = spec, error


def _prepare(dag: DAG) -> None:
    """Does once what each task's process would otherwise do."""
    precompile(dag)
    if "nbflow.operators.bash" in sys.modules:  # A `@task.bash` makes its template as it runs.
        preloading.preload(preloading.TEMPLATING)
    for task in dag.tasks:
        if isinstance(task, MappedOperator):
            with suppress(Exception):  # Each index will meet the same error, and report it.
                task.build_ahead()


def pin_spec(spec: Any) -> None:
    """For a notebook's alerts, which need only what is known of it as data."""
    global _pinned
    _pinned = msgspec.convert(spec, DagSpec), NbflowError("A notebook has no Python DAG.")


def pinned_spec() -> DagSpec:
    assert _pinned is not None
    return _pinned[0]


def pinned_dag() -> DAG:
    assert _pinned is not None
    if isinstance(_pinned[1], BaseException):
        raise _pinned[1]
    return _pinned[1]


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return decode_source(file.read())
    except OSError as error:
        raise InputError(f"Can't read it: {error.strerror}.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise InputError("It isn't UTF-8 text. Save it as UTF-8.") from None


def _module_name(path: Path) -> str:
    """Not the file's own name, or `dags/email.py` would take the place of Python's `email`."""
    return f"{DAG_MODULE_PREFIX}{zlib.crc32(bridge.project().relative(path).encode()):08x}"


def _execute(loading: scope.Loading, source: str) -> list[DAG]:
    project, path = bridge.project(), loading.path
    airflow.install()
    for folder in map(str, (project.dags, project.plugins, project.root, os.path.dirname(path))):
        if folder not in sys.path:
            sys.path.append(folder)
    if loading.dialect is None:
        loading.dialect = dialect_of(source, project.settings.airflow_version)
    module = ModuleType(_module_name(Path(path)))
    module.__file__ = path
    sys.modules[module.__name__] = module
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    with scope.loading_file(loading):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    named = [value for value in vars(module).values() if issubclass(type(value), DAG)]
    dags = list(dict.fromkeys([*loading.dags, *named]))
    for dag in dags:  # It grows, to take in the SubDAGs of SubDAGs.
        for child in dag.subdags:
            child.parent_dag = dag
            if child not in dags:
                dags.append(child)
    return apply_policies(project, dags)


def _checked(spec: DagSpec, source: str) -> DagSpec:
    imports = tuple(sorted({name.partition(".")[0] for name in imported_names(source)} - {""}))
    try:
        plain = msgspec.to_builtins(replace(spec, imports=imports))
        return msgspec.convert(plain, DagSpec)
    except (TypeError, msgspec.ValidationError) as error:
        raise InputError(f"An argument in {spec.dag_id!r} has the wrong type: {error}.") from None


def _load_error(
    error: BaseException, path: str, file: str, place: tuple[str, int] = ("", 0)
) -> LoadError:
    line = line_in(error, path) or (place[1] if place[0] == path else None)
    failure = describe_failure(error)
    said = str(error) if isinstance(error, NbflowError) else failure.message
    if isinstance(error, SystemExit):
        said = f"It calls sys.exit({error.code!r}) while it is loaded. Move that into a task."
    message = f"line {line}: {said}" if line else said
    shows_code = failure.traceback.startswith(("Traceback", " "))
    return LoadError(
        file, f"{message}\n{failure.traceback}".strip() if shows_code else message, line
    )
