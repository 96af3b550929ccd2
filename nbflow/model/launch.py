"""How to start a kernel's process."""

from nbflow.model.base import Record


class Launch(Record):
    argv: tuple[str, ...]
    env: dict[str, str]
    cwd: str
