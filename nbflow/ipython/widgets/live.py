"""The widget: the same views as Lab's, with their calls carried by the kernel's comm."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import msgspec
import traitlets

from nbflow.model.errors import NbflowError
from nbflow.server.access import Role
from nbflow.server.operations import call
from nbflow.server.site import Site


class LiveView(anywidget.AnyWidget):
    place = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)  # Else all DAGs.
    graph = traitlets.Unicode().tag(sync=True)  # JSON. While it is set, it is all that is shown.

    def __init__(self, site: Site, **state: Any) -> None:
        self._esm, self._css = _built("widget.js"), _built("widget.css")
        self._site = site
        self._unsubscribe: Callable[[], None] | None = None
        super().__init__(**state)
        self.on_msg(self._answer)

    def close(self) -> None:
        if self._unsubscribe:
            self._unsubscribe()
        super().close()

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        # Only now is someone known to be looking: a notebook that runs unattended needs no feed.
        self._unsubscribe = self._unsubscribe or self._site.changes.subscribe(
            lambda topics: self.send({"topics": topics})
        )
        try:
            result = call(
                self._site, Role.ADMIN, request["method"], msgspec.json.encode(request["args"])
            )
        except NbflowError as error:
            self.send({"id": request["id"], "error": str(error)})
        except Exception as error:
            self.send({"id": request["id"], "error": f"nbflow failed: {error!r}"})
            raise
        else:
            self.send({"id": request["id"], "result": result.decode()})


@cache
def _built(name: str) -> str:
    return (files("nbflow") / "static" / name).read_text(encoding="utf-8")
