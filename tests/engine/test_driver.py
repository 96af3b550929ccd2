from datetime import timedelta

import pytest

from nbflow.model.messages import Idle, JobKind
from nbflow.model.records import Deferral, StoredValue, TaskDetail
from nbflow.model.schedule import Schedule
from nbflow.model.spec import AlertSpec, TaskSpec, XComWidth
from nbflow.model.states import RunType, TaskState, TriggerRule
from nbflow.scheduler import recovery
from nbflow.store import assets, dags, pools, run_edits, runs, tasks

FAILED = TaskState.FAILED


def below(task_id, *upstream, **fields):
    return TaskSpec(task_id, upstream=upstream, **fields)


def running(bench):
    return [job.task.task_id for job in bench.running()]


def set_pool(bench, name, slots):
    with bench.database.write() as db:
        pools.put(db, pools.PoolRecord(name, slots))


def test_retries_back_off_up_to_their_cap_and_keep_each_attempt(bench):
    run = bench.add(TaskSpec("a", retries=3, retry_delay=10, retry_backoff=2, max_retry_delay=30))
    bench.step()
    for delay in (10, 20, 30):
        bench.finish("a", FAILED, reason="boom")
        bench.step(delay - 0.001)
        assert bench.states(run) == {"a": "up_for_retry"}
        bench.step(0.001)
    bench.finish("a", FAILED, reason="boom")
    assert (bench.run(run).state, bench.run(run).reason) == ("failed", "a failed: boom")
    with bench.database.read() as db:
        assert [each.try_number for each in tasks.earlier(db, run, "a", -1)] == [1, 2, 3]


def test_a_retry_keeps_its_delay_when_the_clock_is_set_back(bench):
    run = bench.add(TaskSpec("a", retries=1, retry_delay=10))
    bench.step()
    bench.finish("a", FAILED)
    bench.now -= timedelta(hours=2)
    with bench.database.write() as db:
        recovery.follow_clock_back(db, timedelta(hours=2))
    bench.step(9)
    assert bench.states(run) == {"a": "up_for_retry"}
    bench.step(1)
    assert running(bench) == ["a"]


def test_a_pool_is_shared_between_dags_by_priority(bench):
    set_pool(bench, "db", 1)
    low = bench.add(TaskSpec("low", pool="db"), dag_id="one")
    bench.add(TaskSpec("high", pool="db", priority_weight=5), dag_id="two")
    bench.step()
    assert running(bench) == ["high"]
    assert "pool 'db'" in bench.tasks(low)["low"].reason
    bench.finish("high")
    assert running(bench) == ["low"]


def test_a_missing_pool_is_named_and_holds_up_nothing_else(bench):
    stuck = bench.add(*(TaskSpec(f"t{n}", pool="absent") for n in range(100)), dag_id="stuck")
    bench.add(TaskSpec("free"))
    bench.step()
    assert running(bench) == ["free"]
    assert all("nbflow pools set absent" in task.reason for task in bench.tasks(stuck).values())
    set_pool(bench, "absent", 2)
    bench.step()
    assert running(bench) == ["free", "t0", "t1"]


def test_a_poking_sensor_gives_up_its_slot(bench):
    set_pool(bench, "default_pool", 1)
    bench.add(TaskSpec("sensor"), TaskSpec("maker"))
    bench.step()
    assert running(bench) == ["sensor"]
    bench.executor.report(Idle(bench.running()[0].id))
    bench.step()
    assert running(bench) == ["sensor", "maker"]


def test_a_backfill_refills_a_free_place_at_once(bench):
    days = [
        bench.add(TaskSpec("a"), day=n, run_type=RunType.BACKFILL_JOB, run_limit=2)
        for n in range(6)
    ]
    bench.step()
    for quick in days[1:5]:
        assert [job.run.id for job in bench.running()] == [days[0], quick]
        assert "max_active_runs is 2" in bench.run(days[5]).reason
        bench.finish("a", run=quick)


