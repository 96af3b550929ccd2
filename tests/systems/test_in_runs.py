"""Hooks, secrets and alerts in real runs."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

from nbflow.client import Client
from nbflow.scheduler.recovery import settle_dead
from nbflow.store import runs
from nbflow.store.database import Database
from tests.support.commands import COMMAND, nbflow, run, states, write, xcoms
from tests.support.notebooks import executed, printed, write_notebook
from tests.support.servers import wait_for

EXAMPLE = Path(__file__).parents[2] / "dags" / "mariadb_to_s3.py"
SECRET = "hunter2-q9x"


def leaks(project):
    """The files of the project's state, its database among them, that hold the secret in plain."""
    files = (path for path in project.state.rglob("*") if path.is_file())
    shown = (path for path in files if "checkpoints" not in path.parts)
    return [path for path in shown if SECRET.encode() in path.read_bytes()]


def test_the_example_takes_a_table_to_parquet(database_of, s3, s3_connection, connect, monkeypatch):
    shop = database_of("mariadb")
    shop.run("CREATE TABLE refunds AS SELECT seq AS id FROM seq_1_to_3")
    connect("shop", shop.connection.get_uri())
    connect("lake", **s3_connection)
    monkeypatch.setenv("AIRFLOW_VAR_LAKE_BUCKET", s3.bucket)
    values = xcoms(run(EXAMPLE, "-p", "table", "refunds", "--date", "2024-03-15"))
    assert values["count_rows"] == {"return_value": 3}
    assert values["verify"] == {"return_value": f"s3://{s3.bucket}/refunds/2024-03-15.parquet"}


def test_a_password_reaches_its_task_and_nothing_that_is_kept(project, start_mail, slack):
    box = start_mail()
    nbflow("connections", "add", "shop", "--conn-uri", f"mysql://me:{SECRET}@127.0.0.1/shop")
    file = write(
        project.dags / "leaky.py",
        """
        from datetime import datetime

        from airflow import DAG
        from airflow.decorators import task
        from airflow.hooks.base import BaseHook
        from airflow.operators.bash import BashOperator
        from airflow.providers.slack.notifications.slack import send_slack_notification

        with DAG("leaky", start_date=datetime(2024, 1, 1), schedule=None):
            tell = send_slack_notification(text="{{ ti.task_id }}: {{ exception }}")

            @task(email="ops@example.com", on_failure_callback=tell)
            def shows():
                connection = BaseHook.get_connection("shop")
                print(connection.password, connection.get_uri())
                raise OSError("refused " + connection.password)

            shows()
            env = {"PASSWORD": "{{ conn.shop.password }}"}
            counting = "echo $PASSWORD; printf %s $PASSWORD | wc -c"
            BashOperator(task_id="env", env=env, append_env=True, bash_command=counting)
            BashOperator(task_id="template", bash_command="{{ {}[conn.shop.password] }}")
        """,
    )
    result = run(file, expect=1)
    assert states(result) == {"shows": "failed", "env": "success", "template": "failed"}
    assert xcoms(result)["env"] == {"return_value": str(len(SECRET))}
    assert "*** mysql://me:***@" in project.log_path(1, "shows", -1, 1).read_text()
    with Client(project) as client:
        tasks = {task.task_id: task for task in client.runs.get("leaky").tasks}
    assert tasks["env"].rendered["env"] == {"PASSWORD": "***"}
    assert "***" in tasks["template"].reason and "***" in tasks["shows"].failure.traceback
    assert json.loads(slack.requests[0].body)["text"] == "shows: refused ***"
    assert "refused ***" in box[0].get_body().get_content()
    assert SECRET not in json.dumps(result) and leaks(project) == []


def test_a_failed_notebook_alerts_with_its_cell_and_without_its_secret(
    project, start_mail, slack, start_web
):
    box, hook, broken = start_mail(), start_web(), start_web()
    hook.replies, broken.app = [(500, "")], lambda request: (302, "", {"Location": hook.url})
    nbflow("variables", "set", "api_token", SECRET)
    write_notebook(
        project.root / "sales.ipynb",
        '[parameters] token = ""',
        '[task:fetch] url = "x?" + token; print(url, len(token))',
        "[task:report] raise OSError(url + ' <!channel>')  # the failing cell",
    )
    targets = [f"{broken.url}/private-path", "ops@example.com", "slack:#data", hook.url]
    settings = f'notebook = "../sales.ipynb"\nalert = {json.dumps(targets)}\n'
    file = write(
        project.dags / "sales.dag.toml", settings + '[params]\ntoken = "{{ var.value.api_token }}"'
    )
    result = run(file, "--date", "2024-03-15", expect=1)

    assert xcoms(result)["fetch"]["url"] == "x?***"
    assert printed(executed(project)) == f"x?*** {len(SECRET)}\n"
    assert not [path for path in leaks(project) if path.suffix in (".log", ".ipynb")]
    assert SECRET not in json.dumps(result)
    [failure] = json.loads(hook.requests[1].body)["failures"]
    assert (failure["task_id"], failure["cell"]) == ("report", 3)
    assert failure["source"].endswith("# the failing cell")
    assert box[0]["Subject"] == "sales failed (2024-03-15)"
    for text in (box[0].get_body().get_content(), json.loads(slack.requests[0].body)["text"]):
        assert "cell 3: OSError: x?*** &lt;!channel&gt;" in text and SECRET not in text
    log = project.run_log_path(1).read_text()
    assert "again in 1 s" in log and "has moved" in log and "private-path" not in log


