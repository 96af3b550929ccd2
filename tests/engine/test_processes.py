"""Python tasks in real processes, forked and fresh."""

from functools import partial

import pytest

from nbflow.client import Client
from nbflow.model.base import utcnow
from tests.support.commands import write
from tests.support.notebooks import is_gone, log_of
from tests.support.servers import wait_for

HEADER = """import os, signal, subprocess, sys, time
from datetime import timedelta
from nbflow import DAG, task
"""


@pytest.fixture(params=["fork", "fresh"])
def start_method(request, monkeypatch):
    monkeypatch.setenv("NBFLOW_START_METHOD", request.param)


def run(project, text):
    path = write(project.root / "dag.py", text)
    path.write_text(HEADER + path.read_text())
    with Client(project) as client:
        return {task.task_id: task for task in client.run(path).tasks}


def returned(tasks):
    return {name: task.xcom.get("return_value") for name, task in tasks.items()}


def test_each_task_has_a_process_a_log_and_random_numbers_of_its_own(project, start_method):
    tasks = run(
        project,
        """
        import random
        import numpy as np

        unseeded, seeded, seen = np.random.default_rng(), np.random.default_rng(1), []

        @task
        def draw():
            seen.append(1)
            os.write(1, b"raw \\xff\\n")
            subprocess.run("echo from a child >&2", shell=True)
            new = [os.getpid(), random.random(), np.random.rand(), unseeded.random()]
            return new, [len(seen), seeded.random(), os.getcwd()]

        with DAG("d"):
            draw.override(task_id="a")() >> draw.override(task_id="b")()
    """,
    )
    (new_a, same_a), (new_b, same_b) = returned(tasks).values()
    assert all(a != b for a, b in zip(new_a, new_b, strict=True))
    assert same_a == same_b == [1, 0.5118216247002567, str(project.root)]
    assert "raw \ufffd\nfrom a child\n" in log_of(project, "a")


def test_a_task_may_use_threads_and_fork_as_in_any_process(project, start_method):
    tasks = run(
        project,
        """
        import logging, threading

        forks = []
        os.register_at_fork(after_in_child=lambda: forks.append(1))

        @task
        def fork_beside_a_thread():
            handler, holds, done = logging.root.handlers[0], threading.Event(), threading.Event()

            def hold():
                logging.getLogger("from a thread")
                with handler.lock:
                    holds.set()
                    done.wait()

            threading.Thread(target=hold).start()
            holds.wait()
            before = len(forks)
            if not (pid := os.fork()):
                found = [handler.lock.acquire(False), threading.active_count(), len(forks) - before]
                os._exit(found != [True, 1, 1])
            done.set()
            return os.waitpid(pid, 0)[1], threading.main_thread().native_id == os.getpid()

        with DAG("d"):
            fork_beside_a_thread() >> fork_beside_a_thread()
    """,
    )
    assert list(returned(tasks).values()) == [[0, True]] * 2


