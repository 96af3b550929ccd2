import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import requests
from airflow_client import client as airflow
from airflow_client.client import apis, models

from nbflow.server import rest
from nbflow.server.rest.routing import Form
from tests.support.servers import wait_for


@pytest.fixture
def session(web):
    settings = airflow.Configuration(
        host=f"{web.url}api/v1", username="op1", password="Op password"
    )
    with airflow.ApiClient(settings) as made:
        yield made


def test_airflows_client_lists_triggers_polls_and_clears(session):
    dags, runs, tasks = apis.DAGApi(session), apis.DAGRunApi(session), apis.TaskInstanceApi(session)
    (dag,) = dags.get_dags(tags=["sales"]).dags
    assert (dag.dag_id, dag.is_paused, dag.schedule_interval.value) == ("orders", True, "@daily")
    assert [task.task_id for task in dags.get_tasks("orders").tasks] == ["extract", "load"]
    assert dags.get_dag_details("orders").catchup is False

    def ended():
        state = str(runs.get_dag_run("orders", "mine").state)
        return state in ("success", "failed") and state

    date = datetime(2024, 3, 15, tzinfo=UTC)
    new = models.DAGRun(dag_run_id="mine", logical_date=date, conf={"n": 0})
    assert runs.post_dag_run("orders", new).logical_date == date
    assert wait_for(ended) == "failed"
    found = tasks.get_task_instances("orders", "mine").task_instances
    assert [(task.task_id, str(task.state)) for task in found] == [
        ("extract", "success"),
        ("load", "failed"),
    ]
    assert "extracting 0" in tasks.get_log("orders", "mine", "extract", 1).content
    assert (
        apis.XComApi(session).get_xcom_entry("orders", "mine", "extract", "return_value").value
        == "{'rows': 0}"
    )

    cleared = dags.post_clear_task_instances(
        "orders", models.ClearTaskInstances(dry_run=False, dag_run_id="mine")
    )
    assert [task.task_id for task in cleared.task_instances] == ["load"]
    assert wait_for(ended) == "success"
    assert tasks.get_task_instance("orders", "mine", "load").try_number == 2
    with pytest.raises(airflow.ApiException) as refusal:
        runs.post_dag_run("orders", new)
    assert refusal.value.status == 409


def test_airflows_client_manages_the_rest(session, web):
    variables, connections, pools = (
        apis.VariableApi(session),
        apis.ConnectionApi(session),
        apis.PoolApi(session),
    )
    variables.post_variables(models.Variable(key="city", value="Lyon"))
    assert (
        variables.patch_variable("city", models.Variable(key="city", value="Nice")).value == "Nice"
    )
    assert (
        variables.post_variables(models.Variable(key="db_password", value="hunter22")).value
        == "***"
    )
    connections.post_connection(
        models.Connection(connection_id="db", conn_type="postgres", password="hunter22")
    )
    changed = connections.patch_connection("db", models.Connection(host="warehouse"))
    assert (changed.host, "hunter22" in str(changed)) == ("warehouse", False)
    pools.post_pool(models.Pool(name="few", slots=2))
    assert pools.patch_pool("few", models.Pool(slots=3)).open_slots == 3
    (fault,) = apis.ImportErrorApi(session).get_import_errors().import_errors
    assert "ZeroDivisionError" in fault.stack_trace
    assert str(apis.MonitoringApi(session).get_health().scheduler.status) == "healthy"
    text = requests.get(f"{web.url}metrics", auth=("viewer1", "Viewer password")).text
    assert 'nbflow_pool_slots{pool="few"} 3.0' in text


def test_paging_order_and_errors(web):
    for day in (2, 1, 3):
        web.api(
            "POST", "/dags/orders/dagRuns", json={"execution_date": f"2023-01-0{day}T00:00:00Z"}
        )
    query = {
        "limit": 2,
        "offset": 1,
        "order_by": "-execution_date",
        "execution_date_lte": "2023-12-31",
    }
    page = web.api("GET", "/dags/~/dagRuns", params=query).json()
    assert [run["logical_date"] for run in page["dag_runs"]] == [
        f"2023-01-0{day}T00:00:00+00:00" for day in (2, 1)
    ]
    assert page["total_entries"] == 3
    missing = web.api("GET", "/dags/ordres")
    assert (missing.status_code, missing.json()["detail"]) == (
        404,
        "There is no DAG 'ordres'. Did you mean 'orders'?",
    )
    assert web.api("POST", "/dags/dags%2Forders.py/dagRuns", json={}).status_code == 404
    assert web.api("POST", "/dags/orders/dagRuns", json={"conf": 3}).status_code == 400
    assert web.api("GET", "/dags", params={"limit": -1}).status_code == 400


