"""Variables: named text that tasks and templates read."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from nbflow.client.inputs import checked_name
from nbflow.client.views import VariableView
from nbflow.model.base import Json
from nbflow.model.errors import Conflict, NotFound
from nbflow.model.masking import is_sensitive
from nbflow.store import secrets, variables
from nbflow.store.database import Database
from nbflow.store.variables import VariableRecord


class Variables:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> str:
        """The real value, even a secret's."""
        value = variables.get(self._database, key)
        if value is None:
            raise self._missing(key)
        return value

    def set(self, key: str, value: str, description: str | None = None) -> None:
        key = checked_name("variable", key)
        variables.put(self._database, VariableRecord(key, value, description))

    def delete(self, key: str) -> None:
        if not (self._database.exists() and variables.delete(self._database, key)):
            raise self._missing(key)

    def export(self) -> dict[str, Json]:
        """Every real value, in the form of Airflow's export files."""
        found = {}
        for each in variables.stored(self._database):
            value = _parsed(self.get(each.key) if each.value is None else each.value)
            if each.description or _is_described(value):
                value = {"value": value, "description": each.description}
            found[each.key] = value
        return found

    def load(
        self,
        given: Mapping[str, Json],
        existing: Literal["overwrite", "skip", "fail"] = "overwrite",
    ) -> list[str]:
        """Sets all of an export's variables or none, and returns the keys that it set."""
        new = [_record(key, value) for key, value in given.items()]
        taken = {each.key for each in variables.stored(self._database)}
        if existing == "fail" and (repeated := sorted(taken & {each.key for each in new})):
            raise Conflict(
                f"These variables exist already, so none was set: {', '.join(repeated)}."
            )
        new = [each for each in new if existing == "overwrite" or each.key not in taken]
        variables.put(self._database, *new)
        return [each.key for each in new]

    def list(self) -> list[VariableView]:
        """A variable that is or holds a secret comes without its value."""
        masker = secrets.masker(self._database)
        views = []
        for each in variables.stored(self._database):
            value = each.value
            secret = value is None or is_sensitive(each.key) or masker.mask(value) != value
            views.append(
                VariableView(each.key, None if secret else value, each.description, secret)
            )
        return views

    def _missing(self, key: str) -> NotFound:
        known = [each.key for each in variables.stored(self._database)]
        return NotFound.among("variable", key, known, "`nbflow variables set` adds one.")


def _record(key: str, value: Json) -> VariableRecord:
    description = None
    if _is_described(value):
        value, description = value["value"], value["description"]
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return VariableRecord(checked_name("variable", key), text, description and str(description))


def _is_described(value: Json) -> bool:
    return isinstance(value, dict) and value.keys() == {"value", "description"}


def _parsed(text: str) -> Json:
    """JSON is exported as such, unless importing it would give other text, as `1.10` would."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        written = json.dumps(value, allow_nan=False)
        if isinstance(value, dict | list) or (written == text and not isinstance(value, str)):
            return value
    return text
