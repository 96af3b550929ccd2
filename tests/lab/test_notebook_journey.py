"""From a plain notebook to a scheduled one, and through a failure, without leaving Lab."""

import json
import re
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.support.commands import write
from tests.support.lab import (
    ZONE,
    button,
    dag_view,
    dialog,
    lab_command,
    notebook_view,
    open_dag,
    open_notebook,
)
from tests.support.notebooks import write_notebook
from tests.support.servers import wait_for


@pytest.fixture
def other_site():
    """The address of a server that isn't Jupyter's, and the paths that were asked of it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def tags_on_screen(page):
    return page.evaluate(
        "[...jupyterapp.shell.currentWidget.model.cells].map(c => c.getMetadata('tags') ?? [])"
    )


def retype(page, cell, text):
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(text)


def test_tag_run_fail_debug_fix_resume(lab, page):
    write_notebook(
        lab.root / "journey.ipynb",
        "factor = 2",
        "rows = [3, 4]\nwith open('loads.txt', 'a') as file:\n    file.write('x')",
        "total = sum(rows) * factor / 0",
    )
    notebook = open_notebook(page, "journey.ipynb")
    cells = notebook.locator(".jp-Cell")
    cells.nth(0).locator(".jp-InputPrompt").click(button="right")
    page.get_by_text("Use Cell as Parameters").click()
    expect(cells.nth(0).get_by_text("parameters", exact=True)).to_be_visible()
    cells.nth(1).locator(".jp-InputPrompt").click()
    cells.nth(1).locator("[data-command='nbflow:edit-task']").click()
    dialog(page).get_by_label("Name").fill("load")
    page.keyboard.press("Enter")
    cells.nth(2).locator(".jp-InputPrompt").click()
    page.keyboard.press("Shift+T")
    button(dialog(page), "Make task").click()
    expect(notebook.get_by_role("group", name="Task total")).to_be_visible()
    assert tags_on_screen(page) == [["parameters"], ["task:load"], ["task:total"]]

    notebook.get_by_text("Run as DAG").click()
    button(page.locator(".jp-Notification-Toast-error", has_text="journey failed"), "Show").click()
    view = dag_view(page)
    expect(view.get_by_role("group", name="Failure")).to_contain_text("ZeroDivisionError")
    expect(button(view, "load: success")).to_be_visible()

    button(view, "Debug in a notebook").click()
    expect(notebook.locator(".jp-InputPrompt").first).to_have_text("[1]:")
    retype(page, cells.last, "print('held', rows, factor)")
    page.keyboard.press("Shift+Enter")
    expect(notebook.locator(".jp-OutputArea").get_by_text("held [3, 4] 2")).to_be_visible()

    page.get_by_role("tab", name="journey", exact=True).click()
    button(view, "Go to cell").click()
    expect(notebook.get_by_role("group", name="Task total")).to_contain_text("failed")
    retype(page, notebook.locator(".jp-Cell.jp-mod-active"), "total = sum(rows) * factor")
    page.get_by_role("tab", name="journey", exact=True).click()
    button(view, "Resume").click()
    button(view, "total: success").click()
    view.get_by_role("tab", name="XComs").click()
    expect(view.locator(".nbf-xcom", has_text="total")).to_contain_text("14")
    assert (lab.root / "loads.txt").read_text() == "x"

    view.get_by_role("tab", name="Notebook").click()
    expect(view.frame_locator("iframe").locator("body")).to_contain_text("sum(rows)")
    lab_command(page, "filebrowser:go-to-path", path="dags", dontShowBrowser=True)
    button(view, "Open a copy").click()
    expect(page.get_by_role("tab", name=re.compile(r"^journey-\d+\.ipynb"))).to_be_visible()
    assert not list(lab.root.glob("dags/*.ipynb")), "There, the copy would become a DAG"


def test_each_notebook_of_a_run_can_be_read_and_fetches_nothing(lab, page, other_site):
    site, asked = other_site
    markup = (
        "<img src='FROM/image'><link rel=stylesheet href='FROM/style'>"
        "<iframe src='FROM/frame'></iframe><p style='background: url(FROM/paper)'>drawn</p>"
    )
    write_notebook(
        lab.root / "regional.ipynb",
        "[parameters] region = ''",
        "[task:show] from IPython.display import HTML\nprint('sales of', region)\n"
        f"HTML({markup.replace('FROM', f'{site}/report')!r})",
    )
    write(
        lab.root / "dags" / "regions.py",
        """
        from nbflow import DAG, task
        from nbflow.operators.notebook import NotebookGroup

        with DAG("regions"):
            task(lambda: None, task_id="plain")()
            NotebookGroup("world", "regional.ipynb", {"region": "all"})
            NotebookGroup.partial("each", "regional.ipynb").expand(region=["EU", "US"])
        """,
    )
    view = open_dag(page, "regions")
    lab.call("runs.trigger", dag_id="regions")
    expect(view.locator(".nbf-run .nbf-state")).to_contain_text("success")
    button(view, "plain: success").click()
    view.get_by_role("tab", name="Notebook").click()
    report = view.frame_locator("iframe").locator("body")
    view.get_by_label("Notebook", exact=True).select_option(label="each")
    expect(report).to_contain_text("sales of EU")
    view.get_by_label("Map index").select_option("1")
    expect(report).to_contain_text("sales of US")
    view.get_by_label("Notebook", exact=True).select_option(label="world")
    expect(report).to_contain_text("sales of all")
    expect(view.get_by_label("Map index")).to_have_count(0)

    # The same markup in a frame without the policy does reach the server, and after the report.
    expect(report.locator("img")).to_have_js_property("complete", True)
    view.locator("iframe").evaluate(
        "(frame, html) => { frame.srcdoc = html }", markup.replace("FROM", f"{site}/control")
    )
    controls = {f"/control/{kind}" for kind in ("image", "style", "frame", "paper")}
    wait_for(lambda: controls <= set(asked), "the control's requests")
    assert set(asked) == controls


def test_a_mapped_notebook_is_debugged_fixed_and_resumed(lab, page):
    write_notebook(
        lab.root / "train.ipynb", "[parameters] depth = 1", "[task:fit] score = 1 / (depth - 2)"
    )
    write(
        lab.root / "dags" / "search.py",
        """
        from nbflow import DAG, NotebookGroup, task

        with DAG("search"):
            @task
            def best(scores):
                raise ValueError(f"The best is {max(scores)}")

            grid = NotebookGroup.partial("train", "train.ipynb").expand(depth=[1, 2])
            best(grid.output("score"))
        """,
    )
    view, notebook = open_dag(page, "search"), notebook_view(page)
    lab.call("runs.trigger", dag_id="search")
    expect(button(view, "Resume")).to_be_visible()
    button(view, "Debug in a notebook").click()
    expect(notebook.locator(".jp-InputPrompt").first).to_have_text("[1]:")
    retype(page, notebook.locator(".jp-Cell").last, "print('depth is', depth)")
    page.keyboard.press("Shift+Enter")
    expect(notebook.locator(".jp-OutputArea").get_by_text("depth is 2")).to_be_visible()

    page.get_by_role("tab", name="search", exact=True).click()
    button(view, "Go to cell").click()
    retype(page, notebook.locator(".jp-Cell.jp-mod-active", has_text="score ="), "score = depth")
    page.get_by_role("tab", name="search", exact=True).click()
    button(view, "Resume").click()
    expect(view.get_by_role("group", name="Failure")).to_contain_text("The best is 2")
    button(view, "Go to line").click()
    expect(page.get_by_text("Ln 7, Col 1")).to_be_visible()


def test_schedule_edit_rename_remove(lab, page):
    write_notebook(lab.root / "report.ipynb", "[parameters] region = 'EU'\nrows = 5", "print(rows)")
    file = lab.root / "dags" / "report.dag.toml"
    notebook = open_notebook(page, "report.ipynb")
    form = dialog(page)

    def saved():
        return tomllib.loads(file.read_text())

    notebook.get_by_text("Schedule", exact=True).click()
    expect(form).to_contain_text(re.compile("at 08:00", re.IGNORECASE))
    expect(form.get_by_role("listitem")).to_have_text([re.compile("08:00$")] * 5)
    button(form, "Schedule").click()
    expect(page.get_by_role("switch", name="Schedule of report")).to_be_checked()
    assert saved() == {"notebook": "../report.ipynb", "schedule": "0 8 * * *", "timezone": ZONE}

    file.write_text(file.read_text() + 'tags = ["by hand"]\n')
    lab.call("dags.pause", dag_id="report")
    notebook.get_by_text("Schedule", exact=True).click()
    form.get_by_label("Repeat").select_option("Monday to Friday")
    form.get_by_label("At", exact=True).fill("06:30")
    form.get_by_label("Retries").fill("2")
    form.get_by_label("Send alerts to").fill("team@example.com")
    button(form, "Add it…").click()
    adding = page.get_by_role("dialog", name="Add a connection")
    adding.get_by_label("Host").fill("127.0.0.1")
    button(adding, "Save").click()
    expect(adding).to_have_count(0)
    expect(button(form, "Add it…")).to_have_count(0)
    assert [each["conn_id"] for each in lab.call("connections.list")] == ["smtp_default"]
    assert "alert" not in saved(), "Saving the connection must not submit the schedule's form"
    form.get_by_label("On success").check()
    form.get_by_label("code in the report").uncheck()
    form.get_by_label("Delete runs after").fill("30")
    form.get_by_label("rows").fill("many")
    button(form, "Save").click()
    expect(form.get_by_role("alert")).to_contain_text("'rows' must be a whole number")
    form.get_by_label("rows").fill("7")
    button(form, "Save").click()
    expect(form).to_have_count(0)
    assert saved() == {
        "notebook": "../report.ipynb",
        "schedule": "30 6 * * 1-5",
        "timezone": ZONE,
        "tags": ["by hand"],
        "retries": 2,
        "alert": "team@example.com",
        "alert_on": ["failure", "success"],
        "report_code": False,
        "keep_days": 30,
        "params": {"rows": 7},
    }
    expect(page.locator(".jp-Notification-Toast-success", has_text="stays paused")).to_be_visible()
    expect(page.get_by_role("switch", name="Schedule of report")).not_to_be_checked()

    page.evaluate("jupyterapp.shell.currentWidget.context.rename('weekly report.ipynb')")
    wait_for(lambda: saved()["notebook"] == "../weekly report.ipynb", "the schedule to follow")
    notebook.get_by_text("Schedule", exact=True).click()
    expect(form.get_by_label("Repeat")).to_have_value("weekdays")
    button(form, "Remove schedule").click()
    expect(form).to_have_count(0)
    assert not file.exists()


def test_tasks_from_headings_and_the_graph_beside_them(lab, page):
    write_notebook(
        lab.root / "headings.ipynb",
        *("[md] # Sales", "import os", "[md] ## Load data", "a = 1", "b = 2"),
        *("[md] ## Plot", "print(a)", "%%task mail after=plot pool=default_pool\nprint(b)"),
    )
    notebook = open_notebook(page, "headings.ipynb")
    expect(notebook.get_by_role("alert")).to_contain_text("There is no task 'plot'")
    notebook.locator(".jp-InputPrompt").nth(7).click()
    page.keyboard.press("Shift+T")
    dialog(page).get_by_label("Runs after").select_option("Every task above")
    button(dialog(page), "Save").click()
    expect(notebook.locator(".cm-line", has_text="%%task")).to_have_text(
        "%%task mail pool=default_pool"
    )

    lab_command(page, "nbflow:tasks-from-headings")
    expect(notebook.get_by_role("group", name="Task load_data")).to_contain_text("4 cells")
    assert tags_on_screen(page) == [[], [], [], ["task:load_data"], [], [], [], []]
    lab_command(page, "notebook:undo-cell-action")
    expect(notebook.get_by_role("group", name="Task load_data")).to_have_count(0)
    lab_command(page, "nbflow:tasks-from-headings")

    notebook.get_by_text("Tasks", exact=True).click()
    graph = page.locator("#nbflow-tasks")
    button(graph, "load_data: not started").click()
    expect(notebook.locator(".jp-Cell.jp-mod-active")).to_contain_text("a = 1")

    button(notebook, "mail").click()
    dialog(page).get_by_label("Runs after").select_option("Only the tasks that I choose")
    dialog(page).get_by_label("load_data").check()
    button(dialog(page), "Save").click()
    button(notebook, "load_data").click()
    dialog(page).get_by_label("Name").fill("read")
    button(dialog(page), "Save").click()
    expect(button(graph, "read: not started")).to_be_visible()
    expect(notebook.locator(".cm-line", has_text="%%task")).to_contain_text("mail after=read pool")


def test_magics_see_unsaved_cells_and_leave_a_small_still(lab, page):
    path = write_notebook(
        lab.root / "inline.ipynb",
        "[skip] %load_ext nbflow",
        "[task:greet] print('as saved')",
        "[skip] %nbflow run",
        "[skip] %nbflow logs",
        "[skip] %nbflow status",
    )
    notebook = open_notebook(page, "inline.ipynb")
    cells = notebook.locator(".jp-Cell")
    retype(page, cells.nth(1), "word = 'as typed'\nprint(word)")
    lab_command(page, "notebook:run-all-cells")
    logs = cells.nth(3).locator(".nbf-widget")
    expect(logs.get_by_label("Log", exact=True)).to_contain_text("as typed")
    logs.get_by_role("tab", name="XComs").click()
    expect(logs.locator(".nbf-xcom")).to_contain_text("as typed")
    logs.get_by_role("button", name="All DAGs").click()
    expect(button(logs, "inline")).to_be_visible()
    expect(button(cells.nth(2), "greet: success")).to_be_visible()
    expect(button(cells.nth(4), "inline")).to_be_visible()

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    saved = json.loads(path.read_text())["cells"]
    graph, log = (
        [out["data"] for out in cell["outputs"] if "data" in out][-1] for cell in saved[2:4]
    )
    assert "success" in "".join(graph.get("image/svg+xml") or graph["text/html"])
    assert "as typed" in "".join(log["text/plain"])
    assert path.stat().st_size < 100_000

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    open_notebook(page, "inline.ipynb")
    expect(cells.nth(3).locator(".nbf-still")).to_contain_text("as typed", use_inner_text=True)


def test_the_launcher_makes_an_example_that_runs(lab, page):
    lab_command(page, "launcher:create")
    page.locator(".jp-LauncherCard:visible", has_text="nbflow example").last.click()
    notebook = notebook_view(page)
    expect(notebook.locator(".nbf-badge").first).to_be_visible()
    notebook.get_by_text("Run as DAG").click()
    expect(dag_view(page).locator(".nbf-run .nbf-state")).to_contain_text("success")
