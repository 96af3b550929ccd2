"""Waiting for local files."""

import glob
import os
from collections.abc import AsyncIterator, Sequence
from functools import cached_property
from typing import Any

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.authoring.hooks import BaseHook
from nbflow.authoring.sensors import StatelessSensor
from nbflow.authoring.triggers import PlainTrigger, TriggerEvent

DEFAULT_CONNECTION = "fs_default"


class FSHook(BaseHook):
    """A folder, named by `path` in a connection's extra. The default is the project's folder."""

    def __init__(self, fs_conn_id: str = DEFAULT_CONNECTION) -> None:
        super().__init__()
        self.fs_conn_id = fs_conn_id

    def get_path(self) -> str:
        is_default = self.fs_conn_id == DEFAULT_CONNECTION
        if is_default and bridge.services().get_connection(self.fs_conn_id) is None:
            return str(bridge.project().root)
        return str(self.get_connection(self.fs_conn_id).extra_dejson.get("path", ""))


def has_file(pattern: str, recursive: bool) -> bool:
    """Whether the pattern matches a file, or a folder with a file somewhere in it."""
    return any(
        os.path.isfile(path) or any(files for _, _, files in os.walk(path))
        for path in (pattern, *glob.iglob(pattern, recursive=recursive))
    )


class FileSensor(StatelessSensor):
    """Waits for a file, which may be a pattern, or for a folder to hold one."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")

    def __init__(
        self,
        *,
        filepath: str | os.PathLike[str],
        fs_conn_id: str = DEFAULT_CONNECTION,
        recursive: bool = False,
        start_from_trigger: bool = False,  # Saves a process in Airflow; here they cost little.
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive

    @cached_property
    def path(self) -> str:
        return os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath)

    def poke(self, context: Context) -> bool:
        path = self.path
        self.waiting_for = f"Waits for {path}"
        self.log.info("Looking for %s", path)
        return has_file(path, self.recursive)


class FileTrigger(PlainTrigger):
    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5) -> None:
        self.filepath = filepath
        self.recursive = recursive
        self.poke_interval = poke_interval

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not await asyncio.to_thread(has_file, self.filepath, self.recursive):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)
