"""Runs a tagged notebook once for each region, and compares a variable from each."""

from pathlib import Path

from nbflow import DAG, NotebookGroup, task

NOTEBOOK = Path(__file__).parent.parent / "notebooks" / "sales.ipynb"

with DAG("notebook_in_dag", schedule="@weekly", doc_md=__doc__):

    @task
    def regions():
        return ["EU", "US"]

    @task
    def best_region(names, totals):
        return max(zip(totals, names, strict=True))[1]

    names = regions()
    sales = NotebookGroup.partial("sales", NOTEBOOK, {"top": 2}).expand(region=names)
    best_region(names, sales.output("total"))
