"""The Jinja environments that templates are rendered in."""

from __future__ import annotations

import re
import shlex
from collections.abc import ItemsView, Iterator, KeysView, ValuesView
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template, pass_environment
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment

from nbflow.authoring import bridge, macros
from nbflow.authoring.trigger_values import TriggerValues, Trusted

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG

# What a template can read without a lookup, and so without being seen to.
_READ_WHOLE = re.compile(r"\brun_id\b|\bparams\b(?![.\[])")


class _Text(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return not attr.startswith("__")


class _Native(NativeEnvironment, _Text):
    pass


class _Watched(_Text):
    """Marks what each `{{ }}` writes, if it may have come from a value given at trigger time."""

    given: TriggerValues
    read: dict[int, Any]  # The given values, and their containers, that have been looked up.
    has_statements = False  # Then a value may be read in one place and written in another.
    reads_whole = False

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self._note(obj, super().getattr(obj, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._note(obj, super().getitem(obj, argument))

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._note(None, super().call(context, function, *args, **kwargs))

    def _note(self, container: Any, found: Any) -> Any:
        if isinstance(container, dict):
            self.read.pop(id(container), None)  # Only the part that was picked counts.
        if self.given.are_within(
            list(found) if isinstance(found, ItemsView | KeysView | ValuesView) else found
        ):
            self.read[id(found)] = found
        return found


@pass_environment
def _mark(environment: _Watched, value: Any) -> Any:
    suspect = environment.read or environment.reads_whole
    if not environment.has_statements:
        environment.read = {}
    if isinstance(value, Trusted):
        return value
    text = str(value)
    return environment.given.mark(text) if suspect else environment.given.mark_within(text)


@contextmanager
def watching(environment: Any, given: TriggerValues, source: str) -> Iterator[None]:
    environment.given, environment.read = given, {}
    environment.has_statements = "{%" in source
    environment.reads_whole = bool(_READ_WHOLE.search(source))
    yield


def make_environment(dag: DAG | None, native: bool, watched: bool) -> Environment:
    root = bridge.project().root
    folders = [dag.folder, *(root / each for each in dag.template_searchpath)] if dag else [root]
    options: dict[str, Any] = {
        "loader": FileSystemLoader(folders, encoding="utf-8-sig"),
        "undefined": (dag and dag.template_undefined) or StrictUndefined,
        "extensions": ["jinja2.ext.do"],
        **(dag.jinja_environment_kwargs if dag else {}),
    }
    if watched:
        environment: Environment = _Watched(**options | {"finalize": _mark})
    else:
        environment = (_Native if native else _Text)(**options)
    environment.filters.update(macros.FILTERS, trusted=Trusted, quote=_quote)
    if dag:
        environment.globals.update(dag.user_defined_macros)
        environment.filters.update(dag.user_defined_filters)
    return environment


def _quote(value: Any) -> str:
    return shlex.quote(str(value))


def run_template(template: Template, names: Any) -> Any:
    """Like `template.render`, which would work out every name, used or not."""
    environment = template.environment
    try:
        parts = template.root_render_func(template.new_context(names, shared=True))
        result = environment.concat(parts)
        if isinstance(result, StrictUndefined):
            str(result)  # Raises, as it does when rendering to text.
        return result
    except Exception:
        environment.handle_exception()
