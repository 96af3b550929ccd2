"""The state of the process that isn't in variables: its folder, environment, options and so on."""

import decimal
import hashlib
import inspect
import locale
import logging
import operator
import os
import pickle
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from nbflow.notebook.analysis.libraries import (
    FAKER_RANDOM,
    NUMPY_RANDOM,
    PYTHON_RANDOM,
    TENSORFLOW_RANDOM,
    TORCH_RANDOM,
)
from nbflow.notebook.checkpoints import seeds
from nbflow.notebook.checkpoints.graph import Walk, unpickle
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.own_modules import module_data, set_module_data
from nbflow.store.packs import Bytes

FOLDER_KEY = "folder/"
GENERATOR_KEYS = {
    PYTHON_RANDOM: "random/",
    NUMPY_RANDOM: "numpy.random/",
    TORCH_RANDOM: "torch/",
    FAKER_RANDOM: "faker/",
    TENSORFLOW_RANDOM: "tensorflow/",
}
BEFORE_IMPORTS = ("folder", "environ", "path")
# A figure that loads picks a backend, and a variable may be one of a module's globals.
BEFORE_VARIABLES = ("matplotlib", "module")

_UNSET: Any = object()
_TRIGGER_VALUES = "nbflow.authoring.trigger_values"
_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps")


@dataclass(frozen=True)
class _Group:
    read: Callable[[], dict[str, Any]]
    write: Callable[[str, Any], object]  # Gets `_UNSET` for a key that has no default.
    module: str = "sys"  # Until this is imported, the group has nothing to say.
    defaults: Callable[[], Mapping[str, Any]] | None = None  # Else as the kernel began.


class Settings:
    """Each is known by `group/key`, and counts only while it differs from its default."""

    def __init__(self, belongings: Belongings) -> None:
        self._belongings = belongings
        self.patches: set[str] = set()
        self.start, start_path = os.getcwd(), list(sys.path)
        shell = belongings.find("", "shell")
        self._groups = {
            "folder": _Group(self._folder, lambda _, to: os.chdir(Path(self.start, to))),
            "environ": _Group(_environment, _set_environment),
            "path": _Group(lambda: _path(start_path), _set_path),
            "module": _Group(
                lambda: module_data(belongings.own()), self._set_module_data, defaults=dict
            ),
            "patch": _Group(self._patched, _patch, defaults=dict),
            "future": _attribute_of(shell.compile, "flags"),  # What `from __future__` has set.
            "shown": _attribute_of(shell, "ast_node_interactivity"),
            **_LIBRARIES,
        }
        self._defaults = {
            name: group.read()
            for name, group in self._groups.items()
            if not group.defaults and group.module in sys.modules
        }

    def read(self, walk: Walk) -> dict[str, bytes]:
        found = {}
        for name, group in self._groups.items():
            if group.module not in sys.modules:
                continue
            defaults = self._defaults_of(name)
            for key, value in group.read().items():
                with suppress(Exception):  # One that can't be pickled is left as it is.
                    if key not in defaults or not (
                        value is defaults[key] or value == defaults[key]
                    ):
                        found[f"{name}/{key}"] = _joined(_pickled(value, name, walk))
        return found

    def write(
        self, wanted: Mapping[str, bytes], groups: tuple[str, ...] | None = None
    ) -> list[str]:
        """Returns what couldn't be set."""
        current, failed = self.read(Walk(self._belongings)), []
        for path in sorted(wanted.keys() | current.keys()):
            name, _, key = path.partition("/")
            if wanted.get(path) == current.get(path) or name not in (groups or self._groups):
                continue
            try:
                import_module(self._groups[name].module)
                default = self._defaults_of(name).get(key, _UNSET)
                self._groups[name].write(
                    key, self._load(wanted[path]) if path in wanted else default
                )
            except Exception as error:
                failed.append(f"{path.rstrip('/')} ({error})")
        return failed

    def _load(self, data: bytes) -> Any:
        return unpickle(_split(data), self._belongings, dict[Any, Any]().__getitem__).value

    def _defaults_of(self, name: str) -> Mapping[str, Any]:
        make = self._groups[name].defaults
        if name not in self._defaults:
            self._defaults[name] = dict(make()) if make else {}
        return self._defaults[name]

    def _folder(self) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            here = Path.cwd()
            return {
                "": str(here.relative_to(self.start) if here.is_relative_to(self.start) else here)
            }
        return {}

    def _patched(self) -> dict[str, Any]:
        found = {}
        for path in self.patches:
            package = path.partition(".")[0]
            if package in sys.modules and package not in self._belongings.own():
                with suppress(AttributeError, ImportError):
                    owner, _, name = path.rpartition(".")
                    holder = pkgutil.resolve_name(owner)
                    look = inspect.getattr_static if isinstance(holder, type) else getattr
                    found[path] = look(holder, name)
        return found

    def _set_module_data(self, path: str, value: Any) -> None:
        if value is not _UNSET:
            set_module_data(path, value)


