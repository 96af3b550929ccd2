"""A DAG in Python. Try it with `nbflow run hello`; `nbflow dags unpause hello` schedules it."""

from nbflow import DAG, task

with DAG("hello", schedule="@daily", params={"name": "world"}):

    @task
    def greet(params, ds):
        return f"Hello, {params['name']}! It is {ds}."

    @task
    def shout(greeting):
        print(greeting.upper())

    shout(greet())
