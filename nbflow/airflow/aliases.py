"""The modules that stand in for Airflow's."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from nbflow.airflow import index, plugins


class AliasModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        module = self.__name__
        if name == "__all__":
            return index.names_in(module)
        if target := index.locate(module, name):
            found = index.fetch(target)
            if callable(found):  # Other values, such as a setting, depend on the project.
                vars(self)[name] = found
            return found
        if not name.startswith("_") and (added := plugins.added_to(module, name)) is not None:
            return added
        raise AttributeError(f"nbflow doesn't support {module}.{name}.")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `decorators.task_group` must not hide the function of that name.
        if not (isinstance(value, AliasModule) and name in index.LISTINGS[self.__name__].own):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return index.names_in(self.__name__)


class _Loader:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        """Names are looked up when they are asked for."""


def spec_of(name: str) -> ModuleSpec:
    """Each is a package, so that `from it import unknown` ends up here and gets a clear error."""
    package, _, last = name.rpartition(".")
    module = AliasModule(name) if name in index.LISTINGS else plugins.added_to(package, last)
    if not isinstance(module, ModuleType):
        from nbflow.airflow.report import unsupported_import

        raise unsupported_import(name, sys._getframe())
    return ModuleSpec(name, _Loader(module), is_package=True)  # type: ignore[arg-type]
