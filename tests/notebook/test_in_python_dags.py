"""A notebook as a task group, as one task, and under papermill's own command."""

import json
import os
import subprocess
import sys
from pathlib import Path

from nbflow.ipython.verbs import obey
from tests.support.commands import nbflow, run, states, write, xcoms
from tests.support.notebooks import executed, log_of, printed, write_notebook
from tests.support.shells import new_shell

SALES = Path(__file__).parents[2] / "notebooks" / "sales.ipynb"


def test_results_go_in_as_parameters_and_variables_come_out(project, capsys):
    write_notebook(
        project.root / "n.ipynb",
        "[parameters] frame = None\nfactor = 1\nday = ''",
        "[task:scale] total = int(frame.a.sum()) * factor",
        "[task:tell] print(day, total)",
    )
    dag = """
        import pandas as pd
        from nbflow import DAG, NotebookGroup, task

        def announce(context):
            print("announced", context["ti"].task_id)

        with DAG("d", default_args={"on_success_callback": announce}):
            @task
            def load():
                return pd.DataFrame({"a": [1, 2]})

            @task
            def factors():
                return [10, 100]

            @task
            def gather(one, many):
                return [one, list(many)]

            given = {"frame": load(), "day": "{{ ds }}"}
            once = NotebookGroup("once", "n.ipynb", given)
            each = NotebookGroup.partial("each", "n.ipynb", given).expand(factor=factors())
            gather(once.output("total"), each.output("total"))
    """
    result = run(write(project.dags / "d.py", dag), "--date", "2030-01-31")
    assert xcoms(result)["gather"]["return_value"] == [3, [30, 300]]
    assert ["load", "once.scale"] in result["edges"] and ["once.scale", "once.tell"] in result[
        "edges"
    ]
    assert printed(executed(project, name="once")) == "2030-01-31 3\n"
    assert printed(executed(project, name="each", map_index=1)) == "2030-01-31 300\n"
    assert "announced once.tell" in log_of(project, "once.tell")

    shell = new_shell()
    for index, total in enumerate((30, 300)):
        obey(shell, f"restore d --task each.scale --map-index {index}")
        assert shell.user_ns["total"] == total
    assert "after each.scale[1] (factor=100): " in capsys.readouterr().out


def test_a_group_with_an_unknown_parameter_fails_on_load(project):
    write_notebook(project.dags / "lib" / "n.ipynb", "[parameters] region = ''")
    dag = """
        from nbflow import DAG, NotebookGroup
        with DAG("d"):
            NotebookGroup("g", "lib/n.ipynb", {"regoin": "EU"})
    """
    done = nbflow("check", write(project.dags / "d.py", dag), expect=2)
    assert "Did you mean 'region'" in done.stdout + done.stderr


def test_papermill_operator_injects_at_the_top_and_keeps_a_failed_notebook(project):
    write_notebook(
        project.root / "n.ipynb",
        "import nbflow\nprint(day, pair, nbflow.context()['ti'].task_id)",
        "import sys, time\ntime.sleep(pause)\nsys.exit(status)",
    )
    dag = """
        from datetime import datetime
        from airflow import DAG
        from airflow.providers.papermill.operators.papermill import PapermillOperator

        with DAG("d", start_date=datetime(2030, 1, 1), schedule=None):
            for name, status, pause in [("good", 0, 0), ("bad", 3, 0), ("slow", 0, 999)]:
                PapermillOperator(
                    task_id=name,
                    input_nb="n.ipynb",
                    output_nb=f"out/{name}-{{{{ ds }}}}.ipynb",
                    parameters=dict(day="{{ ds }}", pair=(1, 2), status=status, pause=pause),
                    execution_timeout=3 if pause else None,
                )
    """
    result = run(write(project.dags / "d.py", dag), "--date", "2030-01-31", expect=1)
    assert states(result) == {"good": "success", "bad": "failed", "slow": "failed"}
    assert "2030-01-31 (1, 2) good" in log_of(project, "good")
    outputs = {
        name: json.loads((project.root / "out" / f"{name}-2030-01-31.ipynb").read_text())
        for name in states(result)
    }
    assert outputs["good"]["cells"][0]["metadata"]["tags"] == ["injected-parameters"]
    assert outputs["bad"]["metadata"]["papermill"]["exception"]


def test_papermill_can_use_the_engine(project):
    cells = [
        "[parameters] n = 1",
        "[skip] print('no')",
        "%%task a\nprint(n)",
        "1 / 0",
        "print('no')",
    ]
    write_notebook(project.root / "n.ipynb", *cells)
    command = [sys.executable, "-m", "papermill", "--engine", "nbflow", "n.ipynb", "o.ipynb"]
    done = subprocess.run([*command, "-p", "n", "2"], capture_output=True, text=True)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    assert printed(json.loads((project.root / "o.ipynb").read_text())) == "2\n"


def test_the_sales_notebook_adds_up_its_orders(project):
    import pandas as pd

    orders = pd.read_csv(SALES.with_suffix(".csv")).query("region == 'EU'")
    result = run(SALES, "-p", "region", "EU")
    assert xcoms(result)["report"]["total"] == (orders.units * orders.unit_price).sum()
    assert ["clean", "by_month"] in result["edges"]


def test_a_group_keeps_its_notebook_and_its_failure_outlasts_a_clean_up(project):
    write_notebook(
        project.root / "n.ipynb",
        "[task:work] 1 / 0",
        "[task:tidy, trigger_rule:all_done] tidied = True",
    )
    dag = """
        import os
        from nbflow import DAG, EmptyOperator, NotebookGroup, task

        with DAG("d"):
            @task
            def remove():
                os.remove("n.ipynb")

            remove() >> NotebookGroup("g", "n.ipynb") >> EmptyOperator(task_id="next")
    """
    path = write(project.dags / "d.py", dag)
    result = run(path, expect=1, env=os.environ | {"NBFLOW_START_METHOD": "fresh"})
    expected = {"g.work": "failed", "g.tidy": "success", "next": "upstream_failed"}
    assert states(result) == {"remove": "success"} | expected


def test_a_resume_notices_a_groups_edited_parameters(project):
    write_notebook(project.root / "n.ipynb", "[parameters] n = 0", "[task:a] x = n", "[task:b] 1/x")
    dag = """
        from nbflow import DAG, NotebookGroup

        with DAG("d"):
            NotebookGroup("g", "n.ipynb", parameters={"n": 0})
    """
    run(write(project.dags / "d.py", dag), expect=1)
    resumed = run(write(project.dags / "d.py", dag.replace("0", "2")), "--resume")
    assert xcoms(resumed)["g.a"] == {"x": 2}
