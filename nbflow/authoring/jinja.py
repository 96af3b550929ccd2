"""The Jinja environments that templates are rendered in."""

from __future__ import annotations

import re
import shlex
from collections.abc import ItemsView, KeysView, ValuesView
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template, nodes, pass_environment
from jinja2.nativetypes import NativeEnvironment
from jinja2.runtime import Macro
from jinja2.sandbox import SandboxedEnvironment

from nbflow.authoring import bridge, macros
from nbflow.authoring.trigger_values import TriggerValues, Trusted, trusted

if TYPE_CHECKING:
    from nbflow.authoring.dag import DAG

# What a template can read without a lookup, and so without being seen to.
_ALL_PARAMS = re.compile(r"\bparams\b(?![.\[])")
_NAMING = re.compile(r"\{%[-+\s]*(?!if\b|elif\b|else\b|end)\w")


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
    authors: Any = None  # What the latest lookup found, if that was a default or a variable.
    carrier: Any = None  # What it found, if a task has built that from a given value.
    constants: list[str]  # The texts that the author wrote within `{{ }}`.

    def notice(self, source: str) -> None:
        """Takes in what a template's source tells of how it may read the given values."""
        reads_run_id = self.given.has_run_id and "run_id" in source
        self.has_statements |= bool(_NAMING.search(source))
        self.reads_whole |= reads_run_id or bool(_ALL_PARAMS.search(source))
        found = (node.value for node in self.parse(source).find_all(nodes.Const))
        self.constants += [value for value in found if isinstance(value, str)]

    def _generate(self, source: nodes.Template, *args: Any, **kwargs: Any) -> str:
        for output in source.find_all(nodes.Output):
            output.nodes = list(map(_trusting_choices, output.nodes))
        return super()._generate(source.set_environment(self), *args, **kwargs)  # type: ignore[arg-type]

    def get_template(self, name: Any, *args: Any, **kwargs: Any) -> Template:
        template = super().get_template(name, *args, **kwargs)
        if self.loader and template.name:
            self.notice(self.loader.get_source(self, template.name)[0])
        return template

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self._note(obj, super().getattr(obj, attribute))

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._note(obj, super().getitem(obj, argument))

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = super().call(context, function, *args, **kwargs)
        if isinstance(function, Macro):  # Its own `{{ }}` have marked what it wrote.
            self.authors = result
            return result
        return self._note(None, result)

    def _note(self, container: Any, found: Any) -> Any:
        if isinstance(container, dict):
            self.read.pop(id(container), None)  # Only the part that was picked counts.
        if self.given.are_within(
            list(found) if isinstance(found, ItemsView | KeysView | ValuesView) else found
        ):
            self.read[id(found)] = found
        elif self.given.is_authors(container):
            self.authors = found
        elif self.given.are_copied_into(found):
            self.carrier = found
        return found


def _trusting_choices(node: nodes.Expr) -> nodes.Expr:
    """A value that only picks among the author's texts, as in `{{ ',' if more }}`, adds nothing."""
    if not _is_written_out(node):
        return node
    return nodes.Filter(node, "written_out", [], [], None, None, lineno=node.lineno)


def _is_written_out(node: nodes.Node | None) -> bool:
    match node:
        case nodes.CondExpr():
            return _is_written_out(node.expr1) and _is_written_out(node.expr2)
        case nodes.Getitem(node=nodes.Dict() as table):
            return all(_is_written_out(pair.value) for pair in table.items)
    return node is None or isinstance(node, nodes.Const)


@pass_environment
def _mark(environment: _Watched, value: Any) -> Any:
    given, carrier = environment.given, environment.carrier
    # Within the very text that carries them, the copies can be found.
    is_altered = carrier is not None and not (value is carrier and isinstance(value, str))
    suspect = environment.read or environment.reads_whole or is_altered
    if not environment.has_statements:
        environment.read, environment.carrier = {}, None
    if isinstance(value, Trusted):
        return value
    if suspect and value is not environment.authors:
        return given.mark_between(str(value), environment.constants)
    return given.mark_within(str(value), is_authors=value is environment.authors)


def watch(environment: Any, given: TriggerValues, source: str) -> None:
    """Readies a watched environment to render `source`, or the file that it is asked for next."""
    environment.given, environment.read, environment.constants = given, {}, []
    environment.authors = environment.carrier = None
    environment.has_statements = environment.reads_whole = False
    environment.notice(source)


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
    environment.filters.update(macros.FILTERS, trusted=trusted, written_out=Trusted, quote=_quote)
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
