"""A task that only shapes the graph."""

from typing import Any

from nbflow.authoring.context import Context
from nbflow.authoring.operator import BaseOperator


class EmptyOperator(BaseOperator):
    """Does nothing, and succeeds without a process."""

    inherits_from_empty_operator = True

    def execute(self, context: Context) -> Any:
        return None
