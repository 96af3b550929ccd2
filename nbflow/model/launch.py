"""How to start a kernel's process."""

from nbflow.model.base import Record

# A set of texts must list them in the same order in every kernel of a run, also after a resume.
KERNEL_DEFAULTS = {"PYTHONHASHSEED": "0"}


class Launch(Record):
    argv: tuple[str, ...]
    env: dict[str, str]
    cwd: str
