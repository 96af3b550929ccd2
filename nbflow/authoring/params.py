"""Params: a DAG's inputs, their defaults, and the JSON Schema that each must meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from enum import Enum
from typing import TYPE_CHECKING, Any

from nbflow.authoring.exceptions import ParamValidationError
from nbflow.authoring.templates import Resolvable
from nbflow.model.lazy import skip_uri_grammar

if TYPE_CHECKING:
    from nbflow.authoring.context import Context
    from nbflow.authoring.dag import DAG


class ArgNotSet(Enum):
    NOTSET = "NOTSET"


NOTSET = ArgNotSet.NOTSET


class Param:
    """`Param(10, type="integer", minimum=1)`: keywords beyond the first two are JSON Schema."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **schema: Any):
        self.value, self.description = default, description
        self.schema: dict[str, Any] = schema.pop("schema", schema)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        """`value`, or else the default, once it is found valid."""
        value = self.value if value is NOTSET else value
        problem = self.problem(value)
        if problem and not suppress_exception:
            raise ParamValidationError(problem)
        return None if problem else value

    def problem(self, value: Any) -> str | None:
        if value is NOTSET:
            return "it has no default, so a value must be given"
        return schema_problem(value, self.schema) if self.schema else None

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {"value": value, "description": self.description, "schema": self.schema}


def schema_problem(value: Any, schema: dict[str, Any]) -> str | None:
    with skip_uri_grammar():
        import jsonschema

    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    return str(error.message) if error else None


class ParamsDict(MutableMapping[str, Any]):
    """Holds `Param`s, and gives their values."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None) -> None:
        self.declared: dict[str, Param] = {}
        self.update(dict_obj or {})

    def update(self, other: Any = (), /, **named: Any) -> None:
        if other or named:
            super().update(other.declared if isinstance(other, ParamsDict) else other, **named)

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(value, Param):
            known = self.declared.get(name) or Param()
            value = Param(value, known.description, schema=known.schema)
        self.declared[name] = value

    def __getitem__(self, name: str) -> Any:
        value = self.declared[name].value
        return None if value is NOTSET else value

    def __delitem__(self, name: str) -> None:
        del self.declared[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared)

    def __len__(self) -> int:
        return len(self.declared)

    def __repr__(self) -> str:
        return repr(self.dump())

    def get_param(self, name: str) -> Param:
        return self.declared[name]

    def dump(self) -> dict[str, Any]:
        return dict(self)

    def validate(self) -> dict[str, Any]:
        for name, param in self.declared.items():
            if problem := param.problem(param.value):
                raise ParamValidationError(f"The param {name!r} is wrong: {problem}.")
        return self.dump()


class DagParam(Resolvable):
    """An argument of an `@dag` function. Tasks get the run's value of it."""

    def __init__(self, current_dag: DAG, name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET or name not in current_dag.params:
            current_dag.params[name] = default
        self.name = name

    def resolve(self, context: Context) -> Any:
        return context["params"][self.name]

    def __str__(self) -> str:
        return f"{{{{ params[{self.name!r}] }}}}"
