"""Turns a kernel's messages into cell outputs and widget state, as a front end does."""

import base64
import re
from collections.abc import Iterable, Mapping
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
_EARLIER = object()  # Stands for all that an earlier process saved of a widget.
_SMALL_ERROR = MEGABYTE  # Up to this, an error is kept even in a notebook that is full.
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
        self.name = name
        self._size = 0
        self._bytes = self._reported = 0  # In the file, where a character may take up to six.
        self._head, self._cut = "", 0
        self._chunks: list[str] = []

    def add(self, text: str) -> int:
        """Returns how much it has grown since the last call. A save in between shortens it."""
        self._chunks.append(text)
        self._size += len(text)
        self._bytes += _text_size(text)
        if self._size > 2 * STREAM_CHARACTERS:
            self._shorten()
        grown, self._reported = self._bytes - self._reported, self._bytes
        return grown

    def output(self, masker: Masker) -> Output:
        self._shorten()
        text = last_drawn(self._chunks[0])
        if self._cut:
            head, tail = masker.mask_around_cut(self._head, text)
            mark = f"[nbflow] {self._cut:,} characters are cut here. The log has them."
            text = f"{head}\n{mark}\n{tail}"
        return {"output_type": "stream", "name": self.name, "text": text}

    def _shorten(self) -> None:
        text, half = "".join(self._chunks), STREAM_CHARACTERS // 2
        if len(self._head) + len(text) > STREAM_CHARACTERS:
            text = last_drawn(text[:-1]) + text[-1:]
        if len(self._head) + len(text) > STREAM_CHARACTERS:
            if not self._cut:
                self._head, text = text[:half], text[half:]
            self._cut, text = self._cut + len(text) - half, text[-half:]
        if len(self._head) + len(text) != self._size:
            self._bytes = _text_size(self._head) + _text_size(text)
        self._chunks, self._size = [text], len(self._head) + len(text)


@dataclass(eq=False)
class Area:
    """Where the outputs of a cell, or of an Output widget, gather."""

    items: list[Output | Stream] = field(default_factory=list)
    size: int = 0
    clear_on_next: bool = False
    is_cut: bool = False
    displays: dict[str, list[Output]] = field(default_factory=dict)  # Items that have an id.

    def outputs(self, masker: Masker) -> list[Output]:
        """Masks what was shown, and leaves the notebook's own structure and its images whole."""
        outputs = [each.output(masker) if isinstance(each, Stream) else each for each in self.items]
        if self.is_cut:
            # Printed text comes in chunks, so the cut may follow the start of a secret.
            outputs = [
                output | {"text": masker.mask_stream(output["text"])[0]} if is_last else output
                for output, is_last in zip(outputs, _last_streams(self.items), strict=True)
            ]
            limit = NOTEBOOK_OUTPUT_BYTES // MEGABYTE
            cut = (
                f"[nbflow] A notebook keeps {limit} MB of output. The rest of this cell's is cut.\n"
            )
            outputs.append({"output_type": "stream", "name": "stderr", "text": cut})
        return [_masked(output, masker) for output in outputs] if masker.secrets else outputs


