"""Python DAGs in the sidebar and the main area."""

import re
import sqlite3
from importlib.resources import files
from itertools import pairwise

from playwright.sync_api import expect

from tests.support.commands import write
from tests.support.lab import button, dag_view, dialog, open_dag
from tests.support.servers import wait_for

MARKUP = "<img src=x onerror=window.ran=1>"


def test_groups_mapped_tasks_and_markup(lab, page):
    write(
        lab.root / "dags" / "shapes.py",
        f"""
        from nbflow import DAG, TaskGroup, task

        with DAG("shapes", doc_md={MARKUP!r}, tags=[{MARKUP!r}], params={{"count": 2}}):
            @task
            def numbers(params, ti):
                print("\\x1b[31mred\\x1b[0m", {MARKUP!r})
                ti.xcom_push({MARKUP!r}, {MARKUP!r})
                return list(range(params["count"]))

            @task
            def invert(number):
                return 1 / (number - 1)

            with TaskGroup("sums"):
                invert.expand(number=numbers())
        """,
    )
    button(page, "Trigger shapes").click()
    dialog(page).get_by_label("count").fill("3")
    button(dialog(page), "Trigger").click()
    view = dag_view(page)
    expect(view.locator(".nbf-run .nbf-state")).to_contain_text("failed")
    expect(button(view, "sums.invert: failed")).to_contain_text("1 of 3 failed")
    expect(view.get_by_label("Map index")).to_have_value("1")
    button(view, "Mark success").click()
    expect(view.locator(".nbf-run .nbf-state")).to_contain_text("success")

    button(view, "group sums: success").click()
    expect(button(view, "sums.numbers: success")).to_have_count(0)
    button(view, "group sums: success").press("Enter")
    button(view, "sums.numbers: success").click()
    expect(view.locator(".nbf-log")).to_contain_text(f"red {MARKUP}")
    expect(view.locator(".nbf-log [data-colour='1']")).to_have_text("red")
    view.get_by_role("tab", name="XComs").click()
    expect(view.locator(".nbf-xcom").filter(has_text=MARKUP)).to_have_count(1)
    assert page.locator(".nbf img").count() == 0
    button(view, f"Delete {MARKUP}").click()
    button(dialog(page), "Delete").click()
    expect(view.locator(".nbf-xcom")).to_have_count(1)

    button(view, "Clear…").click()
    expect(dialog(page)).to_contain_text("4 tasks will run again")
    button(dialog(page), "Clear").click()
    view.get_by_role("tab", name="Logs").click()
    expect(view.get_by_label("Attempt")).to_have_value("2")

    view.get_by_role("tab", name="Gantt").click()
    expect(view.locator(".nbf-line", has_text="sums.numbers").locator("b")).to_have_count(2)
    button(view, "sums.invert [2]").click()
    expect(view.get_by_label("Map index")).to_have_value("2")
    view.get_by_role("tab", name="Code").click()
    expect(view.locator(".nbf-source")).to_contain_text("def invert(number):")
    view.get_by_role("tab", name="Details").first.click()
    expect(view.locator(".nbf-details")).to_contain_text(MARKUP)
    assert page.locator(".nbf img").count() == 0
    assert page.evaluate("window.ran") is None


def test_a_log_is_live_and_a_waiting_task_says_why(lab, page):
    write(
        lab.root / "dags" / "slow.py",
        """
        import os, time
        from nbflow import DAG, task

        with DAG("slow"):
            @task
            def first():
                print("needle at the start")
                print("\\n".join(f"line {n}" for n in range(30_000)), flush=True)
                while not os.path.exists("go on"):
                    time.sleep(0.05)
                print("went on", flush=True)
                time.sleep(600)

            first() >> task(lambda: None, task_id="second")()
        """,
    )
    button(page, "Trigger slow").click()
    view = dag_view(page)
    button(view, "second: not started").click()
    expect(view.locator(".nbf-reason")).to_contain_text("first")
    button(view, "first: running").click()
    log = view.locator(".nbf-log")
    expect(log).to_contain_text("line 29999")
    (lab.root / "go on").touch()
    expect(log).to_contain_text("went on")
    assert "line 15000" not in log.text_content()
    log.get_by_role("button").click()
    expect(log).to_contain_text("line 15000")
    view.get_by_label("Search the log").fill("NEEDLE")
    expect(log).to_have_text(re.compile(r"^\s*\d+\s+needle at the start$"))
    button(view, "Cancel run").click()
    expect(view.locator(".nbf-run .nbf-state")).to_contain_text("failed")


