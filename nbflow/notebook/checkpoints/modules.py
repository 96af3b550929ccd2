"""Objects that belong to a module or to the shell. A checkpoint names them and copies nothing."""

import os
import site
import sys
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

Name = tuple[str, str]  # A module and an attribute.

_WELL_KNOWN = (
    *(("sys", name) for name in ("stdin", "stdout", "stderr", "path", "argv", "modules")),
    ("pandas", "options"),
)
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        os.path.dirname(os.__file__),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)


class Belongings:
    def __init__(self, shell: Any, imported: Iterable[str] = ()) -> None:
        self.namespace: dict[str, Any] = shell.user_ns
        self._of_shell = {"shell": shell, "namespace": shell.user_ns, "module": shell.user_module}
        self._listed = {*_WELL_KNOWN, *(path.rpartition(".")[::2] for path in imported)}
        self._attributes: dict[str, dict[int, str]] = {}
        self._seen = set(sys.modules)
        self._own: list[str] = []

    def names(self) -> dict[int, Name]:
        """By `id`, so true only until more code runs."""
        found = {
            id(value): (n, key) for n, m in self.own().items() for key, value in vars(m).items()
        }
        for module, attribute in self._listed:
            attributes = getattr(sys.modules.get(module), "__dict__", {})
            if attribute in attributes and module != "__main__":
                found[id(attributes[attribute])] = module, attribute
        return found | {id(value): ("", role) for role, value in self._of_shell.items()}

    def singleton(self, value: Any) -> Name | None:
        """Such as `os.environ` or `dataclasses.MISSING`, which lie beside their class."""
        module = type(value).__module__
        if module in ("__main__", "builtins") or module not in sys.modules:
            return None
        attributes = vars(sys.modules[module])
        if module not in self._attributes:
            self._attributes[module] = {id(each): key for key, each in list(attributes.items())}
        key = self._attributes[module].get(id(value))
        return (module, key) if key and attributes.get(key) is value else None

    def find(self, module: str, attribute: str) -> Any:
        return getattr(import_module(module), attribute) if module else self._of_shell[attribute]

    def own(self) -> dict[str, ModuleType]:
        """The user's own modules, as opposed to installed ones."""
        if len(sys.modules) != len(self._seen):
            loaded = sys.modules.copy()
            self._own += [n for n in loaded.keys() - self._seen if _is_own(n, loaded[n])]
            self._seen = set(loaded)
        return {name: sys.modules[name] for name in self._own if name in sys.modules}


def is_own_class(kind: type) -> bool:
    name = str(kind.__module__)
    return name == "__main__" or _is_own(name, sys.modules.get(name))


def _is_own(name: str, module: Any) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not file or name.partition(".")[0] in ("nbflow", "airflow", "__main__", "__mp_main__"):
        return False
    return file.endswith(".py") and not file.startswith(_INSTALLED) and "site-packages" not in file