class Collector:
    """One notebook's: a display can be updated, and a widget changed, from any later cell."""

    def __init__(self) -> None:
        self.size = 0
        self._displays: dict[str, set[Area]] = {}
        self._widget_sizes: dict[str, dict[object, int]] = {}  # By trait, or by a buffer's path.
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
            self._update_widget(area, message)
        elif message.type == "clear_output":
            area.clear_on_next = True
            if not content.get("wait"):
                self.clear(area)
        elif message.type == "update_display_data":
            self._update_display(area, content)
        elif message.type == "stream" or message.type in _FIELDS:
            self._add(area, message.type, content)

    def adopt(self, areas: Iterable[Area], widgets: Mapping[str, Any]) -> None:
        """Counts what an earlier process of the run has put in the notebook."""
        for area in areas:
            area.size = _size(area.items)
            self.size += area.size
        for widget, state in widgets.items():
            self._widget_sizes[widget] = {_EARLIER: _size(state)}
            self.size += self._widget_sizes[widget][_EARLIER]

    def clear(self, area: Area) -> None:
        self.size -= area.size
        while area.displays:
            self._displays[area.displays.popitem()[0]].discard(area)
        area.items, area.size, area.clear_on_next, area.is_cut = [], 0, False, False

    def widget_states(self, masker: Masker) -> dict[str, Any]:
        states = {}
        for widget, state in self._widgets.items():
            shown = masker.mask_json(state)
            if widget in self._widget_areas:
                shown = shown | {"outputs": self._widget_areas[widget].outputs(masker)}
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
        if kind == "stream":
            if self._has_room(area, 1):
                self._count(area, _add_text(area, content["name"], content["text"]))
            return
        output = {"output_type": kind} | {key: content.get(key, {}) for key in _FIELDS[kind]}
        size = _size(output)
        if kind == "error":
            if size > _SMALL_ERROR and not self._has_room(area, size):
                size = _size(output := _name_alone(output))
        elif not self._has_room(area, size):
            return
        area.items.append(output)
        self._count(area, size)
        if display := _display_id(content):
            self._update_display(area, content)
            self._displays.setdefault(display, set()).add(area)
            area.displays.setdefault(display, []).append(output)

    def _has_room(self, area: Area, grown: int) -> bool:
        """If not, `area` is marked as cut."""
        has_room = grown <= 0 or self.size + grown <= NOTEBOOK_OUTPUT_BYTES
        area.is_cut |= not has_room
        return has_room

    def _count(self, area: Area, grown: int) -> None:
        area.size += grown
        self.size += grown

    def _update_display(self, sender: Area, content: dict[str, Any]) -> None:
        display = _display_id(content)
        new = {key: content.get(key, {}) for key in ("data", "metadata")}
        for area in self._displays.get(display, ()):
            outputs = area.displays[display]
            grown = sum(_size(output | new) - _size(output) for output in outputs)
            if self._has_room(sender, grown):
                self._count(area, grown)
                for output in outputs:
                    output.update(new)

    def _update_widget(self, sender: Area, message: KernelMessage) -> None:
        widget, data = message.content.get("comm_id", ""), message.content.get("data")
        state = data.get("state") if isinstance(data, dict) else None
        if not isinstance(state, dict) or not (widget in self._widgets or "_model_name" in state):
            return
        assert data
        paths = map(tuple, data.get("buffer_paths", ()))
        buffers = dict(zip(paths, message.buffers, strict=False))
        sizes = {_EARLIER: 0} | {trait: _size({trait: value}) for trait, value in state.items()}
        sizes |= {path: len(buffer) * 4 // 3 for path, buffer in buffers.items()}  # In Base64.
        known = self._widget_sizes.get(widget, {})
        grown = sum(size - known.get(part, 0) for part, size in sizes.items())
        if not self._has_room(sender, grown):
            return
        self.size += grown
        self._widget_sizes[widget] = known | sizes
        self._widgets.setdefault(widget, {}).update(state)
        self._buffers.setdefault(widget, {}).update(buffers)
        if self._widgets[widget]["_model_name"] == "OutputModel":
            area = self._widget_areas.setdefault(widget, Area())
            if "outputs" in state:
                self.clear(area)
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
    return grown + stream.add(text)


def _last_streams(items: list[Any]) -> list[bool]:
    last = {each.name: each for each in items if isinstance(each, Stream)}
    return [isinstance(each, Stream) and last[each.name] is each for each in items]


def _display_id(content: dict[str, Any]) -> str:
    return str((content.get("transient") or {}).get("display_id") or "")


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))


def _text_size(text: str) -> int:
    try:
        return _size(text) - len('""')
    except UnicodeEncodeError:  # Half of a surrogate pair, which is saved as `?`.
        return _text_size(text.encode(errors="replace").decode())


def _name_alone(error: Output) -> Output:
    text = "[nbflow] The notebook has no room for this error. The log has it."
    return error | {"evalue": text, "traceback": [f"{error['ename']}: {text}"]}


def _masked(output: Output, masker: Masker) -> Output:
    shown = dict(output)
    for key in output.keys() & ("text", "ename", "evalue", "metadata"):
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