def test_a_run_that_waits_for_the_past_makes_way_for_it(bench):
    first, second = (
        bench.add(TaskSpec("a", depends_on_past=True), day=n, max_active_runs=1) for n in (1, 2)
    )
    bench.step()
    bench.finish("a", FAILED)
    assert "a to succeed in the run day1" in bench.run(second).reason
    bench.clear(first)
    bench.step()
    assert (bench.run(first).state, bench.run(second).state) == ("running", "queued")
    bench.finish("a", run=first)
    bench.finish("a", run=second)
    assert bench.run(second).state == "success"


@pytest.mark.parametrize("catchup", [True, False])
def test_with_catch_up_a_manual_run_is_no_days_past(bench, catchup):
    def add(day, run_type):
        task = TaskSpec("a", depends_on_past=run_type is RunType.SCHEDULED)
        run = bench.add(task, day=day, run_type=run_type, schedule=Schedule(catchup=catchup))
        bench.step()
        return run

    add(1, RunType.SCHEDULED)
    bench.finish("a", FAILED)
    add(1.5, RunType.MANUAL)
    bench.finish("a")
    assert bench.states(add(2, RunType.SCHEDULED)) == {"a": "none" if catchup else "running"}


def test_a_cleared_task_that_a_branch_skipped_is_skipped_again(bench):
    run = bench.add(TaskSpec("pick"), below("other", "pick", trigger_rule=TriggerRule.ALL_DONE))
    bench.step()
    bench.finish("pick", detail=TaskDetail(skips=("other",)))
    bench.clear(run, "other")
    bench.step()
    assert bench.states(run) == {"pick": "success", "other": "skipped"}
    assert bench.run(run).state == "success"


def test_a_cleared_task_starts_again_only_after_its_attempt_has_stopped(bench):
    run = bench.add(TaskSpec("a"))
    bench.step()
    (old,) = bench.running()
    bench.clear(run)
    bench.step()
    assert (bench.running(), list(bench.executor.stopped)) == ([old], [old.id])
    bench.finish("a")  # Too late to count.
    assert [job.task.try_number for job in bench.running()] == [2]


def test_a_run_timeout_skips_its_tasks_and_calls_back_once(bench):
    run = bench.add(TaskSpec("slow"), run_timeout=1, callbacks=("failure",))
    bench.step()
    bench.step(1)
    assert "dagrun_timeout" in bench.tasks(run)["slow"].reason
    bench.finish("slow", FAILED)
    bench.executor.end(*bench.running(JobKind.RUN_ENDED))
    bench.step()
    assert (bench.run(run).state, bench.states(run)) == ("failed", {"slow": "skipped"})
    assert [job.kind for job in bench.executor.started] == [JobKind.EXECUTE, JobKind.RUN_ENDED]


def test_cancelling_spares_teardowns(bench):
    teardown = below(
        "down", "work", is_teardown=True, trigger_rule=TriggerRule.ALL_DONE_SETUP_SUCCESS
    )
    run = bench.add(TaskSpec("work"), below("later", "work"), teardown)
    bench.step()
    with bench.database.write() as db:
        run_edits.cancel(db, runs.get(db, run), "Cancelled")
    bench.step()
    bench.finish("work", FAILED)
    bench.finish("down")
    assert bench.states(run) == {"work": "failed", "later": "skipped", "down": "success"}
    assert (bench.run(run).state, bench.run(run).reason) == ("failed", "Cancelled")


def test_a_paused_dag_runs_only_what_was_triggered_by_hand(bench):
    tick = bench.add(TaskSpec("a"), run_type=RunType.SCHEDULED, paused_at_first=True)
    manual = bench.add(TaskSpec("a"), day=1, paused_at_first=True)
    bench.step()
    assert [job.run.id for job in bench.running()] == [manual]
    assert "unpaused" in bench.run(tick).reason


@pytest.mark.parametrize(("retries", "state"), [(0, "failed"), (1, "running")])
def test_a_crash_uses_a_retry_without_its_delay(bench, retries, state):
    run = bench.add(
        TaskSpec("done"), below("cut", "done", retries=retries, has_failure_callback=True)
    )
    bench.step()
    bench.finish("done")
    bench.restart()
    assert "Cut short" in bench.tasks(run)["cut"].reason
    bench.step()
    assert bench.states(run) == {"done": "success", "cut": state}
    assert [job.will_retry for job in bench.running(JobKind.TASK_DIED)] == [bool(retries)]


