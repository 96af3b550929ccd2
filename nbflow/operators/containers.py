"""What tasks in Docker and in Kubernetes share."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.system.project import Project

INSTANCE_LABEL = "nbflow-instance"

_LONGEST_LINE = 1 << 20


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def project_id(project: Project) -> str:
    """Tells projects apart on a shared engine or cluster. It is public, so no password goes in."""
    address = re.sub(r"^.*@|\?.*$", "", project.settings.database_url or "")
    return digest(address or str(project.root))


def instance_id(context: Context) -> str:
    """The same for each attempt, so that one can find what a killed one left running."""
    task = context["ti"]
    place = task.dag_id, task.run_id, task.task_id, task.map_index
    return digest(project_id(bridge.project()), *place)


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], b""
        yield from map(_decode, lines)
    if rest:
        yield _decode(rest)


def _decode(line: bytes) -> str:
    return line.decode(errors="backslashreplace").rstrip()
