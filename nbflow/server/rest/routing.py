"""The table of routes. A function's annotations give its arguments, their checks and its schema."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, TypeVar, get_origin, get_type_hints
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Struct

from nbflow.client import Client
from nbflow.model.errors import InputError, NbflowError, NotFound
from nbflow.server.access import Role

PREFIX = "/api/v1"
LARGEST_PAGE = 100
EVERY = "~"  # In place of a DAG's or a run's id.

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Index = Annotated[int, Meta(ge=-1, lt=2**31)]


class Problem(Struct):
    type: str
    title: str
    status: int
    detail: str


class WrongMethod(NbflowError):
    def __init__(self, allowed: Sequence[str]) -> None:
        super().__init__(f"Use {' or '.join(allowed)}.")
        self.allowed = allowed


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Request:
    path: dict[str, str]
    query: dict[str, list[str]]
    body: bytes
    wants_json: bool = True


class Form(Struct, forbid_unknown_fields=True):
    """A query or a body. What it doesn't name is refused, since ignoring it would mislead."""


class Page(Form, kw_only=True):
    limit: Count = LARGEST_PAGE
    offset: Count = 0
    order_by: str = ""

    @property
    def size(self) -> int:
        return min(self.limit or LARGEST_PAGE, LARGEST_PAGE)

    def order(self, allowed: Sequence[str]) -> tuple[str, bool]:
        """The name to order by, by default the first allowed, and whether in reverse."""
        name = self.order_by.removeprefix("-")
        if name in ("", "id"):  # What has no number goes by its name.
            name = allowed[0]
        elif name not in allowed:
            raise InputError(f"order_by must be one of: {', '.join(allowed)}.")
        return name, self.order_by.startswith("-")

    def of(self, items: Sequence[T], *orders: str) -> list[T]:
        name, reverse = self.order(orders)
        value = attrgetter(name)
        ordered = sorted(
            (each for each in items if value(each) is not None), key=value, reverse=reverse
        )
        ordered += [each for each in items if value(each) is None]
        return ordered[self.offset : self.offset + self.size]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role | None  # None needs no login.
    function: Callable[..., Any]

    @cached_property
    def names(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        def part(found: re.Match[str]) -> str:
            return f"(?P<{found[1]}>{'[^/]+' if self.hints[found[1]] is str else '-?[0-9]+'})"

        return re.compile(re.sub(r"{(\w+)}", part, self.path) + "/?")

    def call(self, client: Client, request: Request) -> Any:
        texts = chain(request.path.values(), *request.query.values())
        if any("\0" in text for text in texts) or b"\\u0000" in request.body:
            raise InputError("A request can't hold a NUL character.")
        try:
            given = {
                name: msgspec.convert(text, self.hints[name], strict=False)
                for name, text in request.path.items()
            }
            query = _query(request.query, self.hints.get("query", Form))
            if "query" in self.hints:
                given["query"] = query
            if "body" in self.hints:
                given["body"] = msgspec.json.decode(request.body or b"{}", type=self.hints["body"])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InputError(
                f"The request is wrong: {error}. {PREFIX}/openapi.json lists what nbflow takes."
            ) from None
        if "wants_json" in self.hints:
            given["wants_json"] = request.wants_json
        return self.function(client, **given)

    @property
    def summary(self) -> str:
        in_words = self.function.__name__.replace("_", " ").capitalize()
        return inspect.getdoc(self.function) or in_words


ROUTES: list[Route] = []


def route(method: str, path: str, role: Role | None) -> Callable[[F], F]:
    def add(function: F) -> F:
        ROUTES.append(Route(method, path, role, function))
        return function

    return add


def find(method: str, path: str) -> tuple[Route, dict[str, str]]:
    path = re.sub("%7[Ee]", EVERY, path)
    matches = [(each, found) for each in ROUTES if (found := each.pattern.fullmatch(path))]
    for each, found in sorted(matches, key=lambda match: len(match[0].names)):
        if each.method == method:
            return each, {name: unquote(text) for name, text in found.groupdict().items()}
    if matches:
        raise WrongMethod(sorted({each.method for each, _ in matches}))
    raise NotFound(f"There is no such route. {PREFIX}/openapi.json lists them.")


def named(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise NotFound.among(kind, name, known)
    return known[name]


def _query(given: dict[str, list[str]], shape: type[Struct]) -> Struct:
    lists = {each.name for each in msgspec.structs.fields(shape) if get_origin(each.type) is list}
    values = {
        name: [part for text in texts for part in text.split(",")] if name in lists else texts[-1]
        for name, texts in given.items()
        if name != "fields"  # It only asks for less, so sending everything honours it.
    }
    return msgspec.convert(values, shape, strict=False)