def test_a_users_fork_hook_runs_even_if_threading_defines_it(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_START_METHOD", "fork")
    tasks = run(
        project,
        """
        import threading

        forked = threading.Event()
        os.register_at_fork(after_in_child=forked.set)

        with DAG("d"):
            task(lambda: forked.is_set(), task_id="only")()
    """,
    )
    assert returned(tasks) == {"only": True}


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_pool_of_new_pythons_finds_the_files_functions(project, method):
    path = write(
        project.root / "elsewhere" / "pool.py",
        f"""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        from airflow.sdk import DAG, task

        def square(n):
            return n * n

        @task
        def squares():
            with ProcessPoolExecutor(1, get_context({method!r})) as pool:
                return list(pool.map(square, [2, 3]))

        with DAG("d"):
            squares()
    """,
    )
    with Client(project) as client:
        assert client.run(path).tasks[0].xcom == {"return_value": [4, 9]}


def test_the_renderer_is_imported_before_the_fork_for_a_helpers_command(project):
    helper = """
        from nbflow import task

        command = task.bash(lambda: "echo {{ 1 + 1 }}", task_id="command")
    """
    write(project.root / "helper.py", helper)
    tasks = run(
        project,
        """
        import helper

        with DAG("d"):
            task(lambda: "jin" + "ja2" in sys.modules, task_id="first")() >> helper.command()
    """,
    )
    assert returned(tasks) == {"first": True, "command": "2"}


@pytest.mark.parametrize(("argument", "has_jinja"), [("'a'", False), ("'{' + '{ 1 }}'", True)])
def test_the_renderer_is_imported_before_the_fork_only_where_needed(project, argument, has_jinja):
    tasks = run(
        project,
        f"""
        with DAG("d"):
            task(lambda: "jin" + "ja2" in sys.modules, task_id="first")()
            task(len, task_id="second")({argument})
    """,
    )
    assert returned(tasks) == {"first": has_jinja, "second": 1}


def test_a_seed_at_the_top_of_the_file_holds(project, start_method):
    tasks = run(
        project,
        """
        import random
        import numpy as np

        random.seed(1)
        np.random.seed(1)
        with DAG("d"):
            for name in "ab":
                task(lambda: [random.random(), float(np.random.rand())], task_id=name)()
    """,
    )
    assert returned(tasks) == {name: [0.13436424411240122, 0.417022004702574] for name in "ab"}


@pytest.mark.parametrize("names", ["a", "abc"])
def test_a_run_by_hand_imports_its_file_once(project, monkeypatch, names):
    monkeypatch.setenv("NBFLOW_START_METHOD", "fork")
    tasks = run(
        project,
        f"""
        with open("imports", "a") as file:
            file.write("once")
        with DAG("d"):
            for name in {names!r}:
                task(os.getpid, task_id=name)()
    """,
    )
    assert len(set(returned(tasks).values())) == len(names)
    assert (project.root / "imports").read_text() == "once"


def test_a_file_that_hangs_only_when_its_task_loads_it_fails_that_task(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_START_METHOD", "fresh")
    monkeypatch.setenv("NBFLOW_LOAD_TIMEOUT", "5")
    tasks = run(
        project,
        """
        if os.path.exists("loaded"):
            time.sleep(999)
        open("loaded", "w").close()
        with DAG("d"):
            task(lambda: 1, task_id="a")()
    """,
    )
    assert tasks["a"].state == "failed"
    assert "took over 5 s to load the file" in log_of(project, "a")


def test_a_thread_or_a_connection_from_the_top_of_the_file_works(project):
    tasks = run(
        project,
        """
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        with DAG("d"):
            task(lambda: pool.submit(abs, -3).result(timeout=60), task_id="a")()
    """,
    )
    assert returned(tasks) == {"a": 3}


def test_deaths_are_named_and_leave_no_process(project, start_method):
    tasks = run(
        project,
        """
        STUBBORN = "trap '' TERM; echo $$ > stubborn; while :; do sleep 1; done"

        @task(retries=1, retry_delay=timedelta(0))
        def killed(ti=None):
            if ti.try_number == 1:
                os.kill(os.getpid(), signal.SIGKILL)

        @task
        def crashes():
            os.kill(os.getpid(), signal.SIGSEGV)

        @task(execution_timeout=timedelta(seconds=1))
        def deaf():
            subprocess.Popen(STUBBORN, shell=True, start_new_session=True)
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(999)

        with DAG("d"):
            killed(), crashes(), deaf()
    """,
    )
    assert (tasks["killed"].state, tasks["killed"].try_number) == ("success", 2)
    assert "killed by SIGKILL" in log_of(project, "killed")
    assert tasks["crashes"].reason == "The task's process was killed by SIGSEGV"
    assert tasks["deaf"].reason == "Timed out after 1 s"
    assert is_gone(int((project.root / "stubborn").read_text()))


def test_a_timeout_ends_a_child_that_left_the_group(project):
    tasks = run(
        project,
        """
        @task(execution_timeout=timedelta(seconds=0.3))
        def slow():
            child = subprocess.Popen(["sleep", "999"], start_new_session=True)
            open("stray", "w").write(str(child.pid))
            child.wait()

        with DAG("d"):
            slow()
    """,
    )
    assert tasks["slow"].state == "failed"
    assert is_gone(int((project.root / "stray").read_text()))


def test_a_timeout_calls_on_kill_once_and_ends_a_child_that_ignores_it(project):
    tasks = run(
        project,
        """
        from nbflow import BaseOperator

        class Job(BaseOperator):
            def pre_execute(self, context):
                self.child = subprocess.Popen(
                    ["sleep", "999"], preexec_fn=lambda: signal.signal(15, signal.SIG_IGN)
                )
                print(os.getpid(), self.child.pid, file=open("pids", "w"), flush=True)

            def execute(self, context):
                time.sleep(999)

            def on_kill(self):
                print(self.task_id, file=open("killed", "a"), flush=True)
                self.child.terminate()
                os.waitpid(self.child.pid, 0)

        with DAG("d"):
            Job(task_id="job", execution_timeout=timedelta(seconds=0.5))
    """,
    )
    assert tasks["job"].state == "failed" and "Timed out" in tasks["job"].reason
    assert (project.root / "killed").read_text() == "job\n"
    for pid in (project.root / "pids").read_text().split():
        wait_for(partial(is_gone, int(pid)), "the task and its child to end")


def test_a_death_after_the_result_was_sent_leaves_it_a_success(project):
    tasks = run(
        project,
        """
        @task(retries=1, retry_delay=timedelta(0))
        def first():
            os._exit = lambda status: os.kill(os.getpid(), signal.SIGKILL)
            return os.getpid()

        @task
        def outlives(pid):
            while os.path.exists(f"/proc/{pid}/cwd"):
                time.sleep(0.01)

        with DAG("d"):
            outlives(first())
    """,
    )
    assert [(task.state, task.try_number) for task in tasks.values()] == [("success", 1)] * 2


def test_a_file_that_fails_only_when_its_run_loads_it_fails_the_task_with_its_error(project):
    tasks = run(
        project,
        """
        import threading

        threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
        if os.path.exists("loaded"):
            raise ValueError("second load")
        open("loaded", "w").close()
        with DAG("d"):
            task(lambda: 1, task_id="a")()
    """,
    )
    assert tasks["a"].state == "failed"
    assert "ValueError: second load" in log_of(project, "a")


def test_a_command_ends_when_the_earlier_run_that_it_depends_on_has_failed(project):
    text = """
        with DAG("d"):
            task(lambda: 1 / 0, task_id="a", depends_on_past=True)()
    """
    assert run(project, text)["a"].state == "failed"
    held = run(project, text)["a"]
    assert (held.state, held.try_number) == ("skipped", 0)
    assert "Resume or clear it first" in held.reason


def test_a_run_by_hand_is_dated_now_and_runs_before_the_start_date(project):
    before = utcnow().date().isoformat()
    tasks = run(
        project,
        """
        from datetime import datetime
        from airflow.sdk import DAG, task

        with DAG("d", schedule="@daily", start_date=datetime(datetime.now().year + 2, 1, 1)):
            task(lambda day: day, task_id="a")("{{ ds }}")
    """,
    )
    assert returned(tasks)["a"] in (before, utcnow().date().isoformat())
