"""What the hooks share: loading a client, reading extras, and naming the connection in errors."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from nbflow.authoring import bridge
from nbflow.authoring.connection import Connection
from nbflow.authoring.exceptions import AirflowException, AirflowTaskTerminated, AirflowTaskTimeout
from nbflow.authoring.hooks import BaseHook
from nbflow.model.connection_formats import parse_extra
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.masking import Masker

CONNECT_TIMEOUT = 30
LONGEST_RETRY_AFTER = 300  # A server that asks for a longer wait is left to the task's retries.

_NAMED = re.compile(r"connection (['\"].*['\"]|None)\)")
_WORDS = {
    **dict.fromkeys(("y", "yes", "t", "true", "on", "1"), True),
    **dict.fromkeys(("n", "no", "f", "false", "off", "0"), False),
}


def load_client(module: str, package: str | None = None) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition(".")[0]
        raise NbflowError(
            f"This needs the package {package}, which isn't installed ({error}). "
            f"Install it with: {sys.executable} -m pip install '{package}'"
        ) from None


def parse_flag(value: Any, what: str) -> bool:
    try:
        return _WORDS[str(value).strip().lower()]
    except KeyError:
        raise InputError(f"{what} must be true or false, not {value!r}.") from None


def refuse(owner: object, **arguments: Any) -> None:
    """Rejects whichever of these Airflow arguments was given."""
    if given := [name for name, value in arguments.items() if value]:
        raise InputError(
            f"nbflow's {type(owner).__name__} doesn't support {', '.join(given)}. Remove it."
        )


def known_secrets() -> Masker:
    """Hides the project's secrets in what is about to leave it."""
    return Masker(bridge.services().secret_values())


def never_defers(task: Any, deferrable: bool) -> None:
    if deferrable:
        task.warn_at_load(
            "deferrable=True gives the same result here, but the task keeps its process."
        )


class Extras(dict[str, Any]):
    """A connection's extras. A URI holds only text, so numbers and flags may be spelled as text."""

    def __init__(self, connection: Connection) -> None:
        self.conn_id = connection.conn_id
        for key, value in connection.extra_dejson.items():
            # Old forms saved `extra__<type>__<name>`, and a blank for each empty field.
            name = key.split("__", 2)[-1] if key.startswith("extra__") else key
            if value not in ("", None):
                self[name] = value

    def flag(self, name: str, default: bool = False) -> bool:
        return parse_flag(self.get(name, default), f"{name} in connection {self.conn_id!r}")

    def number(self, name: str, default: float) -> float:
        try:
            return float(self.get(name, default))
        except (TypeError, ValueError):
            raise InputError(f"{name} in connection {self.conn_id!r} must be a number.") from None

    def table(self, name: str) -> dict[str, Any]:
        value = self.get(name)
        return dict(value) if isinstance(value, Mapping) else parse_extra(self.conn_id, value)

    def flag_or_path(self, name: str) -> bool | str | None:
        """How clients take `verify`: a flag, or the file of the authorities to trust."""
        return _WORDS.get(str(self[name]).strip().lower(), self[name]) if name in self else None

    def refuse(self, *names: str) -> None:
        for name in names:
            if _WORDS.get(str(self.get(name, False)).lower(), True):
                raise InputError(
                    f"Connection {self.conn_id!r} sets {name}, which nbflow doesn't support. "
                    "Remove it from the extras."
                )


class ClientHook(BaseHook):
    """A hook over a system's own client library."""

    @property
    def extras(self) -> Extras:
        return Extras(self.connection)

    @contextmanager
    def naming(self, subject: str = "") -> Iterator[None]:
        """Puts the connection's id into errors. They keep their class, which callers catch."""
        try:
            yield
        except (AirflowTaskTimeout, AirflowTaskTerminated) as error:
            self._name(error, subject)
            raise
        except (NbflowError, AirflowException):
            raise
        except Exception as error:
            if not self._name(error, subject):
                raise AirflowException(
                    f"{type(error).__name__}: {error} (connection {self.get_conn_id()!r})"
                ) from error
            raise

    def _name(self, error: BaseException, subject: str) -> bool:
        """It may name one already, even another hook's that this one was reading from."""
        if not _NAMED.search(str(error)):
            label = f"connection {self.get_conn_id()!r}"
            _append(error, f" ({subject}, {label})" if subject else f" ({label})")
        return bool(_NAMED.search(str(error)))

    def test_connection(self) -> tuple[bool, str]:
        try:
            self.probe()
        except Exception as error:
            return False, str(error)
        return True, "Connection successfully tested"

    def probe(self) -> None:
        """Raises unless the system answers and lets us in. Changes nothing there."""
        raise NotImplementedError


def _append(error: BaseException, words: str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{error.strerror}{words}"
    elif isinstance(message := vars(error).get("message"), str) and message in str(error):
        vars(error)["message"] = message.rstrip() + words  # Where Google's errors keep their text.
        error.args = (vars(error)["message"], *error.args[1:])
    elif error.args:
        *codes, message = error.args
        error.args = (*codes, f"{str(message).rstrip()}{words}")
