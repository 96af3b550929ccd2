"""The API's schema, made from the table of routes."""

from functools import cache
from types import UnionType
from typing import Any, get_args

import msgspec

from nbflow.client import Client
from nbflow.server.rest.routing import PREFIX, ROUTES, Problem, Route, Text, route
from nbflow.version import __version__

_REFERENCE = "#/components/schemas/{name}"


@route("GET", "/openapi.json", None)
def get_schema(client: Client) -> dict[str, Any]:
    return _document()


@cache
def _document() -> dict[str, Any]:
    components: dict[str, Any] = {}

    def schema(shape: Any) -> dict[str, Any]:
        (found,), parts = msgspec.json.schema_components([shape], ref_template=_REFERENCE)
        components.update(parts)
        return found

    def operation(each: Route) -> dict[str, Any]:
        hints = each.hints
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": schema(hints[name])}
            for name in each.names
        ]
        for field in msgspec.structs.fields(hints["query"]) if "query" in hints else ():
            parameters.append(
                {
                    "name": field.name,
                    "in": "query",
                    "required": field.required,
                    "schema": schema(field.type),
                }
            )
        answers: dict[str, Any] = {
            "default": _answer("An error", {"application/problem+json": schema(Problem)})
        }
        if hints["return"] is type(None):
            answers["204"] = {"description": "Done"}
        else:
            shapes = (
                get_args(hints["return"])
                if isinstance(hints["return"], UnionType)
                else [hints["return"]]
            )
            forms = {
                "application/json": {
                    "anyOf": [schema(shape) for shape in shapes if shape is not Text]
                }
            }
            answers["200"] = _answer(
                "Success", forms | ({"text/plain": schema(str)} if Text in shapes else {})
            )
        body = (
            {"requestBody": {"content": {"application/json": {"schema": schema(hints["body"])}}}}
            if "body" in hints
            else {}
        )
        return {
            "summary": each.summary,
            "description": f"Needs the role {each.role.name.capitalize()}."
            if each.role
            else "Needs no login.",
            "security": [{"basic": []}, {"bearer": []}] if each.role else [],
            "parameters": parameters,
            "responses": answers,
            **body,
        }

    paths: dict[str, Any] = {}
    for each in ROUTES:
        paths.setdefault(each.path, {})[each.method.lower()] = operation(each)
    schemes = {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nbflow", "version": __version__},
        "servers": [{"url": PREFIX}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": schemes},
    }


def _answer(description: str, forms: dict[str, Any]) -> dict[str, Any]:
    return {
        "description": description,
        "content": {kind: {"schema": each} for kind, each in forms.items()},
    }
