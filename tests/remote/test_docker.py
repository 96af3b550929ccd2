import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import docker
import psutil
import pytest

from nbflow.client import Client
from tests.remote.servers.docker_api import IMAGE, podman, small_engine
from tests.support.commands import COMMAND, run, states, write, xcoms
from tests.support.notebooks import log_of
from tests.support.servers import wait_for

HEAD = """
import os
from datetime import datetime, timedelta
from airflow import DAG
from airflow.providers.docker.operators.docker import DockerOperator
from docker.types import Mount, Ulimit

usual = dict(docker_url=os.environ["ENGINE"], image=os.environ["IMAGE"], network_mode="none")
# podman's own defaults are above what many machines allow.
usual["ulimits"] = [Ulimit(name=each, soft=1024, hard=1024) for each in ("nofile", "nproc")]
usual["api_version"] = "1.41"
dag = DAG("a", start_date=datetime(2024, 1, 1), schedule=None, params={"who": ""})

def add(name, command, **options):
    DockerOperator(task_id=name, command=command, dag=dag, **usual | {"labels": [name]} | options)
"""

CASES = """
add("last", "sh -c 'echo one; echo two >&2; sleep 0.2; echo $DAY'",
    environment={"DAY": "{{ ds }}"}, auto_remove="success")
add("all", '["sh", "-c", "echo $A; echo $B"]', xcom_all=True, env_file="A=1\\nB='2 3'")
add("private", ["sh", "-c", "echo key $KEY; echo ${KEY#k3y-}"],
    private_environment={"KEY": "k3y-{{ x }}"})
add("mounted", ["sh", "-c", "echo kept > /inside/file; echo x > $AIRFLOW_TMP_DIR/file"],
    mounts=[Mount("/inside", os.getcwd(), "bind")])
add("text", "echo {{ params.who }}")
add("script", ["sh", "-c", "echo {{ params.who }}"])
add("fails", "sh -c 'echo no luck; exit 3'", auto_remove=True)
add("skips", "sh -c 'exit 7'", skip_on_exit_code=7)
add("slow", "sleep 600", execution_timeout=timedelta(seconds=int(os.environ["PATIENCE"])))
add("unreachable", "echo", docker_url="unix://" + os.getcwd() + "/no-socket",
    api_version=None)
"""


@pytest.fixture(params=[small_engine, pytest.param(podman, marks=pytest.mark.real_engine)])
def engine(request, monkeypatch):
    with tempfile.TemporaryDirectory() as folder, request.param(Path(folder)) as url:
        patience = "4" if request.param is small_engine else "30"
        given = {"ENGINE": url, "IMAGE": IMAGE, "DOCKER_CONFIG": folder, "PATIENCE": patience}
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        with closing(docker.APIClient(url, "1.41")) as client:
            yield client


def reasons(project):
    with Client(project) as client:
        return {task.task_id: task.reason for task in client.runs.attempts("a")}


def test_containers_run_report_and_are_cleaned_up(project, engine):
    who = "it's $(two) words; true"
    file = write(project.dags / "a.py", HEAD + CASES)
    result = run(file, "--date", "2024-03-15", "-p", "who", who, expect=1)

    assert {name: each["return_value"] for name, each in xcoms(result).items() if each} == {
        "last": "2024-03-15",
        "all": ["1", "2 3"],
        "private": "{{ x }}",
        "text": who,
        "script": who,
    }, reasons(project)
    assert states(result)["skips"] == "skipped"
    assert {"one", "two"} <= set(log_of(project, "last").splitlines())
    assert "key ***" in log_of(project, "private")
    assert (project.root / "file").read_text() == "kept\n"
    why = reasons(project)
    assert "exited with status 3: no luck" in why["fails"]
    assert "Timed out" in why["slow"]
    assert "Can't reach Docker at unix://" in why["unreachable"]
    assert engine.containers() == []
    kept = {name: each for each in engine.containers(all=True) for name in each["Labels"]}
    assert kept.keys() & {"last", "fails", "all"} == {"all"}
    assert engine.inspect_container(kept["all"]["Id"])["HostConfig"]["NetworkMode"] == "none"


def test_a_retry_removes_what_a_killed_attempt_left_and_a_cancel_stops_it(project, engine):
    steps = """
def note(context):
    open("pid", "w").write(str(os.getpid()))

add("long", "sh -c 'echo begun; sleep 600'", retries=1, retry_delay=timedelta(0),
    on_execute_callback=note)
"""

    def has_printed(try_number):
        path = project.log_path(1, "long", -1, try_number)
        return path.exists() and "begun" in path.read_text().splitlines()

    with subprocess.Popen([*COMMAND, "run", write(project.dags / "a.py", HEAD + steps)]) as command:
        try:
            wait_for(lambda: has_printed(1), "the streamed log")
            (first,) = engine.containers()
            psutil.Process(int((project.root / "pid").read_text())).kill()
            wait_for(lambda: has_printed(2), "the retry")
            (second,) = engine.containers(all=True)
            assert second["Id"] != first["Id"]
        finally:
            command.terminate()
    wait_for(lambda: not engine.containers(), "the container's end")


@pytest.mark.parametrize("engine", [small_engine], indirect=True)
def test_an_image_is_pulled_or_the_task_says_why_not(project, engine):
    steps = 'add("pulls", "echo hi", image="pullable")\nadd("lacks", "echo", image="absent")'
    result = run(write(project.dags / "a.py", HEAD + steps), expect=1)
    assert states(result) == {"pulls": "success", "lacks": "failed"}
    assert "Can't pull absent: manifest unknown" in reasons(project)["lacks"]


FUNCTIONS = """
import sys
from airflow.decorators import task

# The image has no Python, so it borrows this machine's.
borrowed = filter(os.path.exists, {"/usr", "/lib", "/lib64", sys.base_prefix})
usual["mounts"] = [Mount(each, each, "bind", read_only=True) for each in borrowed]
contained = task.docker(python_command=os.path.realpath(sys.executable), dag=dag, **usual)

@contained
def measure(data, ds=None) -> dict:
    print("measuring")
    return {"size": len(data), "day": ds}

@contained
def double(number):
    return {2 * number}

@contained
def fails():
    raise ValueError("no luck")

@task(dag=dag)
def total(sets):
    return sorted(set().union(*sets))

measure(os.urandom(300_000))
measure.override(task_id="too_much")(os.urandom(800_000))
total(double.expand(number=[1, 2]))
fails()
"""


def test_a_function_is_called_in_a_container(project, engine):
    result = run(write(project.dags / "a.py", HEAD + FUNCTIONS), "--date", "2024-03-15", expect=1)

    why, pushed = reasons(project), xcoms(result)
    assert pushed["measure"].get("return_value") == {"size": 300_000, "day": "2024-03-15"}, why
    assert pushed["measure"]["size"] == 300_000
    assert pushed["total"] == {"return_value": [2, 4]}
    assert "measuring" in log_of(project, "measure").splitlines()
    assert why["fails"].endswith("ValueError: no luck")
    assert "a container takes 700 kB" in why["too_much"]
