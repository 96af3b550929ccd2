"""The API's schema, made from the table of routes."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args

import msgspec

from nbflow.client import Client
from nbflow.server.rest.routing import PREFIX, ROUTES, Problem, Route, Text, route
from nbflow.version import __version__

_REFERENCE = "#/components/schemas/{name}"
_JSON = "application/json"


@route("GET", "/openapi.json", None)
def get_schema(client: Client) -> dict[str, Any]:
    return _document()


@cache
def _document() -> dict[str, Any]:
    schemas = _Schemas()
    paths: dict[str, Any] = {}
    for each in ROUTES:
        paths.setdefault(each.path, {})[each.method.lower()] = _operation(each, schemas)
    schemes = {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nbflow", "version": __version__},
        "servers": [{"url": PREFIX}],
        "paths": paths,
        "components": {"schemas": schemas.components, "securitySchemes": schemes},
    }


class _Schemas:
    """Collects the components that the schemas it gives refer to."""

    def __init__(self) -> None:
        self.components: dict[str, Any] = {}

    def of(self, shape: Any) -> dict[str, Any]:
        (found,), parts = msgspec.json.schema_components([shape], ref_template=_REFERENCE)
        self.components |= parts
        return found


def _operation(route: Route, schemas: _Schemas) -> dict[str, Any]:
    needs = f"the role {route.role.name.capitalize()}" if route.role else "no login"
    operation = {
        "summary": route.summary,
        "description": f"Needs {needs}.",
        "security": [{"basic": []}, {"bearer": []}] if route.role else [],
        "parameters": _parameters(route, schemas),
        "responses": _responses(route.hints["return"], schemas),
    }
    if body := route.hints.get("body"):
        operation["requestBody"] = {"content": {_JSON: {"schema": schemas.of(body)}}}
    return operation


def _parameters(route: Route, schemas: _Schemas) -> list[dict[str, Any]]:
    fields = msgspec.structs.fields(route.hints["query"]) if "query" in route.hints else ()
    found = [(name, "path", True, route.hints[name]) for name in route.names]
    found += [(field.name, "query", field.required, field.type) for field in fields]
    return [
        {"name": name, "in": place, "required": required, "schema": schemas.of(shape)}
        for name, place, required, shape in found
    ]


def _responses(returned: Any, schemas: _Schemas) -> dict[str, Any]:
    problem = {"application/problem+json": {"schema": schemas.of(Problem)}}
    errors = {"default": {"description": "An error", "content": problem}}
    if returned is NoneType:
        return {"204": {"description": "Done"}} | errors
    shapes = get_args(returned) if isinstance(returned, UnionType) else [returned]
    as_json = [schemas.of(shape) for shape in shapes if shape is not Text]
    content: dict[str, Any] = {_JSON: {"schema": {"anyOf": as_json}}}
    if Text in shapes:
        content["text/plain"] = {"schema": schemas.of(str)}
    return {"200": {"description": "Success", "content": content}} | errors
