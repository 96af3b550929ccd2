"""How to start a kernel's process."""

from nbflow.model.base import Record

# So that `list(set(names))` has one order in every kernel of a run, also after a resume.
KERNEL_DEFAULTS = {"PYTHONHASHSEED": "0"}


class Launch(Record):
    argv: tuple[str, ...]
    env: dict[str, str]
    cwd: str
