"""Linux's out-of-memory killer, played by a SIGKILL and a file that counts as the system's does."""

import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from nbflow.system import memory
from nbflow.system.exits import ExitReader
from tests.engine.test_processes import returned, run, start_method  # noqa: F401

GIB = 1 << 30
COUNTING = """
        from pathlib import Path
        from nbflow.operators.bash import BashOperator
        from nbflow.system import memory

        COUNTER = Path("oom").absolute()
        memory._counter = lambda: COUNTER

        def die(count):
            COUNTER.write_text(f"oom_kill {count}")
            os.kill(os.getpid(), signal.SIGKILL)

        def bash(name, count, ending):
            command = f"echo oom_kill {count} > {COUNTER}; {ending}"
            return BashOperator(task_id=name, bash_command=command)
"""


@pytest.fixture
def counter(project, monkeypatch):
    path = project.root / "oom"
    path.write_text("oom_kill 3")
    monkeypatch.setattr(memory, "_counter", lambda: path)
    monkeypatch.setattr(memory, "kills", memory.Kills())
    return path


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files of a made-up /proc and /sys/fs/cgroup."""
    monkeypatch.setattr(memory, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(memory, "_counter", memory._counter.__wrapped__)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    return write


def blames_memory(reader):
    return "out of memory" in reader.describe(-signal.SIGKILL)


def test_running_out_of_memory_is_told_from_another_kill(project, counter):
    steps = """
        COUNTER.write_text("oom_kill 4")  # Another program's, before the run.

        with DAG("d", default_args={"trigger_rule": "all_done"}):
            (
                task(die, task_id="plain")(4)
                >> task(die, task_id="greedy")(5)
                >> task(die, task_id="plain_after_task")(5)
                >> bash("greedy_child", 6, "sh -c 'kill -9 $$'; exit $?")
                >> task(die, task_id="plain_after_child")(6)
                >> bash("greedy_shell", 7, "kill -9 $$")
                >> bash("plain_child", 7, "sh -c 'kill -9 $$'; exit $?")
                >> bash("plain_failure", 8, "exit 1")
            )
    """
    tasks = run(project, COUNTING + steps)
    assert {task.state for task in tasks.values()} == {"failed"}
    blamed = {name for name, task in tasks.items() if "out of memory" in task.reason}
    assert blamed == {"greedy", "greedy_child", "greedy_shell"}


def test_one_kill_explains_one_death(counter):
    readers = [ExitReader() for _ in range(3)]
    counter.write_text("oom_kill 5")
    assert list(map(blames_memory, readers)) == [True, True, False]


@pytest.mark.parametrize(("later", "blamed"), [(0, True), (1, False)])
def test_a_kill_long_ago_explains_nothing(counter, monkeypatch, later, blamed):
    monkeypatch.setattr(memory, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    reader = ExitReader()
    counter.write_text("oom_kill 4")
    memory.kills.count()
    clock.monotonic = lambda: memory.DYING_SECONDS + later
    assert blames_memory(reader) is blamed


def test_kills_are_counted_while_a_task_works(project, counter, monkeypatch):
    def read_count():
        count = real()
        (project.root / f"saw-{count}").touch()
        return count

    real = memory._read_count
    monkeypatch.setattr(memory, "_read_count", read_count)
    monkeypatch.setattr(memory, "DYING_SECONDS", 0)
    steps = """
        @task
        def bystander():
            time.sleep(0.2)
            COUNTER.write_text("oom_kill 4")
            while not os.path.exists("saw-4"):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

        with DAG("d"):
            bystander()
    """
    assert run(project, COUNTING + steps)["bystander"].reason.endswith("was killed by SIGKILL")


COUNTERS = {
    "a unit's own": ("0::/user/unit", "groups/user/unit/memory.events"),
    "the nearest around it": ("0::/user/unit", "groups/user/memory.events"),
    "a container's": ("0::/", "groups/memory.events"),
    "cgroup v1": ("4:memory:/box\n3:cpu:/\n0::/", "groups/memory/box/memory.oom_control"),
}


@pytest.mark.parametrize(("groups", "file"), COUNTERS.values(), ids=list(COUNTERS))
def test_other_users_kills_are_not_counted(system, groups, file):
    system({"proc/self/cgroup": groups, "proc/vmstat": "oom_kill 9\n"})
    assert memory.Kills().count() == 9
    system({file: "oom_kill_disable 0\noom 5\noom_kill 2\noom_group_kill 0\n"})
    assert memory.Kills().count() == 2


@pytest.mark.parametrize(("own", "expected"), [(0, 250), (200, 450), (900, 1000)])
def test_the_handicap_is_a_share_of_the_tightest_limit(system, tmp_path, own, expected):
    system({"proc/self/cgroup": "0::/a/b/c", "proc/self/oom_score_adj": own, "proc/7/stat": ""})
    system({"groups/a/b/c/memory.max": "max\n", "groups/a/b/memory.max": 2 * GIB})
    system({"groups/a/memory.max": GIB})
    memory.put_ahead_of_us(7)
    assert int((tmp_path / "proc/7/oom_score_adj").read_text()) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the setting")
@pytest.mark.usefixtures("start_method")
def test_a_task_is_killed_before_its_driver(project):
    own = int(Path("/proc/self/oom_score_adj").read_text())
    text = """
        with DAG("d"):
            task(lambda: int(open("/proc/self/oom_score_adj").read()), task_id="a")()
    """
    assert returned(run(project, text))["a"] >= min(own + 1, 1000)
