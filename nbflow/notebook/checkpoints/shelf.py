"""A notebook's checkpoints on disk: one file for each task, and large buffers that all share."""

import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from nbflow.model.errors import NbflowError
from nbflow.notebook.analysis.outline import SETUP
from nbflow.notebook.checkpoints.records import Checkpoint, Chunk, Part
from nbflow.store import packs, values
from nbflow.store.packs import LARGE, Blobs, Bytes, Damaged
from nbflow.system.files import make_folder
from nbflow.system.project import Project, file_name

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}".encode()

RunName = tuple[str, str]  # The ids of a DAG and its run, as commands take them.


class LostCheckpoint(NbflowError):
    """It is gone, damaged or out of date."""


def title(task_id: str) -> str:
    return "setup" if task_id == SETUP else f"task {task_id!r}"


def checkpoint_folder(project: Project, run: int) -> Path:
    return project.run_folder(run) / "checkpoints"


class Digests:
    """Hashes each large buffer once, however many values show it. Valid while no user code runs."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], tuple[str, Bytes]] = {}

    def __call__(self, data: Bytes) -> str:
        place = _place(data)
        if place and place in self._known:
            return self._known[place][0]
        return self.assume(data, packs.digest(data))

    def assume(self, data: Bytes, digest: str) -> str:
        if place := _place(data):
            self._known[place] = digest, data
        return digest

    def forget(self) -> None:
        self._known.clear()


def _place(data: Bytes) -> tuple[int, int] | None:
    numpy = sys.modules.get("numpy")
    if len(data) < LARGE or not numpy:
        return None
    return numpy.frombuffer(data, "u1").__array_interface__["data"][0], len(data)


class Shelf:
    def __init__(
        self, project: Project, run: int, name: str = "", known_as: RunName | None = None
    ) -> None:
        self._known_as = known_as
        self.folder, self._name = checkpoint_folder(project, run), name
        self.digest = Digests()
        beside = values.folder_of(project, run)
        self.xcom_blobs = Blobs(beside, self.folder, self.digest)
        self._blobs = Blobs(self.folder, beside, self.digest)
        self._small: list[Bytes] = []

    def remedy(self, task_id: str) -> str:
        if task_id == SETUP:
            return "Run the notebook from the start."
        advice = f"Clear {task_id!r} to run again from there"
        if not self._known_as:
            return f"{advice}."
        dag_id, run_id = self._known_as
        words = [dag_id, "--run", run_id, "-t", f"^{re.escape(task_id)}$", "--downstream"]
        return f"{advice}: `nbflow tasks clear {shlex.join(words)}`, then resume."

    def lost(self, task_id: str, fate: str) -> LostCheckpoint:
        return LostCheckpoint(f"The checkpoint of {title(task_id)} {fate}. {self.remedy(task_id)}")

    def path(self, task_id: str) -> Path:
        stem = file_name(task_id) if task_id != SETUP else f"setup{self._name and '.'}{self._name}"
        index = self._name.partition(".")[2] if task_id != SETUP else ""
        return self.folder / f"{stem}{index and '.'}{index}.checkpoint"

    def put(self, parts: Sequence[Bytes], borrowed: set[str]) -> Chunk:
        """Adds a chunk to the checkpoint that `write` will finish."""
        make_folder(self.folder)
        placed = []
        for part in parts:
            if len(part) >= LARGE:
                name = self._blobs.put(part)
                placed.append(Part(name, None, self._stamp(name)))
            else:
                placed.append(Part(packs.digest(part), len(self._small)))
                self._small.append(part)
        return Chunk(tuple(placed), tuple(borrowed))

    def write(self, checkpoint: Checkpoint) -> None:
        head = msgspec.json.encode(checkpoint)
        make_folder(self.folder)
        parts = [*self._small, _PYTHON, packs.digest(head).encode(), head]
        packs.write_pack(self.path(checkpoint.task_id), parts)

    def rest(self) -> None:
        """Lets go of the user's memory."""
        self._small = []
        self.digest.forget()

    def read(self, task_id: str) -> Checkpoint:
        try:
            *_, python, digest, head = packs.read_pack(self.path(task_id))
            if packs.digest(head).encode() != digest:
                raise Damaged
            checkpoint = msgspec.json.decode(head, type=Checkpoint)
        except FileNotFoundError:
            fate = "is gone: it was pruned or deleted, or never made"
            raise self.lost(task_id, fate) from None
        except (Damaged, ValueError, msgspec.DecodeError):
            raise self.lost(task_id, "is damaged") from None
        if python != _PYTHON:
            raise self.lost(task_id, f"was made by Python {bytes(python).decode()}")
        return checkpoint

    def find(self, task_id: str) -> Checkpoint | None:
        try:
            return self.read(task_id)
        except LostCheckpoint:
            return None

    def parts_of(self, task_id: str, chunk: Chunk, small: Sequence[Bytes]) -> list[Bytes]:
        """`small` is the task's own file."""
        try:
            return [self._read_part(part, small) for part in chunk.parts]
        except FileNotFoundError:
            raise self.lost(task_id, "has lost a file") from None
        except Damaged:
            raise self.lost(task_id, "is damaged") from None

    def discard(self, task_id: str) -> None:
        self.path(task_id).unlink(missing_ok=True)

    def _read_part(self, part: Part, small: Sequence[Bytes]) -> Bytes:
        if part.place is not None:
            data: Bytes = bytearray(small[part.place])
            if packs.digest(data) != part.digest:
                raise Damaged
            return data
        data = packs.mapped(self.folder / part.digest)
        if (
            self._stamp(part.digest) == part.stamp
        ):  # Untouched, so it needn't be read to be checked.
            self.digest.assume(data, part.digest)
        elif self.digest(data) != part.digest:
            for blobs in (self._blobs, self.xcom_blobs):  # Else a rerun would trust the file.
                (blobs.folder / part.digest).unlink(missing_ok=True)
            raise Damaged
        return data

    def _stamp(self, name: str) -> tuple[int, int]:
        status = (self.folder / name).stat()
        return status.st_size, status.st_mtime_ns
