"""How quick the views are, in a real JupyterLab and browser: `python -m benchmarks.lab`.

Arguments, such as `grid` or `state_change`, choose among the measures.
"""

import json
import re
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from tests.support.commands import write
from tests.support.lab import (
    Lab,
    browser_page,
    button,
    dag_view,
    lab_command,
    open_dag,
    open_notebook,
)
from tests.support.notebooks import write_notebook
from tests.support.servers import wait_for

DAGS = """
import sys, time
from datetime import datetime
from nbflow import DAG, chain, task
from nbflow.operators.empty import EmptyOperator

with DAG("steps"):
    chain(*[task(lambda: time.sleep(0.4), task_id=f"step{n}")() for n in range(15)])

with DAG("history", schedule="@daily", start_date=datetime(2024, 1, 1)):
    for n in range(200):
        EmptyOperator(task_id=f"task{n}")

with DAG("large"):
    tasks = [EmptyOperator(task_id=f"task{n}") for n in range(1000)]
    for n, each in enumerate(tasks[25:], 25):
        each << [tasks[above] for above in {n - 25, max(0, n - 25 - n % 7)}]

with DAG("chatty"):
    @task
    def talk():
        for _ in range(100):
            sys.stdout.write(("x" * 99 + "\\n") * 10_000)
        print("the last line")

    talk()
"""
# From an event on an element to the frame after the one that shows the result.
TIME_UNTIL = """async (element, [event, selector]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const began = performance.now();
    if (event === 'change') element.value = '100';
    element.dispatchEvent(new MouseEvent(event, { bubbles: true }));
    while (!document.querySelector(selector)) await frame();
    await frame();
    await frame();
    return performance.now() - began;
}"""
NOTE_SUCCESSES = """() => {
    window.seen = {};
    new MutationObserver(changes => changes.forEach(({ target }) => {
        const [task, state] = target.getAttribute('aria-label').split(': ');
        if (state === 'success') requestAnimationFrame(() => (seen[task] ??= Date.now()));
    })).observe(document.body, { subtree: true, attributeFilter: ['aria-label'] });
}"""
REPEATS = 5


def state_change(lab, page):
    """From the end of a task, as recorded, to the frame that shows it."""
    open_dag(page, "steps")
    page.evaluate(NOTE_SUCCESSES)
    run = lab.call("runs.trigger", dag_id="steps")
    page.wait_for_function("seen.step14", polling=500)
    seen = page.evaluate("seen")
    return [
        seen[each["task_id"]] - datetime.fromisoformat(each["ended_at"]).timestamp() * 1000
        for each in lab.call("runs.attempts", dag_id="steps", run_id=run["run_id"])
    ]


def grid(lab, page):
    lab.call("runs.backfill", dag_id="history", start="2024-01-01", end="2024-04-09")
    wait_until_idle(lab)
    for _ in range(REPEATS):
        view = open_dag(page, "history")
        view.get_by_role("tab", name="Grid").click()
        yield view.get_by_label("Runs shown").evaluate(
            TIME_UNTIL, ["change", ".nbf-line i:nth-of-type(100)"]
        )
        lab_command(page, "application:close")


def graph(lab, page):
    lab.call("runs.trigger", dag_id="large")
    wait_until_idle(lab)
    for _ in range(REPEATS):
        yield button(page, "large").evaluate(
            TIME_UNTIL, ["click", "[aria-label='task999: success']"]
        )
        lab_command(page, "application:close")


def log_tail(lab, page):
    lab.call("runs.trigger", dag_id="chatty")
    wait_until_idle(lab)
    for _ in range(REPEATS):
        yield button(open_dag(page, "chatty"), "talk: success").evaluate(
            TIME_UNTIL, ["click", ".nbf-log"]
        )
        assert "the last line" in dag_view(page).locator(".nbf-log").text_content()
        lab_command(page, "application:close")


def added_to_start(lab, page):
    """Page loads in pairs, with the extension and with its entry taken out of the page."""

    def load(with_extension):
        def serve(route):
            response = route.fetch()
            html = response.text()
            found = re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', html, re.DOTALL)[1]
            config = json.loads(found)
            listed = config["federated_extensions"]
            config["federated_extensions"] = [
                each for each in listed if with_extension or each["name"] != "nbflow-lab"
            ]
            route.fulfill(response=response, body=html.replace(found, json.dumps(config)))

        page.route(re.compile(r"/lab\?"), serve, times=1)
        page.goto(f"{lab.url}lab?reset")
        page.wait_for_function("window.restoredAt", polling=200)
        time.sleep(1)  # What loads after the start must not slow the next one.
        return page.evaluate("restoredAt")

    page.add_init_script("""Object.defineProperty(window, 'jupyterapp', {
        set: app => app.restored.then(() => (window.restoredAt = performance.now()))
    })""")
    return [load(True) - load(False) for _ in range(11)]


def saved_widget(lab, page):
    """In kB, with Lab set to save widgets' state, which by default it doesn't."""
    path = write_notebook(lab.root / "widget.ipynb", "%load_ext nbflow", "%nbflow graph steps")
    before = path.stat().st_size
    notebook = open_notebook(page, path.name)
    lab_command(page, "@jupyter-widgets/jupyterlab-manager:saveWidgetState")
    lab_command(page, "notebook:run-all-cells")
    notebook.locator(".nbf-node").first.wait_for()
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    assert "_esm" in path.read_text()
    return [(path.stat().st_size - before) / 1000]


def wait_until_idle(lab):
    def is_idle():
        time.sleep(0.5)
        status = lab.call("scheduler.status")
        return not status["running_runs"] + status["queued_runs"]

    wait_for(is_idle, "the runs to end", 600)


MEASURES = {
    "A state change shows": (state_change, 200, "ms"),
    "A grid of 200 tasks by 100 runs opens": (grid, 1000, "ms"),
    "A graph of 1,000 tasks opens": (graph, 1000, "ms"),
    "The tail of a 100 MB log opens": (log_tail, 1000, "ms"),
    "A saved widget adds": (saved_widget, 100, "kB"),
    "The extension adds to Lab's start": (added_to_start, 100, "ms"),
}


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(Path(folder)).serving() as lab,
        browser_page() as page,
    ):
        write(lab.root / "dags" / "benchmarks.py", DAGS)
        lab.call("scheduler.start")
        lab.open(page)
        page.evaluate("jupyterapp.shell.activateById('nbflow-sidebar')")
        for name, (measure, goal, unit) in MEASURES.items():
            if sys.argv[1:] and measure.__name__ not in sys.argv[1:]:
                continue
            values = list(measure(lab, page))
            spread = f"{min(values):.0f} to {max(values):.0f}"
            median = statistics.median(values)
            print(f"{name}: {median:.0f} {unit} ({spread}; the goal is under {goal})", flush=True)


if __name__ == "__main__":
    main()
