"""Spares a fork server the hooks that mend locks which other threads held during a fork.

It has no other threads, and running them would copy a hundred pages for each child.
"""

import gc
import logging
import os
import threading
from functools import cache
from types import FunctionType
from typing import Any


class LockHooks:
    """Those of `threading` and `logging`. Any other hook, such as the user's, runs as usual."""

    def __init__(self) -> None:
        self._lists = _hook_lists()
        self._main_thread = vars(threading.main_thread())
        self._before: list[tuple[list[Any], list[Any]]] = []

    def pause(self) -> None:
        self._before = [(hooks, hooks[:]) for hooks in self._lists]
        for hooks in self._lists:
            hooks[:] = [hook for hook in hooks if not _mends_locks(hook)]

    def resume(self) -> None:
        """In the child, which may start threads and then fork."""
        for hooks, before in self._before:
            hooks[:] = before
        self._main_thread["_native_id"] = threading.get_native_id()  # Their one other duty.


@cache
def _hook_lists() -> list[list[Any]]:
    """The interpreter's own, found by a hook that is in each. Call it before `gc.freeze`."""
    marker = [].clear
    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    lists = [each for each in gc.get_referrers(marker) if type(each) is list]
    for hooks in lists:
        hooks.remove(marker)
    return lists


def _mends_locks(hook: Any) -> bool:
    if getattr(hook, "__module__", None) in ("threading", "logging"):
        # The user's own may be from there too, such as an event's `set` or a handler's `flush`.
        return type(hook) is FunctionType and hook.__name__.startswith("_")
    return getattr(hook, "__self__", None) is vars(logging)["_lock"]
