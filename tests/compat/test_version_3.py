"""What only Airflow 3 files use."""

from nbflow.client.dag_bag import DagBag
from tests.compat.scenario import scenario
from tests.support.commands import write

policies = scenario(
    """
    import asyncio
    from datetime import timedelta
    from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction, RetryRule, task

    POLICY = ExceptionRetryPolicy(
        rules=[
            RetryRule(exception="not_installed.Error", action=RetryAction.FAIL),
            RetryRule(exception="builtins.LookupError", action=RetryAction.FAIL),
            RetryRule(exception=[OSError], retry_delay=timedelta(0)),
        ]
    )

    with DAG("policies", default_args={"retries": 1, "retry_delay": timedelta(days=1)}):
        @task(retry_policy=POLICY)
        def final():
            raise KeyError

        @task(retry_policy=POLICY)
        def soon():
            raise ConnectionError

        @task
        async def awaited(ds):
            await asyncio.sleep(0)
            return ds

        final(), soon(), awaited()
    """,
    "--date",
    "2024-03-15",
)


def test_a_retry_policy_decides_whether_and_when(policies):
    assert (policies.task("final").try_number, policies.task("soon").try_number) == (1, 2)


def test_an_async_task_is_awaited(policies):
    assert policies.result("awaited") == "2024-03-15"


def test_an_asset_function_is_a_dag_that_updates_it(project):
    write(
        project.dags / "assets.py",
        """
        from airflow.sdk import asset

        @asset(uri="file:///raw.csv", schedule="@daily")
        def raw():
            pass

        @asset(schedule=raw)
        def clean(self, context, raw):
            return [self.name, raw.uri, len(context["inlet_events"][raw])]
        """,
    )
    dags = DagBag().dags
    assert dags["raw"].test().state == "success"
    cleaned = dags["clean"].test().get_task_instance("clean")
    assert cleaned.xcom_pull("clean") == ["clean", "file:///raw.csv", 1]


def test_a_state_store_fails_at_load(project):
    source = "from airflow.sdk import DAG, task\nwith DAG('d'):\n    @task\n"
    write(project.dags / "stores.py", source + "    def f(task_state_store=None): ...\n    f()")
    (message,) = DagBag().import_errors.values()
    assert "doesn't support task_state_store" in message
