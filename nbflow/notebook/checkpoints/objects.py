"""Everyday objects that pickle refuses, or would bring back as something else."""

import copy
import io
import itertools
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import cached_property, lru_cache
from typing import Any

from nbflow.notebook.checkpoints import tensors
from nbflow.notebook.checkpoints.instances import blank, reducer_for_instances, set_state

Reducer = Callable[[Any], Any]

_PLOTS = ("matplotlib.", "mpl_toolkits.")
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom)


def is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing, and runs none of the value's code."""
    return inherits(type(value), module, name)


def inherits(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


@lru_cache(4096)
def reducer_for(kind: Any) -> Reducer | None:
    for (module, name), reducer in _REDUCERS.items():
        if inherits(kind, module, name):
            return reducer
    return _reduce_file if kind in _FILES else reducer_for_instances(kind)


def reduce_hook(hook: Any, keeps_connection: bool) -> Any:
    """Without the clients that it makes on first use, so that to use it is not to change it."""

    def is_made_on_use(name: str) -> bool:
        found = getattr(type(hook), name, None)
        return isinstance(found, cached_property) and found.func.__module__.startswith("nbflow.")

    make, arguments, state, *rest = hook.__reduce_ex__(5)
    if isinstance(state, dict):
        state = {
            name: value
            for name, value in state.items()
            if not is_made_on_use(name) or (keeps_connection and name == "connection")
        }
    return make, arguments, state or None, *rest


def own_form(value: Any) -> Any:
    if not is_a(value, "plotly.basedatatypes", "BaseFigure"):
        return value.__reduce_ex__(5)
    # plotly's own way would leave each of its arrays as a dict of base64 text.
    frames = [frame._props for frame in value._frame_objs]
    props = copy.deepcopy({"data": value._data, "layout": value._layout, "frames": frames})
    return type(value), (props | {"_grid_str": value._grid_str, "_grid_ref": value._grid_ref},)


def _reduce_array(array: Any) -> Any:
    from nbflow.notebook.checkpoints.arrays import reduce_array

    return reduce_array(array)


def _reduce_record(record: Any) -> Any:
    """A row of a structured array is a view of it."""
    from nbflow.notebook.checkpoints.arrays import reduce_record

    return reduce_record(record)


def _reduce_callbacks(registry: Any) -> Any:
    """matplotlib's own way advances a counter, so that a figure would never look unchanged."""
    make, arguments, state, *_ = registry.__reduce_ex__(5)
    if isinstance(count := state.get("_cid_gen"), int):
        registry._cid_gen = itertools.count(count)
    # It would also drop those by which a colour bar follows its image.
    if listeners := registry.callbacks.get("changed"):
        state["callbacks"]["changed"] = {
            number: listener
            for number, reference in listeners.items()
            if type(getattr(listener := reference(), "__self__", 0)).__module__.startswith(_PLOTS)
            or number in registry._pickled_cids
        }
    return make, arguments, state


def _reduce_file(file: Any) -> Any:
    """What `with open(...) as f` leaves."""
    if not file.closed or type(_raw(file)) is not io.FileIO:
        raise TypeError("An open file can't be saved.")
    mode = getattr(file, "mode", None) or _raw(file).mode.replace("b", "")
    return _closed_file, (file.name, mode, getattr(file, "encoding", None))


def _closed_file(name: Any, mode: str, encoding: str | None) -> Any:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        _raw(file).name = name
    return file


def _raw(file: Any) -> Any:
    return getattr(getattr(file, "buffer", file), "raw", None)


def _reduce_match(match: re.Match[Any]) -> Any:
    for start in (match.pos, match.start()):
        for method in ("search", "fullmatch"):
            arguments = match.re, method, match.string, start, match.endpos
            if (again := _match(*arguments)) and again.regs == match.regs:
                return _match, arguments
    return NotImplemented


def _match(pattern: re.Pattern[Any], method: str, *arguments: Any) -> Any:
    return getattr(pattern, method)(*arguments)


def _reduce_row(row: Any) -> Any:
    return _row, (tuple(row.keys()), tuple(row))


def _row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    cursor = _cursor_with(names)
    return sys.modules["sqlite3"].Row(cursor, values)


@lru_cache
def _cursor_with(names: tuple[str, ...]) -> Any:
    import sqlite3

    columns = ('0 AS "{}"'.format(name.replace('"', '""')) for name in names)
    with closing(sqlite3.connect(":memory:")) as connection:
        return connection.execute(f"SELECT {', '.join(columns)} WHERE 0")


def _reduce_future(future: Future[Any]) -> Any:
    if not future.done() or future.cancelled():
        return NotImplemented
    error = future.exception()
    return _finished_future, (None if error else future.result(), error)


def _finished_future(result: Any, error: BaseException | None) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(error) if error else future.set_result(result)
    return future


def _reduce_asyncio_lock(lock: Any) -> Any:
    """It remembers the event loop that it once waited in."""
    fields = {name: each for name, each in vars(lock).items() if name != "_loop"}
    return blank, (type(lock),), fields


def _reduce_orm_state(state: Any) -> Any:
    if state.session is not None:
        raise TypeError("A copy would not belong to its session, which would miss its changes.")
    return NotImplemented


def _reduce_widget(widget: Any) -> Any:
    """With its observers, and without its link to a front end."""
    from traitlets import EventHandler

    rebuilt = ("_trait_notifiers", "_trait_validators", "_trait_values", "_model_id")
    fields = {name: each for name, each in vars(widget).items() if name not in rebuilt}
    traits = {name: each for name, each in widget._trait_values.items() if name != "comm"}
    observers = [
        (observer, name, event)
        for name, events in widget._trait_notifiers.items()
        for event, listed in events.items()
        for observer in listed
        if not isinstance(observer, EventHandler)
    ]
    return _blank_widget, (type(widget),), (fields, traits, observers), None, None, _fill_widget


def _blank_widget(kind: Any) -> Any:
    widget = kind.__new__(kind)
    widget._model_id = None
    widget.open()
    return widget


def _fill_widget(widget: Any, state: tuple[Any, Any, Any]) -> None:
    fields, traits, observers = state
    vars(widget).update(fields)
    widget._trait_values.update(traits)
    for observer in observers:
        widget.observe(*observer)
    widget.send_state()


# Stored checkpoints name these.
_blank, _set_state = blank, set_state

_REDUCERS: dict[tuple[str, str], Reducer] = {
    ("numpy", "ndarray"): _reduce_array,
    ("numpy", "void"): _reduce_record,
    ("matplotlib.cbook", "CallbackRegistry"): _reduce_callbacks,
    ("torch", "Tensor"): tensors.reduce_tensor,
    ("re", "Match"): _reduce_match,
    ("sqlite3", "Row"): _reduce_row,
    ("concurrent.futures", "Future"): _reduce_future,
    ("asyncio.mixins", "_LoopBoundMixin"): _reduce_asyncio_lock,
    ("sqlalchemy.orm.state", "InstanceState"): _reduce_orm_state,
    ("ipywidgets", "Widget"): _reduce_widget,
}
