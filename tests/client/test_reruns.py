import pytest

from nbflow.client import reruns
from nbflow.model.records import TaskRecord
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState
from tests.support.history import spec_of


def dag(shape, **options):
    """`a b:a c:a,b` names each task with those that it follows."""
    parts = (each.partition(":") for each in shape.split())
    tasks = (
        TaskSpec(name, upstream=tuple(filter(None, above.split(","))), **options.get(name, {}))
        for name, _, above in parts
    )
    return spec_of(tasks=tuple(tasks))


def rows(spec, states):
    return [
        TaskRecord(1, task.task_id, index if "," in each else -1, TaskState(state))
        for task, each in zip(spec.tasks, states.split(), strict=True)
        for index, state in enumerate(each.split(","))
    ]


def names(tasks):
    return " ".join(t.task_id + (str(t.map_index) if t.map_index >= 0 else "") for t in tasks)


LINE, DIAMOND = dag("a b:a c:b"), dag("a b:a c:a d:b,c")
ENCLOSED = dag("s a:s b:s t:s,a,b", s={"is_setup": True}, t={"is_teardown": True})
RESUMES = {
    "from the failure": (LINE, "success failed upstream_failed", "b c"),
    "a sibling is kept": (DIAMOND, "success success failed upstream_failed", "c d"),
    "a clean-up follows what runs again": (LINE, "success failed success", "b c"),
    "a branch's skip stands": (
        dag("a b:a c:a d:b,c e:d"),
        "success skipped success success failed",
        "e",
    ),
    "a cancel's skip doesn't": (LINE, "success skipped skipped", "b c"),
    "only failed indexes": (LINE, "success success,failed,success upstream_failed", "b1 c"),
    "every index after a failure": (LINE, "failed success,success success", "a b0 b1 c"),
    "what was torn down is set up": (ENCLOSED, "success success failed success", "b t s"),
}


@pytest.mark.parametrize(("spec", "states", "expected"), RESUMES.values(), ids=list(RESUMES))
def test_what_a_resume_runs(spec, states, expected):
    steps, cleared = reruns.plan_resume(spec, rows(spec, states), {}, succeeded=False)
    assert names(cleared) == expected
    assert {step.task_id for step in steps if not step.kept} == {
        each[0] for each in expected.split()
    }


def test_a_resume_says_why_each_task_runs():
    new = dag("a b:a c:b d:a e:a,d", b={"fingerprint": "edited"})
    old = dag("a b:a c:b e:a")
    outdated = reruns.changed_tasks(old, new)
    steps, _ = reruns.plan_resume(new, rows(old, "success " * 4), outdated, succeeded=True)
    assert [step.reason for step in steps] == [
        "It succeeded.",
        "Its code, the setup or a parameter changed.",
        "It follows b, which runs again.",
        "It is new.",
        "It follows other tasks now.",
    ]


@pytest.mark.parametrize(
    ("upstream", "downstream", "expected"), [(0, 0, "b1"), (1, 0, "a b1"), (0, 1, "b1 c")]
)
def test_clearing_one_index_leaves_the_others(upstream, downstream, expected):
    every = rows(LINE, "success success,failed success")
    assert names(reruns.with_relatives(LINE, every, [every[2]], upstream, downstream)) == expected


def test_in_a_notebook_a_clear_takes_what_follows_and_what_was_edited():
    spec = dag("a b:a c:b d:c", **{name: {"notebook": ""} for name in "abcd"})
    every = rows(spec, "success " * 4)
    assert names(reruns.with_consequences(spec, every, [every[2]], ())) == "c d"
    assert names(reruns.with_consequences(spec, every, [every[3]], ["b"])) == "b c d"
    assert names(reruns.with_consequences(LINE, every[:3], [every[1]], ["a"])) == "b"
