"""Tasks that fail unless the data is as expected."""

import operator
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import Any

from nbflow.authoring.context import Context
from nbflow.model.errors import InputError, NotFound
from nbflow.operators.sql.operators import BaseSQLOperator

_RATIOS: dict[str, Callable[[float, float], float]] = {
    "max_over_min": lambda now, then: max(now, then) / min(now, then),
    "relative_diff": lambda now, then: abs(now - then) / then,
}
_MEASURES = {
    "null_check": "SUM(CASE WHEN {0} IS NULL THEN 1 ELSE 0 END)",
    "distinct_check": "COUNT(DISTINCT {0})",
    "unique_check": "COUNT({0}) - COUNT(DISTINCT {0})",
    "min": "MIN({0})",
    "max": "MAX({0})",
}
# Each bound's comparisons, with the side to which a tolerance moves the bound.
_BOUNDS = {
    "greater_than": [(operator.gt, -1)],
    "geq_to": [(operator.ge, -1)],
    "less_than": [(operator.lt, 1)],
    "leq_to": [(operator.le, 1)],
    "equal_to": [(operator.ge, -1), (operator.le, 1)],
}


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _meets(value: Any, bound: str, limit: Any, tolerance: float | None) -> bool:
    if value is None:
        return False
    if isinstance(limit, float) or tolerance:
        value, limit = float(value), float(limit)
    return all(
        compare(value, limit + side * abs(limit) * tolerance if tolerance else limit)
        for compare, side in _BOUNDS[bound]
    )


def _source(table: str, *clauses: str | None) -> str:
    conditions = " AND ".join(f"({clause})" for clause in clauses if clause)
    return f"{table} WHERE {conditions}" if conditions else table