def test_backfill_grid_datasets_and_history_without_a_scheduler(lab, page):
    write(
        lab.root / "dags" / "daily.py",
        """
        from datetime import datetime
        from nbflow import DAG, Dataset
        from nbflow.operators.empty import EmptyOperator

        with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=True):
            EmptyOperator(task_id="a") >> EmptyOperator(task_id="b", outlets=[Dataset("sales.csv")])
        """,
    )
    view = open_dag(page, "daily")
    view.get_by_role("switch").click()
    expect(dialog(page)).to_contain_text(re.compile(r"owes [\d,]+ runs"))
    button(dialog(page), "Cancel").click()

    button(view, "Backfill…").click()
    dialog(page).get_by_label("From").fill("2024-03-01")
    dialog(page).get_by_label("Through").fill("2024-03-03")
    expect(dialog(page).get_by_text("New run")).to_have_count(3)
    assert lab.call("runs.list", dag_id="daily") == []
    button(dialog(page), "Start 3 runs").click()
    view.get_by_role("tab", name="Grid").click()
    expect(view.locator("[role=gridcell][data-state=success]")).to_have_count(6)
    view.get_by_role("gridcell").first.click()
    view.get_by_role("grid").press("ArrowDown")
    expect(view.get_by_role("complementary", name="Task b")).to_be_visible()

    sidebar = page.locator("#nbflow-sidebar")
    button(sidebar, "Stop").click()
    try:
        expect(sidebar).to_contain_text("Scheduler stopped")
        expect(view).to_contain_text("The scheduler is stopped")
        expect(sidebar.get_by_role("listitem", name="daily").get_by_role("img")).to_have_count(3)
    finally:
        button(sidebar, "Start").click()
    expect(sidebar).to_contain_text("Scheduler running")

    sidebar.get_by_role("button", name="datasets").click()
    view.get_by_role("tab", name="Datasets").click()
    expect(view.get_by_role("row", name="sales.csv")).to_contain_text(re.compile("daily . b"))


def test_xcoms_show_tables_and_figures_and_the_view_survives_a_reload(lab, page):
    write(
        lab.root / "dags" / "pictures.py",
        """
        from nbflow import DAG, task

        with DAG("pictures"):
            @task
            def draw(ti):
                import pandas
                from matplotlib.figure import Figure

                ti.xcom_push("frame", pandas.DataFrame({"<b>name</b>": ["<i>tea</i>"]}))
                return Figure(figsize=(2, 1))

            draw()
        """,
    )
    button(page, "Trigger pictures").click()
    view = dag_view(page)
    expect(button(view, "draw: success")).to_be_visible()
    wait_for(lambda: b"pictures" in lab.request("lab/api/workspaces/default")[1], "the layout")
    page.goto(f"{lab.url}lab")
    button(view, "draw: success").click()
    view.get_by_role("tab", name="XComs").click()
    expect(view.get_by_role("cell", name="<i>tea</i>")).to_be_visible()
    expect(view.get_by_alt_text("The figure return_value")).to_have_js_property("naturalWidth", 144)


def test_a_long_chain_and_a_wide_fan_are_drawn_without_overlap(lab, page):
    write(
        lab.root / "dags" / "large.py",
        """
        from nbflow import DAG, chain
        from nbflow.operators.empty import EmptyOperator

        with DAG("large"):
            line = [EmptyOperator(task_id=f"line{n}") for n in range(800)]
            chain(*line)
            line[0] >> [EmptyOperator(task_id=f"fan{n}") for n in range(200)] >> line[-1]
        """,
    )
    nodes = open_dag(page, "large").locator(".nbf-node")
    expect(nodes).to_have_count(1000)
    places = dict(
        nodes.evaluate_all("""all => all.map(node => {
            const { e, f } = node.transform.baseVal[0].matrix;
            return [node.querySelector('title').textContent, [e, f]];
        })""")
    )
    assert all(places[f"line{n}"][0] + 136 < places[f"line{n + 1}"][0] for n in range(799))
    column = sorted(
        y for name, (_, y) in places.items() if name.startswith("fan") or name == "line1"
    )
    assert all(below - above >= 44 for above, below in pairwise(column))


