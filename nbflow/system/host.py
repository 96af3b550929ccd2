"""Whether nbflow can run on this operating system."""

import sys

from nbflow.model.errors import InputError


def require_posix() -> None:
    if sys.platform == "win32":
        raise InputError(
            "nbflow needs Linux or macOS. On Windows, use WSL: run `wsl --install` in PowerShell, "
            "then install and start nbflow in that Linux terminal. "
            "JupyterLab still opens in your Windows browser."
        )
