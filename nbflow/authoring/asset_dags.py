"""`@asset`: a function that is an asset, the task that updates it, and that task's DAG."""

from collections.abc import Callable
from typing import Any

from nbflow.authoring.assets import Asset
from nbflow.authoring.context import get_current_context
from nbflow.authoring.dag import DAG
from nbflow.authoring.decorators import task
from nbflow.model import signatures

Function = Callable[..., Any]


def asset(
    *,
    schedule: Any,
    name: str | None = None,
    uri: str | None = None,
    dag_id: str | None = None,
    group: str = "asset",
    extra: dict[str, Any] | None = None,
    **dag_arguments: Any,
) -> Callable[[Function], Asset]:
    """The function may take `self`, `context`, context names, and other assets by their names."""

    def define(function: Function) -> Asset:
        own = Asset(name or function.__name__, uri, group=group, extra=extra)
        parameters = signatures.signature(function).parameters.values()
        wanted = [each.name for each in parameters if each.default is each.empty]

        def materialize() -> Any:
            context = get_current_context()
            special = {"self": own, "context": context}
            arguments = {
                key: special.get(key) or (context[key] if key in context else _named(function, key))
                for key in wanted
            }
            return function(**arguments)

        with DAG(dag_id or own.name, schedule=schedule, **dag_arguments):
            task(task_id=function.__name__, outlets=[own])(materialize)()
        return own

    return define


def _named(function: Function, name: str) -> Asset:
    """The asset of that name in the function's file, else one known by its name alone."""
    nearby = (each for each in function.__globals__.values() if isinstance(each, Asset))
    return next((each for each in nearby if each.name == name), None) or Asset(name)
