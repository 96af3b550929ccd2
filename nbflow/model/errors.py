"""Errors whose text is written for users. Every front end shows it as it is, with no traceback."""

from collections.abc import Iterable

from nbflow.model.base import Record
from nbflow.model.excerpts import start_of


class NbflowError(Exception):
    """Something that the user can put right. The text names the cause and the remedy."""


class InputError(NbflowError):
    """A file, argument or setting is wrong."""


class NotFound(InputError):
    @classmethod
    def among(cls, kind: str, name: str, known: Iterable[str], remedy: str = "") -> "NotFound":
        from difflib import get_close_matches

        close = get_close_matches(name, list(known), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else remedy
        return cls(f"There is no {kind} {name!r}. {hint}".strip())


class Conflict(InputError):
    """The thing exists already, or is in a state that forbids the action."""


class StoreError(NbflowError):
    """The database can't be reached, read or written."""


def summary(error: BaseException) -> str:
    """One line that can be stored. A database's error goes on to quote the statement's values."""
    named = "" if isinstance(error, NbflowError) else f"{type(error).__name__}: "
    return named + start_of(str(error).partition("\n")[0].encode(errors="replace").decode(), 500)


class LoadError(Record):
    """Why a file gave no DAG. `line` and `cell` count from 1, and `message` repeats them."""

    file: str
    message: str
    line: int | None = None
    cell: int | None = None

    def __str__(self) -> str:
        folder, slash, name = self.file.rpartition("/")
        if self.message.startswith(f"{name} "):
            return f"{folder}{slash}{self.message}"
        return f"{self.file}: {self.message}"
