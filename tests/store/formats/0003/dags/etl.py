from datetime import date

from nbflow import DAG, Variable, task


@task
def extract():
    print("extracting")
    return {"day": date(2026, 1, 31), "rows": (1, 2)}


@task
def load(found):
    return [Variable.get("target"), found["day"].day, sum(found["rows"])]


with DAG("etl", schedule="@daily", timezone="UTC"):
    load(extract())
