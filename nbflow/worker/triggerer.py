"""The host that runs deferred tasks' triggers, side by side in one event loop."""

import asyncio
import inspect
import io
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import aclosing
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from nbflow.authoring import bridge
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.triggers import BaseTaskEndEvent, BaseTrigger
from nbflow.model.messages import Job, Outcome, Output, Stop
from nbflow.model.records import Deferral
from nbflow.model.states import TaskState
from nbflow.store import values
from nbflow.system.channel import Channel
from nbflow.worker.failures import describe_failure

_job: ContextVar[int] = ContextVar("job")


def main(channel: Channel) -> None:
    sys.stdout = sys.stderr = output = _JobOutput(channel)
    for handler in logging.getLogger().handlers:
        if type(handler) is logging.StreamHandler:
            handler.setStream(output)
    asyncio.run(_serve(channel))


class _JobOutput(io.TextIOBase):
    """Sends what each trigger prints to its own task's log."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, text: str) -> int:
        if (job := _job.get(None)) is not None:
            self._channel.send(Output(job, text))
        return len(text)


async def _serve(channel: Channel) -> None:
    loop, watches, closed = asyncio.get_running_loop(), Watches(channel.send), asyncio.Event()

    def listen() -> None:
        while message := channel.receive():
            if isinstance(message, Job):
                loop.call_soon_threadsafe(watches.start, message)
            elif isinstance(message, Stop):
                loop.call_soon_threadsafe(watches.stop, message.job, message.reason)
        loop.call_soon_threadsafe(closed.set)

    threading.Thread(target=listen, daemon=True).start()
    await closed.wait()


class Watches:
    """Runs triggers in the current event loop, and reports one outcome for each."""

    def __init__(self, report: Callable[[Outcome], None]) -> None:
        self._report = report
        self._running: dict[int, asyncio.Task[Deferral]] = {}
        self._stop_reasons: dict[int, str] = {}

    def start(self, job: Job) -> None:
        self._running[job.id] = asyncio.create_task(_watch(job))
        self._running[job.id].add_done_callback(lambda _: self._finish(job))

    def stop(self, job: int, reason: str) -> None:
        if job in self._running:
            self._stop_reasons[job] = reason
            self._running[job].cancel()

    def _finish(self, job: Job) -> None:
        assert job.task is not None
        watch, reason = self._running.pop(job.id), self._stop_reasons.pop(job.id, None)
        if reason is not None or watch.cancelled():
            self._report(Outcome(job.id, TaskState.FAILED, reason or "The trigger was cancelled."))
        else:
            detail = replace(job.task.detail, deferral=watch.result())
            self._report(Outcome(job.id, TaskState.DEFERRED, detail=detail))


async def _watch(job: Job) -> Deferral:
    """The task's deferral, with the trigger's event or its error in place of the trigger."""
    assert job.task is not None
    deferral, project = job.task.detail.deferral, bridge.project()
    assert deferral is not None and deferral.trigger is not None
    _job.set(job.id)
    try:
        event = await _first_event(_build(*values.load(deferral.trigger, project)))
        payload = event if isinstance(event, BaseTaskEndEvent) else event.payload
        return replace(deferral, trigger=None, event=values.save(payload, project, job.run.id))
    except (Exception, SystemExit) as error:
        failure = describe_failure(error)
        print(failure.traceback or failure.message)
        return replace(deferral, trigger=None, error=f"The trigger failed: {failure.message}")


def _build(class_path: str, arguments: dict[str, Any]) -> BaseTrigger:
    module, _, name = class_path.rpartition(".")
    try:
        trigger_class: type[BaseTrigger] = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AirflowException(
            f"Can't import {class_path!r} ({error}). "
            "A trigger's serialize() must give its module and class, with a dot between."
        ) from None
    return trigger_class(**arguments)


async def _first_event(trigger: BaseTrigger) -> Any:
    name = type(trigger).__name__
    try:
        events = trigger.run()
        if not inspect.isasyncgen(events):
            raise AirflowException(f"{name}.run must be `async def`, and yield a TriggerEvent.")
        async with aclosing(events):
            async for event in events:
                return event
        raise AirflowException(f"{name}.run ended without yielding a TriggerEvent.")
    finally:
        await trigger.cleanup()
