"""What the classes in `plugins/` add: macros, and Airflow 1's operators, sensors and hooks."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from nbflow.authoring import bridge

_KINDS = {f"airflow.{kind}": kind for kind in ("macros", "operators", "sensors", "hooks")}
_registered: dict[str, type["AirflowPlugin"]] = {}
_searched: set[Path] = set()


class AirflowPlugin:
    """Subclass it in `plugins/`. Timetables need no registering, and web views have no place."""

    name: str | None = None
    macros: list[Any] = []
    operators: list[Any] = []
    sensors: list[Any] = []
    hooks: list[Any] = []

    def __init_subclass__(cls) -> None:
        if cls.name:
            _registered[cls.name] = cls


def added_to(package: str, name: str) -> Any:
    """A plugin's module of additions, as in `macros.my_plugin`, or one of them by its own name."""
    if (kind := _KINDS.get(package)) is None:
        return None
    _import_plugins()
    for plugin_name, plugin in _registered.items():
        additions = {each.__name__: each for each in getattr(plugin, kind)}
        if name in additions:
            return additions[name]
        if name == plugin_name and additions:
            module = ModuleType(f"{package}.{name}")
            vars(module).update(additions)
            return module
    return None


def plugin_files(folder: Path) -> list[Path]:
    files = sorted(folder.rglob("*.py"))
    visible = [path for path in files if "/." not in f"/{path.relative_to(folder)}"]
    return [path for path in visible if path.is_file() and b"AirflowPlugin" in path.read_bytes()]


def _import_plugins() -> None:
    """Only when a name is missed, so that plugins cost most DAGs nothing."""
    folder = bridge.project().plugins
    if folder in _searched:
        return
    _searched.add(folder)
    for path in plugin_files(folder):
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        parts = path.relative_to(folder).with_suffix("").parts
        try:
            if parts == ("__init__",):
                import runpy

                runpy.run_path(str(path))
            else:
                import_module(".".join(parts).removesuffix(".__init__"))
        except Exception as error:  # As in Airflow, one broken plugin leaves the others working.
            print(f"The plugin {path.name} didn't load: {error}", file=sys.stderr)
