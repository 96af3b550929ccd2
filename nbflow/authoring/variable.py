"""Variables: settings and secrets that are kept outside the code."""

import json
from typing import Any

from nbflow.authoring import bridge, scope
from nbflow.authoring.exceptions import VariableNotFound
from nbflow.authoring.params import NOTSET
from nbflow.model.errors import InputError


class Variable:
    @staticmethod
    def get(
        key: str,
        default_var: Any = NOTSET,
        deserialize_json: bool = False,
        *,
        default: Any = NOTSET,
    ) -> Any:
        if scope.loading:
            scope.loading.variables.add(key)
        text = bridge.services().get_variable(key)
        if text is None:
            if default is NOTSET and default_var is NOTSET:
                raise VariableNotFound(key)
            return default_var if default is NOTSET else default
        try:
            return json.loads(text) if deserialize_json else text
        except json.JSONDecodeError as error:
            raise InputError(f"The variable {key!r} isn't valid JSON: {error}.") from None

    @staticmethod
    def set(
        key: str, value: Any, description: str | None = None, serialize_json: bool = False
    ) -> None:
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        bridge.services().set_variable(key, text, description)

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(
        cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False
    ) -> Any:
        try:
            return cls.get(key, deserialize_json=deserialize_json)
        except VariableNotFound:
            cls.set(key, default, description, deserialize_json)
            return default

    @staticmethod
    def delete(key: str) -> int:
        return int(bridge.services().delete_variable(key))
