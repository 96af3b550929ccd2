"""Deciding by the error whether a task is retried, and when."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import Any

ErrorKind = type[BaseException] | str


class RetryAction(Enum):
    RETRY = "retry"  # Still only as often as `retries` allows.
    FAIL = "fail"
    DEFAULT = "default"


@dataclass(frozen=True)
class RetryDecision:
    action: RetryAction
    retry_delay: timedelta | None = None
    reason: str | None = None

    @classmethod
    def retry(cls, delay: timedelta | None = None, reason: str | None = None) -> "RetryDecision":
        return cls(RetryAction.RETRY, delay, reason)

    @classmethod
    def fail(cls, reason: str | None = None) -> "RetryDecision":
        return cls(RetryAction.FAIL, None, reason)

    @classmethod
    def default(cls) -> "RetryDecision":
        return cls(RetryAction.DEFAULT)


class RetryPolicy:
    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        raise NotImplementedError(f"{type(self).__name__} needs an evaluate method.")


@dataclass
class RetryRule:
    """`exception` is a class, its dotted name, or a list of those."""

    exception: ErrorKind | Sequence[ErrorKind]
    action: RetryAction = RetryAction.RETRY
    retry_delay: timedelta | None = None
    reason: str | None = None
    match_subclasses: bool = True

    def matches(self, error: BaseException) -> bool:
        given = [self.exception] if isinstance(self.exception, str | type) else self.exception
        kinds = type(error).__mro__ if self.match_subclasses else (type(error),)
        return any(_class_of(each) in kinds for each in given)


def _class_of(kind: ErrorKind) -> object:
    try:
        return pkgutil.resolve_name(kind) if isinstance(kind, str) else kind
    except (ImportError, AttributeError):
        return None  # What can't be imported wasn't raised.


@dataclass
class ExceptionRetryPolicy(RetryPolicy):
    """The first rule that matches decides."""

    rules: Sequence[RetryRule]
    default: RetryAction = RetryAction.DEFAULT

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        for rule in self.rules:
            if rule.matches(exception):
                return RetryDecision(rule.action, rule.retry_delay, rule.reason)
        return RetryDecision(self.default)
