"""Turns a CSV file into JSON, with classic operators and an XCom between them."""

import csv
import json
from pathlib import Path

from nbflow import DAG, BashOperator, PythonOperator

ORDERS = Path(__file__).parent / "data" / "orders.csv"


def convert(source, target):
    with open(source, newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    Path(target).write_text(json.dumps(rows, indent=2))
    return len(rows)


with DAG("csv_to_json", schedule="@daily", params={"source": str(ORDERS)}, doc_md=__doc__):
    converted = PythonOperator(
        task_id="convert",
        python_callable=convert,
        op_kwargs={"source": "{{ params.source }}", "target": "output/orders_{{ ds }}.json"},
    )
    converted >> BashOperator(
        task_id="report",
        bash_command="echo Converted {{ ti.xcom_pull(task_ids='convert') }} rows for {{ ds }}",
    )
