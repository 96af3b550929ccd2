"""XComs as tasks see them: Python values, in the form that the DAG's dialect gives back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pickle import PicklingError
from typing import Any

from msgspec.structs import replace

from nbflow.authoring import bridge, by_hand
from nbflow.authoring.dialects import Rules
from nbflow.authoring.exceptions import XComNotFound
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, NbflowError
from nbflow.model.limits import NESTING
from nbflow.model.records import UNMAPPED, RunRecord, StoredValue, TaskRecord, XComRecord
from nbflow.model.services import XComQuery
from nbflow.store import values
from nbflow.system.airflow_options import option


class BaseXCom:
    """Extend it, and name the class in `[core] xcom_backend`, to keep values somewhere else."""

    def __init__(self, value: Any = None, **identity: Any) -> None:
        self.value = value
        vars(self).update(identity)

    @staticmethod
    def serialize_value(value: Any, **identity: Any) -> Any:
        return value

    @staticmethod
    def deserialize_value(result: BaseXCom) -> Any:
        return result.value


@cache
def backend_name() -> str:
    name = option(bridge.project().root, "core", "xcom_backend", "")
    return "" if name.startswith("airflow.") and name.endswith(".BaseXCom") else name


def backend() -> type[BaseXCom] | None:
    if not (name := backend_name()):
        return None
    module, _, attribute = name.rpartition(".")
    try:
        found: type[BaseXCom] = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Can't import the xcom_backend {name!r}: {error}.") from None
    return found


class XComs:
    """One attempt's access to XComs."""

    def __init__(self, run: RunRecord, task: TaskRecord, rules: Rules) -> None:
        self._run, self._task, self._rules = run, task, rules
        # While set, pushes wait here, to be recorded with the attempt's outcome or not at all.
        self.held: dict[str, StoredValue] | None = None
        self.given: tuple[XComRecord, ...] = ()  # Those that came with the job.

    def push(self, key: str, value: Any, is_expanded_over: bool = False) -> None:
        if not isinstance(key, str):
            raise InputError(f"An XCom's key must be text, not {key!r}.")
        try:
            stored, task = self._save(key, value, is_expanded_over), self._task
        except (TypeError, PicklingError) as error:
            raise InputError(
                f"The XCom {key!r} can't be stored: {str(error).rstrip('.')}. "
                "Return plain data or a file's path, or set do_xcom_push=False."
            ) from None
        if self.held is None:
            by_hand.keeper_of(self._run.id).push_xcom(self._run.id, *task.key, key, stored)
        else:
            self.held[key] = stored

    def clear(self) -> None:
        task = self._task
        if self.held:
            self.held.clear()
        own = XComQuery((task.run,), (task.task_id,), (task.map_index,))
        by_hand.keeper_of(task.run).delete_xcoms(own)

    def find(self, query: XComQuery) -> list[XComRecord]:
        task = self._task
        if given := [each for each in self.given if _is_all_that_matches(each, query)]:
            return given
        found = by_hand.keeper_of(query.runs[0]).pull_xcoms(query)
        if self.held and query.task_ids in (None, (task.task_id,)) and query.key in self.held:
            found = [each for each in found if (each.task_id, each.map_index) != task.key]
            found.append(XComRecord(task.run, *task.key, query.key, self.held[query.key], utcnow()))
        return found

    def values(self, task_id: str, key: str, map_index: int | None) -> list[Any]:
        indexes = None if map_index is None else (map_index,)
        return list(map(self.load, self.find(XComQuery((self._run.id,), (task_id,), indexes, key))))

    def item(self, task_id: str, key: str, index: int) -> Any:
        """One item of an unmapped task's list or dict, if possible without fetching the rest."""
        only = None if backend_name() else index
        query = XComQuery((self._run.id,), (task_id,), (UNMAPPED,), key, item=only)
        for record in self.find(query):
            stored, index = values.slice_with(record.value, index)
            value = self.load(replace(record, value=stored))
            return list(value.items())[index] if isinstance(value, Mapping) else value[index]
        raise XComNotFound(f"The XCom {key!r} of {task_id!r} is gone. Clear that task.")

    def length(self, task_id: str, key: str) -> int:
        """How many items a task is expanded over, without fetching them."""
        found = self.find(XComQuery((self._run.id,), (task_id,), None, key, only_length=True))
        return sum(each.value.length or 0 for each in found)

    def nth(self, task_id: str, key: str, position: int) -> Any:
        return self.load(self.find(XComQuery((self._run.id,), (task_id,), None, key, position))[0])

    def load(self, record: XComRecord) -> Any:
        try:
            value = values.load(record.value, by_hand.project_of(record.run))
        except NbflowError as error:
            which = f"the XCom {record.key!r} of the task {record.task_id!r}"
            raise NbflowError(f"Can't read {which}. {error}") from None
        if custom := backend():
            row = BaseXCom(value, **self._identity(record.key, record.task_id, record.map_index))
            return custom.deserialize_value(row)
        return value

    def _save(self, key: str, value: Any, sliced: bool) -> StoredValue:
        project = by_hand.project_of(self._run.id)
        if not (custom := backend()):
            return values.save(as_stored(value, self._rules), project, self._run.id, sliced)
        from nbflow.authoring.context import call_with_context

        identity = self._identity(key, *self._task.key)
        reference = call_with_context(custom.serialize_value, [value], {}, identity)
        length = len(value) if isinstance(value, list | tuple | dict) else None
        return replace(values.save(reference, project, self._run.id), length=length)

    def _identity(self, key: str, task_id: str, map_index: int) -> dict[str, Any]:
        run = {"dag_id": self._run.dag_id, "run_id": self._run.run_id}
        return {"key": key, "task_id": task_id, "map_index": map_index, **run}


def _is_all_that_matches(record: XComRecord, query: XComQuery) -> bool:
    """`record` is an unmapped task's, so that task has no other under its key."""
    whole = XComQuery((record.run,), (record.task_id,), query.map_indexes, record.key)
    return query == whole and query.map_indexes in (None, (UNMAPPED,))


class _BeyondAirflow(Exception):
    pass


def as_stored(value: Any, rules: Rules) -> Any:
    """What Airflow would give back for `value`. One that it can't store keeps its types."""
    if not rules.xcom_keys_become_text:
        return value
    try:
        return _as_airflow(value, rules.xcom_inner_tuples_become_lists, 0)
    except _BeyondAirflow:
        return value


def _as_airflow(value: Any, flatten_tuples: bool, depth: int) -> Any:
    kind = dict if isinstance(value, dict) else type(value)
    if kind not in (dict, list, tuple):
        return value
    if depth > NESTING:
        raise _BeyondAirflow
    if kind is dict:
        return {_key(k): _as_airflow(v, flatten_tuples, depth + 1) for k, v in value.items()}
    items = [_as_airflow(item, flatten_tuples, depth + 1) for item in value]
    return tuple(items) if kind is tuple and not (flatten_tuples and depth) else items


def _key(key: Any) -> str:
    if not isinstance(key, str | int | float | None):
        raise _BeyondAirflow
    return key if isinstance(key, str) else json.dumps(key)
