"""A real JupyterLab under a base URL, and a browser to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

from playwright.sync_api import sync_playwright

from tests.support.commands import nbflow
from tests.support.servers import free_port, require, wait_for

BASE_URL = "/user/someone/"
ZONE = "Europe/Madrid"
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
}
_IN_FRONT = ":visible:not([style*='content-visibility: hidden'])"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Lab:
    """Serves `folder / "project"`, as a user whose own files are in `folder / "user"`."""

    def __init__(self, folder):
        self.root, self.token = folder / "project", secrets.token_hex(8)
        self.root.mkdir(parents=True, exist_ok=True)
        self._port, self._user = free_port(), folder / "user"
        self.url = f"http://127.0.0.1:{self._port}{BASE_URL}"
        self.log = folder / "lab.log"
        homes = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "JUPYTER_CONFIG_DIR", "IPYTHONDIR")
        self.environment = {
            name: text
            for name, text in os.environ.items()
            if not name.startswith(("NBFLOW_", "AIRFLOW"))
        } | {name: str(self._user / name.lower()) for name in homes}
        for name, values in _SETTINGS.items():
            path = (
                self._user
                / f"jupyter_config_dir/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))

    @contextmanager
    def serving(self, *flags):
        command = [
            *(sys.executable, "-P", "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *(f"--port={self._port}", "--ip=127.0.0.1", "--ServerApp.port_retries=0"),
            *(f"--ServerApp.base_url={BASE_URL}", f"--IdentityProvider.token={self.token}"),
            *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            *(
                "--LabApp.expose_app_in_browser=True",
                "--ServerApp.jpserver_extensions=jupyter_lsp=False",
            ),
            *flags,
        ]
        with self.log.open("a") as log:
            server = subprocess.Popen(
                command,
                cwd=self.root,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            wait_for(lambda: server.poll() is not None or self._answers(), "JupyterLab")
            assert server.poll() is None, self.log.read_text()
            yield self
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(30)
            server.kill()
            self.command("stop", expect=None)

    def command(self, *arguments, **options):
        return nbflow(*arguments, cwd=self.root, env=self.environment, **options)

    def request(self, route, body=None, headers=None):
        """The status and the body of the answer. Logs in, unless `headers` are given."""
        headers = {"Authorization": f"token {self.token}"} if headers is None else headers
        try:
            with _DIRECT.open(urllib.request.Request(self.url + route, body, headers)) as answer:
                return answer.status, answer.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.status, error.read()

    def call(self, operation, expect=200, **arguments):
        status, body = self.request(f"nbflow/api/{operation}", json.dumps(arguments).encode())
        assert status == expect, body
        return json.loads(body)

    def open(self, page):
        page.goto(f"{self.url}lab?token={self.token}&reset")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => {})")
        page.locator("#jupyterlab-splash").wait_for(state="detached")

    def _answers(self):
        with suppress(OSError):
            return self.request("api/status")[0] == 200


def lab_command(page, command, **arguments):
    page.evaluate(
        "([id, args]) => jupyterapp.commands.execute(id, args).then(() => {})", [command, arguments]
    )


@contextmanager
def browser_page():
    program = require(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_BROWSER_FLAGS)
        try:
            context = browser.new_context(
                viewport={"width": 1440, "height": 860}, timezone_id=ZONE, locale="en-GB"
            )
            page = context.new_page()
            page.set_default_timeout(60_000)
            yield page
        finally:
            browser.close()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dialog(page):
    return page.locator("dialog[open]")


def dag_view(page):
    return page.locator(f"#jp-main-dock-panel .nbf-pane{_IN_FRONT}")


def notebook_view(page):
    return page.locator(f".jp-NotebookPanel{_IN_FRONT}")


def open_dag(page, dag_id):
    button(page.locator("#nbflow-sidebar"), dag_id).click()
    dag_view(page).get_by_role("heading", name=dag_id, exact=True).wait_for()
    return dag_view(page)


def open_notebook(page, path):
    lab_command(page, "docmanager:open", path=path)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")
    return notebook_view(page)
