"""Tells, without loading a file, whether loading it could give something new."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from nbflow.model.catalog import Stamps
from nbflow.model.spec import LoadedFile
from nbflow.scheduler.discovery import SUFFIXES, Listing, list_folder
from nbflow.store.tables import variables
from nbflow.system.project import Project
from nbflow.version import __version__

# They differ from one command to the next, and say nothing about a DAG.
_PASSING = ("_", "OLDPWD", "PWD", "SHLVL", "COLUMNS", "LINES", "NBFLOW_HOME", "NBFLOW_OWNER")


def stamp_of(path: Path | str) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return ""
    return f"{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_size}"


def variable_stamps(db: sa.Connection) -> dict[str, str]:
    rows = db.execute(sa.select(variables.c.key, variables.c.encrypted_value))
    return {key: _digest([token]) for key, token in rows}


@dataclass
class Survey:
    """The project as it is at one moment."""

    project: Project
    variables: dict[str, str]
    only: tuple[str, ...] = SUFFIXES  # How the names of the files that matter end, in lower case.

    @cached_property
    def listing(self) -> Listing:
        return list_folder(self.project.dags, self.project.settings, self.only)

    @cached_property
    def files(self) -> dict[str, str]:
        """The stamp of each file in dags/."""
        root = os.path.join(self.project.root, "")
        return {path.removeprefix(root): stamp_of(path) for path in self.listing.names}

    @cached_property
    def environment(self) -> str:
        packages = Path(sysconfig.get_path("purelib"))
        settings = (self.project.root / name for name in ("nbflow.toml", "airflow.cfg"))
        values = sorted(item for item in os.environ.items() if item[0] not in _PASSING)
        return _digest([__version__, sys.prefix, *map(stamp_of, (packages, *settings)), *values])

    @cached_property
    def neighbours(self) -> str:
        plugins = list_folder(self.project.plugins, self.project.settings).names
        helpers = [*plugins, *sorted(map(str, self.project.root.glob("*.py")))]
        own = (stamp for file, stamp in self.files.items() if file.endswith(".py"))
        return _digest([*own, *map(stamp_of, helpers), *sorted(self.variables.items())])

    def is_current(self, file: str, stamps: Stamps, *, any_environment: bool = False) -> bool:
        return (
            stamps.file == self.files.get(file)
            and (any_environment or stamps.environment == self.environment)
            and (not stamps.neighbours or stamps.neighbours == self.neighbours)
            and (not (stamps.variables or stamps.inputs) or self._would_read_the_same(stamps))
        )

    def stamps(self, loaded: LoadedFile) -> Stamps:
        """Of a file whose load began just after this survey."""
        inputs = {self.project.relative(Path(path)) for path in loaded.read_files} - {loaded.file}
        return Stamps(
            file=self.files[loaded.file],
            inputs={name: self.stamp(name) for name in sorted(inputs)},
            variables={key: self.variables.get(key, "") for key in loaded.read_variables},
            environment=self.environment,
            neighbours=self.neighbours if loaded.errors else "",
        )

    def stamp(self, name: str) -> str:
        return stamp_of(os.path.join(self.project.root, name))

    def _would_read_the_same(self, stamps: Stamps) -> bool:
        variables = {key: self.variables.get(key, "") for key in stamps.variables}
        inputs = {name: self.stamp(name) for name in stamps.inputs}
        return (variables, inputs) == (stamps.variables, stamps.inputs)


def _digest(parts: Iterable[object]) -> str:
    return sha256(ascii(list(parts)).encode()).hexdigest()[:16]
