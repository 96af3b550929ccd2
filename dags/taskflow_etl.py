"""Extract, transform and load with TaskFlow. DataFrames pass between the tasks as they are."""

import sqlite3
from contextlib import closing
from pathlib import Path

from nbflow import dag, task

ORDERS = Path(__file__).parent / "data" / "orders.csv"


@dag(schedule="0 6 * * *", default_args={"retries": 2})
def taskflow_etl():
    @task
    def extract():
        import pandas as pd

        return pd.read_csv(ORDERS)

    @task
    def transform(orders):
        orders["revenue"] = orders["quantity"] * orders["unit_price"]
        return orders.groupby("region", as_index=False)["revenue"].sum()

    @task
    def load(totals):
        Path("output").mkdir(exist_ok=True)
        with closing(sqlite3.connect("output/sales.db")) as database:
            totals.to_sql("revenue", database, if_exists="replace", index=False)
        return float(totals["revenue"].sum())

    load(transform(extract()))


taskflow_etl()
