"""Times each of Lab's views in a browser, on a new project and on a large one.

python -m benchmarks.lab_views [--dags 1000] [--tasks 1000000]
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from statistics import median

from benchmarks.commands import PAGE_OF_TASKS, USUAL_LOG_BYTES, furnish
from benchmarks.projects import scheduled_project
from tests.support.lab import Lab, browser_page, button, dag_view, lab_command

ROUNDS = 7
COUNT_CALLS = """{
    const plain = fetch;
    window.calls = 0;
    window.fetch = (request, ...rest) => {
        if (!(request.url ?? request).includes('nbflow/api')) return plain(request, ...rest);
        calls++;
        return plain(request, ...rest)
            .then(async answer => (await answer.clone().text(), answer))
            .finally(() => calls--);
    };
}"""
# From the event to the first of ten frames in a row with no call under way.
TIME_UNTIL_DRAWN = """async (element, typed) => {
    const began = performance.now();
    if (typed === null) element.dispatchEvent(new MouseEvent('click', { bubbles: true }));
    else (element.value = typed), element.dispatchEvent(new Event('input', { bubbles: true }));
    for (let quiet = 0, drawn; ; ) {
        await new Promise(requestAnimationFrame);
        quiet = calls ? 0 : quiet + 1;
        if (quiet === 1) drawn = performance.now();
        if (quiet === 10) return drawn - began;
    }
}"""


def visit(page):
    """Goes through every view once, and gives the name and the milliseconds of each."""

    def timed(element, typed=None):
        return element.evaluate(TIME_UNTIL_DRAWN, typed)

    def tab(among, name):
        return among.get_by_role("tab", name=name, exact=True)

    page.bring_to_front()  # Behind another, it would draw once a second.
    sidebar, view = page.locator("#nbflow-sidebar"), dag_view(page)
    search = sidebar.get_by_label("Search DAGs and tags")
    yield "The list of DAGs", timed(search, "")
    yield "A search among them", timed(search, "timed")
    yield "A DAG's graph", timed(button(sidebar, "timed"))
    yield "A task's log", timed(button(view, "t9: success"))
    for name in ("XComs", "Details"):
        yield f"A task's {name}", timed(tab(view, name).last)
    for name in ("Grid", "Gantt", "Code", "Details"):
        yield f"A DAG's {name}", timed(tab(view, name).first)
    lab_command(page, "application:close")
    yield "Variables", timed(button(sidebar, "Variables, connections, pools, datasets"))
    for name in ("Connections", "Pools", "Datasets"):
        yield name, timed(tab(view, name))
    lab_command(page, "application:close")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--tasks", type=int, default=1_000_000)
    arguments = parser.parse_args()
    sizes = [(1, PAGE_OF_TASKS, 1), (arguments.dags, arguments.tasks, 10)]
    times = defaultdict(lambda: ([], []))
    with ExitStack() as stack:
        context, pages = stack.enter_context(browser_page()).context, []
        context.add_init_script(COUNT_CALLS)
        for dag_count, task_count, log_size in sizes:
            client = stack.enter_context(scheduled_project(dag_count, task_count))
            furnish(client, log_size * USUAL_LOG_BYTES)
            pages.append(page := context.new_page())
            stack.enter_context(Lab(client.project.root.parent).serving()).open(page)
            page.evaluate("jupyterapp.shell.activateById('nbflow-sidebar')")
            list(visit(page))
        for _ in range(ROUNDS):
            for number, page in enumerate(pages):
                for name, milliseconds in visit(page):
                    times[name][number].append(milliseconds)
    print("| View | New, ms | Large, ms | Ratio |\n|---|---|---|---|")
    for name, both in times.items():
        new, large = map(median, both)
        print(f"| {name} | {new:.0f} | {large:.0f} | {large / new:.1f} |")


if __name__ == "__main__":
    main()
