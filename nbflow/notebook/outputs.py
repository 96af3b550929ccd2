"""Turns a kernel's messages into cell outputs and widget state, as a front end does."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from nbflow.model.limits import MEGABYTE, NOTEBOOK_OUTPUT_BYTES, STREAM_CHARACTERS
from nbflow.model.masking import Masker
from nbflow.notebook.kernels.wire import KernelMessage

Output = dict[str, Any]

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
_BINARY = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FIELDS = {
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
}


def plain_text(coloured: str) -> str:
    return _COLOURS.sub("", coloured)


def last_drawn(text: str) -> str:
    """Keeps only the final state of each line that was redrawn, as a progress bar's is."""
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


class Stream:
    """Printed text. Past the limit it keeps the start and the end."""

    def __init__(self, name: str) -> None:
        self.name, self.size = name, 0
        self._head, self._cut = "", 0
        self._chunks: list[str] = []

    def add(self, text: str) -> None:
        self._chunks.append(text)
        self.size += len(text)
        if self.size > 2 * STREAM_CHARACTERS:
            self._shorten()

    def output(self) -> Output:
        self._shorten()
        cut = f"\n[nbflow] {self._cut:,} characters are cut here. The log has them.\n"
        text = self._head + (cut if self._cut else "") + last_drawn(self._chunks[0])
        return {"output_type": "stream", "name": self.name, "text": text}

    def _shorten(self) -> None:
        text, half = "".join(self._chunks), STREAM_CHARACTERS // 2
        if len(self._head) + len(text) > STREAM_CHARACTERS:
            text = last_drawn(text[:-1]) + text[-1:]
        if len(self._head) + len(text) > STREAM_CHARACTERS:
            # Cutting between words never leaves half of a secret, which masking would miss.
            if not self._cut:
                self._head = text[: max(text.rfind("\n", 0, half), text.rfind(" ", 0, half), 0)]
                text = text[len(self._head) :]
            gap = re.compile(r"\s").search(text, max(len(text) - half, 0), len(text) - half // 2)
            start = gap.end() if gap else max(len(text) - half, 0)
            self._cut, text = self._cut + start, text[start:]
        self._chunks, self.size = [text], len(self._head) + len(text)


@dataclass(eq=False)
class Area:
    """Where the outputs of a cell, or of an Output widget, gather."""

    items: list[Output | Stream] = field(default_factory=list)
    size: int = 0
    clear_on_next: bool = False
    is_cut: bool = False

    def outputs(self) -> list[Output]:
        outputs = [each.output() if isinstance(each, Stream) else each for each in self.items]
        if self.is_cut:
            limit = NOTEBOOK_OUTPUT_BYTES // MEGABYTE
            cut = (
                f"[nbflow] A notebook keeps {limit} MB of output. The rest of this cell's is cut.\n"
            )
            outputs.append({"output_type": "stream", "name": "stderr", "text": cut})
        return outputs


class Collector:
    """One notebook's: a display can be updated, and a widget changed, from any later cell."""

    def __init__(self) -> None:
        self.size = 0
        self._displays: dict[str, list[Output]] = {}
        self._widgets: dict[str, dict[str, Any]] = {}
        self._buffers: dict[str, dict[tuple[Any, ...], bytes]] = {}
        self._widget_areas: dict[str, Area] = {}
        self._capturing: dict[str, str] = {}  # Output widgets, and the request that each captures.

    def take(self, area: Area, message: KernelMessage) -> None:
        content = message.content
        for widget, request in self._capturing.items():
            if request == message.parent:
                area = self._widget_areas[widget]
        if message.type in ("comm_open", "comm_msg"):
            self._update_widget(message)
        elif message.type == "clear_output":
            area.clear_on_next = True
            if not content.get("wait"):
                self.clear(area)
        elif message.type == "update_display_data":
            self._update_display(content)
        elif message.type == "stream" or message.type in _FIELDS:
            self._add(area, message.type, content)

    def clear(self, area: Area) -> None:
        self.size -= area.size
        area.items, area.size, area.clear_on_next, area.is_cut = [], 0, False, False

    def widget_states(self, masker: Masker) -> dict[str, Any]:
        states = {}
        for widget, state in self._widgets.items():
            shown = masker.mask_json(state)
            if widget in self._widget_areas:
                shown = shown | {"outputs": masked(self._widget_areas[widget].outputs(), masker)}
            states[widget] = {
                **{key: state.get(f"_{key}") for key in ("model_name", "model_module")},
                "model_module_version": state.get("_model_module_version"),
                "state": shown,
                "buffers": [
                    {"path": path, "encoding": "base64", "data": base64.b64encode(data).decode()}
                    for path, data in self._buffers.get(widget, {}).items()
                ],
            }
        return states

    def _add(self, area: Area, kind: str, content: dict[str, Any]) -> None:
        if area.clear_on_next:
            self.clear(area)
        if self.size > NOTEBOOK_OUTPUT_BYTES and kind != "error":
            area.is_cut = True
            return
        if kind == "stream":
            grown = _add_text(area, content["name"], content["text"])
        else:
            output = {"output_type": kind} | {key: content.get(key, {}) for key in _FIELDS[kind]}
            grown = len(msgspec.json.encode(output))
            if kind != "error" and self.size + grown > NOTEBOOK_OUTPUT_BYTES:
                area.is_cut = True
                return
            area.items.append(output)
            if display := (content.get("transient") or {}).get("display_id"):
                self._update_display(content)
                self._displays.setdefault(display, []).append(output)
        area.size += grown
        self.size += grown

    def _update_display(self, content: dict[str, Any]) -> None:
        for output in self._displays.get(
            (content.get("transient") or {}).get("display_id", ""), ()
        ):
            output.update(data=content.get("data", {}), metadata=content.get("metadata", {}))

    def _update_widget(self, message: KernelMessage) -> None:
        widget, data = message.content.get("comm_id", ""), message.content.get("data")
        state = data.get("state") if isinstance(data, dict) else None
        if not isinstance(state, dict) or not (widget in self._widgets or "_model_name" in state):
            return
        assert data
        self._widgets.setdefault(widget, {}).update(state)
        for path, buffer in zip(data.get("buffer_paths", ()), message.buffers, strict=False):
            self._buffers.setdefault(widget, {})[tuple(path)] = buffer
        if self._widgets[widget]["_model_name"] == "OutputModel":
            area = self._widget_areas.setdefault(widget, Area())
            if "outputs" in state:
                area.items = list(state["outputs"])
            if "msg_id" in state:
                self._capturing.pop(widget, None)
                if state["msg_id"]:
                    self._capturing[widget] = state["msg_id"]


def _add_text(area: Area, name: str, text: str) -> int:
    stream, grown = area.items[-1] if area.items else None, 0
    if not isinstance(stream, Stream) or stream.name != name:
        stream, grown = Stream(name), 100
        area.items.append(stream)
    before = stream.size
    stream.add(text)
    return grown + stream.size - before


def masked(outputs: list[Output], masker: Masker) -> list[Output]:
    """Masks what was shown, and leaves the notebook's own structure and its images whole."""
    return [_masked(output, masker) for output in outputs] if masker.secrets else outputs


def _masked(output: Output, masker: Masker) -> Output:
    shown = dict(output)
    for key in output.keys() & ("text", "evalue", "metadata"):
        shown[key] = masker.mask_json(output[key])
    if "data" in output:
        shown["data"] = {
            kind: content if kind in (*_BINARY, WIDGET_VIEW) else masker.mask_json(content)
            for kind, content in output["data"].items()
        }
    if "traceback" in output:
        shown["traceback"] = [_masked_colours(line, masker) for line in output["traceback"]]
    return shown


def _masked_colours(line: str, masker: Masker) -> str:
    """Highlighting can split a secret, so a line that holds one loses its colours."""
    plain = plain_text(line)
    hidden = masker.mask(plain)
    return line if hidden == plain else hidden


class LogText:
    """A cell's outputs as text for its task's log. A progress bar leaves only its last state."""

    def __init__(self) -> None:
        self._ready: list[str] = []
        self._mid_line = False
        self._redrawn: dict[str, str] = {}  # The unfinished line of each stream.

    def take(self, message: KernelMessage) -> None:
        content = message.content
        if message.type == "stream":
            text = self._redrawn.pop(content["name"], "") + content["text"]
            lines, newline, rest = text.rpartition("\n")
            if "\r" in rest:
                ending = "\r" if rest.endswith("\r") else ""
                self._redrawn[content["name"]], rest = f"\r{last_drawn(rest)}{ending}", ""
            if text := last_drawn(lines) + newline + rest:
                self._ready.append(text)
                self._mid_line = not text.endswith("\n")
        elif message.type == "error" and content.get("ename") != "SystemExit":
            self.add_line(plain_text("\n".join(content.get("traceback", ()))))
        elif message.type in ("display_data", "execute_result"):
            shown = content.get("data", {})
            if "text/plain" in shown and WIDGET_VIEW not in shown:
                self.add_line(str(shown["text/plain"]))

    def add_line(self, text: str) -> None:
        self._ready.append("\n" * self._mid_line + f"{text}\n")
        self._mid_line = False

    def drain(self, *, to_end: bool = False) -> str:
        while to_end and self._redrawn:
            self.add_line(last_drawn(self._redrawn.popitem()[1]))
        text, self._ready = "".join(self._ready), []
        return text