class SQLCheckOperator(BaseSQLOperator):
    """Every value in the first row must be true."""

    def __init__(self, *, sql: str, parameters: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sql, self.parameters = sql, parameters

    def execute(self, context: Context) -> None:
        if not all(row := self.first_row(self.sql)):
            self._raise_exception(f"The check failed with {row}: {self.sql}")


class SQLValueCheckOperator(BaseSQLOperator):
    """Every value in the first row must be `pass_value`, give or take a share of `tolerance`."""

    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, "pass_value")

    def __init__(
        self,
        *,
        sql: str,
        pass_value: Any,
        tolerance: Any = None,
        parameters: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql, self.parameters = sql, parameters
        self.pass_value, self.tol = pass_value, _number(tolerance)

    def execute(self, context: Context) -> None:
        row, expected = self.first_row(self.sql), _number(self.pass_value)
        if expected is None:
            passed = all(str(value) == str(self.pass_value) for value in row)
        else:
            passed = all(_meets(_number(value), "equal_to", expected, self.tol) for value in row)
        if not passed:
            margin = f" ± {self.tol:.1%}" if self.tol else ""
            self._raise_exception(f"Expected {self.pass_value}{margin}, got {row}: {self.sql}")


class SQLThresholdCheckOperator(BaseSQLOperator):
    """The first value must lie between two thresholds, each a number or a query."""

    sql_fields = ("sql", "min_threshold", "max_threshold")
    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, *sql_fields[1:])

    def __init__(self, *, sql: str, min_threshold: Any, max_threshold: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sql, self.min_threshold, self.max_threshold = sql, min_threshold, max_threshold

    def execute(self, context: Context) -> None:
        value = self.first_row(self.sql)[0]
        low, high = (
            self.first_row(each)[0] if _number(each) is None else float(each)
            for each in (self.min_threshold, self.max_threshold)
        )
        if not (_meets(value, "geq_to", low, None) and _meets(value, "leq_to", high, None)):
            self._raise_exception(f"{value} isn't between {low} and {high}: {self.sql}")


class SQLIntervalCheckOperator(BaseSQLOperator):
    """Each metric for the run's day must be close to what it was `days_back` days before."""

    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, "table")
    sql_fields = ("table",)

    def __init__(
        self,
        *,
        table: str,
        metrics_thresholds: dict[str, float],
        date_filter_column: str = "ds",
        days_back: int = -7,
        ratio_formula: str = "max_over_min",
        ignore_zero: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if ratio_formula not in _RATIOS:
            raise InputError(f"ratio_formula must be one of {', '.join(_RATIOS)}.")
        self.table, self.metrics_thresholds = table, metrics_thresholds
        self.date_filter_column, self.days_back = date_filter_column, -abs(days_back)
        self.ratio_formula, self.ignore_zero = ratio_formula, ignore_zero

    def execute(self, context: Context) -> None:
        today = date.fromisoformat(context["ds"])
        query = f"SELECT {', '.join(self.metrics_thresholds)} FROM {self.table}"
        current, past = (
            self.first_row(f"{query} WHERE {self.date_filter_column} = '{day}'")
            for day in (today, today + timedelta(self.days_back))
        )
        failures = [
            f"{metric} went from {then} to {now} (the ratio must stay under {limit})"
            for (metric, limit), now, then in zip(
                self.metrics_thresholds.items(), current, past, strict=True
            )
            if not self._is_close(_number(now), _number(then), limit)
        ]
        if failures:
            self._raise_exception(f"In {self.table}, {'; '.join(failures)}.")

    def _is_close(self, now: float | None, then: float | None, limit: float) -> bool:
        if now is None or then is None:
            return False
        return _RATIOS[self.ratio_formula](now, then) < limit if now and then else self.ignore_zero


class SQLColumnCheckOperator(BaseSQLOperator):
    """Bounds on measures of columns, such as `{"price": {"min": {"geq_to": 0}}}`."""

    sql_fields = ("table", "partition_clause", "column_mapping")
    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, *sql_fields)

    def __init__(
        self,
        *,
        table: str,
        column_mapping: dict[str, dict[str, dict[str, Any]]],
        partition_clause: str | None = None,
        accept_none: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table, self.partition_clause = table, partition_clause
        self.column_mapping, self.accept_none = column_mapping, accept_none
        for column, measures in column_mapping.items():
            for measure, rule in measures.items():
                if measure not in _MEASURES:
                    raise NotFound.among("column check", measure, _MEASURES)
                for key in rule.keys() - {*_BOUNDS, "tolerance", "partition_clause"}:
                    raise NotFound.among("bound", key, _BOUNDS)
                if not rule.keys() & _BOUNDS:
                    raise InputError(f"{measure} of {column} needs one of {', '.join(_BOUNDS)}.")

    def execute(self, context: Context) -> None:
        failures = []
        for column, measures in self.column_mapping.items():
            for measure, rule in measures.items():
                source = _source(self.table, self.partition_clause, rule.get("partition_clause"))
                value = self.first_row(f"SELECT {_MEASURES[measure].format(column)} FROM {source}")[
                    0
                ]
                value = 0 if value is None and self.accept_none else value
                failures += [
                    f"{measure} of {column} is {value}, not {bound} {limit}"
                    for bound, limit in rule.items()
                    if bound in _BOUNDS and not _meets(value, bound, limit, rule.get("tolerance"))
                ]
        if failures:
            self._raise_exception(f"In {self.table}, {'; '.join(failures)}.")


class SQLTableCheckOperator(BaseSQLOperator):
    """Conditions on every row or on the whole table: `{"filled": {"check_statement": ...}}`."""

    sql_fields = ("table", "partition_clause", "checks")
    template_fields: Sequence[str] = (*BaseSQLOperator.template_fields, *sql_fields)

    def __init__(
        self,
        *,
        table: str,
        checks: dict[str, dict[str, Any]],
        partition_clause: str | None = None,
        accept_none: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table, self.partition_clause = table, partition_clause
        self.checks, self.accept_none = checks, accept_none

    def execute(self, context: Context) -> None:
        failed = [name for name, check in self.checks.items() if not self._passes(check)]
        if failed:
            self._raise_exception(f"In {self.table}, these checks failed: {', '.join(failed)}.")

    def _passes(self, check: dict[str, Any]) -> bool:
        source = _source(self.table, self.partition_clause, check.get("partition_clause"))
        each = f"SELECT CASE WHEN {check['check_statement']} THEN 1 ELSE 0 END AS ok FROM {source}"
        worst = self.first_row(f"SELECT MIN(ok) FROM ({each}) AS checked")[0]
        return self.accept_none if worst is None else bool(worst)