def test_marking_reaches_relatives_and_other_runs_only_when_asked(web):
    def states(run):
        found = web.api("GET", f"/dags/orders/dagRuns/{run}/taskInstances").json()
        return [task["state"] for task in found["task_instances"]]

    def mark(**options):
        body = {"task_id": "extract", "dag_run_id": "2020", "new_state": "failed"} | options
        found = web.api("POST", "/dags/orders/updateTaskInstancesState", json=body).json()
        return [(task["dag_run_id"], task["task_id"]) for task in found["task_instances"]]

    for year in ("2019", "2020"):
        new = {"dag_run_id": year, "logical_date": f"{year}-01-01T00:00:00Z"}
        web.api("POST", "/dags/orders/dagRuns", json=new)
    wait_for(lambda: states("2019") == states("2020") == ["success", "success"])

    assert mark(include_past=True) == [("2019", "extract"), ("2020", "extract")]
    assert mark(include_downstream=True, dry_run=False) == [("2020", "extract"), ("2020", "load")]
    assert (states("2019"), states("2020")) == (["success"] * 2, ["failed"] * 2)
    tried = web.api("GET", "/dags/orders/dagRuns/2019/taskInstances/load/tries/1")
    assert tried.json()["state"] == "success"
    tries = web.api("GET", "/dags/orders/dagRuns/2019/taskInstances/load/tries?offset=1").json()
    assert tries == {"task_instances": [], "total_entries": 1}


@pytest.mark.parametrize(("pattern", "found"), [("O%RS", 1), ("r_e", 1), ("~", 1), ("*", 0)])
def test_a_dag_id_pattern_is_read_as_in_sql(web, pattern, found):
    query = {"dag_id_pattern": pattern, "order_by": "id"}
    assert web.api("GET", "/dags", params=query).json()["total_entries"] == found


RUNS = "/dags/orders/dagRuns"
REFUSED = {
    "notes": ("POST", RUNS, {"note": "By hand"}),
    "data interval": ("POST", RUNS, {"data_interval_start": "2024-01-01T00:00:00Z"}),
    "updated_at_gte": ("GET", f"{RUNS}?updated_at_gte=2024-01-01", None),
    "duration_gte": ("GET", f"{RUNS}/~/taskInstances?duration_gte=1", None),
    "queue": ("POST", "/dags/~/dagRuns/~/taskInstances/list", {"queue": ["gpu"]}),
    "only_failed": ("POST", f"{RUNS}/any/clear", {"dry_run": False, "only_failed": True}),
    "dry_run": ("DELETE", f"{RUNS}/any?dry_run=true", None),
    "date": ("POST", "/dags/orders/clearTaskInstances", {"start_date": ""}),
}


@pytest.mark.parametrize("named", REFUSED)
def test_what_is_not_honoured_is_refused_by_name(web, named):
    method, path, body = REFUSED[named]
    answer = web.api(method, path, json=body)
    assert answer.status_code == 400
    assert named in answer.json()["detail"]


def test_no_query_or_body_passes_over_an_unknown_field():
    shapes = {each.hints.get(part, Form) for each in rest.ROUTES for part in ("query", "body")}
    assert [shape for shape in shapes if not issubclass(shape, Form)] == []


def test_an_empty_run_id_clears_nothing(web):
    answer = web.api("POST", "/dags/orders/clearTaskInstances", json={"dag_run_id": ""})
    assert answer.status_code == 404


def test_airflows_masks_and_orders_are_taken(session):
    dags = apis.DAGApi(session)
    assert dags.patch_dag("orders", models.DAG(is_paused=True), update_mask=["is_paused"]).is_paused
    backwards = dags.get_tasks("orders", order_by="-task_id").tasks
    assert [task.task_id for task in backwards] == ["load", "extract"]


# DELETE comes last, as it takes away what the other routes are tried on.
@pytest.mark.parametrize("methods", ["--exclude-method=DELETE", "--include-method=DELETE"])
def test_schemathesis_finds_no_server_error(web, tmp_path, methods):
    """`FUZZ_EXAMPLES=300` makes it thorough."""
    known = {"dag_id": "orders", "dag_run_id": "fuzzed", "task_id": "extract"}
    web.api("POST", "/dags/orders/dagRuns", json={"dag_run_id": "fuzzed"})
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{k}" = "{v}"\n' for k, v in known.items())
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{web.url}api/v1/openapi.json"]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--phases=fuzzing"]
    command += [f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 8)}", "--seed=1", methods]
    command += ["-H", f"Authorization: Bearer {web.tokens['Admin']}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "passed" in done.stdout
