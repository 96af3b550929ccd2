"""Jinja templates: finding them in a task's fields, and rendering each exactly once."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, cast

from nbflow.authoring.decodings import texts_in
from nbflow.authoring.exceptions import AirflowException

if TYPE_CHECKING:
    from jinja2 import Environment, Template

    from nbflow.authoring.context import Context
    from nbflow.authoring.dag import DAG
    from nbflow.authoring.operator import BaseOperator
    from nbflow.authoring.trigger_values import TriggerValues

Language = Literal["shell", "sql", "backslash sql"]

_SHELL_NAMES = {"bash", "bash_command"}
_SQL_NAMES = {"sql", "hql", "mysql", "postgresql", "tsql"}


class Resolvable:
    """Stands for a value that exists only at run time. That value is never rendered."""

    def resolve(self, context: Context) -> Any:
        raise NotImplementedError

    def made_from(self) -> Any:
        """Holds any outputs that a task given this must wait for."""


class LiteralValue(Resolvable):
    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: Context) -> Any:
        return self.value


def literal(value: Any) -> LiteralValue:
    """Keeps `value` from being read as a template or as a template file's name."""
    return LiteralValue(value)


def nested_fields(value: Any) -> Sequence[str]:
    # Not asked of objects that make up attributes, as data frames and mocks do.
    if isinstance(value, type) or hasattr(type(value), "__getattr__"):
        return ()
    return getattr(value, "template_fields", ())


