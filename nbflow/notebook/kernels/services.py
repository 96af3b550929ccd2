"""Answers a kernel's calls to the project, so that it imports no database code."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import msgspec

from nbflow.authoring import bridge
from nbflow.model.messages import Call
from nbflow.model.spec import DagSpec
from nbflow.notebook.kernels.kernel import Kernel
from nbflow.system.channel import Channel
from nbflow.system.remote import answer


def attach(kernel: Kernel, dag: DagSpec, after_call: Callable[[], None]) -> None:
    """`after_call` runs before the kernel gets each answer, which may hold a new secret."""
    path = str(kernel.folder / "services")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(1)
        kernel.call(
            "nbflow.notebook.kernels.inside:attach",
            root=str(bridge.project().root),
            scratch=str(bridge.project().scratch or ""),
            services_path=path,
            dag=msgspec.json.encode(dag).decode(),
        )
        channel = Channel(listener.accept()[0].detach())
    threading.Thread(target=_serve, args=(channel, after_call), daemon=True).start()
    kernel.call("nbflow.airflow:install")


def _serve(channel: Channel, after_call: Callable[[], None]) -> None:
    with suppress(OSError):
        while isinstance(call := channel.receive(), Call):
            reply = answer(bridge.services(), call)
            after_call()
            channel.send(reply)
    channel.close()
