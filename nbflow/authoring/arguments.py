"""Checking the arguments of DAGs and tasks, and filling them in from `default_args`."""

import functools
import inspect
import os
import pwd
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nbflow.authoring import bridge
from nbflow.model import signatures
from nbflow.model.errors import InputError

_ID = re.compile(r"[\w.-]{1,250}")
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _is_this_user(name: Any) -> bool:
    try:
        return not name or pwd.getpwnam(name).pw_uid == os.geteuid()
    except (KeyError, TypeError):
        return False


def _is_this_executor(name: Any) -> bool:
    kind = str(name).rpartition(".")[2].lower().removesuffix("executor")
    return kind in ("", bridge.project().settings.executor)


# Arguments that are taken only where they change nothing. Each test gets the value, and whether
# the task depends on its past.
UNSUPPORTED: dict[str, Callable[[Any, bool], bool]] = {
    "run_as_user": lambda name, _: _is_this_user(name),
    "executor": lambda name, _: _is_this_executor(name),
    "ignore_first_depends_on_past": lambda ignores, depends: ignores or not depends,
    "wait_for_past_depends_before_skipping": lambda waits, depends: not (waits and depends),
}


def checked_id(kind: str, name: Any) -> str:
    if not isinstance(name, str) or not _ID.fullmatch(name):
        raise InputError(
            f"{name!r} can't be a {kind}. Use up to 250 letters, digits, dashes, dots and "
            "underscores."
        )
    return str.__str__(name)


def checked_count(name: str, count: Any, least: int | None = 0) -> int:
    try:
        if least is None or int(count) >= least:
            return int(count)
    except (TypeError, ValueError):
        pass
    bound = "" if least is None else f", {least} or more"
    raise InputError(f"{name} can't be {count!r}. Give a whole number{bound}.")


def checked_choice(name: str, given: Any, choices: Iterable[str]) -> Any:
    for choice in choices:
        if choice == given:
            return choice
    raise InputError(f"{name} can't be {given!r}. Use one of: {', '.join(choices)}.")


def as_list(given: Any) -> list[Any]:
    """For arguments that take nothing, one thing or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | set | frozenset) else [given]


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        from difflib import get_close_matches

        close = get_close_matches(unknown[0], list(known), n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Remove it."
        raise TypeError(f"{owner} doesn't take {', '.join(map(repr, unknown))}. {remedy}")


@functools.cache
def named_parameters(initializer: Callable[..., None]) -> tuple[str, ...]:
    parameters = signatures.signature(initializer).parameters.values()
    return tuple(each.name for each in parameters if each.kind in _BY_NAME)[1:]


@functools.cache
def looks_into_kwargs(initializer: Callable[..., None]) -> bool:
    """Whether it is a user's own, and takes `**kwargs`."""
    parameters = signatures.signature(initializer).parameters.values()
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return takes_any and not initializer.__module__.startswith("nbflow.")


@functools.cache
def accepted_arguments(operator_class: type) -> frozenset[str]:
    return frozenset(
        name
        for each in operator_class.__mro__[:-1]
        if "__init__" in vars(each)
        for name in named_parameters(vars(each)["__init__"])
    )


def filling_defaults(initializer: Callable[..., None]) -> Callable[..., None]:
    """Each class's `__init__` gets the defaults that it names, unless its caller gave them."""

    @functools.wraps(initializer)
    def initialize(self: Any, /, *args: Any, **kwargs: Any) -> None:
        defaults: Mapping[str, Any] = getattr(self, "_default_arguments", {})
        if defaults:
            for name in named_parameters(initialize)[len(args) :]:
                if name in defaults:
                    kwargs.setdefault(name, defaults[name])
        initializer(self, *args, **kwargs)

    return initialize
