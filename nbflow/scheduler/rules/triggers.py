"""Trigger rules: what the states of a task's upstream tasks mean for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import assert_never

from nbflow.model.states import TaskState, TriggerRule

RUN, WAIT = TaskState.SCHEDULED, TaskState.NONE
SKIP, BLOCK = TaskState.SKIPPED, TaskState.UPSTREAM_FAILED

_COUNTED_AS = {
    TaskState.SUCCESS: "success",
    TaskState.FAILED: "failed",
    TaskState.UPSTREAM_FAILED: "blocked",
    TaskState.SKIPPED: "skipped",
    TaskState.REMOVED: "removed",
}


@dataclass(slots=True)
class Tally:
    success: int = 0
    failed: int = 0
    blocked: int = 0
    skipped: int = 0
    removed: int = 0
    pending: int = 0

    @classmethod
    def of(cls, states: Iterable[TaskState]) -> "Tally":
        tally = cls()
        for state in states:
            tally.count(state, 1)
        return tally

    def count(self, state: TaskState, change: int) -> bool:
        """Whether a count left or reached zero, which is all that a rule can notice."""
        name = _COUNTED_AS.get(state, "pending")
        before = getattr(self, name)
        setattr(self, name, before + change)
        return bool(before == 0 or before + change == 0)

    def plus(self, states: Iterable[TaskState]) -> "Tally":
        tally = Tally(
            self.success, self.failed, self.blocked, self.skipped, self.removed, self.pending
        )
        for state in states:
            tally.count(state, 1)
        return tally


def decide(rule: TriggerRule, upstream: Tally, setups: Tally | None = None) -> TaskState:
    """RUN, WAIT, SKIP or BLOCK. `setups` counts the setup tasks among the upstream ones."""
    success, skipped, pending = upstream.success, upstream.skipped, upstream.pending
    failed = upstream.failed + upstream.blocked
    if not (success or skipped or pending or failed):
        return RUN
    once_done = WAIT if pending else RUN
    match rule:
        case TriggerRule.ALWAYS | TriggerRule.DUMMY:
            return RUN
        case TriggerRule.ALL_DONE:
            return once_done
        case TriggerRule.ALL_SUCCESS:
            return BLOCK if failed else SKIP if skipped else once_done
        case TriggerRule.ALL_FAILED:
            return SKIP if success or skipped else once_done
        case TriggerRule.ALL_SKIPPED:
            return SKIP if success or failed else once_done
        case TriggerRule.NONE_FAILED:
            return BLOCK if failed else once_done
        case TriggerRule.NONE_SKIPPED:
            return SKIP if skipped else once_done
        case TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS | TriggerRule.NONE_FAILED_OR_SKIPPED:
            return BLOCK if failed else WAIT if pending else RUN if success else SKIP
        case TriggerRule.ALL_DONE_MIN_ONE_SUCCESS:
            return SKIP if skipped else WAIT if pending else RUN if success else BLOCK
        case TriggerRule.ONE_SUCCESS:
            return RUN if success else WAIT if pending else BLOCK if failed else SKIP
        case TriggerRule.ONE_FAILED:
            return RUN if failed else WAIT if pending else SKIP
        case TriggerRule.ONE_DONE:
            return RUN if success or upstream.failed else WAIT if pending else SKIP
        case TriggerRule.ALL_DONE_SETUP_SUCCESS:
            return WAIT if pending else decide(TriggerRule.ONE_SUCCESS, setups or Tally())
        case _:
            assert_never(rule)
