import json
import os
import shutil

import psutil
import pytest

from nbflow.client import Client
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError
from nbflow.model.messages import Job, JobKind
from nbflow.model.records import RunRecord
from nbflow.model.spec import TaskSpec
from nbflow.operators.containers import project_id
from nbflow.operators.kubernetes import status
from nbflow.worker.remote import pods
from nbflow.worker.remote.pod_specs import PROJECT_LABEL, pod_for
from nbflow.worker.remote.transport import Session
from tests.support.commands import write
from tests.support.notebooks import write_notebook
from tests.support.servers import wait_for

PIPELINE = """
import os
from nbflow import DAG, task
from steps import step

def override(**spec):
    return {"pod_override": {"spec": spec}}

@task(
    resources={"cpus": 0.5, "ram": 256},
    executor_config=override(containers=[{"name": "base", "env": [{"name": "A", "value": "b"}]}]),
)
def adopted():
    step("adopted")
    print("in the pod", os.environ["HOSTNAME"])
    return os.environ["A"]

@task
def greedy():
    step("greedy")

with DAG("a"):
    adopted()
    greedy()
    greedy.override(task_id="no_image", executor_config={"image": "missing"})()
    greedy.override(task_id="no_node", executor_config=override(nodeSelector={"gpu": "yes"}))()
"""


@pytest.fixture
def site(node, shared_nothing, monkeypatch, request):
    monkeypatch.setenv("NBFLOW_EXECUTOR", "KubernetesExecutor")
    monkeypatch.setenv("NBFLOW_KUBERNETES_IMAGE", "team/nbflow:1")
    monkeypatch.setenv("NBFLOW_KUBERNETES_CONFIG", os.environ["KUBECONFIG"])
    live = request.getfixturevalue("live")
    node.image_variables = {
        name: value for name, value in os.environ.items() if name.startswith(("AWS_", "LEDGER_"))
    }

    def prepare_image(folder):
        (folder / "dags").mkdir()
        shutil.copy(live.project.dags / "steps.py", folder / "dags")

    node.prepare_image = prepare_image
    return live


def pod_of(node, task_id):
    (pod,) = (
        each for each in node.seen.values() if each["metadata"]["labels"]["task_id"] == task_id
    )
    return pod


def test_pods_are_adopted_explained_and_removed(site, node):
    write(site.project.dags / "a.py", PIPELINE)
    site.start()
    site.hold("adopted"), site.hold("greedy")
    run = site.trigger()
    site.started("adopted"), site.started("greedy")

    driver = site.driver_pid()
    psutil.Process(driver).kill()
    wait_for(lambda: site.driver_pid() != driver, "the next driver")
    wait_for(lambda: "Unschedulable: 0/1 nodes" in site.tasks(run)["no_node"].reason, "the reason")
    node.programs[pod_of(node, "greedy")["metadata"]["name"]]["base"].kill()
    site.release("adopted")
    wait_for(lambda: site.tasks(run)["greedy"].state == "failed", "the failure")
    wait_for(lambda: site.tasks(run)["adopted"].state == "success", "the adopted task")
    with Client(site.project) as client:
        client.runs.cancel("a")
        run_id = site.ended(run).run_id
        log = client.tasks.log("a", run_id, "adopted").text
        values = {task.task_id: task.xcom for task in client.runs.result("a").tasks}

    pod = pod_of(node, "adopted")
    assert sorted(site.steps()) == ["adopted", "greedy"]
    assert values["adopted"] == {"return_value": "b"}
    assert f"in the pod {pod['metadata']['name']}" in log
    assert "ran out of memory (OOMKilled)" in site.tasks(run)["greedy"].reason
    assert "can't start: ImagePullBackOff" in site.tasks(run)["no_image"].reason
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"memory": "256Mi"}
    for secret in ("pg-s3cret", os.environ["NBFLOW_FERNET_KEY"]):
        assert secret not in json.dumps(node.seen)
    wait_for(lambda: not node.api.pods(), "the pods' removal")


