"""The Jupyter Server extension. It imports the rest of nbflow only when there is work for it."""

import json
import os
import threading
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import ws_authenticated
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from jupyter_server.serverapp import ServerApp
from jupyter_server.utils import url_path_join
from tornado.web import HTTPError, authenticated

from nbflow.model.errors import NbflowError
from nbflow.server.access import Forbidden, Role
from nbflow.server.handlers import ChangesSocket, answer, answer_call, in_thread
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.server.site import Site

RESOURCE = "nbflow"


class Sites:
    """The project of Jupyter's root folder, and those below it that the user goes into."""

    def __init__(self, server: ServerApp) -> None:
        self.root = Path(server.root_dir).resolve()
        self._log = server.log
        self._lock = threading.Lock()
        self._open: dict[Path, Site] = {}

    def project_of(self, folder: str) -> Project:
        start = Path(os.path.normpath(self.root / folder.replace("\0", "").lstrip("/")))
        if not start.is_relative_to(self.root):
            raise Forbidden(f"{folder} is outside the folder that Jupyter serves.")
        found = Project.find(start)
        is_marked = any(
            path.exists() for path in (found.state, found.dags, found.root / "nbflow.toml")
        )
        return (
            found if is_marked and found.root.is_relative_to(self.root) else Project.find(self.root)
        )

    def around(self, folder: str) -> "Site":
        from nbflow.server.site import Site

        project = self.project_of(folder)
        with self._lock:
            if project.root not in self._open:
                self._open[project.root] = Site(project, self.root)
                threading.Thread(target=self._restart, args=[project], daemon=True).start()
            return self._open[project.root]

    def open_root(self) -> None:
        if self.project_of("").state.exists():
            self.around("")

    def _restart(self, project: Project) -> None:
        """Only where this user has started the scheduler before: a stranger's files never run."""
        from nbflow.scheduler.daemon import restart_if_enabled
        from nbflow.store.database import Database

        try:
            with closing(Database(project)) as database:
                restart_if_enabled(database)
        except NbflowError as error:
            self._log.warning("nbflow's scheduler for %s didn't restart: %s", project.root, error)


class _InProject(JupyterHandler):
    @property
    def sites(self) -> Sites:
        sites: Sites = self.settings["nbflow_sites"]
        return sites

    @property
    def folder(self) -> str:
        return self.get_query_argument("folder", "", strip=False)

    async def may(self, action: str, resource: str = RESOURCE) -> bool:
        return bool(
            await ensure_async(
                self.authorizer.is_authorized(self, self.current_user, action, resource)
            )
        )

    async def require(self, action: str) -> None:
        if not await self.may(action):
            raise HTTPError(403)


class ProjectHandler(_InProject, APIHandler):
    @authenticated
    async def get(self) -> None:
        await self.require("read")

        def locate() -> bytes:
            root = self.sites.project_of(self.folder).root
            return json.dumps({"root": str(root), "server_root": str(self.sites.root)}).encode()

        await answer(self, locate)


class CallHandler(_InProject, APIHandler):
    @authenticated
    async def post(self, name: str) -> None:
        await self.require("read")
        # Whoever may run code in a kernel can do all of this there.
        may_run = await self.may("write") and await self.may("execute", "kernels")
        role = Role.ADMIN if may_run else Role.VIEWER
        await answer_call(self, partial(self.sites.around, self.folder), role, name)


class ChangesHandler(WebSocketMixin, ChangesSocket, _InProject):
    @ws_authenticated
    async def get(self, *args: Any, **kwargs: Any) -> None:
        await self.require("read")
        try:
            self._site = await in_thread(partial(self.sites.around, self.folder))
        except Forbidden:
            raise HTTPError(403) from None
        await super().get(*args, **kwargs)

    def open(self, *args: str, **kwargs: str) -> None:
        super().open(*args, **kwargs)
        self.follow(self._site)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: ServerApp) -> None:
    sites = server.web_app.settings["nbflow_sites"] = Sites(server)
    routes = {"project": ProjectHandler, r"api/([\w.]+)": CallHandler, "changes": ChangesHandler}
    server.web_app.add_handlers(  # type: ignore[no-untyped-call]
        ".*$",
        [
            (url_path_join(server.base_url, "nbflow", route), handler)
            for route, handler in routes.items()
        ],
    )
    # Once Jupyter is up, so that its start doesn't wait for our imports.
    server.io_loop.add_callback(in_thread, sites.open_root)
