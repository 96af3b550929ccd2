"""Tasks that call a Python function."""

import inspect
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from types import GeneratorType
from typing import Any

from nbflow.authoring.context import CONTEXT_NAMES, Context, asked_for, refuse_missing_context
from nbflow.authoring.exceptions import AirflowException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import BaseSensorOperator
from nbflow.operators.branch import BranchMixIn, SkipMixin, skip_and_return


class FunctionOperator(BaseOperator):
    """Holds a function and its arguments. The function also gets the context names it asks for."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        provide_context: bool | None = None,  # Airflow 1 needed it; the context is always there.
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise AirflowException(
                f"The python_callable of {self.task_id!r} is {python_callable!r}, not a function. "
                "Pass the function itself, without calling it."
            )
        refuse_missing_context(python_callable)
        self.python_callable = python_callable
        self.op_args = () if op_args is None else op_args
        self.op_kwargs = {} if op_kwargs is None else op_kwargs
        self.templates_dict = templates_dict
        if templates_exts:
            self.template_ext = templates_exts

    def call_function(self, context: Context) -> Any:
        given = self.op_kwargs
        # Callbacks look for the arguments in the context, but its own names must stay true.
        for name in given:
            if name not in CONTEXT_NAMES:
                context[name] = given[name]
        context["templates_dict"] = self.templates_dict
        self.op_kwargs = self.determine_kwargs(context)
        try:
            result = self.execute_callable()
        finally:
            self.op_kwargs = given
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        if type(result) is GeneratorType and inspect.isgeneratorfunction(self.python_callable):
            return _record_metadata(result, context)
        return result

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        """As in Airflow, `op_kwargs` that the function doesn't take are left out."""
        function, args = self.python_callable, self.op_args
        return asked_for(function, args, context) | asked_for(function, args, self.op_kwargs)

    def execute_callable(self) -> Any:
        return self.python_callable(*self.op_args, **self.op_kwargs)


def _record_metadata(generator: Generator[Any, None, Any], context: Context) -> Any:
    """Runs a function that yields `Metadata` for its outlets, and gives what it returns."""
    from nbflow.authoring.assets import Metadata

    while True:
        try:
            item = next(generator)
        except StopIteration as end:
            return end.value
        if not isinstance(item, Metadata):
            context["task"].log.warning("Ignoring a yielded %s: not Metadata", type(item).__name__)
            continue
        events = context["outlet_events"]
        events[item.asset].extra.update(item.extra)
        if item.alias:
            events[item.alias].add(item.asset, extra=item.extra)


class PythonOperator(FunctionOperator):
    """Calls a function. What it returns is the task's XCom."""

    def __init__(self, *, show_return_value_in_logs: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.show_return_value_in_logs = show_return_value_in_logs

    def execute(self, context: Context) -> Any:
        result = self.call_function(context)
        shown = self.show_return_value_in_logs
        if result is not None and (self.dialect_rules.logs_results if shown is None else shown):
            self.log.info("Returned %s", _brief(result))
        return result


def _brief(value: Any) -> str:
    # Text is never cut short, since half a secret would get past the masking of logs.
    if isinstance(value, bool | float) or (isinstance(value, int) and value.bit_length() < 256):
        return repr(value)
    if isinstance(value, str) and len(value) <= 1000:
        return value
    return f"a value of type {type(value).__name__}"


class BranchPythonOperator(PythonOperator, BranchMixIn):
    """Follows the task ids that the function returns, and skips its other children."""

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """Skips the tasks below it, teardowns aside, unless the function returns something true."""

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Context) -> Any:
        if condition := super().execute(context):
            return condition
        below = self.downstream_list
        if self.ignore_downstream_trigger_rules:
            below = self.get_flat_relatives(upstream=False)
        skipped = sorted(task.task_id for task in below if not task.is_teardown)
        return skip_and_return(context, skipped, condition)


class PythonSensor(FunctionOperator, BaseSensorOperator):
    """Waits until the function returns something true, or a `PokeReturnValue` that is done."""

    def poke(self, context: Context) -> Any:
        return self.call_function(context)
