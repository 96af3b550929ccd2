"""The bases of hooks, which talk to an outside system, and of notifiers, which are callbacks."""

import copy
import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from nbflow.authoring.connection import Connection

_SLA_ARGUMENTS = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")


class BaseHook:
    """Looks its connection up on first use, so making one while a DAG file loads costs nothing."""

    conn_name_attr = "conn_id"  # The argument and attribute that hold the connection's id.

    def __init__(self, source: Any = None, logger_name: str | None = None) -> None:
        if logger_name:
            self.log = logging.getLogger(logger_name)

    @cached_property
    def log(self) -> logging.Logger:
        return logging.getLogger(f"airflow.task.hooks.{type(self).__name__}")

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn_id(self) -> str:
        conn_id: str = getattr(self, self.conn_name_attr)
        return conn_id

    @cached_property
    def connection(self) -> Connection:
        return self.get_connection(self.get_conn_id())

    def get_conn(self) -> Any:
        """The system's own client."""
        raise NotImplementedError(f"{type(self).__name__} must define get_conn.")


class BaseNotifier:
    """A callback with templated fields. Define `notify`."""

    template_fields: Sequence[str] = ()

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        self.context = context or {}

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger(f"airflow.task.notifiers.{type(self).__name__}")

    def notify(self, context: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define notify.")

    def render_template_fields(self, context: Any) -> None:
        from nbflow.authoring.templates import Renderer

        # Not as the task's own fields: to it, a message that ends in `.sql` would name a file.
        dag = context.get("dag")
        Renderer(context, None, dag.get_template_env() if dag else None).render_fields(self)

    def __call__(self, *arguments: Any) -> None:
        context = arguments[0]
        if len(arguments) > 1:
            context = dict(zip(_SLA_ARGUMENTS, arguments, strict=False))
        # One notifier serves many tasks, so its templates must outlive each rendering.
        rendered = copy.copy(self)
        rendered.render_template_fields(context)
        rendered.notify(context)