def test_a_notebook_has_one_pod_and_goes_on_in_another_if_that_is_deleted(site, node):
    write_notebook(
        site.project.dags / "a.ipynb",
        "from steps import step",
        "[task:first] step('first'); x = 'kept'",
        "[task:second, retries:1] step('second'); step(x)",
    )
    site.start()
    site.hold("second")
    run = site.trigger()
    site.started("second")
    (name,) = node.seen
    node.api.call("DELETE", f"pods/{name}")
    site.started("second", times=2)
    site.release("second")

    assert site.ended(run).state == "success"
    assert site.steps() == ["first", "second", "second", "kept"]
    assert len(node.seen) == 2
    with Client(site.project) as client:
        assert any("deleted or evicted" in each.reason for each in client.runs.attempts("a"))
        assert "kept" in client.runs.notebook("a").read_text()
    wait_for(lambda: not node.api.pods(), "the pods' removal")


def test_pods_that_no_driver_saw_end_are_tidied_away(project, node, monkeypatch):
    monkeypatch.setenv("NBFLOW_KUBERNETES_CONFIG", os.environ["KUBECONFIG"])
    monkeypatch.setattr(pods, "_TIDY_SECONDS", 0)
    ours = project_id(project)
    made = {"ended": (ours, "true"), "runs": (ours, "sleep 600"), "theirs": ("other", "true")}
    for name, (owner, command) in made.items():
        containers = [{"name": "base", "image": "tools", "command": command.split()}]
        metadata = {"name": name, "labels": {PROJECT_LABEL: owner}}
        spec = {"containers": containers, "restartPolicy": "Never"}
        node.api.call("POST", "pods", {"metadata": metadata, "spec": spec})
    wait_for(lambda: sum(map(status.has_ended, node.api.pods())) == 2, "the pods' end")

    pods.PodTransport(project).survey((), ())

    assert {pod["metadata"]["name"] for pod in node.api.pods()} == {"runs", "theirs"}


def pod_with(project, **options):
    now = utcnow()
    run = RunRecord(1, "a", f"manual__{now.isoformat()}", "v", "manual", "running", now, now)
    session = Session("1/t/-1", Job(1, JobKind.EXECUTE, run), TaskSpec("t", **options))
    return pod_for(project, session, "settings", "team")


def test_a_pod_is_its_template_under_the_tasks_own_choices(project):
    from kubernetes.client import V1Container, V1EnvVar, V1Pod, V1PodSpec

    from nbflow import DAG, task
    from nbflow.authoring.specs import dag_spec

    template = """
        kind: Pod
        spec:
          restartPolicy: Always
          containers:
            - {name: worker, image: old, env: [{name: A, value: a}, {name: B, value: b}]}
    """
    write(project.root / "pod.yaml", template)
    write(project.root / "nbflow.toml", 'kubernetes_pod_template = "pod.yaml"')
    container = V1Container(name="base", image="new", env=[V1EnvVar(name="B", value="c")])
    override = V1Pod(spec=V1PodSpec(containers=[container], service_account_name="etl"))
    with DAG("a") as dag:
        config = {"pod_override": override, "KubernetesExecutor": {"limit_cpu": 2}}
        task(lambda: None, task_id="t", executor_config=config)()
    config = dag_spec(dag, "a.py").tasks[0].executor_config

    spec = pod_with(project, executor_config=config, resources={"memory": "1Gi", "gpus": 1})["spec"]

    (made,) = spec["containers"]
    assert (spec["restartPolicy"], spec["serviceAccountName"]) == ("Never", "etl")
    assert made["image"] == "new"
    assert made["env"] == [{"name": "A", "value": "a"}, {"name": "B", "value": "c"}]
    amounts = {"memory": "1Gi", "nvidia.com/gpu": "1"}
    assert made["resources"] == {"requests": amounts, "limits": amounts | {"cpu": "2"}}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Set `kubernetes_image`"),
        ({"resources": {"rams": 1}}, "Did you mean 'ram'"),
        ({"executor_config": {"pod_overide": {}}}, "Did you mean 'pod_override'"),
        ({"executor_config": {"pod_override": "big"}}, "must be a V1Pod"),
        ({"executor_config": {"pod_template_file": "gone.yaml"}}, "Can't read the pod template"),
    ],
)
def test_a_pod_that_cant_be_made_says_why(project, options, words):
    with pytest.raises(InputError, match=words):
        pod_with(project, **options)
