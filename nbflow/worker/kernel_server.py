"""The warm server that kernels are forked from, and what makes a fork into a kernel."""

import gc
import os
import sys
import time
from contextlib import suppress
from importlib import import_module

import msgspec

from nbflow.model.base import Json
from nbflow.model.launch import Launch
from nbflow.worker import preloading

# What every kernel would import as it starts, or a run as it reaches into one.
_KERNEL_MODULES = (
    "ipykernel.kernelapp",
    "ipykernel.ipkernel",
    "IPython.core.completerlib",
    "IPython.core.debugger",
    "IPython.core.logger",
    "IPython.core.oinspect",
    "IPython.extensions.storemagic",
    "tornado.platform.asyncio",
    "faulthandler",
    "runpy",
    "nbflow.airflow",
    "nbflow.notebook.kernels.inside",
    "nbflow.notebook.kernels.keeping",
)
_INLINE_PLOTS = "module://matplotlib_inline.backend_inline"


def preload(imports: list[str]) -> None:
    gc.disable()  # Imports make no garbage, and looking for it takes a tenth of their time.
    # ipykernel sets this as it starts, and matplotlib reads it on import.
    os.environ["MPLBACKEND"] = os.environ.get("MPLBACKEND") or _INLINE_PLOTS
    _import_without_debugger()
    for module in _KERNEL_MODULES:
        with suppress(ImportError):  # Releases of IPython differ, and this only saves time.
            import_module(module)
    preloading.preload(imports)
    _rehearse()


def become_kernel(launch: Json) -> None:
    """Does what `python -m ipykernel_launcher` would, in this process."""
    from ipykernel.kernelapp import IPKernelApp

    wanted = msgspec.convert(launch, Launch)
    gc.enable()
    os.environ.clear()
    os.environ.update(wanted.env)
    time.tzset()
    os.chdir(wanted.cwd)
    sys.argv = ["ipykernel_launcher.py", *wanted.argv[wanted.argv.index("-f") :]]
    if not os.environ.get("PYTHONSAFEPATH"):
        # IPython would put the notebook's folder here, had this interpreter not been given -P.
        installed = [place for place, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(installed, default=0), "")
    IPKernelApp.launch_instance()


def _rehearse() -> None:
    """A first cell, and a first table shown, do imports and compile patterns of their own."""
    import_module("IPython.core.inputtransformer2").TransformerManager().transform_cell("pass")
    if pandas := sys.modules.get("pandas"):
        with suppress(Exception):
            frame = pandas.DataFrame({"number": [1.5], "text": ["a"]})
            repr(frame), frame._repr_html_()


def _import_without_debugger() -> None:
    """Nobody attaches JupyterLab's debugger to a run, and importing it is slow."""
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        with suppress(ImportError):
            import_module("ipykernel.debugger")
    finally:
        del sys.modules["debugpy"]
