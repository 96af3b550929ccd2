"""Whether this user has enabled a project's scheduler.

The record lies in the user's own data folder, so a downloaded project can't bring its own. It
follows a project that is moved, but not a copy of one.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from nbflow.system.files import replacing
from nbflow.system.project import Project


def give(project: Project) -> None:
    project.create()
    if not is_given(project):
        with replacing(_token(project), 0o600) as file:
            file.write(os.urandom(32).hex().encode())
    with replacing(_record(project), 0o600) as file:
        file.write(b"\n".join(_whereabouts(project)))


def withdraw(project: Project) -> None:
    if is_given(project):
        _record(project).unlink(missing_ok=True)


def is_given(project: Project) -> bool:
    with suppress(OSError):
        return not set(_record(project).read_bytes().split(b"\n")).isdisjoint(_whereabouts(project))
    return False


def _token(project: Project) -> Path:
    return project.state / "token"


def _record(project: Project) -> Path:
    from platformdirs import user_data_path

    if not _token(project).is_file():
        raise FileNotFoundError
    with _token(project).open("rb") as file:
        return user_data_path("nbflow") / "enabled" / sha256(file.read(64)).hexdigest()


def _whereabouts(project: Project) -> list[bytes]:
    return [os.fsencode(project.root), b"%d" % _token(project).stat().st_ino]