def test_a_report_is_attached_and_a_failed_delivery_leaves_the_run_alone(
    project, start_mail, slack, database_of
):
    box = start_mail()
    database_of("postgres")
    notebook = write_notebook(
        project.dags / "daily.ipynb",
        "from nbflow.operators.sql.postgres import PostgresHook",
        "print('total', PostgresHook('db').get_first('SELECT 6 * 7')[0])",
        "display({'image/png': 'Y2hhcnQ='}, raw=True)",
        alert=["boss@example.com", "slack:#data", "conn:absent"],
        alert_on=["success"],
    )
    result = run(notebook)
    assert result["state"] == "success" and "conn:absent" in result["reason"]
    [report] = box[0].iter_attachments()
    assert report.get_filename() == "daily.html" and b"total 42" in report.get_payload(decode=True)
    assert box[0].get_body().get_payload(1).get_content() == b"chart"
    assert "Alternative text" not in project.run_log_path(1).read_text()
    [upload] = [request for request in slack.requests if request.path == "/upload"]
    assert b"total 42" in upload.body


def test_a_missed_deadline_says_what_is_still_running(project, web):
    web.app = lambda request: (200, str(write(project.dags / "alerted", "")))
    waiting = "[task:slow]\nimport os, time\nwhile not os.path.exists('alerted'): time.sleep(0.05)"
    assert run(write_notebook(project.dags / "late.ipynb", waiting, alert=web.url, deadline=1))
    [alert] = [json.loads(request.body) for request in web.requests]
    assert alert["event"] == "deadline" and "Task slow is" in alert["text"]


def test_a_deadline_is_reported_once_though_the_run_is_taken_up_again(project, web):
    web.app = lambda request: (200, str(write(project.dags / "alerted", "")))
    waiting = "import os, time\nwhile not os.path.exists('alerted'): time.sleep(0.05)\n1 / 0"
    settings = {"alert": web.url, "alert_on": ["deadline", "failure"], "deadline": 0.01}
    notebook = write_notebook(project.dags / "late.ipynb", waiting, **settings)
    run(notebook, expect=1)
    run(notebook, "--resume", expect=1)
    events = [json.loads(request.body)["event"] for request in web.requests]
    assert events == ["deadline", "failure", "failure"]


def test_values_from_a_trigger_stay_data(project, database_of, web, connect):
    db, name = database_of("mariadb"), "x'); DROP TABLE t; --"
    db.run("CREATE TABLE t (name TEXT)")
    extra = {"api_endpoint": web.url, "is_anonymous": True, "project": "shop"}
    connect("google_cloud_default", conn_type="google_cloud_platform", extra=extra)
    web.app = lambda request: (200, json.loads(request.body) | {"status": {"state": "DONE"}})
    write(project.dags / "add.sql", "\ufeffINSERT INTO t VALUES ('{{ params.name }}'), (%(name)s);")
    file = write(
        project.dags / "old.py",
        """
        from datetime import datetime

        from airflow import DAG
        from airflow.operators.mysql_operator import MySqlOperator
        from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator

        NAME = "{{ params.name }}"
        with DAG("old", start_date=datetime(2024, 1, 1), schedule=None, params={"name": ""}):
            named = {"name": NAME}
            MySqlOperator(task_id="add", mysql_conn_id="db", sql="add.sql", parameters=named)
            bound = [{"name": "name", "parameterValue": {"value": NAME}}]
            query = {"query": "SELECT @name, '{{ ds }}'", "queryParameters": bound}
            BigQueryInsertJobOperator(task_id="job", configuration={"query": query})
        """,
    )
    run(file, "-p", "name", name, "--date", "2024-03-15")
    assert db.get_records("SELECT name FROM t") == [(name,), (name,)]
    query = json.loads(web.requests[0].body)["configuration"]["query"]
    assert query["query"] == "SELECT @name, '2024-03-15'"
    assert query["queryParameters"][0]["parameterValue"] == {"value": name}


def test_a_run_says_when_a_kill_may_have_lost_its_alert(project, silent_port):
    notebook = write_notebook(
        project.dags / "a.ipynb", "1 / 0", alert=f"http://127.0.0.1:{silent_port}"
    )

    def stored():
        with closing(Database(project)) as database:
            if database.exists():
                settle_dead(database)
                with database.read() as db:
                    return runs.get(db, 1)

    with subprocess.Popen([*COMMAND, "run", notebook]) as command:
        wait_for(lambda: (found := stored()) and found.ended_at, "the run's end")
        command.kill()
    wait_for(lambda: "an alert may not have been sent" in stored().reason, "the notice")
    assert stored().state == "failed"
