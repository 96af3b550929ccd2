"""Each module gets one JupyterLab, one scheduler and one browser page.

No wider scope will do: while Playwright is open its event loop runs in the main thread,
where any other test's `asyncio.run` or browser would fail.
"""

import pytest
from playwright.sync_api import expect

from tests.support.lab import Lab, browser_page, lab_command

expect.set_options(timeout=60_000)

CLOSE_EVERYTHING = """async () => {
    document.querySelectorAll('dialog[open]').forEach(dialog => dialog.close());
    [...jupyterapp.shell.widgets('main')].forEach(widget => widget.dispose());
    await jupyterapp.serviceManager.sessions.shutdownAll();
    document.querySelectorAll('.jp-Notification-Toast-Close').forEach(button => button.click());
    jupyterapp.shell.collapseRight();
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")).serving() as lab:
        lab.call("scheduler.start")
        yield lab


@pytest.fixture(scope="module")
def open_page(lab):
    with browser_page() as page:
        lab.open(page)
        yield page


@pytest.fixture
def page(open_page):
    lab_command(open_page, "filebrowser:go-to-path", path="/")
    open_page.evaluate("jupyterapp.shell.activateById('nbflow-sidebar')")
    yield open_page
    open_page.evaluate(CLOSE_EVERYTHING)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Leaves a screenshot of a failure."""
    try:
        return (yield)
    except Exception as error:
        if page := item.funcargs.get("page"):
            path = item.funcargs["lab"].root.parent / f"{item.name}.png"
            page.screenshot(path=path)
            error.add_note(f"The page looked like {path}")
        raise
