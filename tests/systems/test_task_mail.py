"""The mails that a task's `email` asks for, from a run that the scheduler made."""

from tests.support.commands import write
from tests.support.live import live  # noqa: F401
from tests.support.servers import wait_for

SOURCE = """
    from datetime import datetime, timedelta
    from airflow import DAG
    from airflow.decorators import task
    from steps import step

    @task(retries=1, retry_delay=0)
    def fail():
        raise ValueError("<no rows>")

    with DAG(
        "a", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False,
        default_args={"email": ["team@example.com"]}, is_paused_upon_creation=False,
        sla_miss_callback=lambda *_: step("missed"),
    ):
        fail.override(task_id="loud")()
        fail.override(task_id="last_only", email_on_retry=False)()
        fail.override(task_id="quiet", email_on_retry=False, email_on_failure=False)()
        task(step, task_id="slow", sla=timedelta(microseconds=1))("slow")
    """


def test_failures_retries_and_a_missed_sla_are_mailed_once(start_mail, live):  # noqa: F811
    box = start_mail()
    write(live.project.dags / "a.py", SOURCE)
    live.hold("slow")
    live.start()
    live.started("missed")
    live.release("slow")
    assert live.ended(live.runs()[0].id).state == "failed"
    wait_for(lambda: len(box) >= 4, "the mails")
    mails = {mail["Subject"]: mail for mail in box}
    subjects = ["a missed an SLA", "a.last_only failed", "a.loud failed", "a.loud will be retried"]
    assert sorted(mail["Subject"] for mail in box) == subjects
    assert mails["a.loud failed"].recipients == ["team@example.com"]
    assert "ValueError: &lt;no rows&gt;" in mails["a.loud failed"].get_body().get_content()
    assert live.steps().count("missed") == 1
