"""Waits for the day's file, holding no process meanwhile. A task stands in for its sender."""

from pathlib import Path

from nbflow import DAG, BashOperator, FileSensor, task

INBOX = "output/inbox/{{ ds }}.csv"

with DAG("wait_for_file", schedule="@daily", doc_md=__doc__):
    BashOperator(
        task_id="deliver",
        bash_command='mkdir -p output/inbox && cp "$FROM" "$TO.part" && mv "$TO.part" "$TO"',
        env={"FROM": str(Path(__file__).parent / "data" / "orders.csv"), "TO": INBOX},
        append_env=True,
        cwd=".",
    )

    @task
    def count_rows(path):
        return len(Path(path).read_text().splitlines()) - 1

    FileSensor(task_id="wait", filepath=INBOX, poke_interval=1, timeout=600) >> count_rows(INBOX)
