"""`Services` across a channel, so that tasks and loaders import no database code."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import msgspec

from nbflow.model import errors
from nbflow.model.masking import connection_secrets, variable_secrets
from nbflow.model.messages import Call, Reply
from nbflow.model.services import Services
from nbflow.system import environment
from nbflow.system.channel import Channel

_HINTS = {name: get_type_hints(method) for name, method in vars(Services).items() if name[0] != "_"}


class RemoteServices:
    """Has every method of `Services`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._calling = threading.Lock()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in _HINTS:
            raise AttributeError(method)
        return partial(self._call, method)

    # A DAG file or a task may set variables in its own environment, which the supervisor can't see.
    def get_variable(self, key: str) -> Any:
        if (text := environment.variable(key)) is None:
            return self._call("get_variable", key)
        for secret in variable_secrets(key, text):
            self._call("mask_secret", secret)
        return text

    def get_connection(self, conn_id: str) -> Any:
        if (found := environment.connection(conn_id)) is None:
            return self._call("get_connection", conn_id)
        for secret in connection_secrets(found):
            self._call("mask_secret", secret)
        return found

    def _call(self, method: str, /, *positional: Any, **named: Any) -> Any:
        hints = _HINTS[method]
        with self._calling:
            self._channel.send(Call(method, dict(zip(hints, positional, strict=False)) | named))
            reply = self._channel.receive()
        if not isinstance(reply, Reply):
            raise errors.NbflowError("The nbflow process that supervised this one has ended.")
        if reply.error is not None:
            raise getattr(errors, reply.error_type or "", errors.NbflowError)(reply.error)
        return msgspec.convert(reply.value, hints["return"])


def answer(services: Services, call: Call) -> Reply:
    hints = _HINTS[call.method]
    try:
        given = {name: msgspec.convert(each, hints[name]) for name, each in call.arguments.items()}
        return Reply(getattr(services, call.method)(**given))
    except msgspec.ValidationError as error:
        return Reply(error=f"Wrong argument for {call.method}: {error}", error_type="InputError")
    except errors.NbflowError as error:
        return Reply(error=str(error), error_type=type(error).__name__)
