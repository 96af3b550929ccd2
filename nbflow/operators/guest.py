"""Calls a task's function in another environment, which may be older and may lack nbflow."""

from __future__ import annotations
import __future__

import importlib
import importlib.util
import inspect
import json
import linecache
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any


def call_function(folder: Path) -> None:
    call = json.loads((folder / "call.json").read_text())
    serializer = importlib.import_module(call["serializer"])
    with suppress(ImportError, SyntaxError):
        importlib.import_module("nbflow.airflow").install(unless_installed=True)
    positional, named = serializer.loads((folder / "arguments").read_bytes())
    if call["dates"] and importlib.util.find_spec("pendulum"):
        pendulum = importlib.import_module("pendulum")
        named.update({key: pendulum.instance(named[key]) for key in call["dates"]})

    source, file = call["source"], call["file"]
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    names: dict[str, Any] = {"__name__": "__main__", "virtualenv_string_args": call["string_args"]}
    exec(compile(source, file, "exec", __future__.annotations.compiler_flag), names)
    result = names[call["name"]](*positional, **named)
    if inspect.iscoroutine(result):
        result = importlib.import_module("asyncio").run(result)
    (folder / "result").write_bytes(serializer.dumps(result, protocol=4))


def main() -> None:
    folder = Path(__file__).parent
    try:
        call_function(folder)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        (folder / "error").write_text(f"{type(error).__name__}: {error}", "utf-8", "replace")
        sys.exit(1)


if __name__ == "__main__":
    main()
