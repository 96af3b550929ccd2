import json
from pathlib import Path

import pytest

from nbflow.model.states import TaskState, TriggerRule
from nbflow.scheduler.rules.triggers import BLOCK, RUN, SKIP, WAIT, Tally, decide

RECORDED = json.loads((Path(__file__).parents[1] / "conformance/trigger_rules.json").read_text())
VERDICTS = {"run": RUN, "wait": WAIT, "skipped": SKIP, "upstream_failed": BLOCK}


@pytest.mark.parametrize("rule", RECORDED["rules"])
def test_every_row_matches_airflow(rule):
    expected = {
        row: VERDICTS[verdict]
        for verdict, rows in RECORDED["rules"][rule].items()
        for row in rows.split()
    }
    tallies = {
        row: Tally.of(TaskState(RECORDED["letters"][each]) for each in row) for row in expected
    }
    assert {row: decide(TriggerRule(rule), tally) for row, tally in tallies.items()} == expected


@pytest.mark.parametrize(
    ("setups", "expected"),
    [(["success", "failed"], RUN), (["failed"], BLOCK), (["skipped"], SKIP), (["running"], WAIT)],
)
def test_a_teardown_needs_one_setup_that_succeeded(setups, expected):
    states = [TaskState(each) for each in setups]
    upstream = Tally.of([*states, TaskState.FAILED])
    assert decide(TriggerRule.ALL_DONE_SETUP_SUCCESS, upstream, Tally.of(states)) is expected
