"""`@asset`: a function that is an asset, the task that updates it, and that task's DAG."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any

from nbflow.authoring.assets import Asset, AssetAll
from nbflow.authoring.context import get_current_context
from nbflow.authoring.dag import DAG
from nbflow.authoring.decorators import task
from nbflow.model import signatures

Function = Callable[..., Any]


class AssetDecorators:
    """The function may take `self`, `context`, context names, and other assets by their names."""

    def __call__(
        self,
        *,
        name: str | None = None,
        uri: str | None = None,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
        **dag_arguments: Any,
    ) -> Callable[[Function], Asset]:
        def define(function: Function) -> Asset:
            own = Asset(name or function.__name__, uri, group=group, extra=extra)
            _make_dag(function, [own], **{"dag_id": own.name} | dag_arguments)
            return own

        return define

    def multi(
        self, *, outlets: Iterable[Asset], **dag_arguments: Any
    ) -> Callable[[Function], AssetAll]:
        """For a function that updates several assets."""

        def define(function: Function) -> AssetAll:
            updated = list(outlets)
            _make_dag(function, updated, **{"dag_id": function.__name__} | dag_arguments)
            return AssetAll(*updated)

        return define


asset = AssetDecorators()


def _make_dag(function: Function, outlets: list[Asset], **dag_arguments: Any) -> None:
    parameters = signatures.signature(function).parameters.values()
    wanted = [
        each.name
        for each in parameters
        if each.default is each.empty and "VAR" not in each.kind.name
    ]

    def materialize() -> Any:
        context = get_current_context()
        offered = ChainMap[str, Any]({"self": outlets[0], "context": context}, context)
        return function(
            **{key: offered[key] if key in offered else _named(function, key) for key in wanted}
        )

    with DAG(**dag_arguments):
        task(task_id=function.__name__, outlets=outlets)(materialize)()


def _named(function: Function, name: str) -> Asset:
    """The asset of that name in the function's file, else one known by its name alone."""
    nearby = (each for each in function.__globals__.values() if isinstance(each, Asset))
    return next((each for each in nearby if each.name == name), None) or Asset(name)