def has_markers(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


class Templating:
    """A DAG's Jinja environments, and the templates compiled in them so far."""

    def __init__(self, dag: DAG | None = None) -> None:
        self.dag = dag
        self._environments: dict[tuple[bool, bool], Environment] = {}
        self._compiled: dict[tuple[Environment, str], Template] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(Templating(self.dag))

    def environment(self, native: bool = False, watched: bool = False) -> Environment:
        if (native, watched) not in self._environments:
            from nbflow.authoring.jinja import make_environment

            self._environments[native, watched] = make_environment(self.dag, native, watched)
        return self._environments[native, watched]

    def compile(self, source: str, environment: Environment) -> Template:
        if (environment, source) not in self._compiled:
            self._compiled[environment, source] = environment.from_string(source)
        return self._compiled[environment, source]


_without_dag = Templating()


class Renderer:
    def __init__(
        self,
        context: Context,
        task: BaseOperator | None = None,
        environment: Environment | None = None,
        native: bool = False,
    ) -> None:
        dag = task.get_dag() if task else None
        self._context, self._given_environment = context, environment
        self._templating = dag.templating if dag else _without_dag
        self._extensions = tuple(task.template_ext) if task else ()
        self._own_syntax = bool(environment or (dag and dag.jinja_environment_kwargs))
        self._tidies = bool(dag and dag.rules.tidies_plain_text)
        self._native = _is_native(task) if task and dag else native
        self._seen: set[int] = {id(task)}
        self._built = False

    @staticmethod
    def language_of(holder: Any, field: str) -> Language | None:
        """An operator written for Airflow tells it by a field's name, or by how it is shown."""
        shown = getattr(holder, "template_fields_renderers", {}).get(field)
        names = {field, shown} if isinstance(shown, str) else {field}
        if field in getattr(holder, "shell_fields", ()) or names & _SHELL_NAMES:
            return "shell"
        return "sql" if field in getattr(holder, "sql_fields", ()) or names & _SQL_NAMES else None

    def render_fields(self, holder: Any) -> None:
        done = getattr(holder, "rendered_already", ())
        for name in holder.template_fields:
            if not hasattr(holder, name):
                raise AttributeError(
                    f"{type(holder).__name__} lists {name!r} in template_fields, "
                    "but has no such attribute."
                )
            value = getattr(holder, name)
            if value is not None and name not in done:
                try:
                    rendered = self.render(value, self.language_of(holder, name))
                except Exception as error:
                    error.add_note(f"While rendering the field {name}.")
                    raise
                if rendered is not value:
                    setattr(holder, name, rendered)

    def render_built(self, value: Any, language: Language | None) -> Any:
        """For text that code has put together, perhaps from values given at trigger time."""
        self._built = True
        return self.render(value, language)

    def render(self, value: Any, language: Language | None = None) -> Any:
        if isinstance(value, str):
            return self._render_text(value, language)
        if isinstance(value, Resolvable):
            resolved = value.resolve(self._context)
            is_authors = type(value) is LiteralValue
            return self._guard(resolved, language) if language and not is_authors else resolved
        if isinstance(value, dict):
            rendered = {key: self.render(item, language) for key, item in value.items()}
            return value if all(rendered[key] is value[key] for key in value) else rendered
        if isinstance(value, list | tuple | set):
            items = [self.render(item, language) for item in value]
            if all(new is old for new, old in zip(items, value, strict=True)):
                return value
            return getattr(type(value), "_make", type(value))(items)
        if isinstance(value, PurePath) and has_markers(str(value)):
            return type(value)(str(self._render_text(f"{value}/", language)))  # No template file.
        if id(value) not in self._seen and nested_fields(value):
            self._seen.add(id(value))
            self.render_fields(value)
        return value

    @cached_property
    def _trigger_values(self) -> TriggerValues:
        from nbflow.authoring.trigger_values import TriggerValues

        return TriggerValues(self._context)

    def _guard(self, value: Any, language: Language) -> Any:
        if isinstance(value, list | tuple):
            return [self._guard(item, language) for item in value]
        if not isinstance(value, str):
            return value
        given = self._trigger_values
        return given.settle_for_task(given.mark_within(value), language)

    def may_change(self, text: str) -> bool:
        is_untidy = self._tidies and ("\r" in text or text.endswith("\n"))
        return self._native or self._own_syntax or has_markers(text) or is_untidy

    def _render_text(self, text: str, language: Language | None) -> Any:
        is_file = text.endswith(self._extensions)
        if self._built and self._trigger_values:
            held, text = text, self._trigger_values.mark_within(text)
            is_file = is_file and text == held
        watched = bool(language and self._trigger_values)
        result: Any = text
        if is_file or self.may_change(text):
            result = self._through_jinja(text, is_file, watched)
        if (watched or self._built) and isinstance(result, str):
            result = self._trigger_values.settle_for_task(result, language)
        if isinstance(result, str) and ".." in result and (self._built or result != text):
            self._trigger_values.check_paths(result)
        return text if result == text else result

    def _through_jinja(self, text: str, is_file: bool, watched: bool) -> Any:
        from nbflow.authoring.jinja import run_template, watch

        # Code is text, so it is never rendered to a native value.
        environment = self._templating.environment(self._native and not watched, watched)
        if self._given_environment and not watched:
            environment = self._given_environment
        if watched:
            watch(environment, self._trigger_values, "" if is_file else text)
        template = (
            _file_template(environment, text)
            if is_file
            else self._templating.compile(text, environment)
        )
        return run_template(template, ChainMap(self._context, template.globals))


def _is_native(task: BaseOperator) -> bool:
    own = task.render_template_as_native_obj
    return task.dag.render_template_as_native_obj if own is None else own


def _file_template(environment: Environment, name: str) -> Template:
    from jinja2 import TemplateNotFound

    try:
        return environment.get_template(name)
    except TemplateNotFound:
        folders = ", ".join(getattr(environment.loader, "searchpath", ()))
        raise AirflowException(
            f"{name!r} ends in {os.path.splitext(name)[1]}, so it names a template file, but "
            f"there is none in: {folders}. If it is a command, add a space at its end."
        ) from None


class _OutputResolver(Renderer):
    def _render_text(self, text: str, language: Language | None) -> Any:
        return text


def resolve_outputs(value: Any, context: Context) -> Any:
    """Fills in the outputs within `value`, and leaves its text as it is."""
    return _OutputResolver(context).render(value)


def read_template_files(task: BaseOperator) -> None:
    """Puts each template file's text, unrendered, in place of its name."""

    def read(value: Any) -> Any:
        if type(value) is list:
            return list(map(read, value))
        if isinstance(value, str) and value.endswith(tuple(task.template_ext)):
            with suppress(OSError):  # Rendering will say which file is missing.
                environment = task.get_template_env()
                assert environment.loader is not None
                return environment.loader.get_source(environment, value)[0]
        return value

    for name in task.template_fields:
        value = vars(task).get(name)
        if name not in getattr(task, "rendered_already", ()) and isinstance(value, str | list):
            setattr(task, name, read(value))


def render_value(value: Any, context: Context, native: bool = False) -> Any:
    """Renders the templates within `value`, with the DAG's macros if the context has them."""
    task = context.get("task")
    return Renderer(context, task if hasattr(task, "get_dag") else None, native=native).render(
        value
    )


def precompile(dag: DAG, most: int = 50) -> None:
    """Done once before forking, so that each task's process only has to render."""
    for task, text in islice(_templates_in(dag), most):
        with suppress(Exception):  # The task will meet the same error, and report it.
            dag.templating.compile(text, dag.templating.environment(_is_native(task)))


def _templates_in(dag: DAG) -> Iterator[tuple[BaseOperator, str]]:
    for task in dag.tasks:
        renderer = Renderer(cast("Context", {}), task)
        for text in texts_in(task.template_field_values()):
            if renderer.may_change(text) or text.endswith(tuple(task.template_ext)):
                yield task, text
