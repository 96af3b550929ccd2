"""Where every supervised process begins, whether forked or started afresh."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from nbflow.authoring import bridge
from nbflow.model.errors import NbflowError
from nbflow.model.messages import Begin, Ready
from nbflow.system.channel import Channel
from nbflow.system.exits import descendants, kill_group
from nbflow.system.imports import collecting_rarely
from nbflow.system.project import Project
from nbflow.system.remote import RemoteServices
from nbflow.worker.forkserver import ForkServer


def begin(control: int, calls: int) -> NoReturn:
    status = 1
    try:
        _follow_orders(Channel(control), Channel(calls))
        status = 0
    except NbflowError as error:
        print(error, file=sys.stderr)
    except (BrokenPipeError, ConnectionResetError):
        pass  # The supervisor has gone.
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        _exit(status)


def _follow_orders(channel: Channel, calls: Channel) -> None:
    project, services = Project.find(), RemoteServices(calls)
    bridge.bind(project, services)
    orders = channel.receive()
    if isinstance(orders, Begin) and not orders.serve:
        _end_with_supervisor(calls)
    servers = []  # Freeing one would copy its pages.
    while isinstance(orders, Begin) and (orders.stand_by or orders.serve):
        if orders.serve:
            with ForkServer(channel, calls) as server:
                result = _call_steps(orders)
            servers.append((server, orders, result))
            _flush()
            if not server.serve(result):
                return
            bridge.bind(project, services)
        elif result := _call_steps(orders):
            _flush()
            channel.send(Ready(result=result))
        orders = channel.receive()
    if not isinstance(orders, Begin):
        return
    if orders.steps:
        result = _call_steps(orders)
        _flush()
    entry = orders.entry and _resolve(orders.entry)
    if orders.steps:
        channel.send(Ready(result=None if entry else result))
    if entry:
        entry(channel)
    _exit(0)  # Returning would free what the servers hold, and so copy their pages.


def _call_steps(orders: Begin) -> Any:
    with collecting_rarely():
        results = [_resolve(step.function)(step.argument) for step in orders.steps]
    return results[-1] if results else None


def _resolve(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(sys.modules.get(module) or import_module(module), function)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _exit(status: int) -> NoReturn:
    _flush()
    os._exit(status)


def _end_with_supervisor(calls: Channel) -> None:
    """A fork server does this for its children; a fresh process has to see to it itself."""
    import _thread
    import select
    import time

    parent, descriptor = os.getppid(), calls.descriptor

    def watch() -> None:
        poll = select.poll()
        poll.register(descriptor, select.POLLHUP)
        poll.poll()
        while os.getppid() == parent:
            time.sleep(0.2)
        for pid in (*descendants(os.getpid()), os.getpid()):
            kill_group(pid)

    _thread.start_new_thread(watch, ())  # Unseen by `threading`, so nothing waits for it.


if __name__ == "__main__":
    for _stream in (sys.stdout, sys.stderr):
        _stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    begin(int(sys.argv.pop(1)), int(sys.argv.pop(1)))
elif __name__ == "__mp_main__":  # `multiprocessing` runs the main module so in each new Python.
    import_module("nbflow.worker.spawned").prepare()
