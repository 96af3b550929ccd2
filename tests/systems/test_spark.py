"""Local PySpark and its Thrift server. Each test starts a JVM, so they run only with `-m spark`."""

import os
import signal
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from nbflow.authoring.exceptions import AirflowException
from nbflow.operators.hive import HiveOperator, HiveServer2Hook
from nbflow.operators.programs import find_program
from nbflow.operators.spark import SparkSubmitOperator
from tests.support.commands import run, write, xcoms
from tests.support.notebooks import write_notebook
from tests.support.servers import free_port, is_listening, require, wait_for

pytestmark = [pytest.mark.spark, pytest.mark.timeout(900)]

SESSION = "SparkSession.builder.master('local[1]').config('spark.ui.enabled', False).getOrCreate()"


@pytest.fixture(autouse=True)
def local_spark(monkeypatch):
    require(find_spec("pyspark"), "PySpark")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")


@pytest.fixture
def thrift_port(local_spark, tmp_path):
    port = free_port()
    server_class = "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"
    command = [find_program("spark-submit"), "--master", "local[1]", "--class", server_class]
    command += ["--conf", "spark.ui.enabled=false", "spark-internal"]
    for setting in (f"port={port}", "bind.host=127.0.0.1"):
        command += ["--hiveconf", f"hive.server2.thrift.{setting}"]
    home = {"SPARK_HOME": find_spec("pyspark").submodule_search_locations[0]}
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | home, start_new_session=True)
    try:
        wait_for(lambda: is_listening(port), "the Thrift server", 400)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_a_session_in_a_task(project):
    file = write(
        project.dags / "counting.py",
        f"""
        from pyspark.sql import SparkSession
        from nbflow import DAG, task

        with DAG("counting"):
            task(task_id="count")(lambda: {SESSION}.range(5).count())()
        """,
    )
    assert xcoms(run(file))["count"] == {"return_value": 5}


def test_a_notebooks_tasks_share_a_session(project):
    notebook = write_notebook(
        project.dags / "counting.ipynb",
        f"from pyspark.sql import SparkSession\nspark = {SESSION}",
        "[task:make] numbers = spark.range(5)",
        "[task:count] total = numbers.count()",
    )
    assert xcoms(run(notebook))["count"]["total"] == 5


def test_submitting_keeps_secrets_out_of_arguments(connect):
    secret = "pa\\ss=ñ word"
    connect("spark_default", conn_type="spark", host="local[1]", password=secret)
    write(
        Path("job.py"),
        """
        import os, sys, psutil
        from pyspark import SparkContext

        given = SparkContext().getConf().get("spark.my.login")
        assert given not in " ".join(psutil.Process().parent().cmdline())
        open("result", "w").write(f"{given}|{sys.argv[1]}|{os.environ['STAGE']}")
        """,
    )
    conf = {"spark.my.login": secret, "spark.ui.enabled": "false"}
    SparkSubmitOperator(
        task_id="t",
        application="job.py",
        conf=conf,
        application_args=["a b"],
        env_vars={"STAGE": 1},
    ).execute({})
    assert Path("result").read_text() == f"{secret}|a b|1"
    with pytest.raises(AirflowException, match="holds a secret"):
        SparkSubmitOperator(task_id="t", application="job.py", application_args=[secret]).execute(
            {}
        )
    with pytest.raises(AirflowException, match=r"status \d.*'spark_default'"):
        SparkSubmitOperator(task_id="t", application="absent.py").execute({})


def test_hive(thrift_port, connect):
    where = {"host": "127.0.0.1", "port": thrift_port, "login": "me", "password": "p@ss/word"}
    connect("hive_cli_default", conn_type="hive_cli", **where, extra={"use_beeline": True})
    hook = HiveServer2Hook(connect("hive", conn_type="hiveserver2", **where))
    script = "CREATE TABLE t (n INT, s STRING); -- filled next\nINSERT INTO t VALUES (${n}, 'a;b')"
    HiveOperator(task_id="t", hql=script, hiveconfs={"n": 7}).execute({})
    assert hook.get_records("SELECT * FROM t WHERE s = %s", ["a;b"]) == [(7, "a;b")]
    assert hook.get_pandas_df("SELECT n FROM t").n.tolist() == [7]
    hook.to_csv("SELECT * FROM t", "t.csv")
    assert Path("t.csv").read_text() == "n,s\n7,a;b\n"
    with pytest.raises(AirflowException, match="beeline exited"):
        HiveOperator(task_id="t", hql="SELECT * FROM absent").execute({})
