"""Finds the kernel that JupyterLab would pick for a notebook, without importing jupyter_client."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from nbflow.model.errors import InputError
from nbflow.notebook.document import Notebook, language_of, section

DEFAULT_KERNEL = "python3"

_LOCAL = "local-provisioner"
_NATIVE_ARGUMENTS = ("-m", "ipykernel_launcher", "-f", "{connection_file}")
_THIS_PYTHON = ("python", "python3", f"python3.{sys.version_info.minor}")


@dataclass(frozen=True)
class KernelSpec:
    name: str
    language: str
    display_name: str
    argv: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    provisioner: str = _LOCAL

    @property
    def is_ipykernel(self) -> bool:
        return any("ipykernel" in argument for argument in self.argv[1:])

    @property
    def is_this_python(self) -> bool:
        program = Path(self.argv[0])
        beside = program.parent == Path(sys.executable).parent and program.name in _THIS_PYTHON
        return self.is_ipykernel and (beside or self.argv[0] == sys.executable)

    @property
    def can_be_forked(self) -> bool:
        """Whether it is started with nothing that a fork of this interpreter would miss."""
        arguments = tuple(each for each in self.argv[1:] if each != "-Xfrozen_modules=off")
        return self.is_this_python and arguments == _NATIVE_ARGUMENTS and not self.env


def choose_kernel(notebook: Notebook, name: str | None = None) -> KernelSpec:
    """The kernel `name`, else the notebook's, else the only one of the notebook's language."""
    spec = _find_kernel(notebook, name)
    if spec.provisioner != _LOCAL:
        raise InputError(
            f"The kernel {spec.name!r} is started by the provisioner {spec.provisioner!r}, but "
            "nbflow starts kernels itself, where the run is. Pick a local kernel for the notebook "
            "in Jupyter, or name one in the setting `kernel`."
        )
    return spec


def _find_kernel(notebook: Notebook, name: str | None) -> KernelSpec:
    installed = installed_kernels()
    wanted = str(name or section(notebook, "kernelspec").get("name") or "").strip().lower()
    language = language_of(notebook)
    if wanted in installed:
        return installed[wanted]
    if not wanted and language in ("", "python"):
        return installed[DEFAULT_KERNEL]
    alike = [spec for spec in installed.values() if spec.language == language]
    if len(alike) == 1 and not name:
        return alike[0]
    missing = f"The kernel {wanted!r}" if wanted else f"A kernel for {language}"
    raise InputError(
        f"{missing} isn't installed. Install it, or pick one of these for the notebook in "
        f"Jupyter: {', '.join(sorted(installed))}."
    )


def installed_kernels() -> dict[str, KernelSpec]:
    from jupyter_core.paths import jupyter_path

    found: dict[str, KernelSpec] = {}
    for parent in jupyter_path("kernels"):
        for name in sorted(os.listdir(parent)) if os.access(parent, os.R_OK) else ():
            if name.lower() not in found and (spec := _read_spec(Path(parent, name))):
                found[spec.name] = spec
    native = (sys.executable, *_NATIVE_ARGUMENTS)
    found.setdefault(DEFAULT_KERNEL, KernelSpec(DEFAULT_KERNEL, "python", "Python 3", native))
    return found


def _read_spec(folder: Path) -> KernelSpec | None:
    try:
        given = json.loads((folder / "kernel.json").read_bytes())
        program, *arguments = map(str, given["argv"])
        provisioner = (given.get("metadata") or {}).get("kernel_provisioner") or {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None  # Jupyter passes over a broken one too.
    return KernelSpec(
        name=folder.name.lower(),
        language=str(given.get("language", "")).lower(),
        display_name=str(given.get("display_name", folder.name)),
        argv=(sys.executable if program in _THIS_PYTHON else program, *arguments),
        env={key: str(value) for key, value in (given.get("env") or {}).items()},
        folder=str(folder),
        provisioner=str(provisioner.get("provisioner_name", _LOCAL)),
    )