def test_a_long_list_comes_in_pages_and_is_searched_whole(lab, page):
    source = "from nbflow import DAG\nfor n in range(30):\n    with DAG(f'many_{n:02}'): pass"
    many = write(lab.root / "dags" / "many.py", source)
    sidebar = page.locator("#nbflow-sidebar")
    search, rows = sidebar.get_by_role("searchbox"), sidebar.locator("li[aria-label^=many_]")
    search.fill("many_")
    expect(rows).to_have_count(25)
    button(sidebar, "Show more").click()
    expect(rows).to_have_count(30)
    search.fill("MANY 29")
    expect(rows).to_have_count(1)
    search.fill("")
    many.unlink()
    wait_for(lambda: not lab.call("dags.get", dag_id="many_00")["summary"]["in_folder"])
    for number in range(30):
        lab.call("dags.delete", dag_id=f"many_{number:02}")


def test_an_import_error_opens_its_line(lab, page):
    broken = write(lab.root / "dags" / "broken.py", "from nbflow import DAG\n\nDAG(missing)\n")
    button(page, "dags/broken.py:3").click()
    page.wait_for_function(
        "jupyterapp.shell.currentWidget?.content?.editor?.getCursorPosition().line === 2"
    )
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    broken.unlink()
    expect(page.locator("#nbflow-sidebar")).not_to_contain_text("broken.py")


def test_admin_pages_never_receive_a_secret(lab, page):
    answers = []
    listen = answers.append
    page.on("requestfinished", listen)  # One that was cut off has no body to read.
    page.locator("#nbflow-sidebar").get_by_role("button", name="Variables").click()
    view, form = dag_view(page), dialog(page)

    def save(opener, **fields):
        button(view, opener).click()
        for label, text in fields.items():
            form.get_by_label(label, exact=True).fill(text)
        button(form, "Save").click()
        expect(form).to_have_count(0)

    save("Add variable", Key="api_token", Value="very-secret-1")
    save("Edit api_token", Description="For the shop")
    expect(view.get_by_role("row", name="api_token")).to_contain_text("secretFor the shop")
    assert lab.command("variables", "get", "api_token").stdout.strip() == "very-secret-1"

    view.get_by_role("tab", name="Connections").click()
    sqlite3.connect(lab.root / "shop.db").close()
    save(
        "Add connection",
        Id="shop",
        Type="sqlite",
        Host=str(lab.root / "shop.db"),
        Password="very-secret-2",
    )
    button(view, "Test shop").click()
    expect(view.get_by_role("status").get_by_role("img", name="success")).to_be_visible()
    save("Edit shop", Host=str(lab.root / "no folder" / "shop.db"))
    expect(view.get_by_role("row", name="shop")).to_contain_text("no folder")
    button(view, "Test shop").click()
    expect(view.get_by_role("status").get_by_role("img", name="failed")).to_be_visible()

    view.get_by_role("tab", name="Pools").click()
    save("Add pool", Name="warehouse", Slots="3")
    expect(view.get_by_role("row", name="warehouse")).to_contain_text("0 of 3")
    expect(button(view, "Delete default_pool")).to_be_disabled()

    page.remove_listener("requestfinished", listen)
    received = "".join(each.response().text() for each in answers if "/nbflow/api/" in each.url)
    assert "api_token" in received
    assert "very-secret" not in received


def test_the_plain_page_shows_the_same_views(lab, page):
    write(
        lab.root / "dags" / "plain.py",
        """
        from nbflow import DAG, task

        with DAG("plain"):
            task(lambda: None, task_id="only")()
        """,
    )
    static = files("nbflow") / "static"
    plain = page.context.new_page()
    plain.goto(f"{lab.url}no/page")  # Any page of the server's own, whose content is replaced.
    xsrf = next(each["value"] for each in page.context.cookies() if each["name"] == "_xsrf")
    plain.set_content(
        f'<div id="nbflow" data-base="../nbflow/" data-role="viewer" data-xsrf="{xsrf}"></div>'
    )
    plain.add_style_tag(path=static / "web.css")
    plain.add_script_tag(path=static / "web.js", type="module")
    button(plain, "plain").click()
    expect(button(plain, "only: not started")).to_be_visible()
    expect(plain.get_by_role("listitem", name="plain")).to_have_attribute("aria-current", "true")
    expect(plain.get_by_role("button", name="Trigger")).to_have_count(0)
    lab.call("runs.trigger", dag_id="plain")
    expect(button(plain, "only: success")).to_be_visible()
    plain.close()
