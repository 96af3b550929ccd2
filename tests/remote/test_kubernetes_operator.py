import json
import signal
import subprocess

import psutil

from nbflow.client import Client
from tests.support.commands import COMMAND, run, states, write, xcoms
from tests.support.notebooks import log_of
from tests.support.servers import wait_for

HEAD = """
import os
from datetime import datetime, timedelta
from airflow import DAG
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from kubernetes.client import models as k8s

usual = dict(config_file=os.environ["KUBECONFIG"], in_cluster=False, image="tools")
dag = DAG("a", start_date=datetime(2024, 1, 1), schedule=None, params={"who": ""})

def add(name, script, **options):
    words = dict(cmds=["sh", "-c"], arguments=[script])
    KubernetesPodOperator(task_id=name, dag=dag, **words | usual | options)
"""

CASES = """
add(
    "Full_one",
    '''echo {{ params.who }}; echo "$DAY $TOKEN $(cat /keys/token)"
    echo '{"rows": 3}' > /airflow/xcom/return.json''',
    env_vars=[k8s.V1EnvVar(name="DAY", value="{{ ds }}")],
    secrets=[Secret("env", "token", "shop", "token"), Secret("volume", "/keys", "shop")],
    container_resources=k8s.V1ResourceRequirements(limits={"memory": "64Mi"}),
    do_xcom_push=True,
    on_finish_action="delete_succeeded_pod",
)
add("fails", "echo no luck; exit 3", on_finish_action="delete_succeeded_pod")
add("skips", "exit $CODE", env_vars={"CODE": 7}, skip_on_exit_code=7)
add("no_image", "true", image="missing")
add("no_node", "true", node_selector={"gpu": "yes"}, startup_timeout_seconds=2)
add("refused", "true", image=None)
add("no_config", "true", config_file="gone.yaml")
"""


def test_pods_run_report_and_are_cleaned_up(project, node):
    node.api.call("POST", "secrets", {"metadata": {"name": "shop"}, "stringData": {"token": "t0k"}})
    who = "it's `two` words; true"
    file = write(project.dags / "a.py", HEAD + CASES)

    result = run(file, "--date", "2024-03-15", "-p", "who", who, expect=1)

    with Client(project) as client:
        why = {task.task_id: task.reason for task in client.runs.attempts("a")}
    pushed = xcoms(result)["Full_one"]
    assert pushed.get("return_value") == {"rows": 3}, why
    assert pushed["pod_namespace"] == node.api.namespace
    assert {who, "2024-03-15 t0k t0k"} <= set(log_of(project, "Full_one").splitlines())
    container = node.seen[pushed["pod_name"]]["spec"]["containers"][0]
    assert container["resources"]["limits"] == {"memory": "64Mi"}
    assert "t0k" not in json.dumps(node.seen)
    assert states(result)["skips"] == "skipped"
    assert "exited with status 3" in why["fails"]
    assert "can't start: ImagePullBackOff" in why["no_image"]
    assert "didn't start within 2 s: Unschedulable" in why["no_node"]
    assert "image: Required value" in why["refused"]
    assert "Can't use gone.yaml" in why["no_config"]
    (kept,) = wait_for(lambda: len(pods := node.api.pods()) <= 1 and [pods])[0]
    assert kept["metadata"]["labels"]["task_id"] == "fails"


def test_a_retry_follows_a_killed_attempts_pod_and_a_timeout_deletes_it(project, node):
    steps = """
def note(context):
    open("pid", "w").write(str(os.getpid()))

add("long", "echo one; echo two; exec sleep 600", retries=1, retry_delay=timedelta(0),
    on_execute_callback=note, execution_timeout=timedelta(seconds=600), on_finish_action="keep_pod")
"""

    def printed(try_number):
        path = project.log_path(1, "long", -1, try_number)
        lines = path.read_text().splitlines() if path.exists() else []
        return "two" in lines and [line for line in lines if line in ("one", "two")]

    def task_process():
        return psutil.Process(int((project.root / "pid").read_text()))

    node.breaks_logs_after = 1
    with subprocess.Popen([*COMMAND, "run", write(project.dags / "a.py", HEAD + steps)]) as command:
        try:
            assert wait_for(lambda: printed(1), "the streamed log") == ["one", "two"]
            task_process().kill()
            wait_for(lambda: printed(2), "the retry")
            task_process().send_signal(signal.SIGALRM)  # Its timer, without the wait.
            assert command.wait() == 1
        finally:
            command.terminate()
    assert "Timed out" in log_of(project, "long", try_number=2)
    assert len(node.seen) == 1
    wait_for(lambda: not node.api.pods(), "the pod's removal")


def test_a_function_is_called_in_a_pod(project, node):
    steps = """
from airflow.decorators import task

@task.kubernetes(dag=dag, do_xcom_push=True, env_vars={"DAY": "{{ ds }}"}, **usual)
def dated(numbers):
    import os
    return {os.environ["DAY"]: sum(numbers)}

@task.kubernetes(dag=dag, **usual)
def show(found):
    print("found", found)

show(dated({1, 2}))
"""
    run(write(project.dags / "a.py", HEAD + steps), "--date", "2024-03-15")
    assert "found {'2024-03-15': 3}" in log_of(project, "show").splitlines()