def _patch(path: str, value: Any) -> None:
    owner, _, name = path.rpartition(".")
    if value is not _UNSET:
        setattr(pkgutil.resolve_name(owner), name, value)


def _pickled(value: Any, group: str, walk: Walk) -> Sequence[Bytes]:
    if group == "module":
        return walk.pickle_contents(value).parts
    if group != "patch":
        with suppress(Exception):  # Most are plain data, for which this is far quicker.
            if b"__main__" not in (plain := pickle.dumps((value, []), 5)):
                return [plain]
    return walk.pickle(value, alone=True).parts


def _joined(parts: Sequence[Bytes]) -> bytes:
    return b"".join(len(part).to_bytes(8) + bytes(part) for part in parts)


def _split(data: bytes) -> list[bytearray]:
    parts, start = [], 0
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start : start + 8])
        parts.append(bytearray(data[start + 8 : end]))
        start = end
    return parts


def _environment() -> dict[str, Any]:
    own = ("AIRFLOW_CTX_", "NBFLOW_", "JPY_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}


def _set_environment(name: str, value: Any) -> None:
    if value is _UNSET:
        del os.environ[name]
    else:
        os.environ[name] = value


def _path(original: list[str]) -> dict[str, Any]:
    """Only additions, as the rest belongs to the installation."""
    first = next((place for place, each in enumerate(sys.path) if each in original), 0)
    added = [(place < first, each) for place, each in enumerate(sys.path) if each not in original]
    return {"": added} if added else {}


def _set_path(_: str, value: Any) -> None:
    added = [] if value is _UNSET else value
    sys.path[:0] = [each for is_first, each in added if is_first and each not in sys.path]
    sys.path += [each for _, each in added if each not in sys.path]


def _set_filters(_: str, filters: Any) -> None:
    warnings.resetwarnings()
    warnings.filters[:] = filters  # type: ignore[index]


def _decimal() -> dict[str, Any]:
    context = decimal.getcontext()
    return {name: getattr(context, name) for name in _DECIMAL_FIELDS} | {
        "traps": dict(context.traps)
    }


def _loggers() -> dict[str, Any]:
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    found: dict[str, Any] = {"/disable": logging.root.manager.disable}
    for name, logger in loggers.items():
        if isinstance(logger, logging.Logger) and (logger.level or logger.handlers or not name):
            handlers = [(to, h.level, h.formatter) for h in logger.handlers if (to := _target(h))]
            found[name] = logger.level, logger.propagate, handlers
    return found


def _target(handler: Any) -> tuple[str, ...] | None:
    if isinstance(handler, logging.FileHandler):
        return "file", handler.baseFilename
    streams = (name for name in ("stdout", "stderr") if getattr(sys, name) is handler.stream)
    return tuple(streams) if type(handler) is logging.StreamHandler else None


def _set_logger(name: str, value: Any) -> None:
    if name == "/disable":
        return logging.disable(value)
    if value is _UNSET and name.partition(".")[0] in sys.modules.keys() - {"__main__"}:
        return  # A library's own, which its import set up.
    logger = logging.getLogger(name)
    level, logger.propagate, handlers = (logging.NOTSET, True, []) if value is _UNSET else value
    logger.setLevel(level)
    live = {_target(handler): handler for handler in logger.handlers}
    logger.handlers = [handler for handler in logger.handlers if not _target(handler)]
    for target, level, formatter in handlers:
        if not (handler := live.get(target)):
            is_file = target[0] == "file"  # Appended to, whatever its mode was.
            handler = (
                logging.FileHandler(target[1], encoding="utf-8")
                if is_file
                else logging.StreamHandler(getattr(sys, target[0]))
            )
        handler.setLevel(level)
        handler.setFormatter(formatter)
        logger.addHandler(handler)


def _attribute_of(owner: Any, name: str) -> _Group:
    return _Group(lambda: {"": getattr(owner, name)}, lambda _, value: setattr(owner, name, value))


def _state_of(module: str, get: str, put: str) -> _Group:
    def call(path: str, *arguments: Any) -> Any:
        return operator.attrgetter(path)(sys.modules[module])(*arguments)

    def write(_: str, state: Any) -> None:
        if state is not _UNSET:
            call(put, state)

    return _Group(lambda: {"": call(get)}, write, module, dict)


def _options_of(module: str, get: str, put: str) -> _Group:
    def write(_: str, options: Any) -> None:
        if options is not _UNSET:
            getattr(sys.modules[module], put)(**options)

    return _Group(lambda: {"": dict(getattr(sys.modules[module], get)())}, write, module)


def _set_torch(_: str, state: Any) -> None:
    if state is not _UNSET:
        torch = sys.modules["torch"]
        torch.set_rng_state(torch.tensor(list(state), dtype=torch.uint8))


def _torch() -> dict[str, Any]:
    """As bytes, since a tensor's pickle holds its address and so never looks unchanged."""
    return {"": bytes(sys.modules["torch"].get_rng_state().tolist())}


def _tensorflow() -> dict[str, Any]:
    """It seeds each operation from a generator of Python's."""
    context = seeds.tensorflow_context()
    return {"": (context._seed, context._rng.getstate())} if context else {}


def _set_tensorflow(_: str, state: Any) -> None:
    sys.modules["tensorflow"].random.set_seed(None if state is _UNSET else state[0])
    if state is not _UNSET:
        seeds.tensorflow_context()._rng.setstate(state[1])


def _pandas_defaults() -> dict[str, Any]:
    config = sys.modules["pandas._config.config"]
    options = config._registered_options.items()
    return {key: each.defval for key, each in options if key not in config._deprecated_options}


def _pandas_options() -> dict[str, Any]:
    tree = sys.modules["pandas._config.config"]._global_config  # `get_option` is slow.
    return {key: reduce(operator.getitem, key.split("."), tree) for key in _pandas_defaults()}


def _set_matplotlib(key: str, value: Any) -> None:
    if value is not _UNSET:
        dict.__setitem__(sys.modules["matplotlib"].rcParams, key, value)


def _matplotlib(name: str) -> dict[str, Any]:
    found = dict(dict.items(getattr(sys.modules["matplotlib"], name)))
    if not isinstance(found.get("backend"), str) or name == "rcParamsOrig":
        found.pop("backend", None)  # It isn't chosen yet.
    pyplot = sys.modules.get("matplotlib.pyplot")
    if name == "rcParamsOrig" or not getattr(pyplot, "_backend_mod", None):
        del found["interactive"]  # The inline backend sets it just once, and draws nothing without.
    return found


def _trusted() -> dict[str, Any]:
    """What `nbflow.trusted` has let through. A key each, so that branches' additions add up."""
    texts = list(sys.modules[_TRIGGER_VALUES].TRUSTED)
    return {hashlib.sha256(ascii(text).encode()).hexdigest()[:16]: text for text in texts}


def _set_trusted(_: str, text: Any) -> None:
    if text is not _UNSET:
        sys.modules[_TRIGGER_VALUES].trusted(text)


_LIBRARIES = {
    "trusted": _Group(_trusted, _set_trusted, _TRIGGER_VALUES, dict),
    "random": _state_of("random", "getstate", "setstate"),
    "numpy.random": _state_of("numpy.random", "get_state", "set_state"),
    "torch": _Group(_torch, _set_torch, "torch", dict),
    "tensorflow": _Group(_tensorflow, _set_tensorflow, "tensorflow", dict),
    "faker": _state_of("faker.generator", "random.getstate", "random.setstate"),
    "sklearn": _options_of("sklearn", "get_config", "set_config"),
    "recursion": _state_of("sys", "getrecursionlimit", "setrecursionlimit"),
    "numpy.print": _options_of("numpy", "get_printoptions", "set_printoptions"),
    "numpy.errors": _options_of("numpy", "geterr", "seterr"),
    "pandas": _Group(
        _pandas_options,
        lambda key, value: sys.modules["pandas"].set_option(key, value),
        "pandas",
        _pandas_defaults,
    ),
    "matplotlib": _Group(
        lambda: _matplotlib("rcParams"),
        _set_matplotlib,
        "matplotlib",
        lambda: _matplotlib("rcParamsOrig"),
    ),
    "decimal": _Group(_decimal, lambda key, value: setattr(decimal.getcontext(), key, value)),
    "warnings": _Group(lambda: {"": list(warnings.filters)}, _set_filters),
    "logging": _Group(_loggers, _set_logger),
    "locale": _Group(
        lambda: {"": locale.setlocale(locale.LC_ALL)},
        lambda _, value: locale.setlocale(locale.LC_ALL, value),
    ),
}