def test_a_cleared_mapping_follows_its_new_width(bench):
    run = bench.add(TaskSpec("list"), below("each", "list", width=XComWidth("list")))
    for width in (3, 1):
        bench.step()
        bench.finish("list", xcoms={"return_value": StoredValue("[]", length=width)})
        assert [job.task.map_index for job in bench.running()] == list(range(width))
        for index in range(width):
            bench.finish("each", index=index)
        states = bench.states(run)
        bench.clear(run)
    assert [states["each", index] for index in range(3)] == ["success", "removed", "removed"]


def test_a_deferred_task_is_one_attempt_and_times_out(bench):
    run = bench.add(TaskSpec("a"))
    bench.step()
    deferral = Deferral(
        "go_on", trigger=StoredValue("1"), timeout_at=bench.now + timedelta(seconds=5)
    )
    bench.finish("a", TaskState.DEFERRED, detail=TaskDetail(deferral=deferral))
    (watch,) = bench.running(JobKind.WATCH)
    assert (bench.running(), bench.tasks(run)["a"].slots) == ([], 0)
    bench.step(5)
    assert watch.id in bench.executor.stopped
    bench.executor.end(watch, FAILED)
    bench.step()
    (resumed,) = bench.running()
    assert (resumed.task.try_number, resumed.task.detail.deferral.error) == (
        1,
        "The trigger timed out",
    )


def test_a_failed_alert_is_shown_and_leaves_the_state(bench):
    alerts = (AlertSpec("a@example.com", ("success", "deadline")),)
    run = bench.add(TaskSpec("a", outlets=("table",)), alerts=alerts, deadline=60)
    bench.step()
    bench.step(60)
    bench.executor.end(*bench.running(JobKind.ALERT))
    bench.finish("a")
    bench.executor.end(*bench.running(JobKind.ALERT), FAILED, reason="No mail server")
    bench.step()
    assert [job.reason for job in bench.executor.started[1:]] == ["deadline", "success"]
    assert (bench.run(run).state, bench.run(run).reason) == ("success", "No mail server")
    with bench.database.read() as db:
        assert [event.task_id for event in assets.find(db, ["table"])] == ["a"]


def test_an_sla_is_missed_once(bench):
    run = bench.add(TaskSpec("a", sla=30), run_type=RunType.SCHEDULED, callbacks=("sla",))
    for seconds in (0, 29, 1, 60):
        bench.step(seconds)
        assert len(bench.running(JobKind.SLA_MISSED)) == (bench.now.second == 30)
    assert bench.tasks(run)["a"].detail.sla_missed


def test_failures_in_a_row_pause_the_dag(bench):
    for day, paused in enumerate((False, True)):
        bench.add(TaskSpec("a"), day=day, max_consecutive_failures=2)
        bench.step()
        bench.finish("a", FAILED)
        with bench.database.read() as db:
            assert dags.get(db, "dag").paused is paused


def test_draining_finishes_what_runs_and_hands_back_the_rest(bench):
    run = bench.add(TaskSpec("a"), below("b", "a"))
    bench.step()
    bench.driver.drain()
    bench.finish("a")
    assert (bench.run(run).state, bench.run(run).owner, bench.driver.runs) == ("queued", None, {})
    bench.restart()
    bench.step()
    assert running(bench) == ["b"]


def test_draining_explains_the_wait_but_starts_what_a_sensor_may_need(bench):
    run = bench.add(TaskSpec("sensor"), TaskSpec("a"), below("b", "a"))
    bench.step()
    bench.driver.drain()
    bench.finish("a")
    assert "scheduler was stopped" in bench.tasks(run)["b"].reason
    bench.executor.report(Idle(bench.running()[0].id))
    bench.step()
    assert running(bench) == ["sensor", "b"]


def test_old_runs_that_are_cleared_together_go_one_at_a_time(bench):
    made = [bench.add(TaskSpec("a"), day=day, max_active_runs=1) for day in range(5)]
    for _ in range(2):
        for run in made:
            bench.step()
            assert [job.run.id for job in bench.running()] == [run]
            bench.finish("a")
        for run in reversed(made):
            bench.clear(run)
