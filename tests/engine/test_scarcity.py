"""Too few descriptors, processes or bytes, and input past the stated limits."""

import resource
import sys

import pytest

from nbflow.model import limits
from tests.engine.test_processes import run as run_text
from tests.support import commands
from tests.support.notebooks import log_of, write_notebook

FAN = """
    from nbflow import DAG, task

    with DAG("d", max_active_tasks=1000):
        task(lambda n: n, task_id="each").expand(n=list(range({})))
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


def under(**caps):
    def apply():
        for name, cap in caps.items():
            limit = getattr(resource, f"RLIMIT_{name}")
            resource.setrlimit(limit, cap if isinstance(cap, tuple) else (cap, cap))

    return {"preexec_fn": apply}


def test_too_few_descriptors_fail_only_the_tasks_that_get_none(project):
    path = commands.write(project.root / "fan.py", FAN.format(20))
    tasks = commands.run(path, expect=1, **under(NOFILE=128))["tasks"]
    assert {task["state"] for task in tasks} == {"success", "failed"}
    for task in tasks:
        assert task["state"] == "success" or "Too many open files. Raise `ulimit" in task["reason"]


@pytest.mark.skipif(0 < resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096, reason="a low limit")
def test_a_low_soft_limit_on_descriptors_is_raised(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_PARALLELISM", "80")
    path = commands.write(project.root / "fan.py", FAN.format(80))
    assert commands.run(path, **under(NOFILE=(128, 4096)))["state"] == "success"


@linux_only
def test_a_refused_fork_fails_only_its_task(project):
    tasks = run_text(
        project,
        """
        import errno

        refusals, fork = [errno.EAGAIN], os.fork

        def scarce():
            serves_a_run = sys.modules["nbflow.worker.python_dags"]._pinned
            if refusals and serves_a_run and sys._getframe(1).f_code.co_name == "_fork_on_request":
                raise OSError(refusals.pop(), "")
            return fork()

        os.fork = scarce
        with DAG("d"):
            task(lambda: 1, task_id="a")(), task(lambda: 1, task_id="b")()
    """,
    )
    assert (tasks["a"].state, tasks["b"].state) == ("failed", "success")
    assert "could not be started: Resource temporarily unavailable" in tasks["a"].reason


def test_a_kernel_that_ran_out_of_memory_says_so(project, monkeypatch, tmp_path):
    counter = commands.write(project.root / "oom", "3")
    patch = f"""
        from nbflow.system import memory
        memory._read_count = lambda: int(open({str(counter)!r}).read())
    """
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    commands.write(tmp_path / "site" / "sitecustomize.py", patch)
    dies = "import os, pathlib; pathlib.Path('oom').write_text('4'); os.kill(os.getpid(), 9)"
    cells = (f"[task:{name}, trigger_rule:all_done] {dies}" for name in "ab")
    source = write_notebook(project.root / "n.ipynb", *cells)
    for method in ("fork", "fresh"):
        counter.write_text("3")
        monkeypatch.setenv("NBFLOW_START_METHOD", method)
        reasons = [task["reason"] for task in commands.run(source, expect=1)["tasks"]]
        assert ["out of memory" in reason for reason in reasons] == [True, False], method
        assert all("SIGKILL" in reason for reason in reasons)


def test_a_task_is_mapped_over_as_many_items_as_the_setting_allows(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_MAX_MAP_LENGTH", "3")
    tasks = run_text(
        project,
        """
        with DAG("d"):
            for name, width in {"fits": 3, "wide": 4}.items():
                items = task(lambda n: list(range(n)), task_id=f"for_{name}")(width)
                task(lambda n: n, task_id=name).expand(n=items)
    """,
    )
    assert (tasks["fits"].state, tasks["fits"].map_index) == ("success", 2)
    assert tasks["wide"].state == "failed" and "`max_map_length` is 3" in tasks["wide"].reason


def test_odd_requests_and_large_values_harm_no_other_task(project):
    tasks = run_text(
        project,
        """
        from nbflow import SkipTask
        from nbflow.authoring import bridge

        @task
        def huge_index(ti=None):
            ti.xcom_pull("large", map_indexes=10**19)

        @task
        def garbles():
            os.write(bridge.services()._channel.descriptor, b"\\xff\\n")
            time.sleep(999)

        @task(execution_timeout=timedelta.max)
        def large():
            return b"ab" * 50_000_000

        @task
        def reads(value):
            return value == b"ab" * 50_000_000

        @task
        def wordy():
            raise ValueError("x" * 1_000_000 + " at last")

        @task
        def skips():
            raise SkipTask("x" * 1_000_000)

        with DAG("d", dagrun_timeout=timedelta.max):
            huge_index(), garbles(), reads(large()), wordy(), skips()
    """,
    )
    assert tasks["huge_index"].state == "failed"
    assert "sent a message that nbflow can't read" in tasks["garbles"].reason
    wordy = tasks["wordy"]
    assert len(wordy.reason + wordy.failure.traceback) < 3 * limits.ERROR_CHARACTERS
    assert "left to the log" in wordy.reason and wordy.reason.endswith("at last")
    assert "x" * 1_000_000 in log_of(project, "wordy") and "x" * 1_000_000 in log_of(
        project, "skips"
    )
    assert len(tasks["skips"].reason) < 2 * limits.ERROR_CHARACTERS
    assert tasks["reads"].xcom["return_value"] is True
    preview = tasks["large"].xcom["return_value"]
    assert "abab" in preview and len(preview) < 10_000
    (stored,) = project.run_folder(1).glob("values/*")
    assert stored.stat().st_size >= 100 * limits.MEGABYTE


@linux_only
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(project):
    capped = under(DATA=400 * limits.MEGABYTE, CPU=30)
    with (project.dags / "large.ipynb").open("wb") as file:
        file.truncate(10 * limits.NOTEBOOK_BYTES)
    (project.dags / "deep.ipynb").write_text("[" * 1_000_000)
    write_notebook(project.dags / "surrogate.ipynb", "x = 1")
    text = (project.dags / "surrogate.ipynb").read_text()
    (project.dags / "surrogate.ipynb").write_text(text.replace("x = 1", "x = 1  # \\udcff"))
    header = "from nbflow import DAG, EmptyOperator\nwith DAG(__name__[-9:]):\n    "
    (project.dags / "endless.py").write_text(
        header + "[EmptyOperator(task_id=f't{n}') for n in range(10**9)]"
    )
    (project.dags / "nan.py").write_text(
        header + "EmptyOperator(task_id='t', retry_exponential_backoff=float('nan'))"
    )
    checked = commands.nbflow("check", "dags", expect=2, **capped)
    said = checked.stdout + checked.stderr
    for sign in ("500 MB", "deep.ipynb", "50,000", "isn't finite"):
        assert sign in said
    assert "MemoryError" not in said

    wide = commands.write(
        project.root / "wide.py",
        """
        from nbflow import DAG, task

        with DAG("d"):
            many = task(lambda: list(range(10_000)), task_id="many")()
            task(lambda a, b: 0, task_id="each").expand(a=many, b=many)
        """,
    )
    assert "100000000 instances" in commands.run(wide, expect=1, **capped)["reason"]
    wide.write_text(wide.read_text().replace("list(range(10_000))", "range(10**12)"))
    assert "max_map_length" in commands.run(wide, expect=1, **capped)["reason"]
    deep = '{"a": ' + "[" * 50_000 + "]" * 50_000 + "}"
    refused = commands.nbflow("run", wide, "--conf", deep, expect=2, **capped)
    assert "nest" in refused.stderr
